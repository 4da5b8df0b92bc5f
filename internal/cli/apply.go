package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/plan"
)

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
	flags := a.bindDeclared(command)
	output := bindFormat[plan.Plan](command)
	yes := bindYes(command)
	force := bindForce(command)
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
		options, err := planOptions(chosen, *force, *downgrade)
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
		return a.carryOut(ctx, planned, applyOptions{output: output, yes: *yes, expect: *expect})
	}
	return command
}
