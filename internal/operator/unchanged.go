package operator

import (
	"context"
	"time"

	"k8s.io/client-go/metadata"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Each release gets a full plan this often, to find what no resync shows, such as a withdrawn right or an expiring certificate.
const maxSkipDuration = time.Hour

// driftCheck says which of a release's objects a reconcile has compared with the cluster.
type driftCheck int

const (
	checkedNone driftCheck = iota
	// checkedChanged is those that watches have reported.
	checkedChanged
	checkedAll
)

// planFingerprint is all that an up-to-date release's plan depends on, besides its objects and records. The zero value matches nothing.
type planFingerprint struct {
	generation   int64
	inputs, apis string
	stale        bool
	// connection is replaced when a kubeconfig changes.
	connection metadata.Interface
}

// unchangedSince describes the last plan that had nothing to do. No other is needed until the fingerprint or an object changes.
type unchangedSince struct {
	fingerprint planFingerprint
	// renewal is when a held certificate is due, or zero.
	renewal time.Time
}

// currentFingerprint is zero if the cluster does not answer. The plan that follows reports that.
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

// skipUnchanged reports whether a plan would only repeat the last one. If so, the next reconcile may skip its plan too.
func (p *reconciliation) skipUnchanged(fingerprint planFingerprint) bool {
	last := p.memory.unchanged
	due := !last.renewal.IsZero() && time.Now().After(last.renewal)
	if fingerprint == (planFingerprint{}) || last.fingerprint != fingerprint || due ||
		p.pending.HasObjects() || p.fullCheckDue() {
		return false
	}
	p.next.unchanged = last
	p.checked = checkedChanged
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
	return p.pending.RecordsChanged() || p.pending.Retry || p.release.Status.Retry != nil || syncRequested(p.release) ||
		p.release.Status.ObservedGeneration != p.release.Generation || time.Since(p.memory.lastFullCheck) >= p.fullCheckInterval()
}

func (p *reconciliation) fullCheckInterval() time.Duration {
	if p.watches.ResyncCovers(keyOf(p.release), p.intervalOf(p.release)) {
		return max(p.intervalOf(p.release), maxSkipDuration)
	}
	return p.intervalOf(p.release)
}

func (p *reconciliation) recordDriftCheck(planned *engine.Plan) {
	if planned.DriftReport.Full {
		p.memory.lastFullCheck = time.Now()
		p.checked = checkedAll
	}
	p.checked = max(p.checked, checkedChanged)
	p.tracker.Recheck(keyOf(p.release), planned.DriftReport.Attention)
	if len(planned.DriftReport.Unready) > 0 {
		p.next.within(unreadyRecheck)
	}
	p.scheduleDriftCheck(planned.Stored.State.Held.RenewAt())
}

func (p *reconciliation) scheduleDriftCheck(renewal time.Time) {
	p.next.within(p.fullCheckInterval() - time.Since(p.memory.lastFullCheck))
	if due := time.Until(renewal); due > 0 {
		p.next.within(due)
	}
}
