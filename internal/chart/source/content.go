package source

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/chart/source/disk"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/chart/source/memo"
)

// content is what stays in memory of a chart. Its files are in the cache.
type content struct {
	Name, Version, AppVersion string
	Digest, ContentDigest     string
	// Sum is the SHA-256 of the cache entry with the files.
	Sum string
}

func (c content) entry() string { return c.Sum + ".files" }

func (c content) chart() *Chart {
	return &Chart{Name: c.Name, Version: c.Version, AppVersion: c.AppVersion, Digest: c.Digest, ContentDigest: c.ContentDigest}
}

// summarize checks and digests a chart. One that came in no archive has an empty digest.
func summarize(files chartfs.Files, digest string) (content, error) {
	metadata, err := files.Metadata()
	if err != nil {
		return content{}, err
	}
	contentDigest, err := files.Digest()
	if err != nil {
		return content{}, err
	}
	if err := checkComplete(files, metadata); err != nil {
		return content{}, err
	}
	if digest == "" {
		digest = contentDigest
	}
	return content{
		Name: metadata.Name, Version: metadata.Version, AppVersion: metadata.AppVersion,
		Digest: digest, ContentDigest: contentDigest,
	}, nil
}

func (f *Fetcher) store(files chartfs.Files, digest string) (content, error) {
	c, err := summarize(files, digest)
	if err != nil {
		return content{}, err
	}
	draft, err := f.cache.Draft(func(w io.Writer) error { return encodeFiles(w, files) })
	if err != nil {
		return content{}, err
	}
	defer draft.Discard()
	c.Sum = draft.Sum
	return c, draft.Keep(c.entry())
}

// encodeFiles writes each name and content after its length. Unlike a general format, this
// needs no second copy of the chart in memory.
func encodeFiles(w io.Writer, files chartfs.Files) error {
	buffered := bufio.NewWriter(w) // Flush reports any error
	for _, file := range files {
		for _, field := range [][]byte{[]byte(file.Name), file.Data} {
			_, _ = buffered.Write(binary.AppendUvarint(nil, uint64(len(field))))
			_, _ = buffered.Write(field)
		}
	}
	return buffered.Flush()
}

// decodeFiles trusts data, whose checksum has been checked.
func decodeFiles(data []byte) (files chartfs.Files) {
	next := func() []byte {
		size, n := binary.Uvarint(data)
		field := data[n:][:size:size]
		data = data[n:][size:]
		return field
	}
	for len(data) > 0 {
		files = append(files, &archive.BufferedFile{Name: string(next()), Data: next()})
	}
	return files
}

func (f *Fetcher) readFiles(c content) (chartfs.Files, error) {
	data, err := os.ReadFile(f.cache.Path(c.entry()))
	if sum := sha256.Sum256(data); err != nil || hex.EncodeToString(sum[:]) != c.Sum {
		f.cache.Remove(c.entry())
		return nil, fault.New(fault.ErrDamaged, "the cached copy of %s %s is gone or damaged", c.Name, c.Version)
	}
	f.cache.Touch(c.entry())
	return decodeFiles(data), nil
}

func (f *Fetcher) stored(c content) bool {
	return len(c.Sum) == 2*sha256.Size && f.cache.Touch(c.entry())
}

// unpack stores a downloaded archive's chart.
func (f *Fetcher) unpack(download *disk.Draft, digest string) (content, error) {
	f.unpacks <- struct{}{}
	defer func() { <-f.unpacks }()
	files, err := chartfs.Unpack(download.Reader(), &chartfs.Budget{})
	if err != nil {
		return content{}, err
	}
	return f.store(files, digest)
}

// packaged returns the chart that download gives, and runs it at most once for an identity.
// The identity must hold the credentials and the trusted keys, so that a request without them
// gains nothing from another's download.
func (j *job) packaged(ctx context.Context, identity []string, download func(context.Context) (content, error)) (content, error) {
	record := disk.Key(identity...) + ".package"
	got, err := j.contents.Get(ctx, memo.Query[content]{
		Key: record, NotBefore: j.notBefore, Usable: j.stored,
		Load: func(ctx context.Context, _ content) (content, error) {
			if c, ok := disk.Load[content](j.cache, record); ok && j.stored(c) {
				return c, nil
			}
			c, err := download(ctx)
			if err != nil {
				return content{}, err
			}
			j.options.Logger.Debug("downloaded chart", "chart", c.Name, "version", c.Version, "digest", c.Digest)
			return c, disk.Save(j.cache, record, c)
		},
	})
	return got.Value, cmp.Or(err, got.Stale) // a stale one has lost its files
}

// checkSigned refuses a chart with a good signature that is offered as another version. That
// would let whoever controls the source roll a release back.
func checkSigned(c content, offered string) error {
	if strings.TrimPrefix(c.Version, "v") != strings.TrimPrefix(offered, "v") {
		return fmt.Errorf("the chart offered as version %s was signed as %s; ask the publisher to repair the repository",
			offered, c.Version)
	}
	return nil
}
