package operator

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

func TestWhenAFailureHoldsAnAttemptBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		later := &v1.Retry{NextAttempt: metav1.NewTime(time.Now().Add(time.Second))}
		due := &v1.Retry{NextAttempt: metav1.Now()}
		same := attempt{id: "same"}
		afterEvent := attempt{id: "same", causeMayBeGone: true}
		synced := attempt{id: "same", syncRequested: true}
		overLimit := failure{reason: v1.ReasonLimitExceeded}
		for _, test := range []struct {
			why    string
			failed failure
			next   attempt
			retry  *v1.Retry
			held   bool
		}{
			{"the retry is not due", failure{}, same, later, true},
			{"the retry is due", failure{}, same, due, false},
			{"a failure without a backoff is planned again", failure{}, same, nil, false},
			{"new inputs", failure{wrote: true}, attempt{id: "other"}, later, false},
			{"a sync", failure{wrote: true}, synced, later, false},
			{"an event may have cured a plan", failure{}, afterEvent, later, false},
			{"an event does not justify another revision", failure{wrote: true}, afterEvent, later, true},
			{"neither time nor events lift a limit", overLimit, afterEvent, nil, true},
			{"a sync tries a limit again", overLimit, synced, nil, false},
		} {
			assert.Equal(t, test.held, lastFailure{test.failed, "same"}.holdsBack(test.next, test.retry), test.why)
		}
	})
}

func TestTheRetryAfterAFailure(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		retry := func(failures int, in time.Duration) *v1.Retry {
			return &v1.Retry{Failures: failures, NextAttempt: metav1.NewTime(time.Now().Add(in).Round(time.Second))}
		}
		failed := failure{reason: v1.ReasonPlanFailed, backoff: planBackoff}
		for _, test := range []struct {
			why          string
			last         lastFailure
			failed       failure
			before, want *v1.Retry
		}{
			{"the first failure", lastFailure{}, failed, nil, retry(1, time.Second)},
			{"the same attempt fails again", lastFailure{failed, "same"}, failed, retry(2, 0), retry(3, 4*time.Second)},
			{"a reconcile during the backoff is no attempt", lastFailure{failed, "same"}, failed, retry(2, time.Second), retry(2, time.Second)},
			{"new inputs start over", lastFailure{failed, "other"}, failed, retry(2, 0), retry(1, time.Second)},
			{"a restart keeps the count", lastFailure{}, failed, retry(2, 0), retry(3, 4*time.Second)},
			{"a failure without a backoff ends the retries", lastFailure{failed, "same"}, failure{stalled: true}, retry(2, 0), nil},
		} {
			assert.Equal(t, test.want, test.last.nextRetry(test.failed, attempt{id: "same"}, test.before), test.why)
		}
	})
}
