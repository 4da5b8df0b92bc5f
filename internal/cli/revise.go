package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/generated"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/rollout"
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
	output, yes := bindFormat(command), bindYes(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		names, revision, err := splitRevision(args, len(selected.files)+len(selected.kustomize) > 0)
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
		how := carrying{output: output, yes: *yes, before: suspendManagers(releases)}
		suspended, err := a.rollBack(ctx, releases, chosen[0], revision, how)
		if suspended && errors.Is(err, history.ErrStale) {
			// On being suspended, the operator closed the revision that it was waiting for.
			_, err = a.rollBack(ctx, releases, chosen[0], revision, how)
		}
		return err
	}
	return command
}

func (a *app) rollBack(ctx context.Context, releases *engine.Engine, declared input.Release, revision int, how carrying) (suspended bool, err error) {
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

func (a *app) rotateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rotate [NAME]",
		Short: "Replace held passwords and certificates",
		Long: `Replace the passwords and certificates that skeg holds for a release: all of them, or those of one object or key.
The plan names the workloads that use what changes. "skeg status" lists what is held.`,
		Example: `  skeg rotate web -n apps
  skeg rotate web -n apps --object Secret/web --key password`,
		Args: cobra.MaximumNArgs(1),
	}
	flags, output, yes := a.bindDeclared(command), bindFormat(command), bindYes(command)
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
		planned, err := a.planner(releases).Declared(ctx, chosen, rollout.Options{PlanOptions: engine.PlanOptions{Rotate: picked}})
		if err != nil {
			return err
		}
		return a.carryOut(ctx, planned, carrying{output: output, yes: *yes})
	}
	return command
}

func parseRotation(object, key string) (*generated.Selection, error) {
	switch parts := strings.Split(object, "/"); {
	case object == "":
		return &generated.Selection{Key: key}, nil
	case slices.Contains(parts, ""):
	case len(parts) == 2:
		return &generated.Selection{Kind: parts[0], Name: parts[1], Key: key}, nil
	case len(parts) == 3:
		return &generated.Selection{Kind: parts[0], Namespace: parts[1], Name: parts[2], Key: key}, nil
	}
	return nil, errors.New("--object takes Kind/name or Kind/namespace/name, such as Secret/web")
}
