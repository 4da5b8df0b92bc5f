package operator

import (
	"context"
	"time"

	"k8s.io/client-go/metadata"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// What no list of versions shows, such as a right that was withdrawn or a certificate that nears its end, is found this often.
const maxSkipDuration = time.Hour

// planFingerprint is all that a settled release's plan depends on, besides its objects and records. The zero value matches nothing.
type planFingerprint struct {
	generation   int64
	inputs, apis string
	stale        bool
	// connection is another one after a kubeconfig has changed.
	connection metadata.Interface
}

// unchangedSince is how long a release needs no plan, unless there is news.
type unchangedSince struct {
	fingerprint planFingerprint
	// renewal is when a held certificate is due, or zero.
	renewal time.Time
}

// currentFingerprint leaves a cluster that cannot be asked to the plan, which reports it.
func (p *reconciliation) currentFingerprint(ctx context.Context) planFingerprint {
	there, err := p.engine.Destination(ctx, p.release)
	if err != nil {
		return planFingerprint{}
	}
	apis, err := there.Reader.Discovery.APIs(ctx)
	if err != nil {
		return planFingerprint{}
	}
	return planFingerprint{p.release.Generation, p.inputs.Digest(), apis.Digest, p.inputs.Chart.Stale != nil, there.Reader.Watcher}
}

// skipUnchanged reports whether a plan would only repeat the last one, and then carries the rest on.
func (p *reconciliation) skipUnchanged() bool {
	last := p.memory.unchanged
	due := !last.renewal.IsZero() && time.Now().After(last.renewal)
	if p.fingerprint == (planFingerprint{}) || last.fingerprint != p.fingerprint || due ||
		p.pending.HasObjects() || p.fullCheckDue() {
		return false
	}
	p.unchanged = last
	p.driftChecked = true
	p.scheduleDriftCheck(last.renewal)
	return true
}

// objectsToCheck returns those that changed or needed attention, or nil for all of them.
func (p *reconciliation) objectsToCheck() func(manifest.ID) bool {
	if p.fullCheckDue() {
		return nil
	}
	return p.pending.Concerns
}

func (p *reconciliation) fullCheckDue() bool {
	return p.pending.RecordsChanged() || p.pending.Retry || p.release.Status.Retry != nil || p.syncRequested() ||
		p.release.Status.ObservedGeneration != p.release.Generation || time.Since(p.memory.lastFullCheck) >= p.fullCheckInterval()
}

func (p *reconciliation) fullCheckInterval() time.Duration {
	if p.watches.ResyncCovers(keyOf(p.release), p.interval()) {
		return max(p.interval(), maxSkipDuration)
	}
	return p.interval()
}

func (p *reconciliation) recordDriftCheck(planned *engine.Plan) {
	if planned.DriftReport.Full {
		p.memory.lastFullCheck = time.Now()
		p.fullyChecked = true
	}
	p.driftChecked = true
	p.tracker.Recheck(keyOf(p.release), planned.DriftReport.Attention)
	if len(planned.DriftReport.Unready) > 0 {
		p.requeueAfter(unreadyRecheck)
	}
	p.scheduleDriftCheck(planned.Stored.State.Held.RenewAt())
}

func (p *reconciliation) scheduleDriftCheck(renewal time.Time) {
	p.requeueAfter(p.fullCheckInterval() - time.Since(p.memory.lastFullCheck))
	if due := time.Until(renewal); due > 0 {
		p.requeueAfter(due)
	}
}
