package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// settingsFlags are the flags that affect a plan, which the operator and the CLI share.
type settingsFlags struct {
	flags             *pflag.FlagSet
	operatorNamespace string
	globals           []string
	updateDeps        bool
	gitTimeout        time.Duration
	defaultAccount    string
	allowedSources    []string
	limitFlags
}

func (s *settingsFlags) bind(flags *pflag.FlagSet, namespaceDefault string) {
	s.bindTenancy(flags, namespaceDefault)
	s.limitFlags.bind(flags)
	flags.StringArrayVar(&s.globals, "global-values", nil,
		"Base values for all releases, as secret/NAME[:KEY] or configmap/NAME[:KEY]; repeatable, later wins")
	flags.StringArrayVar(&s.allowedSources, "allow-source", nil,
		"Use only charts, dependencies and values whose URL starts with this; repeatable (default: any)")
	flags.BoolVar(&s.updateDeps, "update-chart-deps", true, "Fetch the missing dependencies of charts from git or a folder")
	flags.DurationVar(&s.gitTimeout, "git-timeout", 20*time.Second, "Time limit of one git operation")
}

// over returns the settings with those that were given as flags replaced.
func (s *settingsFlags) over(settings engine.Settings) (engine.Settings, error) {
	if s.flags.Changed("update-chart-deps") {
		settings.SkipDependencies = !s.updateDeps
	}
	if s.flags.Changed("default-service-account") {
		if s.defaultAccount != "" && len(validation.IsDNS1123Subdomain(s.defaultAccount)) > 0 {
			return settings, fmt.Errorf("--default-service-account %q is not the name of a ServiceAccount; give it without a namespace",
				s.defaultAccount)
		}
		settings.DefaultServiceAccount = s.defaultAccount
	}
	if len(s.allowedSources) > 0 {
		settings.AllowedSources = s.allowedSources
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

func (a *app) engineOptions(d *declaredFlags, files *input.Set, published engine.Settings) (engine.Options, error) {
	settings, err := d.settings.over(published)
	if err != nil {
		return engine.Options{}, err
	}
	if d.noGlobals {
		settings.Globals = nil
	}
	limits, err := d.settings.limits()
	if err != nil {
		return engine.Options{}, err
	}
	charts, err := source.New(source.Options{
		CacheDir: a.cacheDir, GitTimeout: d.settings.gitTimeout, SkipDependencies: settings.SkipDependencies,
		UserCredentials: true, DockerConfig: true, AllowedSources: settings.AllowedSources,
	})
	return engine.Options{
		Charts: charts, Globals: settings.Globals, OperatorNamespace: d.settings.operatorNamespace,
		DefaultServiceAccount: settings.DefaultServiceAccount,
		Secrets:               files.Secrets, ConfigMaps: files.ConfigMaps, UserKeys: true, BackupDir: a.backupDir, Limits: limits,
	}, err
}

// bindTenancy binds the only settings that matter to a command that writes from what is stored.
func (s *settingsFlags) bindTenancy(flags *pflag.FlagSet, namespaceDefault string) {
	s.flags = flags
	flags.StringVar(&s.operatorNamespace, "operator-namespace", namespaceDefault,
		"The operator's namespace, which holds its settings and the global values")
	flags.StringVar(&s.defaultAccount, "default-service-account", "",
		"Tenant mode: releases outside the operator's namespace act as this ServiceAccount of their own namespace, unless they name another")
}

// actAsOperatorWould returns an engine that acts as a tenant's account. A tenant can write its own records,
// and what it puts there must not be applied with the rights of an administrator who helps it.
func (a *app) actAsOperatorWould(ctx context.Context, releases *engine.Engine, t *settingsFlags) (*engine.Engine, error) {
	published, err := engine.ReadSettings(ctx, releases.Reader(), t.operatorNamespace)
	a.warnOfUnreadSettings(err, t)
	settings, err := t.over(published)
	return releases.With(engine.Options{
		BackupDir: a.backupDir, OperatorNamespace: t.operatorNamespace, DefaultServiceAccount: settings.DefaultServiceAccount,
	}), err
}

func (a *app) warnOfUnreadSettings(unread error, s *settingsFlags) {
	if unread != nil && !s.flags.Changed("default-service-account") {
		a.terminal.say("warning: " + report.Printable(unread.Error()) + "; going on without its tenant mode and allowed sources")
	}
}
