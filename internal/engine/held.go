package engine

import (
	"cmp"
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/render"
)

// renderJob adds what is known of the standing revision, from which generated values are held.
func (p *planner) renderJob(in *Inputs, release render.Release) renderJob {
	job := newRenderJob(in, release)
	job.Input.Held, job.Input.Release.TillerTime = p.stored.State.Held, p.tillerTime()
	standing, made := p.standing(), p.made()
	if standing == nil {
		return job
	}
	previous := &render.Previous{
		Manifest: standing.text.String(), Values: standing.values, Release: job.Input.Release,
		Foreign: made == nil || made.Own == "" || made.Regenerated,
	}
	previous.Release.Revision, previous.Release.IsUpgrade = standing.Revision, standing.Revision > 1
	if made != nil && made.Own != "" && standing == p.last {
		previous.Release.IsUpgrade = made.IsUpgrade
		previous.Capabilities = new(p.capabilitiesOf(made))
		previous.SameChart = made.ChartContent == in.Chart.ContentDigest
	}
	job.Input.Previous, job.PreviousSecretPaths = previous, p.secretPaths(standing)
	return job
}

// overwritten returns skeg's last revision if helm has made others on top of it, and otherwise nil.
// After an uninstall, or an install that wrote nothing, helm's values are the first that anything has used.
func (p *planner) overwritten(ctx context.Context) (*revision, error) {
	ours := p.stored.State.Last
	if ours == nil || p.last == nil || p.made() != nil || !ours.Applied && !ours.IsUpgrade && ours.Own != "" {
		return nil, nil //nolint:nilnil // That is the usual outcome.
	}
	for _, header := range slices.Backward(p.stored.Headers) {
		if header.Status == common.StatusUninstalled {
			break
		}
		if header.Stamp == ours.Stamp {
			return p.revision(ctx, header)
		}
	}
	return nil, nil //nolint:nilnil // That is a takeover.
}

// holdAgainstHelm makes the job bring back the generated values that a stray `helm upgrade` replaced.
func (p *planner) holdAgainstHelm(ctx context.Context, job *renderJob) error {
	own, err := p.overwritten(ctx)
	if own != nil && job.Input.Previous != nil {
		previous, made := job.Input.Previous, p.stored.State.Last
		previous.Manifest, previous.Foreign, previous.Overwritten = own.text.String(), made.Own == "" || made.Regenerated, true
	}
	return err
}

// reviewHeldValues decides on the passwords that the plan does not keep, and tells of those that it puts back.
func (p *planner) reviewHeldValues(ctx context.Context, output *render.Output, contents *manifest.Contents) error {
	own, err := p.overwritten(ctx)
	if err != nil {
		return err
	}
	p.warnOfOverwrittenHeldValues(output.Held, cmp.Or(own, p.standing()), contents)
	return p.weighLosses(ctx, output.Losses)
}
