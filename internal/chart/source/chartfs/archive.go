package chartfs

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// maxTarOverhead allows each file a header, a long name and padding.
const maxTarOverhead = MaxFiles * 2048

// Unpack reads a chart archive. Helm's own reader limits neither the number of files nor the sum
// of nested archives.
func Unpack(r io.Reader, budget *Budget) (Files, error) {
	files, err := budget.untar(r)
	if err != nil {
		return nil, err
	}
	return budget.expand(files, 0)
}

func (b *Budget) untar(r io.Reader) (Files, error) {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return nil, broken(errors.New("it is not a gzip file"))
	}
	stream := &io.LimitedReader{R: unzipped, N: MaxSize + maxTarOverhead - b.streamed}
	defer func() { b.streamed = MaxSize + maxTarOverhead - stream.N }()
	entries := tar.NewReader(stream)
	var files Files
	for {
		header, err := entries.Next()
		switch {
		case stream.N == 0:
			return nil, errTooLarge()
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, broken(err)
		case header.FileInfo().IsDir() || header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		name, err := nameInChart(header.Name)
		if err != nil {
			return nil, broken(err)
		}
		file, err := b.read(name, header.Size, archiveReader{entries})
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
}

// nameInChart drops the archive's top folder.
func nameInChart(entry string) (string, error) {
	if len(entry) > maxName {
		return "", errLongName()
	}
	_, name, _ := strings.Cut(strings.ReplaceAll(entry, `\`, "/"), "/")
	if name = path.Clean(name); name == "." || !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
		return "", fmt.Errorf("%q lies outside the chart's folder", entry)
	}
	return name, nil
}

func broken(err error) error {
	return fmt.Errorf("the archive is broken: %w; make it again with `helm package`", err)
}

type archiveReader struct{ io.Reader }

func (r archiveReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = broken(err)
	}
	return n, err
}
