package operator

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// attempt is one try at applying a declaration.
type attempt struct {
	// id covers the generation and the inputs. A new one is tried at once.
	id            string
	syncRequested bool
	// causeMayBeGone says that something has happened since the last attempt, such as an edit of a Secret or a new CRD.
	causeMayBeGone bool
}

// lastFailure is how a release's last attempt failed. It is zero after a success, and after a restart.
type lastFailure struct {
	failure   failure
	attemptID string
}

// holdsBack reports whether an attempt would repeat the failed one too early. retry is status.retry.
func (l lastFailure) holdsBack(next attempt, retry *v1.Retry) bool {
	switch {
	case l.attemptID != next.id || next.syncRequested:
		return false
	case l.failure.reason == v1.ReasonLimitExceeded:
		return true
	case next.causeMayBeGone && !l.failure.wrote:
		return false
	}
	return retry != nil && time.Now().Before(retry.NextAttempt.Time)
}

// nextRetry returns the status.retry that follows a failure.
func (l lastFailure) nextRetry(failed failure, current attempt, retry *v1.Retry) *v1.Retry {
	if failed == l.failure && l.holdsBack(current, retry) {
		// Nothing was tried.
		return retry
	}
	if failed.backoff.First == 0 {
		return nil
	}
	failures := 1
	// After a restart the count goes on from the status.
	if retry != nil && (l.attemptID == current.id || l.attemptID == "") {
		failures += retry.Failures
	}
	// The status keeps whole seconds.
	next := time.Now().Add(failed.backoff.After(failures)).Round(time.Second)
	return &v1.Retry{Failures: failures, NextAttempt: metav1.NewTime(next)}
}

// skipBackoff ends a backoff's wait but keeps its count, for the case that this attempt fails too.
func skipBackoff(retry *v1.Retry) *v1.Retry {
	if retry == nil || retry.NextAttempt.Time.Before(time.Now()) {
		return retry
	}
	return &v1.Retry{Failures: retry.Failures, NextAttempt: metav1.Now().Rfc3339Copy()}
}

func (p *reconciliation) attempt() attempt {
	var inputs string
	if p.inputs != nil {
		inputs = p.inputs.Digest()
	}
	return attempt{id: fmt.Sprint(p.release.Generation, inputs), syncRequested: syncRequested(p.release), causeMayBeGone: p.pending.Retry}
}

func (p *reconciliation) backingOff() bool {
	return p.memory.failed.holdsBack(p.attempt(), p.release.Status.Retry)
}

// recordFailure puts a failure into the status, and schedules its retry. Only a new reason or message gets an Event.
func (p *reconciliation) recordFailure(failed failure) {
	last := p.memory.failed
	current := p.attempt()
	p.memory.failed = lastFailure{failure: failed, attemptID: current.id}
	p.release.Status.Retry = last.nextRetry(failed, current, p.release.Status.Retry)
	if retry := p.release.Status.Retry; retry != nil {
		p.next.within(time.Until(retry.NextAttempt.Time))
	}
	eventType := corev1.EventTypeNormal
	if !failed.waiting {
		eventType = corev1.EventTypeWarning
		acknowledgeSync(p.release)
	}
	if failed.reason != last.failure.reason || failed.message != last.failure.message {
		p.recordEvent(eventType, failed.reason, failed.message)
	}
	if !failed.keepsReady {
		failed.mark(p.release)
	}
}

func (p *reconciliation) clearFailure() {
	p.release.Status.Retry = nil
	p.memory.failed = lastFailure{}
}
