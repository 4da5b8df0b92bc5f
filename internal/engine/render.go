package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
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
	job := newRenderJob(in, render.Release{Revision: 1})
	job.Input.Capabilities = capabilities
	job.Offline = true
	rendered := &Rendered{}
	result, err := in.run(ctx, job, func(_ context.Context, question renderjob.Question) (renderjob.Answer, error) {
		if in.Release.Spec.CRDs != v1.CRDsSkip {
			rendered.CRDs = question.CRDs
		}
		return renderjob.Answer{Capabilities: capabilities}, nil
	})
	secrets.Learn(newRevision, result.Trace)
	if secrets.Add(result.Output.Secrets...); err != nil {
		return nil, err
	}
	parser := manifest.Parser{Namespace: job.Input.Release.Namespace, ClusterWide: func(schema.GroupKind) bool { return false }}
	if _, err := parser.Contents(helmrelease.Declared(in.Release).Owner(), result.Text); err != nil {
		return nil, err
	}
	rendered.Manifest = result.Text.String()
	rendered.UsedLookup = result.Output.UsedLookup
	rendered.MadeUpValues = result.Output.MadeUpValues
	rendered.Findings = slices.Concat(in.findings, result.ValueFindings, result.Output.Findings, parser.Findings)
	return rendered, nil
}

// Merge merges the values for the chart. It does so under the limits first, to learn that it is safe in this process.
func (in *Inputs) Merge(ctx context.Context) (*values.Merged, error) {
	job := newRenderJob(in, render.Release{})
	job.ValuesOnly = true
	if _, err := in.run(ctx, job, nil); err != nil {
		return nil, err
	}
	return in.Layers.Merge()
}

func newRenderJob(in *Inputs, release render.Release) renderjob.Job {
	identity := helmrelease.Declared(in.Release)
	release.Name = identity.ReleaseName
	release.Namespace = identity.TargetNamespace
	return renderjob.Job{Layers: in.Layers.Portable(), Patches: helmrelease.Patches(in.Release), Input: render.Input{
		Release: release, Now: time.Now(), Regenerate: in.Release.Spec.GeneratedValues == v1.GeneratedValuesRegenerate,
	}}
}

// run does a job for the chart, under the limits. The result is never nil.
func (in *Inputs) run(
	ctx context.Context, job renderjob.Job, answer func(context.Context, renderjob.Question) (renderjob.Answer, error),
) (*renderjob.Result, error) {
	stage := StageRender
	runner := in.limits.runner(in.Release)
	result, err := renderjob.Task().Run(ctx, runner, isolate.Call[renderjob.Job, renderjob.Question, renderjob.Answer]{
		What: "the render of chart " + in.Chart.Name, Answer: answer,
		Input: func() (_ renderjob.Job, err error) {
			whole := job
			if whole.Input.Files, err = in.Chart.Files(); err != nil {
				stage = StageSource
			}
			return whole, err
		},
	})
	if result == nil {
		result = &renderjob.Result{}
	}
	switch {
	case err == nil:
		return result, nil
	case result.Fault == renderjob.FaultSpec:
		stage = StageSpec
	case result.Fault == renderjob.FaultValues:
		stage = StageValues
	}
	return result, stageError(stage, err)
}

// renderTarget renders against the cluster. lookupIn gives the lookup for a cluster that is about to get the definitions.
func (p *planner) renderTarget(
	ctx context.Context, in *Inputs, job renderjob.Job, lookupIn func([]manifest.Definition) render.Lookup,
) (t target, result *renderjob.Result, err error) {
	planned := p.result.provides.definitions
	lookup := lookupIn(planned)
	crdFindings := []plan.Finding(nil)
	job.Input.Capabilities = p.capabilities(planned)
	result, err = in.run(ctx, job, func(ctx context.Context, question renderjob.Question) (answer renderjob.Answer, err error) {
		if question.CRDs == "" {
			return question.Lookup(ctx, lookup)
		}
		parser := manifest.Parser{Namespace: p.owner.Namespace, ClusterWide: p.apis.ClusterWide}
		if t.crdDirObjects, err = parser.Parse("crds/", question.CRDs); err != nil {
			return answer, err
		}
		all := planned
		if p.release.Spec.CRDs != v1.CRDsSkip {
			all = slices.Concat(planned, manifest.Definitions(t.crdDirObjects))
		}
		lookup = lookupIn(all)
		crdFindings = parser.Findings
		return renderjob.Answer{Capabilities: p.capabilities(all)}, nil
	})
	p.secrets.Learn(newRevision, result.Trace)
	if p.secrets.Add(result.Output.Secrets...); err != nil {
		return t, nil, p.renderError(err)
	}
	for _, hook := range result.CRDInstallHooks {
		// A chart for both Helms has each CRD twice.
		if !slices.ContainsFunc(t.crdDirObjects, func(object manifest.Object) bool { return object.ID() == hook.ID() }) {
			t.crdDirObjects = append(t.crdDirObjects, hook)
		}
	}
	parser := manifest.Parser{Namespace: p.owner.Namespace, ClusterWide: p.apis.ClusterWide}
	parser.Define(slices.Concat(manifest.Definitions(t.crdDirObjects), planned))
	if t.contents, err = parser.Contents(p.owner, result.Text); err != nil {
		return t, nil, p.renderError(err)
	}
	t.text = result.Text
	result.Output.Findings = slices.Concat(result.Output.Findings, crdFindings, parser.Findings)
	if err := p.learnRender(ctx, job.Input.Release.Revision, t, result); err != nil {
		return t, nil, err
	}
	if result.Alternate != nil {
		alternate, err := parser.Again().Contents(p.owner, *result.Alternate)
		if err == nil && len(alternate.Objects) == len(t.contents.Objects) && len(alternate.Hooks) == len(t.contents.Hooks) {
			t.alternate = alternate
		}
	}
	return t, result, nil
}

// renderError hides secrets in an error, which is the render's unless it says otherwise.
func (p *planner) renderError(err error) error {
	if staged, ok := errors.AsType[*StageError](err); ok {
		if staged.Stage == StageSource || staged.Stage == StageValues {
			return err // These quote no value.
		}
		return &StageError{Stage: staged.Stage, Err: p.secrets.Error(staged.Err)}
	}
	return stageError(StageRender, p.secrets.Error(err))
}

// capabilitiesOf returns those that a revision was rendered with, or the present ones if that makes no difference.
func (p *planner) capabilitiesOf(inputs *storage.RevisionInputs) render.Capabilities {
	if inputs.Capabilities == nil {
		return p.capabilities(nil)
	}
	return inputs.Capabilities.Render()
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
