package values

import (
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Portable is [Layers] as plain data, for another process to merge. It holds secret values.
type Portable struct{ Globals, Own []portableLayer }

type portableLayer struct {
	Kind, Source, File, Text string
	Secret                   bool
	Values                   map[string]any
	Lines                    map[string]int
	Target                   yamltext.Path
}

// Portable returns the layers without the chart.
func (l *Layers) Portable() Portable {
	pack := func(layers stack) (packed []portableLayer) {
		for _, l := range layers {
			packed = append(packed, portableLayer{
				Kind: l.kind, Source: l.source, File: l.file, Text: l.text, Secret: l.secret, Values: l.values, Lines: l.lines, Target: l.target,
			})
		}
		return packed
	}
	return Portable{Globals: pack(l.globals), Own: pack(l.own)}
}

// Merge is [Layers.Merge] for the given chart.
func (p Portable) Merge(files []*archive.BufferedFile) (*Merged, error) {
	unpack := func(packed []portableLayer) (layers stack) {
		for _, l := range packed {
			layers = append(layers, layer{
				kind: l.Kind, source: l.Source, file: l.File, text: l.Text, secret: l.Secret, values: l.Values, lines: l.Lines, target: l.Target,
			})
		}
		return layers
	}
	layers := Layers{globals: unpack(p.Globals), own: unpack(p.Own), chartFiles: func() ([]*archive.BufferedFile, error) { return files, nil }}
	return layers.Merge()
}
