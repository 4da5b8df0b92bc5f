package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/execute"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/report"
	"github.com/skeg-dev/skeg/plan"
)

const (
	parallelPlans = 4
	lockPoll      = 500 * time.Millisecond
)

// planFunc plans one release.
type planFunc func(context.Context, input.Release) (*engine.Plan, error)

// planEach plans every release, and reports the errors of all of them together.
func planEach(ctx context.Context, chosen []input.Release, planOne planFunc) ([]*engine.Plan, error) {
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
	plans, errs := make([]*engine.Plan, len(chosen)), make([]error, len(chosen))
	var group errgroup.Group
	group.SetLimit(parallelPlans)
	for i, declared := range chosen {
		group.Go(func() error {
			planned, err := planOne(ctx, declared)
			plans[i], errs[i] = planned, about(declared, err)
			return nil
		})
	}
	_ = group.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return plans, errors.Join(errs...)
}

// whenFree waits with planning while another skeg holds the release, for as long as one of its waits may take.
func (a *app) whenFree(planOne planFunc) planFunc {
	return func(ctx context.Context, declared input.Release) (*engine.Plan, error) {
		// The lock of a process that died must have time to expire.
		deadline := time.Now().Add(max(engine.Timeout(declared.Object), 20*time.Second))
		for told := false; ; told = true {
			planned, err := planOne(ctx, declared)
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
	output *format
	yes    bool
	expect string
	// before runs once the plans are confirmed, and may replace them.
	before func(context.Context, []*engine.Plan) error
}

// carryOut shows the plans, asks, and applies them in order. If one of them cannot be applied, none is.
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
	for i, planned := range plans {
		if err := a.applyOne(ctx, planned, c); err != nil {
			if left := len(plans) - i - 1; left > 0 {
				a.terminal.say(fmt.Sprintf("%d of %d releases were not started", left, len(plans)))
			}
			return fmt.Errorf("%s/%s: %w", planned.Namespace, planned.Name, err)
		}
	}
	return nil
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
