package render

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/redact"
)

// CRDs returns the crds/ folders of the chart and of the subcharts that values enable,
// a chart's own files before those of its subcharts.
func CRDs(files []*archive.BufferedFile, values map[string]any) ([]File, error) {
	mayHoldOne := func(file *archive.BufferedFile) bool {
		return strings.Contains(file.Name, "crds/") || strings.HasSuffix(file.Name, ".tgz")
	}
	if !slices.ContainsFunc(files, mayHoldOne) {
		return nil, nil
	}
	loaded, err := loadChart(files, values)
	if err != nil {
		return nil, err
	}
	var crds []File
	for _, crd := range loaded.CRDObjects() {
		crds = append(crds, File{Name: crd.Filename, Data: crd.File.Data})
	}
	return crds, nil
}

// loadChart builds a chart of its own from files, with the subcharts that values enable.
func loadChart(files []*archive.BufferedFile, values map[string]any) (*chart.Chart, error) {
	loaded, err := chartfs.Build(files)
	if err != nil {
		return nil, fmt.Errorf("load chart: %w", err)
	}
	if err := checkInstallable(loaded); err != nil {
		return nil, err
	}
	sortChart(loaded)
	if err := chartutil.ProcessDependencies(loaded, redact.Veil(values)); err != nil {
		return nil, valuesError(loaded, err)
	}
	return loaded, nil
}

func checkInstallable(c *chart.Chart) error {
	if v := c.Metadata.APIVersion; v != chart.APIVersionV1 && v != chart.APIVersionV2 {
		return fmt.Errorf("chart %s has apiVersion %q in Chart.yaml; only v1 and v2 can be installed", c.Name(), v)
	}
	if c.Metadata.Type == "library" {
		return fmt.Errorf("chart %s is a library chart and cannot be installed; install a chart that depends on it", c.Name())
	}
	var missing []string
	for _, declared := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == declared.Name }) {
			missing = append(missing, declared.Name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("chart %s declares dependencies that are missing from charts/: %s; add them with `helm dependency build`",
			c.Name(), strings.Join(missing, ", "))
	}
	return nil
}

// sortChart fixes the order of subcharts, which Helm's loader takes from a map.
func sortChart(c *chart.Chart) {
	subcharts := slices.SortedFunc(slices.Values(c.Dependencies()), func(a, b *chart.Chart) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Metadata.Version, b.Metadata.Version))
	})
	c.SetDependencies(subcharts...)
	for _, sub := range subcharts {
		sortChart(sub)
	}
}

var typeMismatch = regexp.MustCompile(`^type mismatch on ([^:]+):`)

// valuesError rewords the one error of Helm's that quotes a value.
func valuesError(c *chart.Chart, err error) error {
	if match := typeMismatch.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("merge values of chart %s: %s holds the values of a subchart and must be a map", c.Name(), match[1])
	}
	return fmt.Errorf("merge values of chart %s: %w", c.Name(), err)
}
