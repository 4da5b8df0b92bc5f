package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/execute"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/report"
	"github.com/skeg-dev/skeg/plan"
)

const lockPoll = 500 * time.Millisecond

// planFunc plans one release.
type planFunc func(context.Context, input.Release, engine.Provided) (*engine.Plan, error)

// planEach plans every release, and reports the errors of all of them together.
func planEach(ctx context.Context, chosen []input.Release, order graph, planOne planFunc) ([]*engine.Plan, error) {
	seen := map[[2]string]input.Release{}
	for _, declared := range chosen {
		identity := engine.Declared(declared.Object)
		key := [2]string{identity.StorageNamespace, identity.ReleaseName}
		// Between the cluster's own resources, the plan says which one has the release.
		if other, taken := seen[key]; taken && declared.File != "" && other.File != "" {
			return nil, about(declared, fmt.Errorf("it means the same release as %s, %s; give one of them another spec.releaseName", nameOf(other.Object), identity))
		}
		seen[key] = declared
	}
	plans := make([]*engine.Plan, len(chosen))
	err := order.walk(ctx, chosen, func(i int) (err error) {
		var provided engine.Provided
		for _, earlier := range order[i] {
			provided = provided.With(plans[earlier])
		}
		plans[i], err = planOne(ctx, chosen[i], provided)
		return about(chosen[i], err)
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return plans, err
}

// whenFree waits with planning while another skeg holds the release, for as long as one of its waits may take.
func (a *app) whenFree(planOne planFunc) planFunc {
	return func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
		// The lock of a process that died must have time to expire.
		deadline := time.Now().Add(max(engine.Timeout(declared.Object), 20*time.Second))
		for told := false; ; told = true {
			planned, err := planOne(ctx, declared, provided)
			if err != nil || planned.Stored.Holder == "" || planned.Blocked() || time.Now().After(deadline) {
				return planned, err
			}
			if !told {
				a.terminal.say(nameOf(declared.Object) + ": waiting for " + planned.Busy + ", which holds the lock")
			}
			select {
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			case <-time.After(lockPoll):
			}
		}
	}
}

func (a *app) printPlan(combined plan.Plan, output *format) error {
	switch output.name {
	case formatJSON:
		return a.terminal.printJSON(combined)
	case formatMarkdown:
		a.terminal.print(report.Markdown(combined))
	default:
		a.terminal.print(report.Text(combined, a.terminal.colour))
	}
	return nil
}

// carrying is how a command that writes treats its plans.
type carrying struct {
	engine *engine.Engine
	chosen []input.Release
	order  graph
	// again plans a release anew once its dependencies have changed the cluster. It may be nil.
	again  planFunc
	output *format
	yes    bool
	expect string
	// before runs once the plans are confirmed, and may replace them.
	before func(context.Context, []*engine.Plan) error
}

// carryOut shows the plans, asks, and applies them along the graph. If one of them cannot be applied, none is.
func (a *app) carryOut(ctx context.Context, plans []*engine.Plan, c carrying) error {
	combined := engine.Combine(plans)
	if err := a.printPlan(combined, c.output); err != nil {
		return err
	}
	if c.expect != "" && strings.TrimPrefix(c.expect, "sha256:") != strings.TrimPrefix(combined.Digest, "sha256:") {
		return fmt.Errorf("the plan is now %s, not the expected %s; nothing was written, so review this plan and give its digest", combined.Digest, c.expect)
	}
	for _, planned := range plans {
		if err := planned.Refusal(); err != nil && (c.before == nil || !errors.Is(err, engine.ErrManaged)) {
			return fmt.Errorf("%s/%s: %w; nothing was written", planned.Namespace, planned.Name, err)
		}
	}
	if !report.Changes(combined) {
		return nil
	}
	if a.terminal.keyboard != nil && a.terminal.redirected && !c.yes {
		a.terminal.say(report.Text(combined, a.terminal.live))
	}
	if err := a.terminal.confirm(ctx, c.yes, "Apply this plan?"); err != nil {
		return err
	}
	if c.before != nil {
		if err := c.before(ctx, plans); err != nil {
			return err
		}
	}
	return c.order.walk(ctx, c.chosen, func(i int) error {
		planned, err := a.refresh(ctx, plans, i, c)
		if err == nil {
			err = a.applyOne(ctx, planned, c)
		}
		if _, recorded := errors.AsType[*execute.Failure](err); recorded {
			err = a.followPolicy(ctx, c.chosen[i], err, c)
		} else if err == nil && planned.Undoes != "" {
			err = fmt.Errorf("it was rolled back, and the declaration is not applied; the first cause: %s", planned.Undoes)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", nameOf(c.chosen[i].Object), err)
		}
		return nil
	})
}

// refresh plans a release again if a dependency has just changed, since its lookups and checks saw the cluster as it was.
// A plan that comes out different is shown and confirmed. Under --expect, only the reviewed plan is applied.
func (a *app) refresh(ctx context.Context, plans []*engine.Plan, i int, c carrying) (*engine.Plan, error) {
	changed := slices.ContainsFunc(c.order[i], func(earlier int) bool { return plans[earlier].Action != plan.ActionNone })
	if c.again == nil || c.expect != "" || !changed || plans[i].Action == plan.ActionNone {
		return plans[i], nil
	}
	planned, err := c.again(ctx, c.chosen[i], engine.Provided{})
	if err != nil || (planned.Digest == plans[i].Digest && !planned.Blocked()) {
		return planned, err
	}
	a.terminal.say("Planned again, now that its dependencies are applied:\n" + report.Release(planned.Release, a.terminal.live))
	if err := planned.Refusal(); err != nil {
		return nil, err
	}
	return planned, a.terminal.confirm(ctx, c.yes, "Apply this plan?")
}

// followPolicy rolls a failed upgrade back if the release's failurePolicy says so. The failure stays the result.
func (a *app) followPolicy(ctx context.Context, declared input.Release, failure error, c carrying) error {
	if declared.Object.Spec.FailurePolicy != v1.FailureRollback || c.again == nil {
		return failure
	}
	planned, err := c.engine.Plan(ctx, &engine.Inputs{Release: declared.Object}, engine.PlanOptions{})
	if err == nil && planned.Action != plan.ActionRollback {
		return failure
	}
	if err == nil {
		a.terminal.say(report.Release(planned.Release, a.terminal.live))
		err = a.applyOne(ctx, planned, c)
	}
	if err != nil {
		return fmt.Errorf("%w; the rollback did not succeed either: %w", failure, err)
	}
	return fmt.Errorf("%w; it was rolled back", failure)
}

func (a *app) applyOne(ctx context.Context, planned *engine.Plan, c carrying) error {
	if planned.Action == plan.ActionNone {
		return nil
	}
	name := planned.Namespace + "/" + planned.Name
	err := c.engine.Apply(ctx, planned, engine.Progress{
		Object: func(event execute.Event) {
			subject := event.Object.String()
			if event.Hook != "" {
				subject = event.Hook.String() + " hook " + subject
			}
			a.terminal.say(report.Printable(fmt.Sprintf("  %-9s %s", event.Verb, subject)))
		},
		Waiting: func(waiting execute.Waiting) { a.terminal.status(report.Printable("  waiting   " + waiting.Message)) },
	})
	if failure, recorded := errors.AsType[*execute.Failure](err); recorded {
		a.sayLogs(failure.Culprits)
		return fmt.Errorf("the %s failed: %w", planned.Action, err)
	}
	if errors.Is(err, errInterrupted) {
		return fmt.Errorf("%w; run the command again to finish the %s", err, planned.Action)
	}
	if err != nil {
		return err
	}
	result := fmt.Sprintf("%s: %s complete, revision %d is deployed", name, planned.Action, planned.Revision)
	if planned.Action == plan.ActionUninstall {
		result = name + ": uninstalled"
	}
	if c.output.name != formatText {
		a.terminal.say(result)
		return nil
	}
	a.terminal.print(result + "\n")
	if notes := strings.TrimSpace(planned.Notes); notes != "" {
		a.terminal.print("\nNOTES:\n" + report.Printable(strings.ReplaceAll(notes, "\r\n", "\n")) + "\n\n")
	}
	return nil
}
