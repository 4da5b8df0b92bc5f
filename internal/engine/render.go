package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/patch"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/render"
	"github.com/skeg-dev/skeg/internal/values"
	"github.com/skeg-dev/skeg/plan"
)

// Rendered is a render made without a cluster.
type Rendered struct {
	// CRDs is the text of the crds/ folder, and Manifest that of the objects and hooks.
	CRDs, Manifest string
	Findings       []plan.Finding
	UsedLookup     bool
	MadeUpValues   bool
}

// Render renders a first install as `helm template` does.
func Render(ctx context.Context, in *Inputs, capabilities render.Capabilities) (*Rendered, error) {
	secrets := &redact.Redactor{}
	secrets.Add(in.Layers.Secrets...)
	rendered, err := renderOffline(ctx, in, capabilities, secrets)
	return rendered, secrets.Error(err)
}

func renderOffline(ctx context.Context, in *Inputs, capabilities render.Capabilities, secrets *redact.Redactor) (*Rendered, error) {
	input, merged, err := baseInput(in, render.Release{Revision: 1})
	if err != nil {
		return nil, err
	}
	input.Capabilities = capabilities
	output, err := render.Render(ctx, input, nil)
	if err != nil {
		return nil, err
	}
	secrets.Add(output.Secrets...)
	parser := manifest.Parser{Namespace: input.Release.Namespace, ClusterWide: func(schema.GroupKind) bool { return false }}
	text, _, err := assemble(in.Release, output.Files, &parser)
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{
		Manifest: text.String(), UsedLookup: output.UsedLookup, MadeUpValues: output.MadeUpValues,
		Findings: slices.Concat(in.findings, merged.Findings, output.Findings, parser.Findings),
	}
	if in.Release.Spec.CRDs == v1.CRDsSkip {
		return rendered, nil
	}
	files, err := render.CRDs(input.Files, input.Values)
	for _, file := range files {
		rendered.CRDs += manifest.Document(file.Name, string(file.Data))
	}
	return rendered, err
}

// baseInput opens the chart and merges the values.
func baseInput(in *Inputs, release render.Release) (render.Input, *values.Merged, error) {
	files, err := in.Chart.Files()
	if err != nil {
		return render.Input{}, nil, stageError(StageSource, err)
	}
	merged, err := in.Layers.Merge()
	if err != nil {
		return render.Input{}, nil, stageError(StageValues, err)
	}
	identity := Declared(in.Release)
	release.Name, release.Namespace = identity.ReleaseName, identity.TargetNamespace
	return render.Input{
		Files: files, Values: merged.Values, Release: release, Now: time.Now(),
		Regenerate: in.Release.Spec.GeneratedValues == v1.GeneratedValuesRegenerate,
	}, merged, nil
}

// renderInput adds what is known of the standing revision, from which generated values are held.
func (p *planner) renderInput(in *Inputs, release render.Release) (render.Input, *values.Merged, error) {
	input, merged, err := baseInput(in, release)
	input.Held, input.Release.TillerTime = p.stored.State.Held, p.tillerTime()
	standing, made := p.standing(), p.made()
	if err != nil || standing == nil {
		return input, merged, err
	}
	previous := &render.Previous{
		Manifest: standing.text.String(), Values: standing.values, Release: input.Release,
		Foreign: made == nil || made.Own == "" || made.Regenerated,
	}
	previous.Release.Revision, previous.Release.IsUpgrade = standing.Revision, standing.Revision > 1
	if made != nil && made.Own != "" && standing == p.last {
		previous.Release.IsUpgrade = made.IsUpgrade
		previous.Capabilities = new(p.capabilitiesOf(made))
		previous.SameChart = made.ChartContent == in.Chart.ContentDigest
	}
	input.Previous = previous
	return input, merged, nil
}

// assemble patches, sorts and parses rendered templates. Warnings go to the parser's findings.
func assemble(release *v1.HelmRelease, files map[string]string, parser *manifest.Parser) (manifest.Text, *manifest.Contents, error) {
	files, unmatched, err := patch.Apply(files, patchSpec(release))
	if err != nil {
		return manifest.Text{}, nil, err
	}
	text, dropped, err := manifest.Assemble(files)
	if err != nil {
		return manifest.Text{}, nil, err
	}
	parser.Findings = slices.Concat(parser.Findings, unmatched, dropped)
	contents, err := parser.Contents(Declared(release).release(), text)
	return text, contents, err
}

func (p *planner) renderError(err error) error { return stageError(StageRender, p.secrets.Error(err)) }

// capabilitiesOf returns those that a revision was rendered with, or the present ones if that makes no difference.
func (p *planner) capabilitiesOf(made *history.Made) render.Capabilities {
	if made.Capabilities == nil {
		return p.capabilities(nil)
	}
	return made.Capabilities.Render()
}

// capabilities returns the cluster's, with the APIs that crds/ is about to add: Helm installs those before it renders.
func (p *planner) capabilities(planned []manifest.Definition) render.Capabilities {
	versions := slices.Clone(p.apis.Versions)
	for _, definition := range planned {
		versions = append(versions, definition.APIVersions()...)
	}
	slices.Sort(versions)
	server := p.apis.Server
	return render.Capabilities{KubeVersion: server.GitVersion, Major: server.Major, Minor: server.Minor, APIVersions: slices.Compact(versions)}
}
