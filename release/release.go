package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

var errForeignPlan = errors.New("the plan was not made by a Client")

// Plan is what would happen to a release. Editing its fields does not change what [Client.Apply] does.
type Plan struct {
	plan.Release
	planned *batch.Batch
	// declared says that the plan is for a declaration, whose dependencies must be there.
	declared bool
}

// Plan works out how to bring a release to its declared state: by an install, an upgrade, a repair,
// or by finishing an operation that was interrupted. It writes nothing.
//
// What the cluster would refuse is no error here, but a finding that blocks the plan.
func (c *Client) Plan(ctx context.Context, release *v1.HelmRelease) (*Plan, error) {
	if err := input.Validate(release); err != nil {
		return nil, invalid(release, err)
	}
	planned, err := c.planOne(ctx, release, func(declared input.Release) (*batch.Batch, error) {
		return c.planner.Declared(ctx, []input.Release{declared}, batch.Options{})
	})
	if err == nil {
		planned.declared = true
	}
	return planned, err
}

// PlanRollback plans the way back to a revision, or with 0 to the latest that succeeded before the present one.
func (c *Client) PlanRollback(ctx context.Context, release *v1.HelmRelease, revision int) (*Plan, error) {
	return c.planOne(ctx, release, func(declared input.Release) (*batch.Batch, error) {
		return c.planner.Rollback(ctx, declared, revision)
	})
}

// PlanDelete plans an uninstall. It needs no chart or values.
func (c *Client) PlanDelete(ctx context.Context, release *v1.HelmRelease) (*Plan, error) {
	return c.planOne(ctx, release, func(declared input.Release) (*batch.Batch, error) {
		return c.planner.Delete(ctx, []input.Release{declared})
	})
}

func (c *Client) planOne(ctx context.Context, release *v1.HelmRelease, planFor func(input.Release) (*batch.Batch, error)) (*Plan, error) {
	if err := checkNamed(release); err != nil {
		return nil, err
	}
	// The plan, and a render that a cancellation leaves behind, outlive the call.
	planned, err := planFor(input.Release{Object: release.DeepCopy(), Dir: c.options.BaseDir})
	if err != nil {
		return nil, publicError(ctx, err)
	}
	return &Plan{Release: detached(planned.Plans[0].Release), planned: planned}, nil
}

func checkNamed(release *v1.HelmRelease) error {
	switch {
	case release == nil || release.Name == "":
		return invalid(release, errors.New("there is no HelmRelease with a name"))
	case release.Namespace == "":
		return invalid(release, fmt.Errorf("the HelmRelease %s has no namespace; set metadata.namespace", release.Name))
	}
	return nil
}

// detached copies the findings, which decide whether a plan may be applied.
func detached(planned plan.Release) plan.Release {
	planned.Findings = slices.Clone(planned.Findings)
	return planned
}

// Apply carries out exactly the plan, and returns when it has succeeded or failed. An upgrade that fails under
// failurePolicy Rollback is rolled back. A new revision needs the releases in spec.dependsOn to be deployed.
//
// If ctx ends first it stops writing, and the release's next plan is to finish the operation.
func (c *Client) Apply(ctx context.Context, p *Plan) error {
	if p == nil || p.planned == nil {
		return errForeignPlan
	}
	_, err := c.apply(ctx, p.planned, p.declared, true)
	return err
}

func (c *Client) apply(ctx context.Context, planned *batch.Batch, declared, exact bool) (*batch.Run, error) {
	if declared {
		if err := planned.CheckOutsiders(ctx); err != nil {
			return nil, publicError(ctx, err)
		}
	}
	run, err := planned.Apply(ctx, batch.ApplyOptions{Observer: c.newObserver(ctx), Exact: exact})
	return run, publicError(ctx, err)
}

// Rollback is [Client.PlanRollback] and [Client.Apply] in one.
func (c *Client) Rollback(ctx context.Context, release *v1.HelmRelease, revision int) error {
	planned, err := c.PlanRollback(ctx, release, revision)
	if err != nil {
		return err
	}
	return c.Apply(ctx, planned)
}

// Delete is [Client.PlanDelete] and [Client.Apply] in one. A release that is not installed is no error.
func (c *Client) Delete(ctx context.Context, release *v1.HelmRelease) error {
	planned, err := c.PlanDelete(ctx, release)
	if err != nil {
		return err
	}
	return c.Apply(ctx, planned)
}
