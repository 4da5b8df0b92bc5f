package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/plan"
)

// awaitedClaimant says why an uninstall must wait for another release that wants its data, or returns "".
// A HelmRelease that is renamed without a releaseName is such a release, if the chart's objects keep their names.
// Only a neighbour counts, since anyone could declare the objects.
func (p *reconciliation) awaitedClaimant(ctx context.Context, planned *engine.Plan) (string, error) {
	all, data := deletedBy(planned)
	if len(data) == 0 || planned.Resumes || p.heldUpNamespace(ctx, maxNamespaceDelay) {
		return "", nil
	}
	var neighbours v1.HelmReleaseList
	if err := p.client.List(ctx, &neighbours, client.InNamespace(p.release.Namespace)); err != nil {
		return "", fmt.Errorf("look for another HelmRelease of the release's objects: %w", err)
	}
	var reasons []string
	for i := range neighbours.Items {
		other := &neighbours.Items[i]
		if other.DeletionTimestamp != nil || engine.ClusterOf(other) != engine.ClusterOf(p.release) {
			continue
		}
		if object := wantedBy(other, all, data); object != "" {
			reasons = append(reasons, fmt.Sprintf(
				"waiting because the HelmRelease %s declares %s too, and the uninstall would take the data from it; "+
					"to hand the objects over, set its spec.adopt to Any; to uninstall, delete it first", other.Name, object))
		} else if isUnplanned(other) && sameChart(other, p.release) && time.Since(p.release.DeletionTimestamp.Time) < maxNamespaceDelay {
			reasons = append(reasons, "waiting a moment to see whether the new HelmRelease "+other.Name+" declares the same objects")
		}
	}
	if len(reasons) == 0 {
		return "", nil
	}
	return slices.Min(reasons), nil
}

// deletedBy names the objects that an uninstall deletes, and those of them that are, mount or own a volume.
func deletedBy(planned *engine.Plan) (all, data sets.Set[string]) {
	all = sets.New[string]()
	data = sets.New[string]()
	for _, change := range planned.Changes {
		if change.Op != plan.OpDelete {
			continue
		}
		name := manifest.ID{Kind: change.Kind, Namespace: change.Namespace, Name: change.Name}.String()
		all.Insert(name)
		// The reason of a deletion says what goes with it.
		if change.Reason != "" || change.Kind == "PersistentVolume" {
			data.Insert(name)
		}
	}
	for _, object := range planned.Objects {
		if name := object.ID().String(); all.Has(name) && len(manifest.ClaimNames(object.Unstructured)) > 0 {
			data.Insert(name)
		}
	}
	return all, data
}

// wantedBy returns an object with data that another release is refused, or is on its way to adopt.
func wantedBy(other *v1.HelmRelease, all, data sets.Set[string]) string {
	// The conflict that matters may be among those that the status has no room for.
	cut := len(other.Status.Findings) >= status.FindingLimit
	for _, found := range other.Status.Findings {
		if found.Code == finding.OwnershipConflict && (data.Has(found.Object) || (cut && all.Has(found.Object))) {
			return found.Object
		}
	}
	for _, id := range status.Inventory(other) {
		if name := id.String(); data.Has(name) {
			return name
		}
	}
	return ""
}

func isUnplanned(release *v1.HelmRelease) bool {
	return !release.Spec.Suspend && len(release.Status.Inventory) == 0 &&
		!meta.IsStatusConditionFalse(release.Status.Conditions, v1.ConditionReady)
}

func sameChart(a, b *v1.HelmRelease) bool {
	return a.Spec.Chart.Name == b.Spec.Chart.Name && a.Spec.Chart.Path == b.Spec.Chart.Path
}
