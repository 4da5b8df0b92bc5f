package engine

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/history"
)

// PlanUndo plans the way back to the revision that was deployed before an upgrade. applied lists the upgrade's plan and
// then those of earlier attempts to undo it. Another writer's revision is never undone, and an upgrade that never began needs no action.
func (e *Engine) PlanUndo(ctx context.Context, release *v1.HelmRelease, applied []*Plan) (*Plan, error) {
	upgrade := applied[0]
	return e.plan(ctx, release, upgrade.Identity, func(p *planner) error {
		last, _ := p.stored.Last()
		ours := slices.ContainsFunc(applied, func(one *Plan) bool { return one.work.State.Operation.Made.Stamp == last.Stamp })
		switch {
		case !ours && last.Revision == upgrade.BaseRevision:
			return nil
		case !ours:
			return fmt.Errorf("revision %d is another writer's: %w", last.Revision, history.ErrStale)
		}
		before, _ := upgrade.Stored.Deployed()
		if before.Revision == upgrade.Revision {
			// The plan only finished an upgrade whose record was deployed already.
			before.Revision = 0
		}
		header, err := p.rollbackTarget(before.Revision)
		if err != nil {
			return err
		}
		return p.planRollback(ctx, header)
	})
}
