package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/plan"
)

func (a *app) installCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "install --crds-only",
		Short:   "Install or update the HelmRelease CRD",
		Example: "  skeg install --crds-only",
		Args:    cobra.NoArgs,
	}
	yes := bindYes(command)
	crdsOnly := command.Flags().Bool("crds-only", false, "Install the CRD and nothing else")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if !*crdsOnly {
			return errors.New("this skeg has no chart for its operator; run `skeg install --crds-only`, and then `skeg operator`")
		}
		releases, err := a.storedEngine()
		if err != nil {
			return err
		}
		op, id, err := releases.InstallCRD(command.Context(), func(op plan.Op, id manifest.ID) error {
			return a.terminal.confirm(command.Context(), *yes, fmt.Sprintf("This will %s %s. Go on?", op, id))
		})
		if err != nil {
			return err
		}
		a.terminal.print(id.String() + " " + map[plan.Op]string{plan.OpCreate: "created", plan.OpUpdate: "updated", "": "is up to date"}[op] + "\n")
		return nil
	}
	return command
}
