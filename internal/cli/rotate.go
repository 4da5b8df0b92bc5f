package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/plan"
)

func (a *app) rotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate [NAME]",
		Short: "Replace held passwords and certificates",
		Long: `Replace the passwords and certificates that skeg holds for a release: all of them, or those of one object or key.
The plan names the workloads that use what changes. ` + "`skeg status` lists what is held.",
		Example: `  skeg rotate web -n apps
  skeg rotate web -n apps --object Secret/web --key password`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := a.bindDeclared(command)
	output := bindFormat[plan.Plan](command)
	yes := bindYes(command)
	object := command.Flags().String("object", "", "Rotate only what lands in this object, as Kind/name or Kind/namespace/name")
	key := command.Flags().String("key", "", "Rotate only what lands under this key")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		picked, err := parseRotation(*object, *key)
		if err != nil {
			return err
		}
		releases, chosen, err := a.chooseDeclared(ctx, flags, names)
		if err != nil {
			return err
		}
		if _, err := only(chosen); err != nil {
			return err
		}
		planned, err := a.planner(releases).Declared(ctx, chosen, batch.Options{PlanOptions: engine.PlanOptions{Rotate: picked}})
		if err != nil {
			return err
		}
		return a.carryOut(ctx, planned, applyOptions{output: output, yes: *yes})
	}
	return command
}

func parseRotation(object, key string) (*stablevalues.Selection, error) {
	switch parts := strings.Split(object, "/"); {
	case object == "":
		return &stablevalues.Selection{Key: key}, nil
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return &stablevalues.Selection{Kind: parts[0], Name: parts[1], Key: key}, nil
	case len(parts) == 3:
		return &stablevalues.Selection{Kind: parts[0], Namespace: parts[1], Name: parts[2], Key: key}, nil
	}
	return nil, errors.New("--object takes Kind/name or Kind/namespace/name, such as Secret/web")
}
