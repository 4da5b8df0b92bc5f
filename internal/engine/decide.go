package engine

import (
	"context"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/engine/state"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
)

// classify names the release's state, short of the check that needs a render.
func (p *planner) classify(in *Inputs, options PlanOptions) state.State {
	input := state.Input{
		Stored: p.stored, Unreadable: p.unreadable != nil, Failures: p.state.Failures, RenewAt: p.held.RenewAt(),
		Spec: p.release.Spec, Force: options.Force, Rotate: options.Rotate != nil, Now: time.Now(),
	}
	if !in.storedOnly() {
		input.Declared = &state.Digests{Chart: in.Chart.ContentDigest, Inputs: in.own, Attempt: attempt(in)}
	}
	return state.Classify(input)
}

// decide plans the one operation that the release's state calls for.
func (p *planner) decide(ctx context.Context, in *Inputs, options PlanOptions) (err error) {
	current := p.classify(in, options)
	if current.Kind == state.NeedsRenderCheck {
		if current, err = p.checkRender(ctx, in); err != nil {
			return err
		}
	}
	switch current.Kind {
	case state.InSync:
		return p.planRepair(ctx, in, options.Only)
	case state.InProgress:
		return p.planRechecked(ctx, in)
	case state.OutOfDate:
		if options.Await != nil {
			if err := options.Await(ctx); err != nil {
				return err
			}
		}
		last, _ := p.stored.Last()
		return p.planRevision(ctx, in, options, current.Reason.Describe(last.Revision, last.Status))
	case state.RollbackDue:
		p.result.Undoes = p.state.Failures.Cause
		return p.planRollback(ctx, p.stored.Deployed.Header)
	case state.RollingBack:
		p.result.Undoes = p.state.Failures.Cause
		return p.planRechecked(ctx, in)
	case state.RetriesExhausted:
		p.giveUp(p.state.Failures)
		return nil
	default:
		return fmt.Errorf("no plan for release state %d", current.Kind)
	}
}

// attempt identifies what an install or upgrade tries. A change to any of it may cure a failure.
func attempt(in *Inputs) string {
	spec := in.Release.Spec
	return digestOf([]any{
		in.Digest(), spec.ServiceAccountName, spec.Timeout, spec.Wait, spec.Hooks, spec.CRDs, spec.Adopt, spec.Test, spec.Recreate,
		spec.HealthChecks,
	})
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
