package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/input"
	"github.com/skeg-dev/skeg/internal/report"
	"github.com/skeg-dev/skeg/internal/source"
	"github.com/skeg-dev/skeg/internal/values"
)

// settingsFlags are the flags that affect a plan, which the operator and the CLI share.
type settingsFlags struct {
	flags             *pflag.FlagSet
	operatorNamespace string
	globals           []string
	updateDeps        bool
	gitTimeout        time.Duration
}

func (s *settingsFlags) bind(flags *pflag.FlagSet, namespaceDefault string) {
	s.flags = flags
	flags.StringVar(&s.operatorNamespace, "operator-namespace", namespaceDefault, "The operator's namespace, which holds its settings and the global values")
	flags.StringArrayVar(&s.globals, "global-values", nil, "Base values for all releases, as secret/NAME[:KEY] or configmap/NAME[:KEY]; repeatable, later wins")
	flags.BoolVar(&s.updateDeps, "update-chart-deps", true, "Fetch the missing dependencies of charts from git or a folder")
	flags.DurationVar(&s.gitTimeout, "git-timeout", 20*time.Second, "Time limit of one git operation")
}

// over returns the settings with those that were given as flags replaced.
func (s *settingsFlags) over(settings engine.Settings) (engine.Settings, error) {
	if s.flags.Changed("update-chart-deps") {
		settings.SkipDependencies = !s.updateDeps
	}
	if len(s.globals) > 0 {
		settings.Globals = nil
	}
	for _, text := range s.globals {
		global, err := values.ParseGlobal(text)
		if err != nil {
			return settings, fmt.Errorf("--global-values: %w", err)
		}
		settings.Globals = append(settings.Globals, global)
	}
	return settings, nil
}

// declaredFlags are those of a command that fetches charts and reads values.
type declaredFlags struct {
	selection
	settings  settingsFlags
	noGlobals bool
}

func (a *app) bindDeclared(command *cobra.Command) *declaredFlags {
	d := &declaredFlags{}
	a.bindSelection(command, &d.selection)
	d.settings.bind(command.Flags(), engine.DefaultOperatorNamespace)
	command.Flags().BoolVar(&d.noGlobals, "no-global-values", false, "Go on without the operator's global values")
	command.MarkFlagsMutuallyExclusive("global-values", "no-global-values")
	return d
}

// chooseDeclared selects releases, and makes an engine that plans as the operator would.
func (a *app) chooseDeclared(ctx context.Context, d *declaredFlags, names []string) (*engine.Engine, []input.Release, error) {
	files, err := a.readFiles(&d.selection)
	if err != nil {
		return nil, nil, err
	}
	config, err := a.cluster.config()
	if err != nil {
		return nil, nil, err
	}
	cluster, err := engine.New(config, engine.Options{})
	if err != nil {
		return nil, nil, err
	}
	if _, err := cluster.Reader().Discovery.APIs(ctx); err != nil {
		return nil, nil, err
	}
	chosen, err := a.choose(ctx, &d.selection, files, names, cluster)
	if err != nil {
		return nil, nil, err
	}
	published, unread := engine.ReadSettings(ctx, cluster.Reader(), d.settings.operatorNamespace)
	options, err := a.engineOptions(d, files, published)
	if err != nil {
		return nil, nil, err
	}
	releases := cluster.With(options)
	a.warnOfUnread(files, chosen, releases)
	inherits := slices.ContainsFunc(chosen, func(declared input.Release) bool { return declared.Object.Spec.GlobalValues != v1.GlobalValuesIgnore })
	if d.noGlobals || !inherits {
		return releases, chosen, nil
	}
	if unread == nil || len(d.settings.globals) > 0 {
		unread = releases.MayReadGlobals(ctx)
	}
	if unread != nil {
		return nil, nil, fmt.Errorf("%w; to go on without the operator's global values, give --no-global-values", unread)
	}
	return releases, chosen, nil
}

// warnOfUnread keeps a wrong name or namespace in an edit from passing for an edit that changes nothing.
// Files that also declare releases are a whole tree, where unrelated objects are usual.
func (a *app) warnOfUnread(files *input.Set, chosen []input.Release, releases *engine.Engine) {
	if len(files.Releases) > 0 {
		return
	}
	var read []values.Reference
	for _, declared := range chosen {
		read = append(read, releases.References(declared.Object)...)
	}
	for _, found := range files.Unread(func(kind, namespace, name string) bool {
		return slices.Contains(read, values.Reference{Kind: strings.ToLower(kind), Namespace: namespace, Name: name})
	}) {
		a.terminal.say(report.Finding(found))
	}
}

// chooseOffline selects releases from files, and makes an engine that reads no cluster.
func (a *app) chooseOffline(ctx context.Context, d *declaredFlags, names []string) (*engine.Engine, []input.Release, error) {
	files, err := a.readFiles(&d.selection)
	if err != nil {
		return nil, nil, err
	}
	chosen, err := a.choose(ctx, &d.selection, files, names, nil)
	if err != nil {
		return nil, nil, err
	}
	options, err := a.engineOptions(d, files, engine.Settings{})
	return engine.Offline(options), chosen, err
}

func (a *app) engineOptions(d *declaredFlags, files *input.Set, published engine.Settings) (engine.Options, error) {
	settings, err := d.settings.over(published)
	if err != nil {
		return engine.Options{}, err
	}
	if d.noGlobals {
		settings.Globals = nil
	}
	charts, err := source.New(source.Options{
		CacheDir: a.cacheDir, GitTimeout: d.settings.gitTimeout, SkipDependencies: settings.SkipDependencies,
		UserCredentials: true, DockerConfig: true,
	})
	return engine.Options{
		Charts: charts, Globals: settings.Globals, OperatorNamespace: d.settings.operatorNamespace,
		Secrets: files.Secrets, ConfigMaps: files.ConfigMaps, UserKeys: true, BackupDir: a.backupDir,
	}, err
}
