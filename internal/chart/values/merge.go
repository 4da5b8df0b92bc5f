package values

import (
	"fmt"
	"slices"
	"sync"

	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// Merged is the values of one release for one chart.
type Merged struct {
	// Values is what `helm -f` would pass: nulls are kept and numbers are float64. It shares nothing with the layers.
	Values map[string]any
	// SecretPaths are the paths in Values that a Secret or an encrypted layer set.
	SecretPaths []string
	// Findings does not repeat those of [Layers].
	Findings []plan.Finding

	layers   stack
	chart    *family
	defaults func() stack
}

// Merge opens the chart and merges the layers for it.
func (l *Layers) Merge() (*Merged, error) {
	files, err := l.chartFiles()
	if err != nil {
		return nil, chartError{err}
	}
	charts, err := loadFamily(files)
	if err != nil {
		return nil, err
	}
	m := &Merged{layers: slices.Concat(l.globals, l.own), chart: charts, defaults: sync.OnceValue(charts.defaults)}
	if err := m.fold(); err != nil {
		return nil, err
	}
	if err := m.leaveOutRejectedGlobals(); err != nil {
		return nil, err
	}
	m.Findings = append(m.Findings, charts.misspellings(l.own)...)
	m.SecretPaths = m.layers.secretPaths(m.Values)
	return m, nil
}

// fold computes Values from the layers.
func (m *Merged) fold() error {
	merged, err := m.layers.merge(m.defaultAt)
	if err != nil {
		return err
	}
	m.Values = mapValues(merged, unchanged)
	return m.checkSubchartKeys()
}

func (m *Merged) defaultAt(path yamltext.Path) (any, error) {
	effective, _, err := m.chart.coalesce(m.layers.documents())
	value, _ := path.Lookup(effective)
	return value, err
}

// checkSubchartKeys forestalls Helm's error for this case, which quotes the value and names no layer.
func (m *Merged) checkSubchartKeys() error {
	for _, sub := range m.chart.members[1:] {
		value, _ := sub.root.Lookup(m.Values)
		if _, isMap := value.(map[string]any); value != nil && !isMap {
			return fmt.Errorf("%s: %s holds the values of a subchart, so it must be a map", m.layers.top(sub.root).Place(), sub.root)
		}
	}
	return nil
}
