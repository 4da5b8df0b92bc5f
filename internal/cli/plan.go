package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/report"
)

func declaration(releases *engine.Engine, options engine.PlanOptions) planFunc {
	return func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
		inputs, err := releases.Resolve(ctx, declared, 0)
		if err != nil {
			return nil, err
		}
		options := options
		options.Provided = provided
		return releases.Plan(ctx, inputs, options)
	}
}

func bindForce(command *cobra.Command) *bool {
	return command.Flags().Bool("force", false, "Make a new revision even if nothing changed")
}

func (a *app) planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what apply or the operator would change; writes nothing",
		Example: `  skeg plan -f web.yaml
  skeg plan -k clusters/prod -o markdown
  skeg plan -A -f new-globals.yaml --detailed-exitcode`,
	}
	flags, output, force := a.bindDeclared(command), bindFormat(command, formatMarkdown), bindForce(command)
	bindAllNamespaces(command, &flags.selection)
	flags.wholeNamespace = true
	detailed := command.Flags().Bool("detailed-exitcode", false, "Exit with 2 when there are changes")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseDeclared(ctx, flags, names)
		if err != nil {
			return err
		}
		order, cycle := graphOf(chosen)
		// One release that cannot be planned must not hide what would happen to the others.
		plans, unplanned := planEach(ctx, chosen, order, declaration(releases, engine.PlanOptions{Force: *force}))
		if plans = slices.DeleteFunc(plans, func(planned *engine.Plan) bool { return planned == nil }); unplanned != nil && len(plans) == 0 {
			return errors.Join(cycle, unplanned)
		}
		combined := engine.Combine(plans)
		switch err := a.printPlan(combined, output); {
		case err != nil:
			return err
		case unplanned != nil:
			return fmt.Errorf("the plan leaves out %d of %d releases:\n%w", len(chosen)-len(plans), len(chosen), errors.Join(cycle, unplanned))
		case cycle != nil:
			return cycle
		case report.Blocked(combined):
			return engine.ErrBlocked
		case *detailed && report.Changes(combined):
			return errChanges
		}
		return nil
	}
	return command
}

func (a *app) applyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "apply [NAME...]",
		Short: "Install, upgrade or repair releases from the terminal",
		Long: `Install, upgrade or repair releases from the terminal. It needs no operator and no CRD.
After Ctrl-C or a crash, the same command finishes what was begun.`,
		Example: `  skeg apply -f web.yaml
  skeg apply -f releases/ --expect sha256:4f1c...`,
	}
	flags, output, yes, force := a.bindDeclared(command), bindFormat(command), bindYes(command), bindForce(command)
	bindAllNamespaces(command, &flags.selection)
	a.bindBackupDir(command)
	expect := command.Flags().String("expect", "", "Apply only the plan with this digest")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		if command.Flags().Changed("expect") && *expect == "" {
			return errors.New("--expect is empty; give the digest that `skeg plan` printed")
		}
		releases, chosen, err := a.chooseDeclared(ctx, flags, names)
		if err != nil {
			return err
		}
		return a.applyDeclared(ctx, releases, chosen, applying{output: output, yes: *yes, force: *force, expect: *expect})
	}
	return command
}

// applying is how a command applies declarations.
type applying struct {
	output     *format
	yes, force bool
	expect     string
}

// applyDeclared plans the releases, shows the plan, asks, and applies it.
func (a *app) applyDeclared(ctx context.Context, releases *engine.Engine, chosen []input.Release, how applying) error {
	order, err := graphOf(chosen)
	if err != nil {
		return err
	}
	planOne := a.whenFree(declaration(releases, engine.PlanOptions{Force: how.force}))
	plans, err := planEach(ctx, chosen, order, planOne)
	if err != nil {
		return err
	}
	if err := checkOutsiders(ctx, releases, chosen, plans); err != nil {
		return err
	}
	return a.carryOut(ctx, plans, carrying{engine: releases, chosen: chosen, order: order, again: planOne, output: how.output, yes: how.yes, expect: how.expect})
}

func (a *app) deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "delete [NAME...]",
		Short: "Uninstall releases from the terminal",
		Long: `Uninstall releases from the terminal. It goes by what is stored, and needs no chart or values.
A release that an operator manages is uninstalled by deleting its resource: kubectl delete shr NAME.`,
		Example: `  skeg delete -f web.yaml
  skeg delete web -n apps`,
	}
	var selected selection
	a.bindSelection(command, &selected)
	a.bindBackupDir(command)
	output, yes := bindFormat(command), bindYes(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		// A cycle must not prevent a deletion. Its members go in any order.
		order, _ := graphOf(chosen)
		order = order.reversed()
		plans, err := planEach(ctx, chosen, order, a.whenFree(func(ctx context.Context, declared input.Release, provided engine.Provided) (*engine.Plan, error) {
			return releases.PlanUninstall(ctx, declared.Object, provided)
		}))
		if err != nil {
			return err
		}
		return a.carryOut(ctx, plans, carrying{engine: releases, chosen: chosen, order: order, output: output, yes: *yes})
	}
	return command
}
