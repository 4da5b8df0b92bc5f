package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

const (
	lockPoll = 500 * time.Millisecond
	// The lock of a process that died must have time to expire.
	leastLockWait = 20 * time.Second
)

// Planner makes rollouts. It only reads.
type Planner struct {
	Engine *engine.Engine
	// MaxAge is how old the knowledge of a chart repository may be.
	MaxAge time.Duration
	// Locked, if set, makes planning wait while another skeg holds a release, and hears of it.
	Locked func(declared input.Release, holder string)
}

// Options adjust the plans of declarations.
type Options struct {
	engine.PlanOptions
	// AllowDowngrade lets a bundle bring older charts.
	AllowDowngrade bool
	// Placeholders plans a bundle although secret inputs are missing. Such a rollout is only to be shown.
	Placeholders bool
}

// Batch is the plans of some releases, and the order in which to apply them.
type Batch struct {
	// Plans has one for each release. It is nil for a release that could not be planned.
	Plans []*engine.Plan

	planner  Planner
	releases []input.Release
	order    graph
	// again plans a declaration anew. It is nil for operations to which no failure policy applies.
	again   planFunc
	backups []engine.Backup
}

// planFunc plans one release.
type planFunc func(context.Context, input.Release, engine.Provided) (*engine.Plan, error)

// Declared plans the way to each release's declared state.
// Beside an error it may return the plans that could be made, to be shown but not applied.
func (p Planner) Declared(ctx context.Context, releases []input.Release, options Options) (*Batch, error) {
	if err := requireSecrets(releases); err != nil && !options.Placeholders {
		return nil, err
	}
	order, cycle := graphOf(releases)
	planOne := p.declaration(options)
	r, err := p.each(ctx, releases, order, planOne)
	if r == nil {
		return nil, err
	}
	if options.Rotate == nil {
		r.again = p.whenFree(planOne)
	}
	if err == nil && r.IsBundle() {
		err = r.planBackups(ctx)
	}
	return r, errors.Join(cycle, err)
}

// Delete plans the uninstall of each release, dependents first.
func (p Planner) Delete(ctx context.Context, releases []input.Release) (*Batch, error) {
	// A cycle must not prevent a deletion. Its members go in any order.
	order, _ := graphOf(releases)
	return p.each(ctx, releases, order.reversed(),
		func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
			return p.Engine.PlanUninstall(ctx, declared.Object, provided)
		})
}

// Rollback plans the way back to a revision, or with 0 to the latest that succeeded before the present one.
func (p Planner) Rollback(ctx context.Context, declared input.Release, revision int) (*Batch, error) {
	return p.each(ctx, []input.Release{declared}, graph{nil},
		func(ctx context.Context, declared input.Release, _ engine.Provided) (*engine.Plan, error) {
			return p.Engine.PlanRollback(ctx, declared.Object, revision)
		})
}

// IsBundle reports whether the releases are a bundle's.
func (r *Batch) IsBundle() bool { return len(r.releases) > 0 && r.releases[0].Bundled != nil }

func requireSecrets(releases []input.Release) error {
	var missing []string
	for _, declared := range releases {
		if declared.Bundled != nil {
			missing = append(missing, declared.Bundled.Missing...)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s; give each with --secret-input NAME=@FILE (Selection.SecretInputs in Go)",
		ErrSecretInputMissing, strings.Join(slices.Compact(slices.Sorted(slices.Values(missing))), ", "))
}

func (p Planner) declaration(options Options) planFunc {
	return abandonable(func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
		inputs, err := p.Engine.Resolve(ctx, declared, p.MaxAge)
		if err != nil {
			return p.Engine.PlanUnresolved(ctx, declared.Object, err)
		}
		own := options.PlanOptions
		own.Provided = provided
		planned, err := p.Engine.Plan(ctx, inputs, own)
		if err != nil || declared.Bundled == nil || options.AllowDowngrade {
			return planned, err
		}
		if err := p.Engine.BlockDowngrade(ctx, declared.Object, planned); err != nil {
			return nil, err
		}
		return planned, nil
	})
}

// abandonable returns as soon as ctx ends, although a template that runs in this process cannot be stopped.
// What is left behind only reads, and fails at its next request.
func abandonable(planOne planFunc) planFunc {
	return func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
		var planned *engine.Plan
		done := make(chan error, 1)
		go func() {
			var err error
			planned, err = planOne(ctx, declared, provided)
			done <- err
		}()
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case err := <-done:
			return planned, err
		}
	}
}

// each plans every release, and reports the errors of all of them together.
func (p Planner) each(ctx context.Context, releases []input.Release, order graph, planOne planFunc) (*Batch, error) {
	if err := checkDistinct(releases); err != nil {
		return nil, err
	}
	r := &Batch{Plans: make([]*engine.Plan, len(releases)), planner: p, releases: releases, order: order}
	planOne = p.whenFree(planOne)
	errs := order.walk(ctx, releases, func(i int) (err error) {
		var provided engine.Provided
		for _, earlier := range order[i] {
			if engine.ClusterOf(releases[earlier].Object) == engine.ClusterOf(releases[i].Object) {
				provided = provided.With(r.Plans[earlier])
			}
		}
		r.Plans[i], err = planOne(ctx, releases[i], provided)
		return About(releases[i], err)
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return r, errors.Join(errs...)
}

func checkDistinct(releases []input.Release) error {
	seen := map[[3]string]input.Release{}
	for _, declared := range releases {
		identity := helmrelease.Declared(declared.Object)
		key := [3]string{engine.ClusterOf(declared.Object), identity.StorageNamespace, identity.ReleaseName}
		// Between the cluster's own resources, the plan says which one has the release.
		if other, taken := seen[key]; taken && (declared.Bundled != nil || declared.File != "" && other.File != "") {
			return About(declared, fmt.Errorf("it means the same release as %s, %s; give one of them another spec.releaseName",
				Key(other), identity))
		}
		seen[key] = declared
	}
	return nil
}

// whenFree waits with planning while another skeg holds the release, for as long as one of its waits may take.
func (p Planner) whenFree(planOne planFunc) planFunc {
	if p.Locked == nil {
		return planOne
	}
	return func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
		deadline := time.Now().Add(max(helmrelease.Timeout(declared.Object), leastLockWait))
		for told := false; ; told = true {
			planned, err := planOne(ctx, declared, provided)
			if err != nil || planned.Busy == "" || planned.Blocked() || time.Now().After(deadline) {
				return planned, err
			}
			if !told {
				p.Locked(declared, planned.Busy)
			}
			select {
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-time.After(lockPoll):
			}
		}
	}
}

// planBackups covers the releases that stay as they are too, since another's controller may write their objects.
func (r *Batch) planBackups(ctx context.Context) error {
	if !slices.ContainsFunc(r.Plans, func(planned *engine.Plan) bool { return planned.Action == plan.ActionUpgrade }) {
		return nil
	}
	r.backups = make([]engine.Backup, len(r.Plans))
	unordered := make(graph, len(r.Plans))
	return errors.Join(unordered.walk(ctx, r.releases, func(i int) (err error) {
		if !r.Plans[i].Blocked() {
			r.backups[i], err = r.planner.Engine.PlanFullBackup(ctx, r.releases[i], r.Plans[i])
		}
		return About(r.releases[i], err)
	})...)
}

// Refusals says why plans cannot be applied. If one cannot, none is.
func (r *Batch) Refusals() []error {
	var errs []error
	for i, planned := range r.Plans {
		if err := refusal(planned); err != nil {
			errs = append(errs, r.unwritten(i, err))
		}
	}
	return errs
}

func (r *Batch) unwritten(i int, err error) error {
	return &Error{Release: r.releases[i], Plan: r.Plans[i], Err: fmt.Errorf("%w; nothing was written", err)}
}

func refusal(planned *engine.Plan) error {
	err := planned.Refusal()
	if slices.ContainsFunc(planned.Findings, func(found plan.Finding) bool { return found.Code == finding.Downgrade }) {
		return fmt.Errorf("%w: %w", err, ErrDowngrade)
	}
	return err
}
