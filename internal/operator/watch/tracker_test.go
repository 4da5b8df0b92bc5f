package watch

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/runner"
)

var (
	web        = reconcile.Request{NamespacedName: types.NamespacedName{Namespace: "apps", Name: "web"}}
	deployment = manifest.ID{Group: "apps", Kind: "Deployment", Namespace: "apps", Name: "web"}
	service    = manifest.ID{Kind: "Service", Namespace: "apps", Name: "web"}
)

type enqueued struct {
	delay    time.Duration
	priority int
}

type recordingTracker struct {
	*Tracker
	enqueued []enqueued
}

func withTracker(t *testing.T, test func(*testing.T, *recordingTracker)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &recordingTracker{}
		r.Tracker = NewTracker(func(_ reconcile.Request, delay time.Duration, priority int) {
			r.enqueued = append(r.enqueued, enqueued{delay, priority})
		})
		test(t, r)
	})
}

func (r *recordingTracker) reconcile(observed Observed) {
	r.Begin(web)
	r.End(web, observed)
}

func readNow(version string) cluster.ObservedVersion {
	return cluster.ObservedVersion{Version: version, At: time.Now()}
}

func TestEditsAreDebounced(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for _, test := range []struct {
		why      string
		editsAt  []time.Duration
		beginsAt time.Duration
	}{
		{"one edit waits for others", []time.Duration{0}, 400 * ms},
		{"edits close together make one reconcile", []time.Duration{0, 100 * ms, 450 * ms}, 850 * ms},
		{"a stream of edits cannot put it off for ever", []time.Duration{0, 300 * ms, 600 * ms, 900 * ms, 1150 * ms}, 1200 * ms},
	} {
		withTracker(t, func(t *testing.T, tracker *recordingTracker) {
			// The second round shows that the limit counts from that round's first edit.
			for range 2 {
				start := time.Now()
				var wait time.Duration
				for _, at := range test.editsAt {
					time.Sleep(time.Until(start.Add(at)))
					tracker.InputChanged(web)
					_, wait = tracker.Begin(web)
					require.Positive(t, wait, test.why)
				}
				time.Sleep(wait)
				assert.Equal(t, test.beginsAt, time.Since(start), test.why)
				pending, wait := tracker.Begin(web)
				assert.Zero(t, wait, test.why)
				assert.True(t, pending.Retry, test.why)
				tracker.End(web, Observed{})
			}
			assert.Equal(t, slices.Repeat([]enqueued{{editDebounce, runner.Urgent}}, 2*len(test.editsAt)), tracker.enqueued, test.why)
		})
	}
}

func TestWhichEventsCauseAReconcile(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		why     string
		id      manifest.ID
		version string
		causes  bool
	}{
		{"the echo of its own write", deployment, "10", false},
		{"a late event of an older version", deployment, "9", false},
		{"a newer version", deployment, "11", true},
		{"a deletion, or a gap in the watch", deployment, "", true},
		{"an object that was not read", service, "1", true},
	} {
		for _, duringReconcile := range []bool{false, true} {
			withTracker(t, func(t *testing.T, tracker *recordingTracker) {
				observed := Observed{Versions: Versions{deployment: readNow("10")}}
				tracker.Begin(web)
				time.Sleep(time.Second)
				if duringReconcile {
					tracker.changed(web, test.id, test.version, runner.Urgent)
					assert.Empty(t, tracker.enqueued, test.why)
					tracker.End(web, observed)
				} else {
					tracker.End(web, observed)
					tracker.changed(web, test.id, test.version, runner.Urgent)
				}
				pending, _ := tracker.Begin(web)
				assert.Equal(t, test.causes, pending.Concerns(test.id), test.why)
				assert.Equal(t, test.causes, slices.Contains(tracker.enqueued, enqueued{ObjectDebounce, runner.Urgent}), test.why)
			})
		}
	}
}

func TestWhichListedVersionsCauseAReconcile(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		why, version string
		afterRead    time.Duration
		causes       bool
	}{
		{"the version that was seen", "10", time.Second, false},
		{"a change that the watch missed", "11", time.Second, true},
		{"etcd was restored", "9", time.Second, true},
		{"the object is gone", "", time.Second, true},
		{"the list is older than the read", "9", -time.Second, false},
	} {
		withTracker(t, func(t *testing.T, tracker *recordingTracker) {
			read := readNow("10")
			tracker.reconcile(Observed{Versions: Versions{deployment: read}})
			time.Sleep(time.Minute)
			tracker.onListed(web, deployment, cluster.ObservedVersion{Version: test.version, At: read.At.Add(test.afterRead)})
			assert.Equal(t, test.causes, slices.Contains(tracker.enqueued, enqueued{ObjectDebounce, runner.Routine}), test.why)
		})
	}
}

func TestOnlyACompleteCheckForgetsWhatItDidNotSee(t *testing.T) {
	t.Parallel()
	withTracker(t, func(t *testing.T, tracker *recordingTracker) {
		record := storage.RecordID("v1")
		tracker.reconcile(Observed{Versions: Versions{record: readNow("1"), storage.AllRecords(): readNow("")}})
		tracker.reconcile(Observed{Versions: Versions{service: readNow("2")}})
		assert.Equal(t, []manifest.ID{record}, tracker.seenRecords(web))
		tracker.reconcile(Observed{Versions: Versions{service: readNow("2")}, Complete: true})
		assert.Empty(t, tracker.seenRecords(web))
	})
}

func TestALongerDebounceLastsForOneReconcile(t *testing.T) {
	t.Parallel()
	withTracker(t, func(t *testing.T, tracker *recordingTracker) {
		for _, debounce := range []time.Duration{time.Second, 0} {
			tracker.reconcile(Observed{Debounce: debounce})
			tracker.changed(web, deployment, "1", runner.Urgent)
		}
		assert.Equal(t, []enqueued{{time.Second, runner.Urgent}, {ObjectDebounce, runner.Urgent}}, tracker.enqueued)
	})
}

func TestARoutineEventKeepsAnUrgentOnesPriority(t *testing.T) {
	t.Parallel()
	withTracker(t, func(t *testing.T, tracker *recordingTracker) {
		tracker.Begin(web)
		tracker.changed(web, deployment, "1", runner.Urgent)
		tracker.changed(web, deployment, "", runner.Routine)
		tracker.End(web, Observed{})
		assert.Equal(t, []enqueued{{ObjectDebounce, runner.Urgent}}, tracker.enqueued)
	})
}

func TestARecheckWaitsForTheNextReconcile(t *testing.T) {
	t.Parallel()
	withTracker(t, func(t *testing.T, tracker *recordingTracker) {
		tracker.Begin(web)
		tracker.Recheck(web, []manifest.ID{service})
		tracker.End(web, Observed{})
		assert.Empty(t, tracker.enqueued)
		pending, _ := tracker.Begin(web)
		assert.True(t, pending.Concerns(service))
		assert.False(t, pending.Concerns(deployment))
	})
}

func TestAnEventOutdatesWhatTheRunningReconcileRead(t *testing.T) {
	t.Parallel()
	withTracker(t, func(t *testing.T, tracker *recordingTracker) {
		cache := cluster.NewReadCache(nil)
		read := readNow("10")
		tracker.Begin(web)
		time.Sleep(time.Second)
		tracker.changed(web, deployment, "11", runner.Urgent)
		assert.True(t, tracker.Outdated(web, deployment, read, cache))
		assert.False(t, tracker.Outdated(web, service, read, cache))

		tracker.changed(web, storage.RecordID("v2"), "12", runner.Urgent)
		assert.True(t, tracker.Outdated(web, storage.RecordID("v1"), read, cache), "any record outdates all")
		time.Sleep(time.Second)
		cache.Observe(storage.AllRecords(), readNow(""))
		assert.False(t, tracker.Outdated(web, storage.RecordID("v1"), read, cache), "a later list has seen it")
	})
}

func TestAwaitEventEndsAtAnEventOrItsDeadline(t *testing.T) {
	t.Parallel()
	withTracker(t, func(t *testing.T, tracker *recordingTracker) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		tracker.Begin(web)
		time.AfterFunc(time.Second, func() { tracker.changed(web, deployment, "1", runner.Urgent) })
		assert.True(t, tracker.AwaitEvent(ctx, web))
		assert.False(t, tracker.AwaitEvent(ctx, web), "an event counts once")
	})
}
