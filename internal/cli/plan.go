package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

func bindAllowDowngrade(command *cobra.Command) *bool {
	return command.Flags().Bool("allow-downgrade", false, "Let a bundle replace charts by older versions")
}

func planOptions(chosen []input.Release, force, allowDowngrade bool) (batch.Options, error) {
	if allowDowngrade && (len(chosen) == 0 || chosen[0].Bundled == nil) {
		return batch.Options{}, errors.New("--allow-downgrade goes only with a bundle; other releases may always name an older chart")
	}
	return batch.Options{PlanOptions: engine.PlanOptions{Force: force}, AllowDowngrade: allowDowngrade}, nil
}

func (a *app) planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [NAME...]",
		Short: "Show what apply or the operator would change; writes nothing",
		Long: `Show what apply or the operator would change, field by field, and every problem that the cluster can reveal. It writes nothing.
Without a name or a file, it plans every HelmRelease in the namespace. It exits with 1 if a finding blocks the plan.`,
		Example: `  skeg plan -f web.yaml
  skeg plan -k clusters/prod -o markdown
  skeg plan -A -f new-globals.yaml --detailed-exitcode`,
	}
	flags := a.bindDeclared(command)
	output := bindFormat[plan.Plan](command, formatMarkdown)
	force := bindForce(command)
	bindAllNamespaces(command, &flags.selection)
	flags.wholeNamespace = true
	downgrade := bindAllowDowngrade(command)
	detailed := command.Flags().Bool("detailed-exitcode", false, "Exit with 2 when there are changes")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseDeclared(ctx, flags, names)
		if err != nil {
			return err
		}
		options, err := planOptions(chosen, *force, *downgrade)
		if err != nil {
			return err
		}
		if len(chosen) == 0 {
			a.terminal.say("No HelmRelease found in " + a.scopeOf(&flags.selection) + ". Check -n and the context, or give files with -f.")
		}
		options.Placeholders = true
		// One release that cannot be planned must not hide what would happen to the others.
		planned, unplanned := batch.Planner{Engine: releases}.Declared(ctx, chosen, options)
		if planned == nil {
			return unplanned
		}
		plans := slices.DeleteFunc(planned.Plans, func(one *engine.Plan) bool { return one == nil })
		if unplanned != nil && len(plans) == 0 {
			return unplanned
		}
		combined := engine.Combine(plans)
		switch err := a.printPlan(combined, output); {
		case err != nil:
			return err
		case len(plans) < len(chosen):
			return fmt.Errorf("the plan leaves out %d of %d releases:\n%w", len(chosen)-len(plans), len(chosen), unplanned)
		case unplanned != nil:
			return unplanned
		case combined.Blocked():
			return engine.ErrBlocked
		case *detailed && combined.HasChanges():
			return errChanges
		}
		return nil
	}
	return command
}
