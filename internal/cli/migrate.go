package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/compat/tiller/migrate"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// Of a long history, the text shows this many of the newest revisions, and those with a note.
const revisionsShown = 10

// migration is the flags of `skeg migrate`.
type migration struct {
	source      migrate.Source
	all, dryRun bool
	output      *format[releaseList[migrate.Plan]]
	yes         *bool
}

func (a *app) migrateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate RELEASE... | --all",
		Short: "Convert Helm 2 releases from Tiller's records",
		Long: `Convert Tiller's records into Helm's, with every revision, and mark the release's objects as Helm's.
Tiller need not run, and its records stay. No pod is touched. Running it again changes nothing.
With -n, only releases of that namespace are converted.`,
		Example: `  skeg migrate --all --dry-run
  skeg migrate web db --tiller-namespace team-a`,
	}
	m := migration{output: bindFormat[releaseList[migrate.Plan]](command), yes: bindYes(command)}
	flags := command.Flags()
	flags.StringVar(&m.source.Namespace, "tiller-namespace", "kube-system", "Namespace in which Tiller keeps its records")
	flags.StringVar(&m.source.Storage, "storage", "", "Where Tiller keeps them: configmaps or secrets (default: whichever has the release)")
	flags.BoolVar(&m.all, "all", false, "Convert every release that Tiller has")
	bindDryRun(command, &m.dryRun)
	_ = command.RegisterFlagCompletionFunc("storage",
		cobra.FixedCompletions([]string{migrate.ConfigMaps, migrate.Secrets}, cobra.ShellCompDirectiveNoFileComp))
	command.RunE = func(command *cobra.Command, names []string) error {
		if m.all == (len(names) > 0) {
			return errors.New("name the releases to convert or give --all, but not both")
		}
		plans, err := a.planMigrations(command.Context(), m, names)
		if len(plans) == 0 {
			return err
		}
		return errors.Join(err, a.migrate(command.Context(), m, plans))
	}
	return command
}

// planMigrations returns, under --all, the plans that could be made beside the errors of the others.
func (a *app) planMigrations(ctx context.Context, m migration, names []string) ([]migrate.Plan, error) {
	config, err := a.cluster.config()
	if err != nil {
		return nil, err
	}
	clients, err := cluster.Connect(config, time.Minute)
	if err != nil {
		return nil, err
	}
	m.source.Client = clients.Reader
	if m.all {
		if names, err = m.source.Names(ctx); err != nil {
			return nil, err
		}
	}
	request := migrate.Request{Source: m.source, Target: clients}
	if namespace, given := a.cluster.namespace(); given {
		request.Namespace = namespace
	}
	var plans []migrate.Plan
	var errs []error
	for _, request.Name = range slices.Compact(slices.Sorted(slices.Values(names))) {
		planned, err := migrate.NewPlan(ctx, request)
		switch {
		case m.all && errors.Is(err, migrate.ErrOtherNamespace):
		case m.all && err != nil && ctx.Err() == nil:
			errs = append(errs, err)
		case err != nil:
			return nil, err
		default:
			plans = append(plans, planned)
		}
	}
	if len(plans)+len(errs) == 0 {
		return nil, fmt.Errorf("namespace %s has no records of Tiller's to convert; check --tiller-namespace, --storage and -n",
			m.source.Namespace)
	}
	return plans, errors.Join(errs...)
}

// migrate goes on past a release that is blocked or fails, since none depends on another.
func (a *app) migrate(ctx context.Context, m migration, plans []migrate.Plan) error {
	text := migrationText(plans)
	if m.output.name != formatJSON {
		a.terminal.print(text)
	} else if err := m.output.printJSON(a.terminal, releaseList[migrate.Plan]{plans}); err != nil {
		return err
	}
	var errs []error
	var ready []migrate.Plan
	for _, planned := range plans {
		if planned.Blocked() {
			errs = append(errs, fmt.Errorf("the migration of release %s is blocked", planned.Name))
		} else if planned.Pending() {
			ready = append(ready, planned)
		}
	}
	if m.dryRun || len(ready) == 0 {
		return errors.Join(errs...)
	}
	a.terminal.remind(*m.yes, text)
	if err := a.terminal.confirm(ctx, *m.yes, "Convert?"); err != nil {
		return err
	}
	for _, planned := range ready {
		if err := planned.Apply(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%w; run the command again before anything upgrades it", err))
		} else {
			a.terminal.say(report.Printable("converted " + planned.Namespace + "/" + planned.Name))
		}
		if ctx.Err() != nil {
			break
		}
	}
	return errors.Join(errs...)
}

func migrationText(plans []migrate.Plan) string {
	var lines []string
	for _, planned := range plans {
		headline := "convert from " + planned.Storage
		if planned.Blocked() {
			headline = "blocked"
		} else if !planned.Pending() {
			headline = "nothing to do, because " + planned.Reason
		}
		lines = append(lines, strings.TrimPrefix(planned.Namespace+"/", "/")+planned.Name+": "+headline)
		var older int
		for i, revision := range planned.Revisions {
			if revision.Note == "" && i < len(planned.Revisions)-revisionsShown {
				older++
				continue
			}
			line := fmt.Sprintf("  + revision %d, %s: %s -> %s", revision.Revision, revision.Chart, revision.TillerStatus, revision.Status)
			lines = append(lines, strings.TrimSuffix(line+", because "+revision.Note, ", because "))
		}
		if older > 0 {
			lines = append(lines, fmt.Sprintf("  + older revisions: %d", older))
		}
		for _, object := range planned.Marks {
			lines = append(lines, "  ~ mark "+object)
		}
		for _, found := range planned.Findings {
			lines = append(lines, "  ! "+strings.ReplaceAll(report.Finding(found), "\n", "\n    "))
		}
	}
	return report.Printable(strings.Join(lines, "\n")) + "\n"
}
