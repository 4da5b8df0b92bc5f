package values

import (
	"context"
	"errors"
	"slices"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Document is YAML that the caller has read. It lies above the global values and under spec.valuesFrom.
type Document struct {
	Source string
	Data   []byte
	Secret bool
	// Optional skips one that is not a map in YAML, as the Flux Helm Operator did.
	Optional bool
}

func (r *resolver) addRead(ctx context.Context) error {
	var errs []error
	for _, document := range r.Documents {
		err := r.addDocuments(ctx, LayerValuesFrom, source{name: document.Source, secret: document.Secret, data: document.Data})
		if err != nil && document.Optional {
			r.out.Skipped = append(r.out.Skipped, err)
		} else {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// DeclaresNone reports whether the release's own layers set nothing.
func (l *Layers) DeclaresNone() bool { return len(l.own.documents()) == 0 }

// Flat merges the layers without opening the chart, and so without those that have a targetPath.
func (l *Layers) Flat() (values map[string]any, secretPaths []string) {
	layers := slices.Concat(l.globals, l.own)
	values = mapValues(layers.documents(), unchanged)
	return values, layers.secretPaths(values)
}

// secretPaths returns the paths in merged that a secret layer set.
func (s stack) secretPaths(merged map[string]any) (paths []string) {
	eachLeaf(merged, nil, s.editsInside, func(path yamltext.Path, leaf any) {
		if s.top(path).Secret && len(scalarTexts(leaf)) > 0 {
			paths = append(paths, path.String())
		}
	})
	return paths
}
