package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/plan"
)

func TestFailureOfAnError(t *testing.T) {
	t.Parallel()
	cause := errors.New("cause")
	staged := func(stage engine.Stage, err error) error { return &engine.StageError{Stage: stage, Err: err} }
	for _, test := range []struct {
		why  string
		err  error
		want failure
	}{
		{"an error of no stage may be the server's", cause, failure{reason: v1.ReasonPlanFailed, backoff: planBackoff}},
		{"only an edit cures a bad spec", staged(engine.StageSpec, cause), failure{reason: v1.ReasonInvalidSpec, stalled: true}},
		{"a source may come back", staged(engine.StageSource, cause), failure{reason: v1.ReasonFetchFailed, backoff: planBackoff}},
		{"a Secret of values may appear", staged(engine.StageValues, cause), failure{reason: v1.ReasonValuesFailed, backoff: planBackoff}},
		{
			"only a changed lookup cures a render", staged(engine.StageRender, cause),
			failure{reason: v1.ReasonRenderFailed, stalled: true, backoff: operationBackoff},
		},
		{
			"a limit is never retried, whatever its stage", staged(engine.StageSource, limit.Errorf("cause")),
			failure{reason: v1.ReasonLimitExceeded, stalled: true},
		},
		{
			"wrapping keeps the stage", fmt.Errorf("%w", staged(engine.StageValues, cause)),
			failure{reason: v1.ReasonValuesFailed, backoff: planBackoff},
		},
	} {
		test.want.message = "cause"
		assert.Equal(t, test.want, failureOf(test.err), test.why)
	}
}

func TestFailureOfAStep(t *testing.T) {
	t.Parallel()
	stopped, stop := context.WithCancel(t.Context())
	stop()
	refused := errors.New("refused")
	recorded := &execute.Failure{Message: "a hook failed"}
	ran := failure{reason: v1.ReasonUpgradeFailed, message: recorded.Error(), backoff: operationBackoff, wrote: true}
	for _, test := range []struct {
		why       string
		ctx       context.Context
		err, want error
	}{
		{"nothing was stored", t.Context(), refused, failure{reason: v1.ReasonUpgradeFailed, message: "refused", backoff: planBackoff}},
		{"each retry would leave another revision", t.Context(), recorded, ran},
		{"a stored failure counts during a shutdown too", stopped, recorded, ran},
		{"a shutdown is no failure", stopped, refused, refused},
		{"another holder of the lock is no failure", t.Context(), storage.ErrLocked, storage.ErrLocked},
		{"a lost lock is no failure", t.Context(), storage.ErrLockLost, storage.ErrLockLost},
		{"an outdated plan is no failure", t.Context(), storage.ErrStale, storage.ErrStale},
	} {
		assert.Equal(t, test.want, classifyStep(test.ctx, plan.ActionUpgrade, test.err), test.why)
	}
}

func TestFailureOfABlockedPlan(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		why, code string
		want      failure
	}{
		{"most checks may pass later", "other", failure{reason: v1.ReasonBlocked, backoff: planBackoff}},
		{"the other owner may go", finding.ReleaseConflict, failure{reason: v1.ReasonReleaseConflict, stalled: true, backoff: planBackoff}},
		{"exhausted retries end the retries", finding.RetriesExhausted, failure{reason: v1.ReasonRetriesExhausted, stalled: true}},
		{"a move needs a person", finding.IdentityChanged, failure{reason: v1.ReasonIdentityChanged, stalled: true, backoff: planBackoff}},
	} {
		blocker := plan.Finding{Code: test.code, Severity: plan.SeverityError, Message: "cause"}
		warning := plan.Finding{Code: finding.RetriesExhausted, Severity: plan.SeverityWarning, Message: "does not block"}
		test.want.message = finding.Cause(blocker)
		assert.Equal(t, test.want, blockedBy([]plan.Finding{blocker, warning}), test.why)
	}
	many := slices.Repeat([]plan.Finding{{Severity: plan.SeverityError, Message: "cause"}}, 9)
	assert.Contains(t, blockedBy(many).message, " in status.findings")
}
