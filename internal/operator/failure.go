package operator

import (
	"context"
	"errors"
	"strings"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/backoff"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

var (
	// Planning writes nothing, so it can be tried often. Each failed operation leaves a revision and runs hooks.
	planBackoff      = backoff.Exponential{First: time.Second, Limit: 30 * time.Second}
	operationBackoff = backoff.Exponential{First: 5 * time.Second, Limit: 5 * time.Minute}
)

// failure is why a declaration could not be applied.
type failure struct {
	reason, message string
	// backoff is zero for a failure that is never retried.
	backoff backoff.Exponential
	// stalled says that only a person can help.
	stalled bool
	// waiting says that nothing is wrong: the release waits for a dependency, and is woken when that is ready.
	waiting bool
	// wrote says that an operation ran, so that only new inputs justify an early retry.
	wrote bool
	// keepsReady says that the declaration was applied before, and only looking for a newer chart failed.
	keepsReady bool
}

func (f failure) Error() string { return f.message }

// mark shows the failure in a release's conditions.
func (f failure) mark(release *v1.HelmRelease) {
	// This leaves room for the time of the next attempt.
	message := phrase.Cut(f.message, status.MessageLimit-100)
	switch {
	case f.waiting:
		status.MarkProgressing(release, f.reason, message)
	case f.stalled:
		status.MarkStalled(release, f.reason, message)
	default:
		status.MarkRetrying(release, f.reason, message)
	}
}

func isRace(err error) bool {
	return errors.Is(err, storage.ErrStale) || errors.Is(err, storage.ErrLocked) || errors.Is(err, storage.ErrLockLost)
}

// classify turns an error of resolving or planning into a failure, and notes a failing chart source in the status.
// A shutdown or a race with another writer is no failure, and is returned as it is.
func (p *reconciliation) classify(ctx context.Context, err error) error {
	if _, classified := errors.AsType[failure](err); classified || ctx.Err() != nil || isRace(err) {
		return err
	}
	failed := failureOf(err)
	if staged, ok := errors.AsType[*engine.StageError](err); ok && staged.Stage == engine.StageSource {
		status.SetCondition(p.release, v1.ConditionSourceReady, false, v1.ReasonFetchFailed, failed.message)
	}
	if failed.reason == v1.ReasonFetchFailed {
		p.memory.reading.sourceErrors++
		failed.keepsReady = status.WasApplied(p.release)
	}
	return failed
}

// failureOf says what an error of resolving or planning means, and how often to retry it.
func failureOf(err error) failure {
	if engine.ExceedsLimit(err) {
		return failure{reason: v1.ReasonLimitExceeded, message: err.Error(), stalled: true}
	}
	failed := failure{reason: v1.ReasonPlanFailed, message: err.Error(), backoff: planBackoff}
	staged, ok := errors.AsType[*engine.StageError](err)
	if !ok {
		return failed
	}
	switch staged.Stage {
	case engine.StageSpec:
		failed.reason = v1.ReasonInvalidSpec
		failed.stalled = true
		failed.backoff = backoff.Exponential{}
	case engine.StageSource:
		failed.reason = v1.ReasonFetchFailed
	case engine.StageValues:
		failed.reason = v1.ReasonValuesFailed
	case engine.StageRender:
		// Only a changed lookup can cure it, so retries are rare.
		failed.reason = v1.ReasonRenderFailed
		failed.stalled = true
		failed.backoff = operationBackoff
	}
	return failed
}

// classifyStep turns an operation's error into a failure, unless it only means a shutdown or a race with another writer.
func classifyStep(ctx context.Context, action plan.Action, err error) error {
	_, recorded := errors.AsType[*execute.Failure](err)
	if !recorded && (ctx.Err() != nil || isRace(err)) {
		return err
	}
	failed := failure{reason: wordingOf(action).failed, message: err.Error(), backoff: planBackoff}
	if recorded {
		failed.backoff = operationBackoff
		failed.wrote = true
	}
	return failed
}

// blockedBy turns the errors among a plan's findings into a failure.
func blockedBy(findings []plan.Finding) failure {
	const shown = 3
	failed := failure{reason: v1.ReasonBlocked, backoff: planBackoff}
	var causes []string
	for _, found := range findings {
		if found.Severity != plan.SeverityError {
			continue
		}
		switch found.Code {
		case finding.ReleaseConflict:
			failed.reason = v1.ReasonReleaseConflict
			failed.stalled = true
		case finding.RetriesExhausted:
			failed.reason = v1.ReasonRetriesExhausted
			failed.stalled = true
			failed.backoff = backoff.Exponential{}
		case finding.IdentityChanged:
			failed.reason = v1.ReasonIdentityChanged
			failed.stalled = true
		}
		causes = append(causes, finding.Cause(found))
	}
	failed.message = strings.Join(phrase.Few(causes, shown), "; ")
	if len(causes) > shown {
		failed.message += " in status.findings"
	}
	return failed
}
