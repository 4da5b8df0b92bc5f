package engine

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/preflight"
	"github.com/skeg-dev/skeg/plan"
)

// planPrune plans the deletion of what the release has made and the target no longer has.
func (o *objectPlanner) planPrune(ctx context.Context) error {
	return o.planDeletes(ctx, func(id manifest.ID) bool {
		_, stays := o.target.contents.Find(id)
		// One that became a hook or moved to crds/ is still the chart's.
		return !stays && !o.target.contents.HasHook(id) &&
			!slices.ContainsFunc(o.target.shared, func(object manifest.Object) bool { return object.ID() == id })
	})
}

// planDeletes goes through all that the release may have in the cluster, from finished and unfinished revisions.
func (o *objectPlanner) planDeletes(ctx context.Context, unwanted func(manifest.ID) bool) error {
	var candidates []manifest.ID
	seen := map[manifest.ID]bool{}
	consider := func(id manifest.ID) {
		if !seen[id] && unwanted(id) {
			candidates = append(candidates, id)
		}
		seen[id] = true
	}
	for _, stored := range []*revision{o.last, o.deployed} {
		if stored != nil {
			for _, object := range stored.contents.Objects {
				consider(object.ID())
			}
		}
	}
	for _, id := range o.stored.State.Strays {
		consider(id)
	}
	slices.SortStableFunc(candidates, func(a, b manifest.ID) int { return manifest.CompareForDeletion(a.GroupKind(), b.GroupKind()) })

	lives, err := cluster.Each(ctx, candidates, func(id manifest.ID) (*unstructured.Unstructured, error) {
		live, _, err := o.client.Find(ctx, id, "")
		if err != nil {
			return nil, o.pruneUnread(id, err)
		}
		return live, nil
	})
	if err != nil {
		return err
	}
	// Claims and custom resources are decided before the CRDs and namespaces that contain them.
	doomed := map[manifest.ID]bool{}
	guard := o.dataGuard(doomed)
	for _, live := range lives {
		if live == nil {
			continue
		}
		// The server knows whether the object has a namespace, so its word on the identity is the last.
		id := manifest.IDOf(live)
		if _, decided := doomed[id]; !decided && unwanted(id) {
			doomed[id] = o.decideDelete(ctx, guard, live)
		}
	}
	return nil
}

func (o *objectPlanner) dataGuard(doomed map[manifest.ID]bool) preflight.DataGuard {
	return preflight.DataGuard{
		Client: o.client, Allow: o.release.Spec.AllowDataLoss, Uninstall: o.result.Action == plan.ActionUninstall,
		Doomed: func(id manifest.ID) bool {
			return doomed[id] || slices.Contains(o.result.provides.deleted, id) || (o.endingNamespace != "" && id.Namespace == o.endingNamespace)
		},
	}
}

// schemaLoss guards other people's objects against an update of their CRD.
func (o *objectPlanner) schemaLoss(ctx context.Context, live *unstructured.Unstructured, object manifest.Object) []plan.Finding {
	if !object.ID().IsCRD() {
		return nil
	}
	guard := o.dataGuard(nil)
	if o.result.Action == plan.ActionNone {
		// A repair makes no backup, so it takes no consent either.
		guard.Allow = nil
	}
	guard.Doomed = func(id manifest.ID) bool {
		_, ours := o.standing().objects().Find(id)
		return ours
	}
	return guard.SchemaLoss(ctx, live, object)
}

func (o *objectPlanner) decideDelete(ctx context.Context, guard preflight.DataGuard, live *unstructured.Unstructured) bool {
	id, change := manifest.IDOf(live), changeOf(plan.OpKeep, live)
	declared, known := o.standing().objects().Find(id)
	if !known {
		declared.Unstructured = live
	}
	switch owner := manifest.Owner(live); {
	case !o.owner.Owns(live) && owner != "":
		change.Reason = "it now belongs to " + owner
	case !o.owner.Owns(live):
		change.Reason = "it is not marked as this release's"
	case manifest.Kept(live) || manifest.Kept(declared.Unstructured):
		change.Reason = "its helm.sh/resource-policy is keep"
	case o.result.Action == plan.ActionUninstall && manifest.HasPolicy(declared.Unstructured):
		change.Reason = "it has a helm.sh/resource-policy, and helm too leaves it whatever the value"
	case slices.Contains(o.stored.State.Borrowed, id):
		change.Reason = "it was there before the revision that adopted it, which did not succeed"
	case id.IsCore("Namespace") && id.Name == o.store.Namespace:
		change.Reason = "it holds the release's records"
	case live.GetDeletionTimestamp() == nil:
		if change.Reason = o.secrets.Text(guard.Loss(ctx, live)); change.Reason != "" {
			o.findings = append(o.findings, finding.Warning(finding.DataKept, id.String(), "it is kept, because "+change.Reason, consentRemedy(id)))
		}
	}
	if change.Reason == "" {
		o.sight(live)
		change.Op = plan.OpDelete
		o.state.Operation.Deletes = append(o.state.Operation.Deletes, history.Target{ID: id, UID: live.GetUID()})
	}
	o.result.Changes = append(o.result.Changes, change)
	o.reviewed = append(o.reviewed, id, live.GetUID())
	return change.Op == plan.OpDelete
}

func consentRemedy(id manifest.ID) string {
	return fmt.Sprintf("To let it go, list {kind: %s, name: %s} in spec.allowDataLoss before applying, or delete it by hand.", id.Kind, id.Name)
}
