package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

type renderedRelease struct {
	Name      string         `json:"name"`
	Namespace string         `json:"namespace"`
	Manifest  string         `json:"manifest"`
	Findings  []plan.Finding `json:"findings"`
}

func (a *app) renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "render [NAME...]",
		Short: "Print the manifests of a first install; needs no cluster",
		Long: `Print the manifests of a first install, as helm template does. The output includes Secrets.
With -f or -k it reads no cluster. Without, it takes the named HelmReleases and their values from the cluster.`,
		Example: "  skeg render -f web.yaml --kube-version 1.34.0 --api-versions monitoring.coreos.com/v1",
	}
	flags := a.bindDeclared(command)
	output := bindFormat[releaseList[renderedRelease]](command)
	assumed := bindAssumedCluster(command)
	includeCRDs := command.Flags().Bool("include-crds", false, "Print the chart's crds/ folder too")
	command.RunE = func(command *cobra.Command, names []string) error {
		ctx := command.Context()
		capabilities, err := assumed.capabilities()
		if err != nil {
			return err
		}
		choose := a.chooseOffline
		if !flags.fromFiles() && len(names) > 0 {
			choose = a.chooseDeclared
		}
		releases, chosen, err := choose(ctx, flags, names)
		if err != nil {
			return err
		}
		all := make([]renderedRelease, len(chosen))
		errs := make([]error, len(chosen))
		for i, declared := range chosen {
			all[i], err = renderOne(ctx, releases, declared, capabilities, *includeCRDs)
			errs[i] = batch.About(declared, err)
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		return a.printRendered(all, output)
	}
	return command
}

func renderOne(
	ctx context.Context, releases *engine.Engine, declared input.Release, capabilities render.Capabilities, includeCRDs bool,
) (renderedRelease, error) {
	inputs, err := releases.Resolve(ctx, declared, 0)
	if err != nil {
		return renderedRelease{}, err
	}
	rendered, err := engine.Render(ctx, inputs, capabilities)
	if err != nil {
		return renderedRelease{}, err
	}
	findings := rendered.Findings
	if rendered.UsedLookup {
		findings = append(findings, finding.Warning(finding.LookupEmpty, "",
			"the chart uses lookup, which finds nothing here, so a real install may differ", "`skeg plan` renders against the cluster."))
	}
	if rendered.MadeUpValues {
		findings = append(findings, finding.Warning(finding.GeneratedValueNotHeld, "",
			"the chart generated a random value, certificate or time, so each render differs", "`skeg apply` and the operator hold such values."))
	}
	if includeCRDs {
		rendered.Manifest = rendered.CRDs + rendered.Manifest
	}
	return renderedRelease{
		Name: declared.Object.Name, Namespace: declared.Object.Namespace, Manifest: rendered.Manifest, Findings: finding.Arrange(findings, nil),
	}, nil
}

func (a *app) printRendered(all []renderedRelease, output *format[releaseList[renderedRelease]]) error {
	if output.name == formatJSON {
		return output.printJSON(a.terminal, releaseList[renderedRelease]{all})
	}
	for _, rendered := range all {
		a.terminal.print(rendered.Manifest)
		for _, found := range rendered.Findings {
			a.terminal.say(rendered.Namespace + "/" + rendered.Name + ": " + report.Finding(found))
		}
	}
	return nil
}
