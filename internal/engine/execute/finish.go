package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/plan"
)

// mark gives a record a new status, unless helm has changed it since the run last knew of it.
func (r *Run) mark(ctx context.Context, record *storage.Record, status common.Status, description string) error {
	if r.guard.contradicts(record.Header) {
		return storage.ErrStale
	}
	if err := r.store.Update(ctx, record, status, description); err != nil {
		return err
	}
	r.guard.expect(record.Header)
	return nil
}

func (r *Run) loadRecord(ctx context.Context) (err error) {
	if r.record == nil {
		r.record, err = r.store.Get(ctx, r.operation.Revision)
	}
	return err
}

func (r *Run) finish(ctx context.Context) error {
	if err := r.own(ctx); err != nil {
		return err
	}
	if r.operation.Action == plan.ActionUninstall {
		return r.purge(ctx)
	}
	ctx, done := r.unhurried(ctx)
	defer done()
	if r.operation.Inputs != nil {
		description := title(r.operation.Action) + " complete"
		if r.operation.Action == plan.ActionRollback {
			description = fmt.Sprintf("Rollback to %d", r.operation.RollbackTo)
		}
		if err := r.conclude(ctx, common.StatusDeployed, description); err != nil {
			return err
		}
		// helm may have come between the last check and the write. Had it come later, it would have seen this revision deployed.
		if err := r.guard.list(ctx); err != nil {
			return err
		}
		r.state.PruneCandidates = nil
		r.state.PendingAdoptions = nil
		r.state.Overdue = nil
		if r.operation.Action != plan.ActionRollback {
			r.state.Failures = nil
		}
	}
	return r.end(ctx)
}

// conclude stores the revision's outcome. The new revision is deployed before the old one is superseded,
// so that no crash leaves the release without a deployed revision.
func (r *Run) conclude(ctx context.Context, status common.Status, description string) error {
	if err := r.loadRecord(ctx); err != nil {
		return err
	}
	r.recordHookRuns()
	if err := r.mark(ctx, r.record, status, description); err != nil {
		return err
	}
	if status == common.StatusDeployed {
		// Whoever comes next, the older revisions are over.
		r.guard.lift()
	}
	headers := slices.DeleteFunc(slices.Clone(r.work.Base.Headers), func(header storage.Header) bool {
		return header.Revision == r.operation.Revision
	})
	replaced := []common.Status{common.StatusDeployed, common.StatusUninstalling, common.StatusUninstalled}
	surplus := storage.Surplus(append(headers, r.record.Header), r.work.MaxHistory)
	for _, header := range headers {
		var err error
		if slices.Contains(surplus, header) {
			err = r.store.Delete(ctx, header)
		} else if status == common.StatusDeployed && slices.Contains(replaced, header.Status) {
			err = r.supersede(ctx, header)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) supersede(ctx context.Context, header storage.Header) error {
	record, err := r.store.Get(cluster.AllowCached(ctx), header.Revision)
	if err != nil {
		return unlessMoved(err)
	}
	status := common.StatusSuperseded
	if header.NeverDeployed {
		// A superseded revision counts as one that worked, and a rollback would choose it.
		status = common.StatusFailed
	}
	return unlessMoved(r.store.Update(ctx, record, status, record.Info.Description))
}

// unlessMoved drops the error over a record that helm has dealt with first.
func unlessMoved(err error) error {
	if apierrors.IsNotFound(err) || errors.Is(err, storage.ErrStale) {
		return nil
	}
	return err
}

func (r *Run) recordHookRuns() {
	r.record.Hooks = slices.Clone(r.record.Hooks)
	for _, run := range r.operation.Hooks {
		if run.Phase == "" {
			continue
		}
		position := r.work.Contents.Hooks[run.Hook].Position
		hook := *r.record.Hooks[position]
		hook.LastRun = helm.HookExecution{StartedAt: run.Started, CompletedAt: run.Completed, Phase: run.Phase}
		if len(hook.DeletePolicies) == 0 {
			hook.DeletePolicies = []helm.HookDeletePolicy{helm.HookBeforeHookCreation}
		}
		r.record.Hooks[position] = &hook
	}
}

func (r *Run) end(ctx context.Context) error {
	if made := r.operation.Inputs; made != nil {
		r.state.Last = made
		r.state.Held = r.operation.Held
	}
	r.state.Operation = nil
	return r.unlock(ctx)
}

// purge deletes the latest record last, so that an interrupted purge is still an uninstall.
func (r *Run) purge(ctx context.Context) error {
	if err := r.save(ctx); err != nil {
		return err
	}
	for _, header := range r.work.Base.Headers {
		if err := r.store.Delete(ctx, header); err != nil {
			return err
		}
	}
	r.guard.lift()
	// Unlike a write of the state, its deletion would succeed under another's lock.
	if err := r.lock.Hold(ctx); err != nil {
		return err
	}
	lock := r.lock
	r.lock = nil
	return lock.Remove(ctx)
}

func title(action plan.Action) string {
	return strings.ToUpper(string(action[:1])) + string(action[1:])
}
