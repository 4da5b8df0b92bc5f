package values

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/skeg-dev/skeg/internal/chart/chartschema"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// leaveOutRejectedGlobals removes the global keys that a chart's schema does not know. A known key
// with a wrong value stays and fails the render: leaving it out would deploy the default instead.
func (m *Merged) leaveOutRejectedGlobals() error {
	hasGlobals := slices.ContainsFunc(m.layers, func(l layer) bool { return l.kind == LayerGlobal && len(l.values) > 0 })
	if !hasGlobals || !slices.ContainsFunc(m.chart.members, func(c member) bool { return len(c.Schema) > 0 }) {
		return nil
	}
	schemas := map[string]*jsonschema.Schema{}
	// Removing a key can change which subcharts and which branches of a schema apply.
	for {
		effective, enabled, err := m.chart.coalesce(m.Values)
		if err != nil {
			return err
		}
		before := len(m.Findings)
		for _, c := range enabled {
			if _, compiled := schemas[c.dir]; !compiled {
				// One that is absent or broken is nil, and rendering reports a broken one.
				schemas[c.dir], _ = chartschema.Compile(c.Chart)
			}
			m.leaveOut(c, m.rejectedBy(schemas[c.dir], c, effective))
		}
		if len(m.Findings) == before {
			return nil
		}
		if err := m.fold(); err != nil {
			return err
		}
	}
}

// rejectedBy returns the paths in the global layers that give the chart a key which its schema forbids.
func (m *Merged) rejectedBy(schema *jsonschema.Schema, c member, effective map[string]any) []yamltext.Path {
	values, ok := c.root.Lookup(effective)
	if schema == nil || !ok {
		return nil
	}
	failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(values))
	if !failed {
		return nil
	}
	paths, _ := unknownKeys(failure, func(location []string) []yamltext.Path {
		path := c.root
		for _, key := range location {
			path = path.Key(key) // An index does not match, so a list is never taken apart.
		}
		return slices.DeleteFunc(m.chart.origins(path), func(p yamltext.Path) bool {
			return len(location) == 0 || !slices.ContainsFunc(m.layers.settings(p), func(s Setting) bool { return s.Layer == LayerGlobal })
		})
	})
	return paths
}

// unknownKeys collects what globalsAt returns for each forbidden key, and reports whether that is all of the failure.
func unknownKeys(failure *jsonschema.ValidationError, globalsAt func([]string) []yamltext.Path) (paths []yamltext.Path, cured bool) {
	var locations [][]string
	switch k := failure.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		for _, key := range k.Properties {
			locations = append(locations, append(slices.Clip(failure.InstanceLocation), key))
		}
	case *kind.PropertyNames:
		if len(failure.InstanceLocation) > 0 {
			return nil, false // The library does not keep this kind's location intact.
		}
		locations = append(locations, []string{k.Property})
	case *kind.FalseSchema:
		locations = append(locations, failure.InstanceLocation)
	case *kind.AnyOf, *kind.OneOf:
		return cheapestBranch(failure.Causes, globalsAt)
	default:
		cured = len(failure.Causes) > 0
		for _, cause := range failure.Causes {
			found, ok := unknownKeys(cause, globalsAt)
			paths = append(paths, found...)
			cured = cured && ok
		}
		return paths, cured
	}
	cured = true
	for _, location := range locations {
		found := globalsAt(location)
		paths = append(paths, found...)
		cured = cured && len(found) > 0
	}
	return paths, cured
}

func cheapestBranch(branches []*jsonschema.ValidationError, globalsAt func([]string) []yamltext.Path) (best []yamltext.Path, cured bool) {
	for _, branch := range branches {
		if paths, ok := unknownKeys(branch, globalsAt); ok && (!cured || len(paths) < len(best)) {
			best = paths
			cured = true
		}
	}
	return best, cured
}

func (m *Merged) leaveOut(c member, paths []yamltext.Path) {
	var names []string
	for _, path := range paths {
		for i, l := range m.layers {
			if _, has := l.setting(path); has && l.kind == LayerGlobal {
				m.layers[i].values = without(l.values, path)
				names = append(names, path.String())
			}
		}
	}
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	m.Findings = append(m.Findings, plan.Finding{
		Code: finding.GlobalValueLeftOut, Severity: plan.SeverityWarning,
		Message: fmt.Sprintf("the schema of chart %s forbids these global values, so this release does not get them: %s",
			c.Name(), strings.Join(slices.Compact(names), ", ")),
		Remedy: "Nothing, if the chart has no use for them. Set globalValues: Ignore if it needs no global values at all.",
	})
}
