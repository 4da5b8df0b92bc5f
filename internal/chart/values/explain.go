package values

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Explanation says who set one key. A list is one key, unless a targetPath edits it.
type Explanation struct {
	Setting

	Path string `json:"path"`
	// Removed means that a null took the key out of the values.
	Removed bool `json:"removed,omitempty"`
	// Overrides lists what lower layers say, highest first.
	Overrides []Setting `json:"overrides,omitempty"`
}

// Explain accounts for each effective value at or under path, in the order of the paths.
func (m *Merged) Explain(path string, showSecrets bool) ([]Explanation, error) {
	at, effective, err := m.effectiveAt(path)
	if err != nil {
		return nil, err
	}
	explanations := []Explanation{}
	value, found := at.Lookup(effective)
	if found {
		eachLeaf(value, at, m.editedList, func(path yamltext.Path, leaf any) {
			explanations = append(explanations, m.explain(path, leaf))
		})
	}
	eachLeaf(m.Values, nil, m.editedList, func(path yamltext.Path, leaf any) {
		if _, kept := path.Lookup(effective); leaf == nil && !kept && path.HasPrefix(at) {
			e := m.explain(path, nil)
			e.Removed = true
			found = true
			explanations = append(explanations, e)
		}
	})
	if !found {
		return nil, noValueAt(at, effective)
	}
	slices.SortStableFunc(explanations, func(a, b Explanation) int { return comparePaths(a.Path, b.Path) })
	for i := range explanations {
		e := &explanations[i]
		at, _ := yamltext.ParsePath(e.Path)
		e.Setting = shown(e.Setting, at, showSecrets)
		for j, s := range e.Overrides {
			e.Overrides[j] = shown(s, at, showSecrets)
		}
	}
	return explanations, nil
}

// Effective returns the values that the templates see at path, or all of them for "".
func (m *Merged) Effective(path string, showSecrets bool) (any, error) {
	at, effective, err := m.effectiveAt(path)
	if err != nil {
		return nil, err
	}
	value, found := at.Lookup(effective)
	if !found {
		return nil, noValueAt(at, effective)
	}
	return mapLeaves(value, at, m.editedList, func(path yamltext.Path, leaf any) any {
		return shown(m.explain(path, leaf).Setting, path, showSecrets).Value
	}), nil
}

func (m *Merged) effectiveAt(path string) (yamltext.Path, map[string]any, error) {
	at, err := yamltext.ParsePath(strings.TrimPrefix(path, "."))
	if err != nil {
		return nil, nil, fmt.Errorf("path %s: %w", path, err)
	}
	effective, _, err := m.chart.coalesce(m.Values)
	return at, effective, err
}

func (m *Merged) editedList(path yamltext.Path) bool {
	return slices.ContainsFunc(m.chart.origins(path), m.layers.editsInside)
}

// explain takes Helm's result as given, and finds the strongest layer that agrees with it.
func (m *Merged) explain(path yamltext.Path, value any) Explanation {
	var settings []Setting
	for _, origin := range m.chart.origins(path) {
		settings = slices.Concat(settings, m.layers.settings(origin), m.defaults().settings(origin))
	}
	_, emptyMap := value.(map[string]any)
	winner := slices.IndexFunc(settings, func(s Setting) bool {
		_, isMap := s.Value.(map[string]any)
		return emptyMap && isMap || reflect.DeepEqual(s.Value, value)
	})
	e := Explanation{Path: path.String()}
	if winner >= 0 {
		e.Setting = settings[winner]
	} else {
		// Helm made it: from import-values, or as the empty `global` of a subchart.
		e.Setting = Setting{Layer: LayerChart, Source: chartSource("Chart.yaml")}
		e.Secret = slices.ContainsFunc(settings, func(s Setting) bool { return s.Secret })
	}
	e.Value = value
	if !emptyMap && winner+1 < len(settings) {
		e.Overrides = settings[winner+1:]
	}
	return e
}

func shown(s Setting, path yamltext.Path, showSecrets bool) Setting {
	switch {
	case showSecrets || len(scalarTexts(s.Value)) == 0:
	case s.Secret:
		s.Value = plan.Hidden
	case s.Layer != LayerChart:
		s.Value = hideSuspects(s.Value, path)
	}
	return s
}

// comparePaths orders by keys and leaves the items of a list in their order.
func comparePaths(a, b string) int {
	a, _, _ = strings.Cut(a, "[")
	b, _, _ = strings.Cut(b, "[")
	return slices.Compare(strings.Split(a, "."), strings.Split(b, "."))
}

func noValueAt(path yamltext.Path, effective map[string]any) error {
	n := 0
	for ; n < len(path)-1; n++ {
		if _, ok := path[:n+1].Lookup(effective); !ok {
			break
		}
	}
	if name, near := yamltext.Nearest(path[n].Key, keysOf(path[:n], effective), 2); near && !path[n].InList {
		return notFoundf("there is no value at %s; did you mean %s?", path, slices.Concat(path[:n].Key(name), path[n+1:]))
	}
	return notFoundf("there is no value at %s", path)
}
