package importer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/ownership"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// From here on, a template prints a number from a values file with an exponent, and one from --set without.
const exponentFrom = 1e6

// standingRecords returns one record for each installed release: the deployed one, or else the latest.
func (im *importer) standingRecords(ctx context.Context, namespace string, names []string) ([]object, error) {
	selector := storage.RecordSelector + ",status notin (superseded)"
	if len(names) > 0 {
		selector += fmt.Sprintf(",%s in (%s)", storage.NameLabel, strings.Join(names, ","))
	}
	records, err := im.source.list(ctx, schema.GroupKind{Kind: "Secret"}, namespace, selector)
	if err != nil {
		return nil, err
	}
	revision := func(record object) int {
		number, _ := strconv.Atoi(record.GetLabels()["version"])
		return number
	}
	status := func(record object) common.Status { return common.Status(record.GetLabels()["status"]) }
	slices.SortStableFunc(records, func(a, b object) int { return cmp.Compare(revision(a), revision(b)) })
	standing := map[string]object{}
	for _, record := range records {
		key := record.GetNamespace() + "/" + record.subject()
		switch earlier, has := standing[key]; {
		case status(record) == common.StatusUninstalled:
			delete(standing, key)
		case !has || status(record) == common.StatusDeployed || status(earlier) != common.StatusDeployed:
			standing[key] = record
		}
	}
	records = nil
	for _, key := range slices.Sorted(maps.Keys(standing)) {
		records = append(records, standing[key])
	}
	return records, nil
}

// openRecord returns a revision and its objects. The parsers' errors are dropped, as they may quote it.
func openRecord(secret object) (*helm.Release, *manifest.Contents, error) {
	entries, err := secret.entries()
	if err != nil {
		return nil, nil, err
	}
	record, err := storage.DecodeRecord(entries["release"])
	if err != nil {
		return nil, nil, fmt.Errorf("the record in Secret %s is damaged; restore it from a backup, or delete it to forget that revision",
			secret.GetName())
	}
	parser := manifest.Parser{Namespace: record.Namespace, ClusterWide: func(schema.GroupKind) bool { return false }}
	contents, err := parser.Contents(manifest.Release{Name: record.Name, Namespace: record.Namespace},
		manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks})
	if err != nil {
		return nil, nil, fmt.Errorf("the manifest in Secret %s cannot be read; `helm get manifest` shows it", secret.GetName())
	}
	return record, contents, nil
}

func (im *importer) fromHelm(_ context.Context, origin object) []*draft {
	d := im.newDraft(origin, origin.GetNamespace(), origin.subject())
	record, contents, err := openRecord(origin)
	if err != nil {
		d.errs = append(d.errs, err)
		return []*draft{d}
	}
	if len(im.Names) == 0 {
		d.result.Skipped = notHelms(origin, contents)
	}
	d.setNames(record.Name, record.Namespace, origin.GetNamespace())
	// As with helm, nothing is undone that a person changes, crds/ is never upgraded, and a failure is not tried again.
	d.spec.CRDs = v1.CRDsCreate
	d.spec.Drift = &v1.Drift{Mode: v1.DriftReport}
	d.spec.FailurePolicy = v1.FailureStop
	d.locateChart(record.Chart.Name(), record.Chart.Metadata.Version)
	if record.Info.Status != common.StatusDeployed {
		d.note("", "no revision is deployed, so the values are those of revision %d, which is %s", record.Version, record.Info.Status)
	}
	d.values = record.Config
	d.guard.all = !im.InlineValues
	d.learnSecrets(contents.All()...)
	for _, path := range largeNumbers(record.Config, nil, record.Manifest) {
		d.note("", "%s is a large number; if --set gave it and the plan shows it with an exponent, put it in quotes", path)
	}
	return []*draft{d}
}

// notHelms says why a release is left out unless it is named, or returns "".
func notHelms(record object, contents *manifest.Contents) string {
	if record.GetLabels()["skeg.dev/revision"] != "" {
		return "skeg has deployed it, and the import could replace its HelmRelease; name the release to import it all the same"
	}
	for _, stored := range contents.Objects {
		for _, mark := range ownership.ForeignOwners(stored.Unstructured) {
			if mark.Group == ownership.FluxGroup {
				return fmt.Sprintf("%s made it; use `skeg import flux`, or name the release", mark)
			}
		}
	}
	return ""
}

// largeNumbers finds the whole numbers that the manifest does not have with an exponent. A record does not say which were integers.
func largeNumbers(value any, path yamltext.Path, rendered string) (paths []yamltext.Path) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			paths = append(paths, largeNumbers(value[key], path.Key(key), rendered)...)
		}
	case []any:
		for i, item := range value {
			paths = append(paths, largeNumbers(item, path.Index(i), rendered)...)
		}
	case float64:
		if math.Abs(value) >= exponentFrom && value == math.Trunc(value) && !strings.Contains(rendered, fmt.Sprint(value)) {
			paths = append(paths, path)
		}
	}
	return paths
}
