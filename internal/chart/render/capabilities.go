package render

import (
	"cmp"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// DefaultCapabilities returns what `helm template` assumes: the built-in API groups plus
// apiVersions, and for an empty kubeVersion the Kubernetes version that skeg was built for.
func DefaultCapabilities(kubeVersion string, apiVersions []string) (Capabilities, error) {
	version, err := parseKubeVersion(kubeVersion)
	if err != nil {
		return Capabilities{}, err
	}
	return Capabilities{
		KubeVersion: version.Version,
		Major:       version.Major,
		Minor:       version.Minor,
		APIVersions: sortedSet(slices.Concat([]string(common.DefaultVersionSet), apiVersions)),
	}, nil
}

func parseKubeVersion(text string) (*common.KubeVersion, error) {
	version, err := common.ParseKubeVersion(cmp.Or(text, common.DefaultCapabilities.KubeVersion.Version))
	if err != nil {
		return nil, fmt.Errorf("parse Kubernetes version %q: want a version such as 1.34.0", text)
	}
	return version, nil
}

// forChart returns the capabilities in Helm's form, or an error if the chart's kubeVersion excludes them.
func (c Capabilities) forChart(loaded *chart.Chart) (*common.Capabilities, error) {
	version, err := parseKubeVersion(c.KubeVersion)
	if err != nil {
		return nil, err
	}
	version.Major = cmp.Or(c.Major, version.Major)
	version.Minor = cmp.Or(c.Minor, version.Minor)
	if want := loaded.Metadata.KubeVersion; want != "" && !chartutil.IsCompatibleRange(want, version.String()) {
		return nil, fmt.Errorf("chart %s requires kubeVersion %s, which excludes Kubernetes %s; choose another version of the chart",
			loaded.Name(), want, version.Version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = sortedSet(c.APIVersions)
	return capabilities, nil
}

func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
