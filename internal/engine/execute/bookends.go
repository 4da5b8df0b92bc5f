package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// The record has little room to spare, and `helm history` prints a description on one line.
const descriptionLimit = 2048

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

// fail records the failure and returns it, unless it was asked for. If it cannot be recorded, the operation stays open.
func (r *Run) fail(ctx context.Context, failure *Failure) error {
	message := failure.Message
	unrecorded := func(err error) error { return fmt.Errorf("%s; recording that failed too: %w", message, err) }
	if err := r.own(ctx); err != nil {
		return unrecorded(err)
	}
	failure.Culprits = r.examiner().AddLogs(ctx, failure.Culprits)
	displaced := r.operation.DisplacedHook()
	r.failRunningHook(failure.unfinished)
	if err := r.recordFailure(ctx, message); err != nil {
		return unrecorded(err)
	}
	if r.work.Abandon != "" {
		r.state.Overdue = displaced
		return r.end(ctx)
	}
	tidyErr := r.tidyFailedHooks(ctx)
	if r.operation.Action == plan.ActionUninstall && r.operation.Phase == storage.PhasePostHooks {
		// The objects are gone, so like Helm forget the release all the same.
		return errors.Join(failure, tidyErr, r.purge(ctx))
	}
	return errors.Join(failure, tidyErr, r.end(ctx))
}

func (r *Run) recordFailure(ctx context.Context, message string) error {
	description := fmt.Sprintf("%s %q failed: %s", title(r.operation.Action), r.work.Release.Name, message)
	description = strings.ToValidUTF8(description[:min(len(description), descriptionLimit)], "")
	switch {
	case r.operation.Inputs != nil:
		// The count is stored first, so that no crash leaves a failed revision that the failure policy does not know.
		if err := r.countFailure(ctx, description); err != nil {
			return err
		}
		return r.conclude(ctx, common.StatusFailed, description)
	case r.operation.Action == plan.ActionUninstall && r.operation.Phase != storage.PhasePostHooks:
		if err := r.loadRecord(ctx); err != nil {
			return err
		}
		if r.operation.Phase == storage.PhaseDelete || r.operation.Phase == storage.PhaseWait {
			r.state.PreDeleteDone = r.record.Header.UID
		}
		r.recordHookRuns()
		return r.mark(ctx, r.record, common.StatusUninstalling, description)
	}
	return nil
}

func (r *Run) countFailure(ctx context.Context, cause string) error {
	operation := r.operation
	earlier := r.state.Failures
	if operation.Attempt == "" || r.work.Abandon != "" || (earlier != nil && earlier.Revision == operation.Revision) {
		return nil
	}
	failures := storage.Failures{Attempt: operation.Attempt, Cause: cause}
	if earlier != nil && earlier.Attempt == operation.Attempt {
		failures = *earlier
	}
	failures.Count = failures.Count + 1
	failures.Revision = operation.Revision
	r.state.Failures = &failures
	return r.save(ctx)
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
