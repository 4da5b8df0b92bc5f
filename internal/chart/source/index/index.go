// Package index reads a chart repository's index.yaml without holding it in memory. One pass notes
// where each chart's entries lie, and only the wanted ones are ever parsed.
package index

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

const (
	maxCharts   = 100_000
	maxVersions = 50_000
	maxName     = 250
	// handWritten is the size up to which an index is parsed whole, if it is well formed.
	handWritten = 64 << 10
	// maxPiece is the most that is parsed at once: one entry, or an index that cannot be split.
	maxPiece = 2 << 20
	// An entry beyond these is skipped, as a malformed one is.
	maxPieceNodes = 200_000
	maxKeys       = 500
)

var (
	errNotIndex = errors.New("it is not a chart repository's index")
	errTooMany  = fmt.Errorf("it lists more than %d charts, which is the limit", maxCharts)
)

// Entry is one version of a chart.
type Entry struct {
	Version string   `json:"version" yaml:"version"`
	Digest  string   `json:"digest"  yaml:"digest"`
	URLs    []string `json:"urls"    yaml:"urls"`
	Removed bool     `json:"removed" yaml:"removed"`
}

// Index knows where each chart's entries are in a file.
type Index struct {
	sections map[string]section
	parse    func(r io.Reader, name string, found func(Entry)) error
}

type section struct {
	start, end int64
	checksum   uint32
}

// Scan reads an index in YAML or JSON.
func Scan(file *io.SectionReader) (*Index, error) {
	// An index that was written by hand may use all of YAML, such as an anchor that joins two entries.
	if file.Size() <= handWritten {
		text, _ := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
		var document yaml.Node
		if !json.Valid(text) && yaml.Unmarshal(text, &document) == nil && isTame(&document, new(maxPieceNodes)) {
			return scanWhole(file)
		}
	}
	return scanStream(file)
}

func scanStream(file *io.SectionReader) (*Index, error) {
	start := make([]byte, 512)
	n, _ := file.ReadAt(start, 0)
	text := bytes.TrimLeft(start[:n], "\xEF\xBB\xBF \t\r\n")
	x := &Index{sections: map[string]section{}, parse: parseYAML}
	scan := scanYAML
	if bytes.HasPrefix(text, []byte("{")) {
		x.parse = parseJSON
		scan = scanJSON
	}
	offset := int64(len(start[:n]) - len(bytes.TrimPrefix(start[:n], []byte("\xEF\xBB\xBF"))))
	err := scan(io.NewSectionReader(file, offset, file.Size()), func(name string, start, end int64) error {
		return x.add(file, name, offset+start, offset+end)
	})
	if errors.Is(err, errNotIndex) && file.Size() <= maxPiece {
		return scanWhole(file)
	} else if err != nil {
		return nil, err
	}
	return x, nil
}

func (x *Index) add(file io.ReaderAt, name string, start, end int64) error {
	if len(x.sections) >= maxCharts {
		return errTooMany
	}
	if len(name) > maxName {
		return nil
	}
	sum := crc32.NewIEEE()
	buffer := make([]byte, min(max(end-start, 1), 16<<10))
	if _, err := io.CopyBuffer(sum, io.NewSectionReader(file, start, end-start), buffer); err != nil {
		return err
	}
	x.sections[name] = section{start, end, sum.Sum32()}
	return nil
}

// Names lists the charts.
func (x *Index) Names() []string { return slices.Sorted(maps.Keys(x.sections)) }

// Has reports whether the chart is listed.
func (x *Index) Has(name string) bool {
	_, ok := x.sections[name]
	return ok
}

// Entries reads one chart's versions from the file that was scanned. It skips malformed ones.
func (x *Index) Entries(file io.ReaderAt, name string) ([]Entry, error) {
	s, ok := x.sections[name]
	if !ok {
		return nil, nil
	}
	var entries []Entry
	sum := crc32.NewIEEE()
	r := io.TeeReader(io.NewSectionReader(file, s.start, s.end-s.start), sum)
	err := x.parse(r, name, func(e Entry) {
		if e.Version != "" && len(e.URLs) > 0 && !e.Removed && len(entries) <= maxVersions {
			e.URLs = []string{e.URLs[0]}
			entries = append(entries, e)
		}
	})
	if _, readErr := io.Copy(io.Discard, r); readErr != nil || sum.Sum32() != s.checksum {
		return nil, fault.New(fault.ErrDamaged, "the cached index has changed on disk")
	}
	if len(entries) > maxVersions {
		return nil, fmt.Errorf("it lists more than %d versions of %s, which is the limit", maxVersions, name)
	}
	return entries, err
}

// scanWhole serves small indexes, and those in YAML's flow style, which has no lines to split at.
func scanWhole(file *io.SectionReader) (*Index, error) {
	charts, err := decodeWhole(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return nil, err
	}
	x := &Index{sections: map[string]section{}, parse: parseWhole}
	if err := x.add(file, "", 0, file.Size()); err != nil {
		return nil, err
	}
	whole := x.sections[""]
	clear(x.sections)
	for name := range charts {
		if len(name) <= maxName {
			x.sections[name] = whole
		}
	}
	return x, nil
}

func decodeWhole(r io.Reader) (map[string]*yaml.Node, error) {
	var document yaml.Node
	if yaml.NewDecoder(bufio.NewReader(r)).Decode(&document) != nil {
		return nil, errNotIndex
	}
	top := fieldsOf(document.Content[0])
	if top["apiVersion"] == nil && top["entries"] == nil {
		return nil, errNotIndex
	}
	return fieldsOf(top["entries"]), nil
}

func fieldsOf(node *yaml.Node) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for i := 0; node != nil && node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		key := node.Content[i]
		value := node.Content[i+1]
		fields[cmp.Or(key.Alias, key).Value] = cmp.Or(value.Alias, value)
	}
	return fields
}

func parseWhole(r io.Reader, name string, found func(Entry)) error {
	charts, err := decodeWhole(r)
	if versions := charts[name]; versions != nil {
		decodeNodes(versions.Content, found)
	}
	return err
}

func decodeNodes(nodes []*yaml.Node, found func(Entry)) {
	steps := maxPieceNodes
	for _, node := range nodes {
		var e Entry
		if isTame(node, &steps) && node.Decode(&e) == nil {
			found(e)
		}
	}
}

// isTame reports whether a tree is small with its aliases expanded, and repeats no key. The decoder compares
// every two keys of a map, and makes an error for each equal pair.
func isTame(node *yaml.Node, steps *int) bool {
	if *steps -= 1 + len(node.Value)/64; *steps < 0 {
		return false
	}
	if node.Kind == yaml.AliasNode {
		return isTame(node.Alias, steps)
	}
	if node.Kind == yaml.MappingNode && repeatsAKey(node) {
		return false
	}
	return !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !isTame(child, steps) })
}

func repeatsAKey(mapping *yaml.Node) bool {
	if len(mapping.Content) > 2*maxKeys {
		return true
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		for j := 0; j < i; j += 2 {
			if mapping.Content[i].Value == mapping.Content[j].Value {
				return true
			}
		}
	}
	return false
}
