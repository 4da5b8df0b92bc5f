package batch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/skeg-dev/skeg/plan"
)

// How long reading what stands may delay the return from a cancelled run.
const lastLook = 2 * time.Second

func outcomeOf(action plan.Action) plan.Outcome {
	return map[plan.Action]plan.Outcome{
		plan.ActionInstall: plan.OutcomeInstalled, plan.ActionUpgrade: plan.OutcomeUpgraded, plan.ActionRepair: plan.OutcomeRepaired,
		plan.ActionRollback: plan.OutcomeRolledBack, plan.ActionUninstall: plan.OutcomeUninstalled,
	}[action]
}

// Result says what stands where. It goes by the stored records, since a run that was cut off cannot know what it left.
func (r *Run) Result(ctx context.Context) plan.Result {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), lastLook)
		defer cancel()
	}
	result := plan.Result{Releases: make([]plan.Standing, len(r.courses)), Backups: slices.Clone(r.backups)}
	for i, declared := range r.rollout.releases {
		course := r.courses[i]
		standing := plan.Standing{
			Name: declared.Object.Name, Namespace: declared.Object.Namespace, Outcome: cmp.Or(course.outcome, plan.OutcomeSkipped),
		}
		if failure, ok := errors.AsType[*Error](r.errorOf(i)); ok {
			standing.Error = failure.Err.Error()
		}
		if latest, err := r.rollout.planner.Engine.History(ctx, declared.Object, 1, nil); err != nil {
			standing.Status = "unknown"
		} else if len(latest) > 0 {
			standing.Revision = latest[0].Revision
			standing.Status = latest[0].Status
			standing.Chart = latest[0].Chart
			standing.Version = latest[0].Version
		}
		result.Releases[i] = standing
	}
	return result
}
