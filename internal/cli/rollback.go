package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

func (a *app) rollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback [NAME] [REVISION]",
		Short: "Go back to an earlier revision",
		Long: `Go back to an earlier revision: by default the latest that succeeded before the present one.
A release that an operator manages is suspended first, so that the operator does not undo the rollback.`,
		Example: `  skeg rollback web -n apps
  skeg rollback web 3 -n apps`,
		Args: cobra.MaximumNArgs(2),
	}
	var selected selection
	a.bindSelection(command, &selected)
	a.bindBackupDir(command)
	var tenancy settingsFlags
	tenancy.bindTenancy(command.Flags(), engine.DefaultOperatorNamespace)
	output := bindFormat[plan.Plan](command)
	yes := bindYes(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		names, revision, err := splitRevision(args, selected.fromFiles())
		if err != nil {
			return err
		}
		releases, chosen, err := a.chooseStored(ctx, &selected, names)
		if err != nil {
			return err
		}
		if releases, err = a.actAsOperatorWould(ctx, releases, &tenancy); err != nil {
			return err
		}
		if _, err := only(chosen); err != nil {
			return err
		}
		how := applyOptions{output: output, yes: *yes, before: suspendManagers(releases)}
		suspended, err := a.rollBack(ctx, releases, chosen[0], revision, how)
		if suspended && errors.Is(err, storage.ErrStale) && !errors.Is(err, execute.ErrOvertaken) {
			// On being suspended, the operator closed the revision that it was waiting for.
			_, err = a.rollBack(ctx, releases, chosen[0], revision, how)
		}
		return err
	}
	return command
}

func (a *app) rollBack(
	ctx context.Context, releases *engine.Engine, declared input.Release, revision int, how applyOptions,
) (suspended bool, err error) {
	planned, err := a.planner(releases).Rollback(ctx, declared, revision)
	if err != nil {
		return false, err
	}
	manager := planned.Plans[0].Managed
	if manager != nil {
		a.terminal.say(fmt.Sprintf("The HelmRelease %s will be suspended. `skeg resume` hands it back to the operator.", manager))
	}
	return manager != nil, a.carryOut(ctx, planned, how)
}

func splitRevision(args []string, fromFiles bool) (names []string, revision int, err error) {
	if len(args) == 0 || (len(args) == 1 && !fromFiles) {
		return args, 0, nil
	}
	last := len(args) - 1
	if revision, err = strconv.Atoi(args[last]); err == nil && revision > 0 {
		return args[:last], revision, nil
	}
	if last == 0 {
		return args, 0, nil
	}
	return nil, 0, fmt.Errorf("%q is not a revision; `skeg history` lists them", args[last])
}

func suspendManagers(releases *engine.Engine) func(context.Context, []*engine.Plan) error {
	return func(ctx context.Context, plans []*engine.Plan) error {
		for _, planned := range plans {
			if manager := planned.Managed; manager != nil {
				if err := releases.Suspend(ctx, manager.Namespace, manager.Name, true); err != nil {
					return err
				}
				planned.Managed = nil
			}
		}
		return nil
	}
}
