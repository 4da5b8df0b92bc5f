package engine

import (
	"fmt"

	"helm.sh/helm/v4/pkg/release/common"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

// attempt identifies what an install or upgrade tries. A change to any of it may cure a failure.
func attempt(in *Inputs) string {
	spec := in.Release.Spec
	return digestOf([]any{
		in.Digest(), spec.ServiceAccountName, spec.Timeout, spec.Wait, spec.Hooks, spec.CRDs, spec.Adopt, spec.Test, spec.Recreate,
		spec.HealthChecks,
	})
}

// failures returns the failed attempts that the failure policy is about, or nil if the inputs are new or a person insists.
func (p *planner) failures(in *Inputs, options PlanOptions) *storage.Failures {
	failures := p.state.Failures
	if failures == nil || p.stored.Latest == nil || options.Force || options.Rotate != nil || (!in.storedOnly() && failures.Attempt != attempt(in)) {
		return nil
	}
	return failures
}

// rollbackDue reports whether the latest revision is the failed upgrade that the policy rolls back.
// A failed install has nothing to go back to, and is never uninstalled.
func (p *planner) rollbackDue(failures *storage.Failures) bool {
	return p.release.Spec.FailurePolicy == v1.FailureRollback && p.stored.Deployed != nil &&
		p.stored.LatestInputs() != nil && p.stored.Latest.Revision == failures.Revision && p.stored.Latest.Status == common.StatusFailed
}

func (p *planner) retriesExhausted(failures *storage.Failures) bool {
	spec := p.release.Spec
	if spec.MaxRetries != nil {
		return failures.Count > int(*spec.MaxRetries)
	}
	return spec.FailurePolicy == v1.FailureRollback || spec.FailurePolicy == v1.FailureStop
}

func (p *planner) giveUp(failures *storage.Failures) {
	outcome := "is not tried again"
	if inputs := p.stored.LatestInputs(); inputs.IsRollback() && p.stored.Latest.Status == common.StatusDeployed {
		outcome = "was rolled back and " + outcome
	}
	times := "once"
	if failures.Count > 1 {
		times = fmt.Sprintf("%d times", failures.Count)
	}
	p.block(finding.RetriesExhausted, fmt.Sprintf("this declaration failed %s and %s; the first cause: %s", times, outcome, failures.Cause),
		"Change the chart, values or spec, or use `skeg sync --force` or `skeg apply --force`.")
}

func (p *planner) isRollingBack() bool {
	open := p.stored.State.Operation
	return open != nil && open.Action == plan.ActionRollback
}
