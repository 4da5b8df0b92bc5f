package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
)

// runTests runs the chart's tests as hooks. Like `helm test`, it stops at the first that fails.
func (r *Run) runTests(ctx context.Context) error {
	failed := func(run storage.HookRun) bool { return run.Phase == helm.HookPhaseFailed }
	if r.operation.IgnoreTestFailures && slices.ContainsFunc(r.operation.Hooks, failed) {
		return r.tidyFailedHooks(ctx)
	}
	err := r.runHooks(ctx, helm.HookTest)
	_, isFailure := errors.AsType[*Failure](err)
	since := r.operation.WaitingSince
	overdue := err != nil && ctx.Err() == nil && !since.IsZero() && time.Since(since) > r.work.Timeout
	if !r.operation.IgnoreTestFailures || (!isFailure && !overdue) {
		return err
	}
	r.failRunningHook(false)
	made := r.operation.Inputs
	made.Warnings = append(slices.Clip(made.Warnings),
		finding.Warning(finding.TestFailed, "", err.Error(), "spec.test.ignoreFailures let the revision through."))
	r.moved()
	if err := r.save(ctx); err != nil {
		return err
	}
	r.progress(Event{Verb: "ignored", Object: r.operation.Hooks[max(0, slices.IndexFunc(r.operation.Hooks, failed))].ID, Hook: helm.HookTest})
	return r.tidyFailedHooks(ctx)
}
