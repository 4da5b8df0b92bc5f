package execute

import (
	"context"
	"fmt"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// begin does what cannot be resumed, because its inputs are stored nowhere. Until the record exists,
// none of the release's own objects has been touched, so a crash here only means planning again.
func (r *Run) begin(ctx context.Context) error {
	if err := r.createNamespace(ctx); err != nil {
		return err
	}
	if err := r.backUp(ctx); err != nil {
		return err
	}
	if err := r.save(ctx); err != nil || r.operation == nil || r.operation.Action == plan.ActionRepair {
		return err
	}
	if r.operation.Action == plan.ActionUninstall {
		return r.markUninstalling(ctx)
	}
	if err := r.abandonPending(ctx); err != nil {
		return err
	}
	if err := r.writeShared(ctx); err != nil {
		return err
	}
	if err := r.makeRoom(ctx); err != nil {
		return err
	}
	release := *r.work.Record
	info := *r.work.Record.Info
	release.Info = &info
	info.LastDeployed = time.Now()
	if info.FirstDeployed.IsZero() {
		info.FirstDeployed = info.LastDeployed
	}
	// A quota learns of the pruned record only after a moment.
	lagging := func(err error) bool {
		return len(r.work.Base.Headers) > 0 && apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
	}
	return retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}, lagging, func() (err error) {
		ctx, done := r.unhurried(ctx)
		defer done()
		if r.record, err = r.store.Create(ctx, &release, r.operation.Inputs.AttemptID); err == nil {
			r.guard.expect(r.record.Header)
			// The operation has taken it over or drains it. A later one with this revision's inputs must not take it for its own.
			r.state.Overdue = nil
		}
		return err
	})
}

// backUp runs before the operation is stored, so that no later run can take it up without a backup.
func (r *Run) backUp(ctx context.Context) error {
	if r.work.Backup == nil {
		return nil
	}
	r.state.Operation = r.work.Base.State.Operation
	if err := r.own(ctx); err != nil {
		return err
	}
	if err := r.work.Backup(ctx, r.progress); err != nil {
		return err
	}
	r.state.Operation = r.operation
	return nil
}

// makeRoom prunes the history before the new record, as Helm does, so that a quota of Secrets sized for it suffices.
func (r *Run) makeRoom(ctx context.Context) error {
	for _, header := range storage.Surplus(r.work.Base.Headers, max(0, r.work.MaxHistory-1)) {
		if err := r.store.Delete(ctx, header); err != nil {
			return err
		}
	}
	return nil
}

// createNamespace comes before the lock, which may live in that namespace.
func (r *Run) createNamespace(ctx context.Context) error {
	namespace := r.work.Namespace
	if namespace == nil {
		return nil
	}
	if err := r.store.Unmoved(ctx, r.work.Base); err != nil {
		return err
	}
	resource, err := r.client.Discovery.Resource(ctx, namespace.GroupVersionKind())
	if err == nil {
		_, err = r.client.Create(ctx, resource, namespace, cluster.ForReal)
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("create namespace %s: %w", namespace.GetName(), err)
	}
	r.progress(Event{Verb: "created", Object: manifest.IDOf(namespace)})
	return nil
}

// abandonPending also closes a revision that helm's rollback left pending beneath its own.
func (r *Run) abandonPending(ctx context.Context) error {
	for _, header := range r.work.Base.Headers {
		if !header.Status.IsPending() {
			continue
		}
		record, err := r.store.Get(ctx, header.Revision)
		if err != nil {
			return err
		}
		if err := r.mark(ctx, record, common.StatusFailed, fmt.Sprintf("Unfinished when revision %d began", r.operation.Revision)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) markUninstalling(ctx context.Context) error {
	last, exists := r.work.Base.Last()
	if !exists || last.Status == common.StatusUninstalled {
		return nil
	}
	if err := r.loadRecord(ctx); err != nil {
		return err
	}
	r.record.Info.Deleted = time.Now()
	return r.mark(ctx, r.record, common.StatusUninstalling, "Deletion in progress")
}
