package chartfs

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Limits on one chart, with all its subcharts.
const (
	MaxSize      = 100 << 20
	MaxFiles     = 50_000
	MaxDepth     = 16
	maxSubcharts = 1000
	maxName      = 4096
)

const byteOrderMark = "\xEF\xBB\xBF"

// Files are a chart's files, named from its top folder.
type Files []*archive.BufferedFile

// Get returns the contents of the named file.
func (f Files) Get(name string) ([]byte, bool) {
	for _, file := range slices.Backward(f) {
		if file.Name == name {
			return file.Data, true
		}
	}
	return nil, false
}

// Subchart is a folder in charts/.
type Subchart struct {
	Folder string
	Files  Files
}

// Split separates the chart's own files from its subcharts, and drops what Helm ignores in charts/.
func (f Files) Split() (own Files, subcharts []Subchart) {
	position := map[string]int{}
	for _, file := range f {
		rest, inCharts := strings.CutPrefix(file.Name, "charts/")
		if !inCharts || path.Ext(rest) == ".prov" {
			own = append(own, file)
			continue
		}
		if hidden(rest) {
			continue
		}
		folder, name, _ := strings.Cut(rest, "/")
		if _, ok := position[folder]; !ok {
			position[folder] = len(subcharts)
			subcharts = append(subcharts, Subchart{Folder: folder})
		}
		sub := &subcharts[position[folder]]
		sub.Files = append(sub.Files, &archive.BufferedFile{Name: name, Data: file.Data})
	}
	return own, subcharts
}

// Join is the reverse of Split. It renames folders that clash, which templates cannot see.
func Join(own Files, subcharts []Subchart) Files {
	all := slices.Clone(own)
	taken := map[string]bool{}
	for i, sub := range subcharts {
		folder := sub.Folder
		for taken[folder] || hidden(folder) || path.Ext(folder) == ".tgz" {
			folder = fmt.Sprintf("%d-%s-", i, folder)
		}
		taken[folder] = true
		for _, file := range sub.Files {
			all = append(all, &archive.BufferedFile{Name: path.Join("charts", folder, file.Name), Data: file.Data})
		}
	}
	return all
}

func hidden(name string) bool { return strings.IndexAny(name, "_.") == 0 }

// Budget counts what has been read against the limits. The zero value is a full budget.
type Budget struct {
	size      int64
	files     int
	subcharts int
	metadata  *yamltext.Budget
	// streamed counts all that archives inflate to, headers and folders included.
	streamed int64
}

// Admit holds files that were read elsewhere to every limit, as if they came from an archive.
func Admit(files Files) (Files, error) {
	if slices.ContainsFunc(files, func(file *archive.BufferedFile) bool { return len(file.Name) > maxName }) {
		return nil, errLongName()
	}
	budget := &Budget{}
	if err := budget.Spend(files); err != nil {
		return nil, err
	}
	return budget.expand(files, 0)
}

// Spend counts files that were read elsewhere.
func (b *Budget) Spend(files Files) error {
	for _, file := range files {
		if err := b.spend(int64(len(file.Data))); err != nil {
			return err
		}
	}
	return nil
}

func (b *Budget) spend(size int64) error {
	b.files++
	b.size += min(size, MaxSize+1)
	switch {
	case b.files > MaxFiles:
		return limit.Errorf("the chart has more than %d files, which is the limit; leave some out with .helmignore", MaxFiles)
	case b.size > MaxSize:
		return errTooLarge()
	}
	return nil
}

func errTooLarge() error {
	return limit.Errorf("the chart unpacks to more than %d MiB, which is the limit; leave large files out with .helmignore",
		MaxSize>>20)
}

func errLongName() error {
	return limit.Errorf("a file's path is longer than %d bytes, which is the limit; shorten it", maxName)
}

// read refuses a file by its stated size, before it takes any memory.
func (b *Budget) read(name string, size int64, r io.Reader) (*archive.BufferedFile, error) {
	if err := b.spend(min(size, MaxSize+1) + int64(len(name))); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte(byteOrderMark))}, nil
}

// expand unpacks the archives in charts/, at every level.
func (b *Budget) expand(files Files, depth int) (Files, error) {
	if depth > MaxDepth {
		return nil, limit.Errorf("subcharts are nested more than %d deep, which is the limit", MaxDepth)
	}
	own, subcharts := files.Split()
	if b.subcharts += len(subcharts); b.subcharts > maxSubcharts {
		return nil, limit.Errorf("the chart has more than %d subcharts, which is the limit; split it", maxSubcharts)
	}
	if err := b.weighMetadata(own); err != nil {
		return nil, err
	}
	for i, sub := range subcharts {
		var err error
		if packed, ok := sub.Files.Get(""); ok && path.Ext(sub.Folder) == ".tgz" {
			subcharts[i].Folder = strings.TrimSuffix(sub.Folder, ".tgz")
			sub.Files, err = b.untar(bytes.NewReader(packed))
		}
		if err == nil {
			subcharts[i].Files, err = b.expand(sub.Files, depth+1)
		}
		if err != nil {
			return nil, fmt.Errorf("charts/%s: %w", sub.Folder, err)
		}
	}
	return Join(own, subcharts), nil
}
