package execute

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/plan"
)

// The record has little room to spare, and `helm history` prints a description on one line.
const descriptionLimit = 2048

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
