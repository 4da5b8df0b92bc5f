package tiller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	"sigs.k8s.io/yaml"
)

// requirementsOf reads requirements.yaml, and reports whether the chart has one.
func requirementsOf(chart *hapichart.Chart) (requirements []helmchart.Dependency, found bool, err error) {
	for _, file := range chart.Files {
		if file.TypeUrl == "requirements.yaml" && len(file.Value) > 0 {
			var content struct{ Dependencies []helmchart.Dependency }
			if err := yaml.Unmarshal(file.Value, &content); err != nil {
				return nil, false, fmt.Errorf("read requirements.yaml of chart %s: %w", chart.Metadata.Name, err)
			}
			return content.Dependencies, true, nil
		}
	}
	return nil, false, nil
}

// selectSubcharts gives subcharts their aliases, and drops those that tags or conditions turn off.
// prefix is the chart's place in the values.
func selectSubcharts(chart *hapichart.Chart, given table, prefix string) error {
	requirements, found, err := requirementsOf(chart)
	if !found {
		return err
	}
	chart.Dependencies = withAliases(chart.Dependencies, requirements)
	values, err := withDefaults(chart, given)
	if err != nil {
		return err
	}
	for _, requirement := range requirements {
		if !enabled(requirement, values, prefix) {
			chart.Dependencies = slices.DeleteFunc(chart.Dependencies, named(cmp.Or(requirement.Alias, requirement.Name)))
		}
	}
	for _, sub := range chart.Dependencies {
		if err := selectSubcharts(sub, values, prefix+sub.Metadata.Name+"."); err != nil {
			return err
		}
	}
	return nil
}

func named(name string) func(*hapichart.Chart) bool {
	return func(chart *hapichart.Chart) bool { return chart.Metadata.Name == name }
}

// withAliases returns the subcharts that no requirement names, and then a copy for each requirement.
func withAliases(subcharts []*hapichart.Chart, requirements []helmchart.Dependency) []*hapichart.Chart {
	unnamed := slices.Clone(subcharts)
	var required []*hapichart.Chart
	for _, requirement := range requirements {
		meets := func(sub *hapichart.Chart) bool {
			return sub.Metadata.Name == requirement.Name && inRange(sub.Metadata.Version, requirement.Version)
		}
		unnamed = slices.DeleteFunc(unnamed, meets)
		if at := slices.IndexFunc(subcharts, meets); at >= 0 {
			sub := &hapichart.Chart{}
			proto.Merge(protoadapt.MessageV2Of(sub), protoadapt.MessageV2Of(subcharts[at]))
			sub.Metadata.Name = cmp.Or(requirement.Alias, requirement.Name)
			required = append(required, sub)
		}
	}
	return append(unnamed, required...)
}

func inRange(version, constraint string) bool {
	parsed, err := semver.NewVersion(version)
	if err != nil {
		return false
	}
	allowed, err := semver.NewConstraint(constraint)
	return err == nil && allowed.Check(parsed)
}

// enabled lets the first condition that has a value decide, and otherwise the tags, of which one that is true is enough.
func enabled(requirement helmchart.Dependency, values table, prefix string) bool {
	for condition := range strings.SplitSeq(strings.TrimSpace(requirement.Condition), ",") {
		value := valueAt(values, prefix+condition)
		if _, isTable := value.(table); condition == "" || value == nil || isTable {
			continue
		}
		if on, isBool := value.(bool); isBool {
			return on
		}
		break
	}
	tagged := func(on bool) bool {
		return slices.ContainsFunc(requirement.Tags, func(tag string) bool { return tableAt(values, "tags")[tag] == on })
	}
	return tagged(true) || !tagged(false)
}

// importValues replaces the default values of a chart that has requirements: with all its subcharts' defaults
// merged in, and what it imports from them on top. Tiller stores the result, and later compares with it.
func importValues(chart *hapichart.Chart) error {
	for _, sub := range chart.Dependencies {
		if len(sub.Dependencies) > 0 {
			if err := importValues(sub); err != nil {
				return err
			}
		}
	}
	requirements, found, err := requirementsOf(chart)
	if !found {
		return err
	}
	defaults, err := withDefaults(chart, table{})
	if err != nil {
		return err
	}
	imported := table{}
	for _, requirement := range requirements {
		name := requirement.Name
		if slices.ContainsFunc(chart.Dependencies, named(requirement.Alias)) {
			name = requirement.Alias
		} else if !slices.ContainsFunc(chart.Dependencies, named(name)) {
			continue
		}
		for _, entry := range requirement.ImportValues {
			child, parent, ok := importPaths(entry)
			if !ok {
				return fmt.Errorf("import-values of %s in requirements.yaml must list names, or pairs of child and parent", name)
			}
			if exported := tableAt(defaults, name+"."+child); exported != nil {
				imported = overlay(imported, nest(exported, parent))
			}
		}
	}
	chart.Values, err = encodeValues(overlay(imported, defaults))
	return err
}

func importPaths(entry any) (child, parent string, ok bool) {
	if name, isName := entry.(string); isName {
		return "exports." + name, ".", true
	}
	pair, _ := entry.(table)
	child, hasChild := pair["child"].(string)
	parent, hasParent := pair["parent"].(string)
	return child, parent, hasChild && hasParent
}

func nest(values table, path string) table {
	if path == "." {
		return values
	}
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		values = table{key: values}
	}
	return values
}
