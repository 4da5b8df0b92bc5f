package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// declaredFlags are those of a command that fetches charts and reads values.
type declaredFlags struct {
	selection
	settings  settingsFlags
	noGlobals bool
}

func (a *app) bindDeclared(command *cobra.Command) *declaredFlags {
	d := &declaredFlags{}
	a.bindSelection(command, &d.selection)
	command.Flags().StringArrayVar(&d.secretInputs, "secret-input", nil, "Secret that the bundle declares, as NAME=@FILE; repeatable")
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
	inherits := slices.ContainsFunc(chosen, func(declared input.Release) bool {
		return declared.Object.Spec.GlobalValues != v1.GlobalValuesIgnore
	})
	if d.noGlobals || !inherits {
		a.warnOfUnreadSettings(unread, &d.settings)
		return releases, chosen, nil
	}
	if unread == nil || len(d.settings.globals) > 0 {
		unread = releases.MayReadGlobals(ctx, chosen)
	}
	if unread != nil && !apierrors.IsForbidden(unread) {
		return nil, nil, fmt.Errorf("%w; to go on as if there were no global values, give --no-global-values", unread)
	}
	if unread != nil {
		return nil, nil, fmt.Errorf("%w; ask for the right to get it, or give --no-global-values to go on as if there were no global values", unread)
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
