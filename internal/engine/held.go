package engine

import "github.com/skeg-dev/skeg/internal/render"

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
