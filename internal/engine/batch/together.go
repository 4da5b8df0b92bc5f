package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

// prepareBundle makes sure that no plan has gone stale, and makes the backups, before the first write.
func (r *Run) prepareBundle(ctx context.Context, observer Observer) error {
	for i, planned := range r.rollout.Plans {
		if planned.Action == plan.ActionNone {
			continue
		}
		if err := planned.Current(ctx); err != nil {
			return r.rollout.unwritten(i, err)
		}
	}
	for i, backUp := range r.rollout.backups {
		planned := r.rollout.Plans[i]
		if err := backUp(ctx, r.objectEvents(planned, observer)); err != nil {
			return &Error{Release: r.rollout.releases[i], Plan: planned, Err: err}
		}
	}
	return nil
}

// Undo rolls back the upgrades of a run that has ended. It is not safe for concurrent use.
func (r *Run) Undo(ctx context.Context, observer Observer) error {
	r.undo(ctx, observer)
	errs := make([]error, len(r.courses))
	for i := range r.courses {
		errs[i] = r.undoError(i)
	}
	return errors.Join(errs...)
}

// undo goes on after a rollback that fails: a dependent may be unable to recover until its dependency has gone back.
func (r *Run) undo(ctx context.Context, observer Observer) {
	for _, i := range slices.Backward(r.ended) {
		r.courses[i].undoErr = r.undoOne(ctx, i, observer)
	}
}

// undoOne leaves an install, since undoing it could lose data.
func (r *Run) undoOne(ctx context.Context, i int, observer Observer) error {
	course := &r.courses[i]
	planner := r.rollout.planner
	if !course.upgraded() || course.outcome == plan.OutcomeRolledBack {
		return nil
	}
	planned, err := planner.whenFree(func(ctx context.Context, declared input.Release, _ engine.Provided) (*engine.Plan, error) {
		return planner.Engine.PlanUndo(ctx, declared.Object, course.applied)
	})(ctx, r.rollout.releases[i], engine.Provided{})
	if err != nil || (planned.Action == plan.ActionNone && !planned.Blocked()) {
		return err
	}
	observer.RollingBack(planned)
	if err := planned.Refusal(); err != nil {
		return fmt.Errorf("%w%s", err, Blockers(planned.Findings))
	}
	return r.carryOut(ctx, i, planned, observer)
}

func (c *releaseResult) upgraded() bool {
	return len(c.applied) > 0 && c.applied[0].Action == plan.ActionUpgrade
}

func (r *Run) undoError(i int) error {
	course := r.courses[i]
	if course.undoErr == nil {
		return nil
	}
	return &Error{Release: r.rollout.releases[i], Plan: course.applied[0], Err: fmt.Errorf("the rollback did not succeed: %w", course.undoErr)}
}

// errorOf adds to a release's failure what became of its rollback. The failure stays the result.
func (r *Run) errorOf(i int) error {
	course := r.courses[i]
	failure, failed := errors.AsType[*Error](course.err)
	switch {
	case !failed:
		return cmp.Or(course.err, r.undoError(i))
	case course.undoErr != nil:
		return &Error{
			Release: failure.Release, Plan: failure.Plan,
			Err: fmt.Errorf("%w; the rollback did not succeed either: %w", failure.Err, course.undoErr),
		}
	case course.upgraded() && course.outcome == plan.OutcomeRolledBack:
		return &Error{Release: failure.Release, Plan: failure.Plan, Err: fmt.Errorf("%w; %w", failure.Err, ErrRolledBack)}
	}
	return failure
}
