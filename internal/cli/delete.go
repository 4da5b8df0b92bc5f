package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/plan"
)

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
	output := bindFormat[plan.Plan](command)
	yes := bindYes(command)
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
		err = a.carryOut(ctx, planned, applyOptions{output: output, yes: *yes})
		if refused, ok := errors.AsType[*batch.Error](err); ok && errors.Is(err, engine.ErrManaged) && refused.Plan.Managed.APIVersion == "" {
			manager := refused.Plan.Managed
			refused.Err = fmt.Errorf("%w through the HelmRelease %s; to uninstall it, run `kubectl delete shr %s -n %s`; nothing was written",
				engine.ErrManaged, manager, manager.Name, manager.Namespace)
		}
		return err
	}
	return command
}
