package engine

import (
	"context"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/plan"
)

// PlanAbandon plans to record an open install or upgrade as failed, and to leave its objects as they are.
// helm refuses to upgrade a release while a revision is pending.
func (e *Engine) PlanAbandon(ctx context.Context, release *v1.HelmRelease, why string) (*Plan, error) {
	return e.plan(ctx, release, Installed(release), func(p *planner) error {
		p.stateChanged = false
		open := p.stored.State.Operation
		if open != nil && (open.Action == plan.ActionInstall || open.Action == plan.ActionUpgrade) && p.last.Status.IsPending() {
			p.adoptStoredNamespace()
			p.planResume()
			p.result.work.Abandon = why
		}
		return nil
	})
}
