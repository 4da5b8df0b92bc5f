// Package watch decides which releases to reconcile when something changes in a cluster. [Watches] maps watch events to releases,
// and [Tracker] keeps them for each release's next reconcile, less the echoes of its own writes. It only lists and watches.
package watch

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/runner"
)

const (
	// Edits this close together make one revision, but a stream of them delays it by maxEditDebounce at most.
	editDebounce, maxEditDebounce = 400 * time.Millisecond, 1200 * time.Millisecond
	// ObjectDebounce delays the reconcile after a change of an object, since a rollout changes them many times a second.
	ObjectDebounce = 100 * time.Millisecond
)

// Enqueue asks for a reconcile after a delay. It must not block.
type Enqueue func(key reconcile.Request, delay time.Duration, priority int)

// Tracker collects the events of each release between its reconciles. It is safe for concurrent use.
type Tracker struct {
	enqueue Enqueue

	mu      sync.Mutex
	pending map[reconcile.Request]*Pending
	// seen has the versions at which each release's reconciles last saw its objects.
	seen map[reconcile.Request]Versions
	// debounces has the releases that wait longer than ObjectDebounce after a change of an object.
	debounces map[reconcile.Request]time.Duration
	// reconciling has, for each release between Begin and End, a channel that signals a new event.
	reconciling map[reconcile.Request]chan struct{}
}

// NewTracker returns a tracker that knows no release.
func NewTracker(enqueue Enqueue) *Tracker {
	return &Tracker{
		enqueue: enqueue, pending: map[reconcile.Request]*Pending{}, seen: map[reconcile.Request]Versions{},
		debounces: map[reconcile.Request]time.Duration{}, reconciling: map[reconcile.Request]chan struct{}{},
	}
}

// Begin starts a reconcile and hands over the release's events. While more edits may be coming, it says how long to wait instead.
func (t *Tracker) Begin(key reconcile.Request) (_ Pending, wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.pendingOf(key)
	if wait := min(time.Until(pending.lastEdit.Add(editDebounce)), time.Until(pending.firstEdit.Add(maxEditDebounce))); wait > 0 {
		return Pending{}, wait
	}
	delete(t.pending, key)
	t.reconciling[key] = make(chan struct{}, 1)
	return *pending, 0
}

// Observed is what a reconcile has seen of its release.
type Observed struct {
	Versions Versions
	// Complete says that every object was checked, so one that is not in Versions is no longer the release's.
	Complete bool
	// Debounce replaces ObjectDebounce until the next reconcile ends, if it is longer.
	Debounce time.Duration
}

// End ends a reconcile, and asks for another if watches have reported something that it did not see.
func (t *Tracker) End(key reconcile.Request, observed Observed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.reconciling, key)
	if observed.Complete || t.seen[key] == nil {
		t.seen[key] = observed.Versions
	} else {
		maps.Copy(t.seen[key], observed.Versions)
	}
	if observed.Debounce == 0 {
		delete(t.debounces, key)
	} else {
		t.debounces[key] = observed.Debounce
	}
	pending := t.pendingOf(key)
	pending.dropSeen(observed.Versions)
	for _, event := range pending.changed {
		t.enqueue(key, max(ObjectDebounce, observed.Debounce), event.priority)
	}
	if !pending.HasObjects() && !pending.Retry {
		delete(t.pending, key)
	}
}

// Forget drops all that is known of a release.
func (t *Tracker) Forget(key reconcile.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.pending, key)
	delete(t.seen, key)
	delete(t.debounces, key)
	delete(t.reconciling, key)
}

// InputChanged asks for a reconcile once the edits of a release's spec, Secrets and ConfigMaps have paused.
func (t *Tracker) InputChanged(key reconcile.Request) {
	t.update(key, func(pending *Pending) {
		pending.lastEdit = time.Now()
		pending.Retry = true
		if pending.firstEdit.IsZero() {
			pending.firstEdit = pending.lastEdit
		}
	})
	t.enqueue(key, editDebounce, runner.Urgent)
}

// Retry asks for a reconcile now, because the cause of a failure may be gone.
func (t *Tracker) Retry(key reconcile.Request, priority int) {
	t.update(key, func(pending *Pending) { pending.Retry = true })
	t.enqueue(key, 0, priority)
}

// Recheck has the next reconcile check the given objects, but does not ask for one.
func (t *Tracker) Recheck(key reconcile.Request, ids []manifest.ID) {
	t.update(key, func(pending *Pending) { pending.recheck = sets.New(ids...) })
}

// Outdated reports whether a watch has reported a newer version of an object than the running reconcile has read.
// For a record, a newer version of any of the release's records counts.
func (t *Tracker) Outdated(key reconcile.Request, id manifest.ID, read cluster.ObservedVersion, cache *cluster.ReadCache) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.pendingOf(key)
	if isRecord(id) {
		pending.dropSeen(cache.ObservedVersions())
		return pending.RecordsChanged()
	}
	event, reported := pending.changed[id]
	return reported && !read.Covers(event.ObservedVersion)
}

// AwaitEvent waits until a watch has reported on a release since Begin, or since the last call. It returns false if ctx ends first.
func (t *Tracker) AwaitEvent(ctx context.Context, key reconcile.Request) bool {
	t.mu.Lock()
	events := t.reconciling[key]
	t.mu.Unlock()
	select {
	case <-events:
		return true
	case <-ctx.Done():
		return false
	}
}

// changed notes a watch event for an object or a record. An empty version means that it may have changed in any way.
// A running reconcile may yet read that version, so End decides whether another is needed.
func (t *Tracker) changed(key reconcile.Request, id manifest.ID, version string, priority int) {
	event := objectEvent{cluster.ObservedVersion{Version: version, At: time.Now()}, priority}
	t.mu.Lock()
	defer t.mu.Unlock()
	if event.seenIn(t.seen[key], id) {
		return
	}
	t.pendingOf(key).add(id, event)
	events := t.reconciling[key]
	if events == nil {
		t.enqueue(key, max(ObjectDebounce, t.debounces[key]), priority)
		return
	}
	select {
	case events <- struct{}{}:
	default:
	}
}

// onListed notes an object's version from a resync. Any version but the last seen is a change, even a lower one after a restore of etcd.
func (t *Tracker) onListed(key reconcile.Request, id manifest.ID, listed cluster.ObservedVersion) {
	t.mu.Lock()
	seen := t.seen[key][id]
	t.mu.Unlock()
	if (listed.Version == "" || seen.Version != listed.Version) && !seen.At.After(listed.At) {
		t.changed(key, id, "", runner.Routine)
	}
}

// seenRecords lists the records that a release's reconciles last knew of.
func (t *Tracker) seenRecords(key reconcile.Request) (ids []manifest.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.seen[key] {
		if isRecord(id) && id != storage.AllRecords() {
			ids = append(ids, id)
		}
	}
	return ids
}

func (t *Tracker) update(key reconcile.Request, edit func(*Pending)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(t.pendingOf(key))
}

// pendingOf needs the lock.
func (t *Tracker) pendingOf(key reconcile.Request) *Pending {
	if t.pending[key] == nil {
		t.pending[key] = &Pending{}
	}
	return t.pending[key]
}
