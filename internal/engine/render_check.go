package engine

import (
	"context"
	"slices"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/engine/state"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// checkRender resolves [state.NeedsRenderCheck]. It tells whether new global values or cluster APIs matter to the chart,
// by rendering it with the old and with the new.
// Comparing with the stored manifest instead would mistake a changed lookup for a reason.
func (p *planner) checkRender(ctx context.Context, in *Inputs) (state.State, error) {
	previous := p.stored.LatestInputs()
	before := p.capabilitiesOf(previous)
	after := before
	if p.stored.State.Operation == nil {
		after = p.capabilitiesSince(before)
	}
	reason := state.GlobalValuesChanged
	if previous.Global == in.Layers.GlobalDigest {
		if before.KubeVersion == after.KubeVersion && slices.Equal(before.APIVersions, after.APIVersions) {
			return state.Unchanged(p.stored), nil
		}
		reason = state.APIsChanged
	}
	surroundings := digestOf([]any{previous.AttemptID, in.Layers.GlobalDigest, after})
	if known, _ := p.engine.sameOutput.Load(p.result.Identity); known == surroundings {
		return state.Unchanged(p.stored), nil
	}
	p.secrets.Add(in.Layers.Secrets...)
	job := p.renderJob(in, render.Release{Revision: p.stored.Latest.Revision, IsUpgrade: previous.IsUpgrade})
	job.Input.Capabilities = after
	job.Baseline = &renderjob.Baseline{Values: p.stored.Latest.Values, Capabilities: before}
	lookup := p.lookup(nil)
	result, err := in.run(ctx, job, func(ctx context.Context, question renderjob.Question) (renderjob.Answer, error) {
		return question.Lookup(ctx, lookup)
	})
	if err != nil {
		p.secrets.Learn(newRevision, result.Trace)
		return state.State{}, p.renderError(err)
	}
	if !result.Same {
		return state.State{Kind: state.OutOfDate, Reason: reason}, nil
	}
	p.engine.sameOutput.Store(p.result.Identity, surroundings)
	return state.Unchanged(p.stored), nil
}

// capabilitiesSince returns the cluster's capabilities, except for two changes that must not cause a revision:
// an API that is only not answering, and one that the release's own manifest brought. A chart that makes
// a CRD only when it is missing would otherwise add and remove it for ever.
func (p *planner) capabilitiesSince(before render.Capabilities) render.Capabilities {
	var own []string
	for _, definition := range manifest.Definitions(p.stored.Latest.Contents.All()) {
		own = append(own, definition.APIVersions()...)
	}
	after := p.capabilities(nil)
	after.APIVersions = slices.DeleteFunc(after.APIVersions, func(entry string) bool { return slices.Contains(own, entry) })
	for _, entry := range before.APIVersions {
		if p.apis.Unavailable(entry) || slices.Contains(own, entry) {
			after.APIVersions = append(after.APIVersions, entry)
		}
	}
	slices.Sort(after.APIVersions)
	after.APIVersions = slices.Compact(after.APIVersions)
	return after
}
