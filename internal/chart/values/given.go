package values

import (
	"fmt"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Given is a layer that no HelmRelease names, such as a bundle's profile or secret input.
// With Values it lies above spec.values. With TargetPath it is a secret text, above all others.
type Given struct {
	Source           string
	Values           map[string]any
	TargetPath, Text string
}

// addGiven adds either the layers with a TargetPath or the others.
func (r *resolver) addGiven(targeted bool) error {
	for _, given := range r.Given {
		if (given.TargetPath != "") != targeted {
			continue
		}
		l := layer{kind: LayerInline, source: given.Source, values: given.Values}
		if targeted {
			target, err := yamltext.ParsePath(given.TargetPath)
			if err != nil {
				return fmt.Errorf("%s: path %s: %w", given.Source, given.TargetPath, err)
			}
			l = layer{kind: LayerTargetPath, source: given.Source, secret: true, target: target, text: given.Text}
			r.noteSecrets(true, given.Text)
		}
		r.out.own = append(r.out.own, l)
	}
	return nil
}
