package engine

import (
	"cmp"
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// renderJob adds what is known of the live revision, from which generated values are held.
func (p *planner) renderJob(in *Inputs, release render.Release) renderjob.Job {
	job := newRenderJob(in, release)
	job.Input.Held = p.held
	job.Input.Release.TillerTime = p.tillerTime()
	live := p.stored.Live()
	inputs := p.stored.LatestInputs()
	if live == nil {
		return job
	}
	previous := &render.Previous{
		Manifest: live.Text.String(), Values: live.Values, Release: job.Input.Release,
		Foreign: !inputs.FromDeclaration() || inputs.Regenerated,
	}
	previous.Release.Revision = live.Revision
	previous.Release.IsUpgrade = live.Revision > 1
	if inputs.FromDeclaration() && live == p.stored.Latest {
		previous.Release.IsUpgrade = inputs.IsUpgrade
		previous.Capabilities = new(p.capabilitiesOf(inputs))
		previous.SameChart = inputs.ChartContent == in.Chart.ContentDigest
	}
	job.Input.Previous = previous
	job.PreviousSecretPaths = p.storedSecrets().Paths(live)
	return job
}

// overwritten returns skeg's last revision if helm has made others on top of it, and otherwise nil.
// After an uninstall, or an install that wrote nothing, helm's values are the first that anything has used.
func (p *planner) overwritten(ctx context.Context) (*storage.Revision, error) {
	ours := p.stored.State.Last
	if ours == nil || p.stored.Latest == nil || p.stored.LatestInputs() != nil || !ours.Applied && !ours.IsUpgrade && ours.FromDeclaration() {
		return nil, nil //nolint:nilnil // That is the usual outcome.
	}
	for _, header := range slices.Backward(p.stored.Headers) {
		if header.Status == common.StatusUninstalled {
			break
		}
		if header.AttemptID == ours.AttemptID {
			return p.stored.Revision(ctx, header)
		}
	}
	return nil, nil //nolint:nilnil // That is a takeover.
}

// isStray reports whether helm made the revision on top of one of skeg's, whose values the table still has.
// Unlike overwritten, it holds when helm has pruned that one, and when skeg has since failed to put its own back.
func (p *planner) isStray(r *storage.Revision) bool {
	ours := p.stored.State.Last
	return r != nil && r.AttemptID == "" && storage.Descends(r.Labels) &&
		ours.FromDeclaration() && !ours.Regenerated && (ours.Applied || ours.IsUpgrade)
}

// holdAgainstHelm makes the job bring back the generated values that a stray `helm upgrade` replaced.
func (p *planner) holdAgainstHelm(ctx context.Context, job *renderjob.Job) error {
	own, err := p.overwritten(ctx)
	switch previous, inputs := job.Input.Previous, p.stored.State.Last; {
	case previous == nil:
	case own != nil:
		previous.Manifest = own.Text.String()
		previous.Foreign = inputs.IsRollback() || inputs.Regenerated
		previous.Overwritten = true
	case p.isStray(p.stored.Live()):
		previous.Foreign = false
		previous.Overwritten = true
	}
	return err
}

// reviewHeldValues decides on the passwords that the plan does not keep, and tells of those that it puts back.
func (p *planner) reviewHeldValues(ctx context.Context, output *render.Output, contents *manifest.Contents) error {
	own, err := p.overwritten(ctx)
	if err != nil {
		return err
	}
	p.warnOfOverwrittenHeldValues(output.Held, cmp.Or(own, p.stored.Live()), contents)
	if own == nil && p.isStray(p.stored.Live()) && len(output.Rotated) == 0 {
		p.warnOfStrayValues(output.Held)
	}
	return p.weighLosses(ctx, output.Losses)
}

// warnOfStrayValues names the held values that replace helm's, where no revision of skeg's is there to compare with.
func (p *planner) warnOfStrayValues(held stablevalues.Table) {
	for _, entry := range held.Entries() {
		for _, to := range entry.Destinations {
			if to.Kind == "Secret" && opensData(entry) && !p.toldOfChange(to) && p.replaces(to) {
				p.findings = append(p.findings, finding.Warning(finding.GeneratedValueChanged, to.Object(),
					"the live "+to.Key+" is not the held one, which this plan puts back",
					"If the live value is the one in use, give it to the chart as a value."))
			}
		}
	}
}
