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
	"github.com/skeg-dev/skeg/internal/rollout"
)

func bindForce(command *cobra.Command) *bool {
	return command.Flags().Bool("force", false, "Make a new revision even if nothing changed")
}

func bindAllowDowngrade(command *cobra.Command) *bool {
	return command.Flags().Bool("allow-downgrade", false, "Let a bundle replace charts by older versions")
}

func planOptions(chosen []input.Release, force, allowDowngrade bool) (rollout.Options, error) {
	if allowDowngrade && (len(chosen) == 0 || chosen[0].Bundled == nil) {
		return rollout.Options{}, errors.New("--allow-downgrade goes only with a bundle; other releases may always name an older chart")
	}
	return rollout.Options{PlanOptions: engine.PlanOptions{Force: force}, AllowDowngrade: allowDowngrade}, nil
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
		options.Placeholders = true
		// One release that cannot be planned must not hide what would happen to the others.
		planned, unplanned := rollout.Planner{Engine: releases}.Declared(ctx, chosen, options)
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
  skeg apply -f releases/ --expect sha256:4f1c...
  skeg apply -f platform.json --profile aws --secret-input master-key=@master.key`,
	}
	flags, output, yes, force := a.bindDeclared(command), bindFormat(command), bindYes(command), bindForce(command)
	bindAllNamespaces(command, &flags.selection)
	a.bindBackupDir(command)
	downgrade := bindAllowDowngrade(command)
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
		return a.applyDeclared(ctx, releases, chosen, applying{output: output, yes: *yes, force: *force, allowDowngrade: *downgrade, expect: *expect})
	}
	return command
}

// applying is how a command applies declarations.
type applying struct {
	output                     *format
	yes, force, allowDowngrade bool
	expect                     string
}

// applyDeclared plans the releases, shows the plan, asks, and applies it.
func (a *app) applyDeclared(ctx context.Context, releases *engine.Engine, chosen []input.Release, how applying) error {
	options, err := planOptions(chosen, how.force, how.allowDowngrade)
	if err != nil {
		return err
	}
	planned, err := a.planner(releases).Declared(ctx, chosen, options)
	if err != nil {
		return err
	}
	if err := planned.CheckOutsiders(ctx); err != nil {
		return err
	}
	return a.carryOut(ctx, planned, carrying{output: how.output, yes: how.yes, expect: how.expect})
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
	var tenancy settingsFlags
	tenancy.bindTenancy(command.Flags(), engine.DefaultOperatorNamespace)
	output, yes := bindFormat(command), bindYes(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		if releases, err = a.actAsOperatorWould(ctx, releases, &tenancy); err != nil {
			return err
		}
		planned, err := a.planner(releases).Delete(ctx, chosen)
		if err != nil {
			return err
		}
		return a.carryOut(ctx, planned, carrying{output: output, yes: *yes})
	}
	return command
}
