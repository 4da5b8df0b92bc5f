package storage

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/skeg-dev/skeg/plan"
)

func TestLockExpiresByTheObserversClock(t *testing.T) {
	start, uid := time.Now(), uuid.NewUUID()
	for _, look := range []struct {
		why                  string
		second               int
		renewed, life, holds string
	}{
		{"a timestamp of long ago proves nothing", 0, "2000-01-01T00:00:00Z", "", "runner"},
		{"it has its whole life", 15, "2000-01-01T00:00:00Z", "", "runner"},
		{"a renewal starts that anew", 20, "2999-01-01T00:00:00Z", "", "runner"},
		{"a timestamp in the future does not lengthen it", 36, "2999-01-01T00:00:00Z", "", ""},
		{"a slow holder asks for more", 40, "slow", "45", "runner"},
		{"and gets it", 85, "slow", "45", "runner"},
		{"but no more", 86, "slow", "45", ""},
		{"whatever it asks for", 100, "greedy", "999999", "runner"},
		{"there is a limit", 401, "greedy", "999999", ""},
	} {
		meta := metav1.ObjectMeta{UID: uid, Annotations: map[string]string{
			holderAnnotation: "runner", renewedAnnotation: look.renewed, lifeAnnotation: look.life,
		}}
		assert.Equal(t, look.holds, liveHolder(meta, start.Add(time.Duration(look.second)*time.Second)), look.why)
	}
}

func TestRenewalLandsInTimeAtAnyLatency(t *testing.T) {
	for latency := time.Duration(0); latency <= time.Minute; latency += 130 * time.Millisecond {
		life := lifeFor(latency)
		lands := max(renewalAfter(life, latency), latency) + latency
		require.Less(t, lands, life-safetyMargin, "at %s", latency)
	}
	assert.Equal(t, renewEvery, renewalAfter(lifeFor(0), 0))
}

func TestOnlyAnInterruptedFailureStaysOpen(t *testing.T) {
	for label, open := range map[string]bool{"2": true, "1": false, "": false} {
		header := headerOf(metav1.ObjectMeta{Labels: map[string]string{
			"version": "2", "status": "failed", attemptLabel: "2-ATTEMPT", interruptedLabel: label,
		}})
		snapshot := Snapshot{
			Headers: append(headers(common.StatusDeployed), header),
			State:   State{Operation: &Operation{Action: plan.ActionUpgrade, Revision: 2, Inputs: &RevisionInputs{AttemptID: "2-ATTEMPT"}}},
		}
		snapshot.recoverOperation()
		assert.Equal(t, open, snapshot.State.Operation != nil, "label %q", label)
	}
}

func TestWritesMayFinishInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		operation := Operation{Action: plan.ActionUpgrade, Phase: PhaseApply, Writes: make([]Write, 1+random.IntN(12))}
		order := random.Perm(len(operation.Writes))
		for n, index := range order {
			open := slices.Sorted(slices.Values(order[n:]))
			require.Equal(t, open, operation.Unwritten())
			require.Equal(t, open[0], operation.Done, "a reader that knows only Done skips nothing")
			operation.Wrote(index)
		}
		require.Empty(t, operation.Unwritten())
		require.Empty(t, operation.Ahead)
	}
}
