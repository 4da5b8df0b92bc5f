package values

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Kinds of layer, lowest first.
const (
	LayerChart      = "Chart"
	LayerGlobal     = "Global"
	LayerValuesFrom = "ValuesFrom"
	LayerInline     = "Inline"
	LayerTargetPath = "TargetPath"
)

// layer is a map of values, or text for one target. Nothing changes its maps and lists once it is built.
type layer struct {
	kind, source string
	secret       bool

	values map[string]any
	lines  map[string]int
	// file is what lines refer to, when that is not source.
	file string
	// root is where a subchart's defaults lie in the values of the top chart.
	root yamltext.Path

	target yamltext.Path
	text   string
}

// documentLayer merges the documents of one source, as Helm does before it merges the sources.
func documentLayer(kind string, src source, docs []yamltext.Document) (layer, error) {
	l := layer{kind: kind, source: src.name, secret: src.secret, values: map[string]any{}, lines: map[string]int{}}
	for _, doc := range docs {
		values, ok := doc.Value.(map[string]any)
		if !ok {
			return l, &yamltext.Error{
				Line: doc.Line(nil), Cause: "values must be a YAML map, such as `key: value`; set targetPath to use the content as one value",
			}
		}
		if path, found := ciphertext(values, nil); found {
			return l, &yamltext.Error{
				Line: doc.Line(path), Cause: path.String() +
					" is encrypted with SOPS, but the sops key that says how is missing; use the whole encrypted file",
			}
		}
		l.values = loader.MergeMaps(l.values, values)
		maps.Copy(l.lines, doc.Lines)
	}
	return l, nil
}

// Setting is what one layer says about one key.
type Setting struct {
	// Value is [plan.Hidden] for a secret that was not asked for.
	Value any `json:"value"`
	// Layer is Chart, Global, ValuesFrom, Inline or TargetPath.
	Layer  string `json:"layer"`
	Source string `json:"source"`
	// Line is the line in Source, or 0.
	Line   int  `json:"line,omitempty"`
	Secret bool `json:"secret,omitempty"`
}

// Place returns the source, and its line where there is one.
func (s Setting) Place() string {
	if s.Layer == LayerGlobal {
		return "global " + yamltext.Place(s.Source, s.Line)
	}
	return yamltext.Place(s.Source, s.Line)
}

func (l layer) setting(path yamltext.Path) (Setting, bool) {
	s := Setting{Layer: l.kind, Source: l.source, Secret: l.secret}
	if l.target != nil {
		s.Value = l.text
		return s, slices.Equal(path, l.target)
	}
	if !path.HasPrefix(l.root) {
		return s, false
	}
	path = path[len(l.root):]
	value, ok := path.Lookup(l.values)
	if !ok {
		return s, false
	}
	s.Value = value
	s.Line = l.lines[path.String()]
	if s.Line != 0 && l.file != "" {
		s.Source = l.file
	}
	return s, true
}

// stack is a list of layers, lowest first. Those with a target come last.
type stack []layer

// settings returns what the layers say about path, highest first.
func (s stack) settings(path yamltext.Path) []Setting {
	var found []Setting
	for _, l := range slices.Backward(s) {
		if setting, ok := l.setting(path); ok {
			found = append(found, setting)
		}
	}
	return found
}

// top returns the highest layer's setting for path, or the zero Setting.
func (s stack) top(path yamltext.Path) Setting {
	if found := s.settings(path); len(found) > 0 {
		return found[0]
	}
	return Setting{}
}

// editsInside reports whether a target lies under path.
func (s stack) editsInside(path yamltext.Path) bool {
	return slices.ContainsFunc(s, func(l layer) bool { return len(l.target) > len(path) && l.target.HasPrefix(path) })
}

// documents merges the layers without a target. The result shares maps and lists with them.
func (s stack) documents() map[string]any {
	merged := map[string]any{}
	for _, l := range s {
		merged = loader.MergeMaps(merged, l.values)
	}
	return merged
}

// merge returns the values of all layers. It gets from below a list that a target edits and no layer has.
func (s stack) merge(below func(yamltext.Path) (any, error)) (map[string]any, error) {
	merged := s.documents()
	var errs []error
	for _, l := range s {
		if l.target == nil {
			continue
		}
		edited, err := l.deliver(merged, below)
		if err != nil {
			errs = append(errs, fmt.Errorf("put %s at targetPath %s: %w", l.source, l.target, err))
			continue
		}
		merged = edited
	}
	return merged, errors.Join(errs...)
}
