package operator

import (
	"context"
	"time"

	"k8s.io/client-go/metadata"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// What no list of versions shows, such as a right that was withdrawn or a certificate that nears its end, is found this often.
const longestRest = time.Hour

// basis is all that a settled release's plan depends on, besides its objects and records. The zero value matches nothing.
type basis struct {
	generation   int64
	inputs, apis string
	stale        bool
	// connection is another one after a kubeconfig has changed.
	connection metadata.Interface
}

// respite is how long a release needs no plan, unless there is news.
type respite struct {
	on basis
	// renewal is when a held certificate is due, or zero.
	renewal time.Time
}

// basis leaves a cluster that cannot be asked to the plan, which reports it.
func (p *pass) basis(ctx context.Context) basis {
	there, err := p.engine.Destination(ctx, p.release)
	if err != nil {
		return basis{}
	}
	apis, err := there.Reader.Discovery.APIs(ctx)
	if err != nil {
		return basis{}
	}
	return basis{p.release.Generation, p.inputs.Digest(), apis.Digest, p.inputs.Chart.Stale != nil, there.Reader.Watcher}
}

// staysAtRest reports whether a plan would only repeat the last one, and then carries the rest on.
func (p *pass) staysAtRest() bool {
	last := p.memory.rest
	due := !last.renewal.IsZero() && time.Now().After(last.renewal)
	if p.standsOn == (basis{}) || last.on != p.standsOn || due || len(p.news.changed)+len(p.news.attention) > 0 || p.wholeSurveyDue() {
		return false
	}
	p.rest, p.surveyed = last, true
	p.scheduleSurvey(last.renewal)
	return true
}

// objectsToSurvey returns those that changed or needed attention, or nil for all of them.
func (p *pass) objectsToSurvey() func(manifest.ID) bool {
	if p.wholeSurveyDue() {
		return nil
	}
	return p.news.concerns
}

func (p *pass) wholeSurveyDue() bool {
	return p.news.recordsChanged() || p.news.retry || p.release.Status.Retry != nil || p.syncRequested() ||
		p.release.Status.ObservedGeneration != p.release.Generation || time.Since(p.memory.surveyed) >= p.surveyInterval()
}

func (p *pass) surveyInterval() time.Duration {
	if p.watches.vouch(keyOf(p.release), p.interval()) {
		return max(p.interval(), longestRest)
	}
	return p.interval()
}

func (p *pass) noteSurvey(planned *engine.Plan) {
	if planned.Survey.Whole {
		p.memory.surveyed, p.whole = time.Now(), true
	}
	p.surveyed = true
	p.tracker.remind(keyOf(p.release), planned.Survey.Attention)
	if len(planned.Survey.Unready) > 0 {
		p.lookAgain(unreadyRecheck)
	}
	p.scheduleSurvey(planned.Stored.State.Held.RenewAt())
}

func (p *pass) scheduleSurvey(renewal time.Time) {
	p.lookAgain(p.surveyInterval() - time.Since(p.memory.surveyed))
	if due := time.Until(renewal); due > 0 {
		p.lookAgain(due)
	}
}
