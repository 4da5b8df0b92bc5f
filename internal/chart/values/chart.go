package values

import (
	"cmp"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

const globalKey = "global"

// member is the top chart or one of its subcharts, once for each alias.
type member struct {
	*chart.Chart

	// root is where its values lie in those of the top chart.
	root yamltext.Path
	// dir is its folder, as if every subchart were unpacked.
	dir string
}

// family is a chart and all its subcharts, disabled ones too. A parent comes before its children.
type family struct {
	files   []*archive.BufferedFile
	members []member
}

func loadFamily(files []*archive.BufferedFile) (*family, error) {
	top, err := chartfs.Build(files)
	if err != nil {
		return nil, fmt.Errorf("load chart: %w", err)
	}
	return &family{files: files, members: members(member{Chart: top}, aliases)}, nil
}

func members(parent member, names func(parent, sub *chart.Chart) []string) []member {
	all := []member{parent}
	subcharts := slices.Clone(parent.Dependencies())
	slices.SortStableFunc(subcharts, func(a, b *chart.Chart) int { return cmp.Compare(a.Name(), b.Name()) })
	for _, sub := range subcharts {
		for _, name := range names(parent.Chart, sub) {
			all = append(all, members(member{sub, parent.root.Key(name), parent.dir + "charts/" + sub.Name() + "/"}, names)...)
		}
	}
	return all
}

// aliases returns the keys under which parent gives values to sub.
func aliases(parent, sub *chart.Chart) []string {
	var names []string
	for _, dep := range parent.Metadata.Dependencies {
		switch {
		case dep.Name != sub.Name() || !chartutil.IsCompatibleRange(dep.Version, sub.Metadata.Version):
		case dep.Alias != "":
			names = append(names, dep.Alias)
		default:
			names = append(names, dep.Name)
		}
	}
	if len(names) == 0 {
		return []string{sub.Name()}
	}
	return names
}

// defaults returns the values.yaml of each chart as a layer. A parent's is higher than its children's.
func (f *family) defaults() stack {
	var layers stack
	for _, m := range slices.Backward(f.members) {
		l := layer{kind: LayerChart, source: chartSource(m.dir + defaultKey), root: m.root, values: m.Values}
		// Helm has read the values, so a failure here costs only the lines.
		docs, _ := yamltext.Parse(m.rawValues())
		parsed, _ := documentLayer(LayerChart, source{}, docs)
		l.lines = parsed.lines
		layers = append(layers, l)
	}
	return layers
}

func (m member) rawValues() []byte {
	for _, file := range m.Raw {
		if file.Name == defaultKey {
			return file.Data
		}
	}
	return nil
}

// origins returns the paths that feed path, strongest first.
// That is path alone, except that a subchart's global values also come from each of its parents.
func (f *family) origins(path yamltext.Path) []yamltext.Path {
	for _, m := range f.members {
		if global := m.root.Key(globalKey); len(path) > len(global) && path.HasPrefix(global) {
			return f.globalOrigins(m.root, path[len(m.root):])
		}
	}
	return []yamltext.Path{path}
}

// sharedDepth is the length of global.a.b.c. Helm copies global values only two levels deep,
// so from there on what a subchart sets also reaches its parents and siblings.
const sharedDepth = 4

func (f *family) globalOrigins(root, global yamltext.Path) []yamltext.Path {
	var parents, others []yamltext.Path
	for _, m := range f.members {
		if root.HasPrefix(m.root) {
			parents = append(parents, slices.Concat(m.root, global))
		} else if len(global) >= sharedDepth {
			others = append(others, slices.Concat(m.root, global))
		}
	}
	return append(parents, others...)
}

// coalesce returns the values that the templates see, and the charts that are enabled.
func (f *family) coalesce(user map[string]any) (map[string]any, []member, error) {
	// Processing dependencies changes the chart, so it gets a copy of its own.
	top, err := chartfs.Build(f.files)
	if err != nil {
		return nil, nil, fmt.Errorf("load chart: %w", err)
	}
	masked := redact.Veil(user)
	if err := chartutil.ProcessDependencies(top, masked); err != nil {
		return nil, nil, fmt.Errorf("process subcharts: %w", err)
	}
	effective, err := util.CoalesceValues(top, masked)
	if err != nil {
		return nil, nil, fmt.Errorf("add chart defaults: %w", err)
	}
	enabled := members(member{Chart: top}, func(_, sub *chart.Chart) []string { return []string{sub.Name()} })
	redact.Unveil(effective)
	return mapValues(effective, unchanged), enabled, nil
}
