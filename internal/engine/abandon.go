package engine

import (
	"context"
	"fmt"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
)

// PlanAbandon plans to record an open install or upgrade as failed, and to leave its objects as they are.
// A rollback is marked as interrupted. helm refuses to upgrade a release while a revision is pending.
func (e *Engine) PlanAbandon(ctx context.Context, release *v1.HelmRelease, why string) (*Plan, error) {
	return e.plan(ctx, release, helmrelease.Installed(release), func(p *planner) error {
		p.stateChanged = false
		open := p.stored.State.Operation
		if open != nil && open.Inputs != nil && p.stored.Latest.Status.IsPending() {
			if p.stored.HolderSilent {
				// It is worth asking again: that holder has probably died, and will close nothing.
				return fmt.Errorf("%w: %s", storage.ErrLocked, p.stored.Holder)
			}
			p.adoptStoredNamespace()
			p.planResume()
			p.result.work.Abandon = why
		}
		return nil
	})
}

// Interrupter returns a function that marks the release's revision as interrupted, if skeg has left it pending
// and nobody is working on it. It keeps nothing else of the plan.
func (p *Plan) Interrupter() func(context.Context) error {
	store := storage.Store{Client: p.writer, Namespace: p.Identity.StorageNamespace, Release: p.Identity.ReleaseName}
	return func(ctx context.Context) error { return store.InterruptIdle(ctx, newHolder()) }
}
