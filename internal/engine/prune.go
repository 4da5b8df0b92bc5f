package engine

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// planPrune plans the deletion of what the release has made and the target no longer has.
func (o *objectPlanner) planPrune(ctx context.Context) error {
	return o.planDeletes(ctx, func(id manifest.ID) bool {
		_, stays := o.target.contents.Find(id)
		// One that became a hook or moved to crds/ is still the chart's.
		return !stays && !o.target.contents.HasHook(id) &&
			!slices.ContainsFunc(o.target.crdDirObjects, func(object manifest.Object) bool { return object.ID() == id })
	})
}

// planDeletes goes through all that the release may have in the cluster, from finished and unfinished revisions.
// listed adds objects that are known from elsewhere than the records.
func (o *objectPlanner) planDeletes(ctx context.Context, unwanted func(manifest.ID) bool, listed ...manifest.ID) error {
	var candidates []manifest.ID
	seen := map[manifest.ID]bool{}
	consider := func(id manifest.ID) {
		if !seen[id] && unwanted(id) {
			candidates = append(candidates, id)
		}
		seen[id] = true
	}
	for _, stored := range []*storage.Revision{o.stored.Latest, o.stored.Deployed} {
		if stored != nil {
			for _, object := range stored.Contents.Objects {
				consider(object.ID())
			}
		}
	}
	for _, id := range slices.Concat(listed, o.stored.State.PruneCandidates) {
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
	seen = map[manifest.ID]bool{}
	return o.decideDeletes(ctx, slices.DeleteFunc(lives, func(live *unstructured.Unstructured) bool {
		if live == nil {
			return true
		}
		// The server knows whether the object has a namespace, so its word on the identity is the last.
		id := manifest.IDOf(live)
		repeated := seen[id]
		seen[id] = true
		return repeated || !unwanted(id)
	}))
}

func (o *objectPlanner) decideDeletes(ctx context.Context, lives []*unstructured.Unstructured) error {
	var dropped, kept []*unstructured.Unstructured
	changes := make([]plan.Change, len(lives))
	collateral := o.endingNamespace != "" && o.wentWithNamespace(ctx)
	for i, live := range lives {
		changes[i] = changeOf(plan.OpKeep, live)
		if changes[i].Reason = o.reasonToKeep(live, collateral); changes[i].Reason == "" {
			dropped = append(dropped, live)
		} else if o.owner.Owns(live) {
			kept = append(kept, live)
		}
	}
	verdicts, err := o.judgeDeletions(ctx, dropped, kept)
	if err != nil {
		return err
	}
	for i, live := range lives {
		id := manifest.IDOf(live)
		change := &changes[i]
		switch loss, lossy := verdicts.Losses[id]; {
		case change.Reason != "":
		case lossy:
			change.Reason = o.secrets.Text(loss.Reason)
			o.reportLoss(id, loss)
		default:
			o.recordOwners(live)
			change.Op = plan.OpDelete
			if taken := verdicts.Taken[id]; len(taken) > 0 {
				change.Reason = o.secrets.Text("it takes " + preflight.Describe(taken) + " with it")
			}
			o.state.Operation.Deletes = append(o.state.Operation.Deletes, storage.Target{ID: id, UID: live.GetUID()})
		}
		o.digestInputs = append(o.digestInputs, id, live.GetUID())
	}
	o.result.Changes = append(o.result.Changes, changes...)
	return nil
}

// wentWithNamespace reports whether the resource was deleted with its namespace, and not before it.
func (p *planner) wentWithNamespace(ctx context.Context) bool {
	namespace, err := p.engine.Reader().Core.Namespaces().Get(ctx, p.release.Namespace, metav1.GetOptions{})
	if err != nil {
		// What cannot be told is no consent.
		return true
	}
	return namespace.DeletionTimestamp != nil && !p.release.DeletionTimestamp.Before(namespace.DeletionTimestamp)
}

// reasonToKeep returns "" for an object that only its data can save. collateral says that nobody asked for this uninstall.
func (o *objectPlanner) reasonToKeep(live *unstructured.Unstructured, collateral bool) string {
	id := manifest.IDOf(live)
	uninstall := o.result.Action == plan.ActionUninstall
	declared, known := o.stored.Live().Objects().Find(id)
	if !known {
		declared.Unstructured = live
	}
	mark := cmp.Or(manifest.KeepReason(live, uninstall), manifest.KeepReason(declared.Unstructured, uninstall))
	switch owner := manifest.Owner(live); {
	case !o.owner.Owns(live) && owner != "":
		return "it now belongs to " + owner
	case !o.owner.Owns(live):
		return "it is not marked as this release's"
	case mark != "":
		return mark
	case uninstall && manifest.HasPolicy(declared.Unstructured):
		return "it has a helm.sh/resource-policy, and helm too leaves it whatever the value"
	case slices.Contains(o.state.PendingAdoptions, id):
		return "it was there before the revision that adopted it, which did not succeed"
	case id.IsCore("Namespace") && id.Name == o.store.Namespace:
		return "it holds the release's records"
	case collateral && id.IsCustom() && id.Namespace == "":
		// Its controller may delete a database or a bucket with it.
		return "it is a cluster-wide custom resource, and only a namespace was deleted"
	}
	return ""
}

func (o *objectPlanner) dataGuard() preflight.DataGuard {
	return preflight.DataGuard{
		Client: o.client, Allow: o.release.Spec.AllowDataLoss, Ending: o.endingNamespace,
		// Whoever deletes the release's namespace has agreed to lose what is in it, and no more.
		Uninstall: o.result.Action == plan.ActionUninstall && o.endingNamespace != o.owner.Namespace,
		Doomed: func(id manifest.ID) bool {
			return slices.Contains(o.result.provides.deleted, id) || (o.endingNamespace != "" && id.Namespace == o.endingNamespace)
		},
	}
}

// schemaLoss guards other people's objects against an update of their CRD.
func (o *objectPlanner) schemaLoss(ctx context.Context, live *unstructured.Unstructured, object manifest.Object) []plan.Finding {
	if !object.ID().IsCRD() {
		return nil
	}
	guard := o.dataGuard()
	if o.result.Action == plan.ActionNone {
		// A repair makes no backup, so it takes no consent either.
		guard.Allow = nil
	}
	guard.Doomed = func(id manifest.ID) bool {
		_, ours := o.stored.Live().Objects().Find(id)
		return ours
	}
	return guard.SchemaLoss(ctx, live, object)
}
