package execute

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

func (r *Run) write(ctx context.Context, object manifest.Object, write storage.Write) error {
	resource, err := r.client.Discovery.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return fmt.Errorf("%s: %w", write.ID, err)
	}
	if r.writeUnchanged(ctx, resource, object, write) {
		r.report(write)
		return nil
	}
	err = retry.OnError(retry.DefaultRetry, apierrors.IsConflict, func() error {
		live, err := r.client.Get(ctx, resource, write.ID)
		if err != nil {
			return err
		}
		if live != nil {
			r.finishDeletion(ctx, resource, live)
		}
		if write.IfMissing && live != nil && live.GetDeletionTimestamp() == nil {
			return nil
		}
		if err := r.checkOwner(write, live); err != nil {
			return err
		}
		if write.Op == plan.OpRecreate && live != nil && live.GetUID() == write.UID {
			return r.answer(object, r.deleteForRecreate(ctx, resource, live))
		}
		return r.answer(object, r.applyOver(ctx, resource, object, live, write))
	})
	if err != nil {
		return fmt.Errorf("%s: %w", write.ID, err)
	}
	r.report(write)
	return nil
}

// writeUnchanged saves the read before a plain write, by making the write depend on the object being as the plan saw it.
// If that does not succeed, for whatever reason, the long way finds out why.
func (r *Run) writeUnchanged(ctx context.Context, resource cluster.Resource, object manifest.Object, write storage.Write) bool {
	live, known := cluster.ReadCacheOf(ctx).LastSeen(resource, write.ID)
	if !known || write.IfMissing || write.Restore || len(write.Drop) > 0 || write.Op == plan.OpRecreate || r.checkOwner(write, live) != nil {
		return false
	}
	var desired *unstructured.Unstructured
	if live == nil {
		desired = object.DeepCopy()
		desired.SetResourceVersion(cluster.NoVersion)
	} else {
		if patch, err := r.takeOver(live); patch != nil || err != nil {
			return false
		}
		desired, _ = diff.IgnoreFields(object.Unstructured, live, write.IgnoredFields)
		desired.SetUID(live.GetUID())
		desired.SetResourceVersion(live.GetResourceVersion())
		if r.saveSecret(ctx, live, desired) != nil {
			return false
		}
	}
	_, err := r.client.Apply(ctx, resource, desired, cluster.ForReal)
	return err == nil
}

func (r *Run) report(write storage.Write) {
	if verb := map[plan.Op]string{plan.OpCreate: "created", plan.OpUpdate: "updated", plan.OpAdopt: "adopted",
		plan.OpRecreate: "recreated"}[write.Op]; verb != "" {
		r.progress(Event{Verb: verb, Object: write.ID})
	}
}

// deleteForRecreate deletes the old object. The write is done when it comes round again and finds it gone.
func (r *Run) deleteForRecreate(ctx context.Context, resource cluster.Resource, live *unstructured.Unstructured) error {
	remove := r.client.Delete
	if id := manifest.IDOf(live); id.Group == "apps" && id.Kind == "StatefulSet" {
		// Its successor adopts the pods and claims.
		remove = r.client.DeleteAlone
	}
	if err := r.saveSecret(ctx, live, nil); err != nil {
		return err
	}
	if err := remove(ctx, resource, live); err != nil {
		return err
	}
	return &pending{message: "being deleted, to be created anew"}
}

// saveSecret comes before every write over a live object, and with a nil desired before every deletion.
func (r *Run) saveSecret(ctx context.Context, live, desired *unstructured.Unstructured) error {
	if r.work.SaveSecret == nil {
		return nil
	}
	return r.work.SaveSecret(ctx, live, desired, r.progress)
}

// answer hides secrets in what the server said about an object.
func (r *Run) answer(object manifest.Object, err error) error {
	return r.work.Secrets.Error(object.Scrub(err))
}

// checkOwner refuses an object that was created, or whose owner changed, after planning.
func (r *Run) checkOwner(write storage.Write, live *unstructured.Unstructured) error {
	if live == nil {
		return nil
	}
	if live.GetDeletionTimestamp() != nil {
		return &pending{message: health.Terminating(live)}
	}
	owner := manifest.Owner(live)
	_, ordinary := r.work.Contents.FindPlanned(write.ID)
	switch {
	case r.work.Release.Owns(live), live.GetUID() == write.UID && owner == write.Owner, manifest.MayAdopt(r.operation.Adopt, live):
		return nil
	case owner == "" && !ordinary:
		// Objects from crds/ have no owner, and two releases may bring the same one at once.
		return nil
	case owner == "" && manifest.IsHook(live) && r.work.Contents.HasHook(write.ID):
		return nil
	}
	return &Failure{Message: "it was created, or its owner changed, after planning; it belongs to " + cmp.Or(owner, "no release") +
		"; skeg left it alone, and the next plan says how to go on"}
}

func (r *Run) applyOver(
	ctx context.Context, resource cluster.Resource, object manifest.Object, live *unstructured.Unstructured, write storage.Write,
) error {
	if live == nil {
		_, err := r.client.Apply(ctx, resource, object.Unstructured, cluster.ForReal)
		return err
	}
	if err := r.saveSecret(ctx, live, diff.Keeping(object.Unstructured, live, write.IgnoredFields)); err != nil {
		return err
	}
	live, err := r.undoEdit(ctx, resource, object, live, write)
	if err == nil {
		live, err = r.takeOverClientSide(ctx, resource, live)
	}
	if err != nil {
		return err
	}
	desired, pinned := diff.IgnoreFields(object.Unstructured, live, write.IgnoredFields)
	desired.SetUID(live.GetUID())
	// A Secret that has changed since it was read has data that was not saved.
	if pinned || write.IsCore("Secret") {
		desired.SetResourceVersion(live.GetResourceVersion())
	}
	applied, err := r.client.Apply(ctx, resource, desired, cluster.ForReal)
	if err != nil || len(write.Drop) == 0 {
		return err
	}
	return r.drop(ctx, resource, applied, write.Drop)
}

func (r *Run) undoEdit(
	ctx context.Context, resource cluster.Resource, object manifest.Object, live *unstructured.Unstructured, write storage.Write,
) (*unstructured.Unstructured, error) {
	if !write.Restore {
		return live, nil
	}
	restored := diff.Restore(diff.Keeping(object.Unstructured, live, write.IgnoredFields), live)
	if restored == nil {
		return live, nil
	}
	return r.client.Edit(ctx, resource, live, restored, cluster.ForReal)
}

// takeOverClientSide turns the fields that Helm 3 or an earlier controller wrote into applied ones, so that those the chart drops go.
func (r *Run) takeOverClientSide(
	ctx context.Context, resource cluster.Resource, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	patch, err := r.takeOver(live)
	if err != nil || patch == nil {
		return live, err
	}
	return r.client.Patch(ctx, resource, manifest.IDOf(live), types.JSONPatchType, patch, cluster.ForReal)
}

func (r *Run) takeOver(live *unstructured.Unstructured) (patch []byte, err error) {
	if _, ordinary := r.work.Contents.FindPlanned(manifest.IDOf(live)); ordinary {
		live = diff.Inherit(live)
	}
	return csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(cluster.FieldManager), cluster.FieldManager)
}

func (r *Run) drop(ctx context.Context, resource cluster.Resource, live *unstructured.Unstructured, paths []diff.Path) error {
	without := live.DeepCopy()
	for _, path := range paths {
		path.Remove(without.Object)
	}
	if reflect.DeepEqual(live, without) {
		return nil
	}
	_, err := r.client.Edit(ctx, resource, live, without, cluster.ForReal)
	return err
}
