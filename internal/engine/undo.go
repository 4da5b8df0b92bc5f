package engine

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
)

// PlanUndo plans the way back to the revision that was deployed before an upgrade. applied lists the upgrade's plan and
// then those of earlier attempts to undo it. Another writer's revision is never undone, and an upgrade that never began needs no action.
func (e *Engine) PlanUndo(ctx context.Context, release *v1.HelmRelease, applied []*Plan) (*Plan, error) {
	upgrade := applied[0]
	return e.plan(ctx, release, upgrade.Identity, func(p *planner) error {
		last, _ := p.stored.Last()
		ours := slices.ContainsFunc(applied, func(one *Plan) bool { return one.work.State.Operation.Inputs.AttemptID == last.AttemptID })
		switch {
		case !ours && last.Revision == upgrade.BaseRevision:
			return nil
		case !ours:
			return fmt.Errorf("revision %d is another writer's: %w", last.Revision, storage.ErrStale)
		case last.Status == common.StatusUninstalling || last.Status == common.StatusUninstalled:
			return fmt.Errorf("revision %d is %s: %w", last.Revision, last.Status, storage.ErrStale)
		}
		// What the upgrade adopted was there before it, and must outlive it even though it succeeded.
		p.state.PendingAdoptions = slices.Concat(p.state.PendingAdoptions, upgrade.work.State.PendingAdoptions)

		// A plan that only finished an upgrade may have found its record deployed already.
		earlier := storage.Snapshot{Headers: slices.DeleteFunc(slices.Clone(upgrade.Stored.Headers),
			func(header storage.Header) bool { return header.Revision >= upgrade.Revision })}
		before, _ := earlier.Deployed()
		header, err := p.rollbackTarget(before.Revision)
		if err != nil {
			return err
		}
		return p.planRollback(ctx, header)
	})
}
