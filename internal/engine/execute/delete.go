package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// deleteObjects deletes one kind at a time, in the plan's order.
func (r *Run) deleteObjects(ctx context.Context) error {
	operation := r.operation
	for {
		batch := sameKind(operation.Deletes[operation.Done:], func(target storage.Target) string { return target.Kind })
		if len(batch) == 0 {
			return nil
		}
		if err := r.awaitCustomResources(ctx); err != nil {
			return err
		}
		if err := r.own(ctx); err != nil {
			return err
		}
		if _, err := cluster.Each(ctx, batch, func(target storage.Target) (struct{}, error) {
			return struct{}{}, r.deleteOwned(ctx, target)
		}); cluster.IsTransient(err) {
			return r.awaitWrites(ctx, []error{err})
		} else if err != nil {
			return err
		}
		operation.Done += len(batch)
		r.moved()
	}
}

// Sweep deletes a release's objects with no lock and no stored progress, for when there is nowhere to keep them.
func Sweep(ctx context.Context, client *cluster.Client, work Work, targets []storage.Target) error {
	r := New(client, work, "", func(Event) {})
	defer r.markLost(nil)
	errs := make([]error, len(targets))
	for i, target := range targets {
		errs[i] = r.deleteOwned(ctx, target)
	}
	return errors.Join(errs...)
}

// awaitCustomResources lets a controller in the release finalize them before it is itself deleted.
func (r *Run) awaitCustomResources(ctx context.Context) error {
	operation := r.operation
	custom := func(target storage.Target) bool {
		return !scheme.Scheme.IsGroupRegistered(target.Group) && !target.IsCRD() && target.Group != "apiregistration.k8s.io"
	}
	done := operation.Deletes[:operation.Done]
	next := operation.Deletes[operation.Done]
	isController := func(target storage.Target) bool { return target.Group == "apps" }
	if operation.Action != plan.ActionUninstall || !r.work.Wait || custom(next) ||
		!slices.ContainsFunc(operation.Deletes[operation.Done:], isController) {
		return nil
	}
	if len(done) == 0 || !custom(done[len(done)-1]) {
		return nil
	}
	return r.awaitGone(ctx, done)
}

func (r *Run) deleteOwned(ctx context.Context, target storage.Target) error {
	live, resource, err := r.find(ctx, target)
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil {
		return err
	}
	if !r.work.Release.Owns(live) || manifest.KeepReason(live, r.operation.Action == plan.ActionUninstall) != "" {
		r.progress(Event{Verb: "kept", Object: target.ID})
		return nil
	}
	if err := r.saveSecret(ctx, live, nil); err != nil {
		return fmt.Errorf("delete %s: %w", target.ID, err)
	}
	if err := r.client.Delete(ctx, resource, live); err != nil {
		return fmt.Errorf("delete %s: %w", target.ID, r.work.Secrets.Error(err))
	}
	r.progress(Event{Verb: "deleted", Object: target.ID})
	return nil
}

// finishDeletion deletes again an object that nothing holds. The server deletes some in two writes,
// and if it dies between them, the object stays until someone asks once more. A failure shows at the next look.
func (r *Run) finishDeletion(ctx context.Context, resource cluster.Resource, live *unstructured.Unstructured) {
	if grace := live.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 && len(live.GetFinalizers()) == 0 {
		_ = r.client.Delete(ctx, resource, live)
	}
}

// find returns the target, or nil if it is gone or another object has its name.
func (r *Run) find(ctx context.Context, target storage.Target) (*unstructured.Unstructured, cluster.Resource, error) {
	live, resource, err := r.client.Find(ctx, target.ID, "")
	if err != nil {
		return nil, resource, fmt.Errorf("read %s: %w", target.ID, err)
	}
	if live == nil || live.GetUID() != target.UID {
		return nil, resource, nil
	}
	return live, resource, nil
}

// awaitGone waits for those of the targets that are being deleted.
func (r *Run) awaitGone(ctx context.Context, targets []storage.Target) error {
	verdicts, err := cluster.Each(ctx, targets, func(target storage.Target) (health.Result, error) {
		live, resource, err := r.find(ctx, target)
		if live == nil || live.GetDeletionTimestamp() == nil {
			return health.Result{State: health.Ready}, err
		}
		r.finishDeletion(ctx, resource, live)
		return health.Result{Object: target.ID, State: health.Progressing, Message: health.Terminating(live)}, nil
	})
	if err != nil {
		return err
	}
	return outstanding(verdicts)
}
