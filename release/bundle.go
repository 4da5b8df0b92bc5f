package release

import (
	"context"
	"errors"
	"sync"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

// BundleOptions adjust the plan of a bundle. The zero value works.
type BundleOptions struct {
	// AllowDowngrade lets the bundle replace charts by older versions.
	AllowDowngrade bool
	// Force makes a new revision of every release, even one that is unchanged or that has failed and was rolled back.
	Force bool
	// Exact applies only what the plan shows. Without it, a release is planned again once a dependency has changed,
	// so that its lookups and checks see what the dependency made.
	Exact bool
}

// BundlePlan is what would happen to a bundle's releases. Editing its fields does not change what [Client.ApplyBundle] does.
type BundlePlan struct {
	plan.Plan
	planned         *batch.Batch
	declared, exact bool
}

// String words the plan as `skeg plan` does.
func (p *BundlePlan) String() string { return report.Text(p.Plan, false) }

// Result says what stands where after a bundle was applied, rolled back or deleted.
type Result struct {
	plan.Result
	run *batch.Run
	// undoing admits one rollback of the run at a time.
	undoing *sync.Mutex
}

// String words the result as a table. It is empty for a nil result.
func (r *Result) String() string {
	if r == nil {
		return ""
	}
	return report.Result(r.Result)
}

func releasesOf(set *bundle.Set) ([]input.Release, error) {
	if set != nil {
		if releases := batch.ReleasesOf(set); len(releases) > 0 {
			return releases, nil
		}
	}
	return nil, errors.New("the set was not made by Bundle.Select")
}

// PlanBundle plans every release of a bundle, and writes nothing. It uses no network but the cluster's.
func (c *Client) PlanBundle(ctx context.Context, set *bundle.Set, options BundleOptions) (*BundlePlan, error) {
	releases, err := releasesOf(set)
	if err != nil {
		return nil, err
	}
	planned, err := c.planner.Declared(ctx, releases,
		batch.Options{PlanOptions: engine.PlanOptions{Force: options.Force}, AllowDowngrade: options.AllowDowngrade})
	if err != nil {
		return nil, publicError(ctx, err)
	}
	return &BundlePlan{Plan: combined(planned), planned: planned, declared: true, exact: options.Exact}, nil
}

// PlanDeleteBundle plans the uninstall of a bundle's releases, dependents first. It needs no secret input.
func (c *Client) PlanDeleteBundle(ctx context.Context, set *bundle.Set) (*BundlePlan, error) {
	releases, err := releasesOf(set)
	if err != nil {
		return nil, err
	}
	planned, err := c.planner.Delete(ctx, releases)
	if err != nil {
		return nil, publicError(ctx, err)
	}
	return &BundlePlan{Plan: combined(planned), planned: planned}, nil
}

func combined(planned *batch.Batch) plan.Plan {
	public := engine.Combine(planned.Plans)
	for i, one := range public.Releases {
		public.Releases[i] = detached(one)
	}
	return public
}

// ApplyBundle carries out a plan in the order of dependsOn. If one release's plan is blocked or stale, nothing is written.
// An upgrade first saves every CRD of the bundle, with its objects, to [Options.BackupDir].
//
// If a release fails under failurePolicy Rollback, no other one starts, and every upgrade of this call is rolled back,
// last first. An install is never undone, and a cancellation rolls nothing back.
//
// The result comes with an error too. It is nil only if nothing was written to the cluster.
func (c *Client) ApplyBundle(ctx context.Context, p *BundlePlan) (*Result, error) {
	if p == nil || p.planned == nil {
		return nil, errForeignPlan
	}
	run, err := c.apply(ctx, p.planned, p.declared, p.exact)
	if run == nil {
		return nil, err
	}
	return &Result{Result: run.Result(ctx), run: run, undoing: &sync.Mutex{}}, err
}

// RollbackBundle undoes the upgrades that a call of [Client.ApplyBundle] made, last first: for instance because
// the caller's own checks failed afterwards. A release that has had another revision since is left, with [ErrStale].
func (c *Client) RollbackBundle(ctx context.Context, applied *Result) (*Result, error) {
	if applied == nil || applied.run == nil {
		return nil, errors.New("the result was not made by a Client")
	}
	applied.undoing.Lock()
	defer applied.undoing.Unlock()
	err := applied.run.Undo(ctx, c.newObserver(ctx))
	return &Result{Result: applied.run.Result(ctx), run: applied.run, undoing: applied.undoing}, publicError(ctx, err)
}

// DeleteBundle is [Client.PlanDeleteBundle] and [Client.ApplyBundle] in one.
func (c *Client) DeleteBundle(ctx context.Context, set *bundle.Set) (*Result, error) {
	planned, err := c.PlanDeleteBundle(ctx, set)
	if err != nil {
		return nil, err
	}
	return c.ApplyBundle(ctx, planned)
}
