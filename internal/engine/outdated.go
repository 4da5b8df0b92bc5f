package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// outdated says why the release needs a new revision, or returns "" when it needs none.
func (p *planner) outdated(ctx context.Context, in *Inputs, options PlanOptions) (string, error) {
	ours := p.stored.State.Last
	open := p.stored.State.Operation
	switch {
	case in.storedOnly():
		return "", nil
	case p.stored.Latest == nil && p.unreadable != nil:
		return "its records could not be read", nil //nolint:nilerr // Planning goes on, to name every other missing permission.
	case p.stored.Latest == nil:
		return "it is not installed", nil
	case options.Rotate != nil:
		return "held values are rotated", nil
	case options.Force:
		return "a new revision was asked for", nil
	case p.stored.Latest.Status == common.StatusUninstalling:
		return "an uninstall was left unfinished", nil
	case ours == nil:
		return fmt.Sprintf("skeg takes over revision %d", p.stored.Latest.Revision), nil
	case ours.IsRollback():
		return "it was rolled back", nil
	case ours.ChartContent != in.Chart.ContentDigest:
		return "the chart changed", nil
	case ours.InputsDigest != in.own:
		return "its values or patches changed", nil
	case p.stored.LatestInputs() == nil && helmrelease.Drift(p.release.Spec).Mode == v1.DriftRepair:
		return fmt.Sprintf("revision %d was not made by skeg", p.stored.Latest.Revision), nil
	case p.stored.LatestInputs() == nil:
		return "", nil
	case open == nil && p.stored.Latest.Status != common.StatusDeployed:
		return fmt.Sprintf("revision %d is %s", p.stored.Latest.Revision, p.stored.Latest.Status), nil
	case open == nil && p.renewalDue():
		return "a certificate is due for renewal", nil
	}
	return p.outputChanged(ctx, in, ours)
}

func (p *planner) renewalDue() bool {
	due := p.held.RenewAt()
	return !due.IsZero() && time.Now().After(due)
}

// outputChanged tells whether new global values or cluster APIs matter to the chart, by rendering it with the old
// and with the new. Comparing with the stored manifest instead would mistake a changed lookup for a reason.
func (p *planner) outputChanged(ctx context.Context, in *Inputs, previous *storage.RevisionInputs) (string, error) {
	before := p.capabilitiesOf(previous)
	after := before
	if p.stored.State.Operation == nil {
		after = p.capabilitiesSince(before)
	}
	reason := "the global values changed"
	if previous.Global == in.Layers.GlobalDigest {
		if before.KubeVersion == after.KubeVersion && slices.Equal(before.APIVersions, after.APIVersions) {
			return "", nil
		}
		reason = "the cluster's APIs changed"
	}
	surroundings := digestOf([]any{previous.AttemptID, in.Layers.GlobalDigest, after})
	if known, _ := p.engine.sameOutput.Load(p.result.Identity); known == surroundings {
		return "", nil
	}
	p.secrets.Add(in.Layers.Secrets...)
	job := p.renderJob(in, render.Release{Revision: p.stored.Latest.Revision, IsUpgrade: previous.IsUpgrade})
	job.Input.Capabilities = after
	job.Baseline = &baseline{Values: p.stored.Latest.Values, Capabilities: before}
	lookup := p.lookup(nil)
	result, err := in.run(ctx, job, func(ctx context.Context, question renderQuestion) (renderAnswer, error) {
		return question.askOf(ctx, lookup)
	})
	if err != nil {
		p.secrets.Learn(newRevision, result.Trace)
		return "", p.renderError(err)
	}
	if !result.Same {
		return reason, nil
	}
	p.engine.sameOutput.Store(p.result.Identity, surroundings)
	return "", nil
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
