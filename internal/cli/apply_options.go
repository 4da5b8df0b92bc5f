package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

// planner plans for a command that writes, and so waits for another skeg that holds a release.
func (a *app) planner(releases *engine.Engine) batch.Planner {
	return batch.Planner{Engine: releases, Locked: func(declared input.Release, holder string) {
		a.terminal.say(nameOf(declared.Object) + ": waiting for " + holder + ", which holds the lock")
	}}
}

func (a *app) printPlan(combined plan.Plan, output *format[plan.Plan]) error {
	switch output.name {
	case formatJSON:
		return output.printJSON(a.terminal, combined)
	case formatMarkdown:
		a.terminal.print(report.Markdown(combined))
	default:
		a.terminal.print(report.Text(combined, a.terminal.colour))
	}
	return nil
}

// applyOptions is how a command that writes treats its plans.
type applyOptions struct {
	output      *format[plan.Plan]
	yes, dryRun bool
	expect      string
	// before runs once the plans are confirmed, and may take them from the operator.
	before func(context.Context, []*engine.Plan) error
}

// carryOut shows the plans, asks, and applies them. If one of them cannot be applied, none is.
func (a *app) carryOut(ctx context.Context, planned *batch.Batch, c applyOptions) error {
	combined := engine.Combine(planned.Plans)
	if err := a.printPlan(combined, c.output); err != nil {
		return err
	}
	if c.expect != "" && strings.TrimPrefix(c.expect, "sha256:") != strings.TrimPrefix(combined.Digest, "sha256:") {
		return fmt.Errorf("the plan is now %s, not the expected %s; nothing was written, so review this plan and give its digest",
			combined.Digest, c.expect)
	}
	for _, err := range planned.Refusals() {
		if c.before == nil || !errors.Is(err, engine.ErrManaged) {
			return err
		}
	}
	if c.dryRun || !combined.HasChanges() {
		return nil
	}
	a.terminal.remind(c.yes, report.Text(combined, a.terminal.live))
	confirm := func(ctx context.Context) error { return a.terminal.confirm(ctx, c.yes, "Apply this plan?") }
	if err := confirm(ctx); err != nil {
		return err
	}
	if c.before != nil {
		if err := c.before(ctx, planned.Plans); err != nil {
			return err
		}
	}
	progress := narrator{app: a, output: c.output, bundle: planned.IsBundle()}
	run, err := planned.Apply(ctx, batch.ApplyOptions{Observer: progress, Exact: c.expect != "", Confirm: confirm})
	if run != nil && planned.IsBundle() {
		progress.result("\n" + strings.TrimSuffix(report.Result(run.Result(ctx)), "\n"))
	}
	return err
}

// narrator tells the terminal how a run is going.
type narrator struct {
	*app
	output *format[plan.Plan]
	bundle bool
}

func (n narrator) Replanned(planned *engine.Plan) {
	n.terminal.say("Planned again, now that its dependencies are applied:\n" + report.Release(planned.Release, n.terminal.live))
}

func (n narrator) RollingBack(planned *engine.Plan) {
	n.terminal.say(report.Release(planned.Release, n.terminal.live))
}

// Started says nothing, since the plan has been shown.
func (narrator) Started(*engine.Plan) {}

func (n narrator) Object(_ *engine.Plan, event execute.Event) {
	subject := event.Object.String()
	if event.Hook != "" {
		subject = event.Hook.String() + " hook " + subject
	}
	n.terminal.say(report.Printable(fmt.Sprintf("  %-9s %s", event.Verb, subject)))
	for _, log := range event.Logs {
		if text := logText(log); text != "" {
			n.terminal.say(text)
		}
	}
}

func (n narrator) Waiting(_ *engine.Plan, waiting execute.Waiting) {
	n.terminal.status(report.Printable("  waiting   " + waiting.Message))
}

func (n narrator) Finished(planned *engine.Plan, err error) error {
	name := planned.Namespace + "/" + planned.Name
	failure, recorded := errors.AsType[*execute.Failure](err)
	switch {
	case recorded:
		n.sayLogs(failure.Culprits)
	case errors.Is(err, errInterrupted) && n.bundle && planned.Action == plan.ActionRollback:
		// Applying the bundle again would be blocked by the release that failed.
		return fmt.Errorf("%w; finish the rollback with `skeg rollback -f BUNDLE %s`", err, planned.Name)
	case errors.Is(err, errInterrupted):
		return fmt.Errorf("%w; run the command again to finish the %s", err, planned.Action)
	case err != nil:
	case planned.Action == plan.ActionUninstall:
		n.result(name + ": uninstalled")
	default:
		n.result(fmt.Sprintf("%s: %s complete, revision %d is deployed", name, planned.Action, planned.Revision))
		if notes := strings.TrimSpace(planned.Notes); notes != "" && n.output.name == formatText {
			n.terminal.print("\nNOTES:\n" + report.Printable(strings.ReplaceAll(notes, "\r\n", "\n")) + "\n\n")
		}
	}
	return err
}

// result keeps out of stdout where that is for a program.
func (n narrator) result(line string) {
	if n.output.name == formatText {
		n.terminal.print(line + "\n")
	} else {
		n.terminal.say(line)
	}
}
