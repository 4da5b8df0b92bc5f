package tiller

import (
	"bytes"
	"maps"
	"reflect"

	"helm.sh/helm/v4/pkg/release/common"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	hapi "k8s.io/helm/pkg/proto/hapi/release"
)

// Release is one revision in Tiller's hands.
type Release struct {
	Name, Namespace string
	Revision        int
	// Status is in Helm 3's spelling, such as "uninstalled", and Code in Tiller's, such as "DELETED".
	Status common.Status
	Code   string

	Description                         string
	ChartName, ChartVersion, AppVersion string
	// Manifest has the objects without the hooks. It may hold Secrets.
	Manifest string

	stored *hapi.Release
}

func releaseOf(stored *hapi.Release) *Release {
	code := stored.GetInfo().GetStatus().GetCode()
	chart := stored.GetChart().GetMetadata()
	return &Release{
		Name: stored.GetName(), Namespace: stored.GetNamespace(), Revision: int(stored.GetVersion()),
		Status: statusOf(code), Code: code.String(), Description: stored.GetInfo().GetDescription(),
		ChartName: chart.GetName(), ChartVersion: chart.GetVersion(), AppVersion: chart.GetAppVersion(),
		Manifest: stored.GetManifest(), stored: stored,
	}
}

// Values returns the user's values.
func (r *Release) Values() (map[string]any, error) { return parseValues(r.stored.GetConfig()) }

// Differences names what makes the Flux Helm Operator upgrade from r to the result of a dry run: "values",
// "chart version", "default values" and "templates". Rendered output and subcharts' templates do not count.
func (r *Release) Differences(other *Release) []string {
	var differences []string
	ours := r.stored.GetChart()
	theirs := other.stored.GetChart()
	if !sameValues(r.stored.GetConfig(), other.stored.GetConfig()) {
		differences = append(differences, "values")
	}
	if r.ChartName != other.ChartName || r.ChartVersion != other.ChartVersion || r.AppVersion != other.AppVersion {
		differences = append(differences, "chart version")
	}
	if !sameValues(ours.GetValues(), theirs.GetValues()) {
		differences = append(differences, "default values")
	}
	if !maps.EqualFunc(templatesOf(ours), templatesOf(theirs), bytes.Equal) {
		differences = append(differences, "templates")
	}
	return differences
}

func sameValues(a, b *hapichart.Config) bool {
	first, errFirst := parseValues(a)
	second, errSecond := parseValues(b)
	return a.GetRaw() == b.GetRaw() || errFirst == nil && errSecond == nil && reflect.DeepEqual(first, second)
}

func templatesOf(chart *hapichart.Chart) map[string][]byte {
	templates := map[string][]byte{}
	for _, template := range chart.GetTemplates() {
		// Helm 2 kept a byte order mark, which skeg's chart sources drop.
		templates[template.GetName()] = bytes.TrimPrefix(template.GetData(), []byte("\uFEFF"))
	}
	return templates
}

func statusOf(code hapi.Status_Code) common.Status {
	switch code {
	case hapi.Status_DEPLOYED:
		return common.StatusDeployed
	case hapi.Status_DELETED:
		return common.StatusUninstalled
	case hapi.Status_SUPERSEDED:
		return common.StatusSuperseded
	case hapi.Status_FAILED:
		return common.StatusFailed
	case hapi.Status_DELETING:
		return common.StatusUninstalling
	case hapi.Status_PENDING_INSTALL:
		return common.StatusPendingInstall
	case hapi.Status_PENDING_UPGRADE:
		return common.StatusPendingUpgrade
	case hapi.Status_PENDING_ROLLBACK:
		return common.StatusPendingRollback
	default:
		return common.StatusUnknown
	}
}
