package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/plan"
)

// Observer hears how a run is going. Its methods are called concurrently.
type Observer interface {
	// Replanned gets a plan that differs from the first, now that the release's dependencies are applied.
	Replanned(*engine.Plan)
	// RollingBack gets the plan of a rollback that was not part of the rollout.
	RollingBack(*engine.Plan)
	Started(*engine.Plan)
	Object(*engine.Plan, execute.Event)
	Waiting(*engine.Plan, execute.Waiting)
	// Finished ends what Started began. It returns err, which it may reword.
	Finished(planned *engine.Plan, err error) error
}

// ApplyOptions adjust a run.
type ApplyOptions struct {
	Observer Observer
	// Exact applies only the plans that were made, and none that is made anew.
	Exact bool
	// Confirm, if set, may refuse a plan that Observer.Replanned has just got.
	Confirm func(context.Context) error
}

// Run is one attempt to apply a rollout.
type Run struct {
	rollout *Batch
	// courses has one for each release.
	courses []releaseResult

	mu sync.Mutex
	// ended lists the releases in the order in which their plans ended.
	ended   []int
	backups []string
	// culprit is the release whose failure makes a bundle go back, or "".
	culprit string
}

// releaseResult is what a run has done to one release.
type releaseResult struct {
	// applied lists its plan, and then the rollbacks that followed.
	applied []*engine.Plan
	outcome plan.Outcome
	// err is why its plan did not succeed, and undoErr why the latest rollback did not.
	err, undoErr error
}

// Apply carries the plans out along the graph. The run is nil if the rollout was refused before any write.
func (r *Batch) Apply(ctx context.Context, options ApplyOptions) (*Run, error) {
	if err := errors.Join(r.Refusals()...); err != nil {
		return nil, err
	}
	run := &Run{rollout: r, courses: make([]releaseResult, len(r.Plans))}
	if r.IsBundle() {
		if err := run.prepareBundle(ctx, options.Observer); err != nil {
			return nil, err
		}
	}
	errs := r.order.walk(ctx, r.releases, func(i int) error { return run.advance(ctx, i, options) })
	for i, err := range errs {
		run.courses[i].err = err
	}
	if run.culprit != "" {
		run.undo(ctx, options.Observer)
	}
	return run, run.errors()
}

func (r *Run) errors() error {
	var errs []error
	var cancelled error
	for i := range r.courses {
		err := r.errorOf(i)
		if _, own := errors.AsType[*Error](err); own {
			errs = append(errs, err)
		} else if err != nil {
			// Releases that a cancellation kept from starting all have its cause, whose type == may not take.
			cancelled = err
		}
	}
	return errors.Join(append(errs, cancelled)...)
}

// advance brings one release to its plan.
func (r *Run) advance(ctx context.Context, i int, options ApplyOptions) error {
	declared := r.rollout.releases[i]
	course := &r.courses[i]
	r.mu.Lock()
	culprit := r.culprit
	r.mu.Unlock()
	if culprit != "" {
		return About(declared, fmt.Errorf("%w, because %s failed", ErrSkipped, culprit))
	}
	planned, changed, err := r.refresh(ctx, i, options)
	if changed && err == nil && options.Confirm != nil {
		if err := options.Confirm(ctx); err != nil {
			return &Error{Release: declared, Plan: planned, Err: err}
		}
	}
	if err == nil {
		err = r.carryOut(ctx, i, planned, options.Observer)
	} else if ctx.Err() == nil {
		course.outcome = plan.OutcomeFailed
	}
	if err == nil && planned.Undoes != "" {
		err = fmt.Errorf("%w, and the declaration is not applied; the first cause: %s", ErrRolledBack, planned.Undoes)
	}
	if err != nil && ctx.Err() == nil && r.rollout.again != nil && declared.Object.Spec.FailurePolicy == v1.FailureRollback {
		r.followPolicy(ctx, i, err, options.Observer)
	}
	if err != nil {
		return &Error{Release: declared, Plan: planned, Err: err}
	}
	return nil
}

// refresh plans a release again if a dependency has just changed, since its lookups and checks saw the cluster as it was.
func (r *Run) refresh(ctx context.Context, i int, options ApplyOptions) (planned *engine.Plan, changed bool, err error) {
	plans := r.rollout.Plans
	moved := slices.ContainsFunc(r.rollout.order[i], func(earlier int) bool { return plans[earlier].Action != plan.ActionNone })
	if r.rollout.again == nil || options.Exact || !moved || plans[i].Action == plan.ActionNone {
		return plans[i], false, nil
	}
	if planned, err = r.rollout.again(ctx, r.rollout.releases[i], engine.Provided{}); err != nil {
		return plans[i], false, err
	}
	if planned.Digest == plans[i].Digest && !planned.Blocked() {
		return planned, false, nil
	}
	options.Observer.Replanned(planned)
	return planned, true, refusal(planned)
}

// followPolicy rolls a failed upgrade back. A bundle goes back as a whole, once the releases that are under way have ended.
func (r *Run) followPolicy(ctx context.Context, i int, failure error, observer Observer) {
	if r.rollout.IsBundle() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.culprit = cmp.Or(r.culprit, Key(r.rollout.releases[i]).String())
	} else if _, recorded := errors.AsType[*execute.Failure](failure); recorded {
		r.courses[i].undoErr = r.undoOne(ctx, i, observer)
	}
}

func (r *Run) carryOut(ctx context.Context, i int, planned *engine.Plan, observer Observer) error {
	course := &r.courses[i]
	if planned.Action == plan.ActionNone {
		course.outcome = plan.OutcomeUnchanged
		return nil
	}
	observer.Started(planned)
	err := r.rollout.planner.Engine.Apply(ctx, planned, engine.Progress{
		Object:  r.objectEvents(planned, observer),
		Waiting: func(waiting execute.Waiting) { observer.Waiting(planned, waiting) },
	})
	r.mu.Lock()
	if len(course.applied) == 0 {
		r.ended = append(r.ended, i)
	}
	r.mu.Unlock()
	course.applied = append(course.applied, planned)
	course.outcome = outcomeOf(planned.Action)
	if _, recorded := errors.AsType[*execute.Failure](err); recorded {
		course.outcome = plan.OutcomeFailed
		err = fmt.Errorf("the %s failed: %w", planned.Action, err)
	} else if errors.Is(err, storage.ErrStale) || errors.Is(err, storage.ErrLocked) {
		course.outcome = plan.OutcomeFailed
	} else if err != nil {
		course.outcome = plan.OutcomeUnfinished
	}
	return observer.Finished(planned, err)
}

func (r *Run) objectEvents(planned *engine.Plan, observer Observer) func(execute.Event) {
	return func(event execute.Event) {
		if event.Backup != "" {
			r.mu.Lock()
			r.backups = append(r.backups, event.Backup)
			r.mu.Unlock()
		}
		observer.Object(planned, event)
	}
}
