package importer

import (
	"context"
	"maps"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

func (im *importer) legacyReleases(ctx context.Context) ([]object, error) {
	var all []object
	for _, api := range fluxv1.APIs() {
		found, err := im.source.list(ctx, api.Kind().GroupKind(), im.Namespace, "")
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func (im *importer) fromLegacy(ctx context.Context, origin object) []*draft {
	d := im.newDraft(origin, origin.GetNamespace(), origin.GetName())
	if err := d.translateLegacy(ctx); err != nil {
		d.errs = append(d.errs, err)
	}
	return []*draft{d}
}

func (d *draft) translateLegacy(ctx context.Context) error {
	// The Flux daemon took annotations that the API server would not, such as an unquoted true.
	fields := maps.Clone(d.origin.Object)
	fields["metadata"] = map[string]any{"namespace": d.origin.GetNamespace(), "name": d.origin.GetName()}
	old, err := fluxv1.Decode(fields)
	if err != nil {
		return err
	}
	release, gaps, err := fluxv1.Translate(old, d.GitRef)
	if err != nil {
		return err
	}
	*d.spec = release.Spec
	d.spec.FailurePolicy = old.During(fluxv1.StageUpgrade, release.Spec).FailurePolicy
	d.values, _, _ = unstructured.NestedMap(d.origin.Object, "spec", "values")
	d.carryLabels()
	d.noteAssumedNamespace()
	for _, gap := range gaps {
		if gap.Field == "spec.resetValues" {
			d.hold(gap.Field, "%s", gap.Message)
		} else {
			d.lose(gap.Field, "%s", gap.Message)
		}
	}
	annotations, _, _ := unstructured.NestedMap(d.origin.Object, "metadata", "annotations")
	for key, value := range annotations {
		if strings.HasSuffix(key, "/automated") && (value == "true" || value == true) {
			d.lose("metadata.annotations", "the Flux daemon updates no image in skeg's resource; use another updater")
		}
	}
	if d.spec.Chart.SecretRef == nil && d.spec.Chart.Git != "" && isSSH(d.spec.Chart.Git) {
		d.note("spec.chart.git", "the old operator logged in with its mounted key; give identity and known_hosts in spec.chart.secretRef")
	}
	record := d.learnFromRecord(ctx, old.TargetNamespace())
	d.checkKeptValues(old, record)
	if record == nil && old.Spec.HelmVersion != fluxv1.Helm3 {
		// skeg would try to install a release anew that only Tiller knows.
		d.spec.Suspend = true
		d.note("spec.helmVersion", "the release may be on Helm 2; if so, run `skeg migrate %s` first; then remove spec.suspend",
			old.ReleaseName())
	}
	return nil
}

// checkKeptValues covers v1beta1, which keeps the release's values for as long as it declares none. record may be nil.
func (d *draft) checkKeptValues(old *fluxv1.HelmRelease, record *helm.Release) {
	const message = "a resource that declares no values keeps the release's, and skeg.dev/v1 does not; declare all that `helm get values` shows"
	required := slices.ContainsFunc(old.Layers(), func(layer fluxv1.Layer) bool { return !layer.Optional })
	switch {
	case old.ResetsValues() || old.ReusesValues() || len(d.values) > 0 || required:
	case record == nil:
		d.note("spec.resetValues", message)
	case len(record.Config) > 0:
		d.hold("spec.resetValues", message)
	}
}

func isSSH(address string) bool {
	return strings.HasPrefix(address, "ssh://") || !strings.Contains(address, "://")
}
