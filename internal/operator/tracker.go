package operator

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/runner"
)

const (
	// Edits this close together make one revision, but a stream of them delays it only so long.
	editPause, longestEditPause = 400 * time.Millisecond, 1200 * time.Millisecond
	// A rollout changes its objects many times a second.
	objectPause = 100 * time.Millisecond
)

func keyOf(release *v1.HelmRelease) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(release)}
}

// memory is what one release's reconciles pass on to each other. Losing it costs only time.
type memory struct {
	uid  types.UID
	term int
	// status is the last one written, which the cache may not show yet.
	status *v1.HelmReleaseStatus
	// statusInDoubt says that a later write failed, and may have been stored all the same.
	statusInDoubt bool
	// finalized is the resource version to which the finalizer was last known to be added.
	finalized string
	// graceEnds is when the uninstall of a deleted resource may begin, by this replica's clock.
	graceEnds time.Time
	// historyOf is the latest revision as it was when status.history was made.
	historyOf storage.Header
	// failedOn identifies the inputs of the last failure. Other inputs are tried at once.
	failedOn string
	failure  failure
	// lastFullCheck is when every object was last looked at.
	lastFullCheck time.Time
	// repairs slows a fight with something that leaves no manager's name, such as a deletion.
	repairs *rate.Limiter
	reading reading
	// following says that the objects in status.inventory have been put under watch.
	following bool
	// unchanged is set if the last pass found nothing to do, and awaited if it left an operation waiting for those objects.
	unchanged unchangedSince
	awaited   sets.Set[manifest.ID]
}

// tracker passes news from watches to reconciles.
type tracker struct {
	queueAfter func(key reconcile.Request, delay time.Duration, priority int)

	mu       sync.Mutex
	news     map[reconcile.Request]*pendingEvents
	memories map[reconcile.Request]*memory
	// settled holds the digest of the inputs with which each release was last found to need no new revision.
	settled map[reconcile.Request]string
	// seen is what each release's passes last saw of its objects.
	seen map[reconcile.Request]observedVersions
	// pauses has the releases that wait longer than objectPause before they look at a changed object.
	pauses map[reconcile.Request]time.Duration
	// passing has, for each release in a pass, the signal that a watch has reported something.
	passing map[reconcile.Request]chan struct{}
}

func newTracker(queueAfter func(key reconcile.Request, delay time.Duration, priority int)) *tracker {
	return &tracker{
		queueAfter: queueAfter, news: map[reconcile.Request]*pendingEvents{}, memories: map[reconcile.Request]*memory{},
		settled: map[reconcile.Request]string{},
		seen:    map[reconcile.Request]observedVersions{}, pauses: map[reconcile.Request]time.Duration{},
		passing: map[reconcile.Request]chan struct{}{},
	}
}

// knows reports whether a release has had a pass since this replica took it on.
func (t *tracker) knows(key reconcile.Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.memories[key] != nil
}

// memoryOf returns a release's memory. Only its own reconcile may use it.
func (t *tracker) memoryOf(release *v1.HelmRelease, term int) *memory {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := keyOf(release)
	if known := t.memories[key]; known == nil || known.uid != release.UID || known.term != term {
		t.memories[key] = &memory{uid: release.UID, term: term, repairs: rate.NewLimiter(rate.Every(5*time.Second), 30)}
	}
	return t.memories[key]
}

func (t *tracker) forget(key reconcile.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.memories, key)
	delete(t.settled, key)
	delete(t.news, key)
	delete(t.seen, key)
	delete(t.pauses, key)
	delete(t.passing, key)
}

// update edits a release's news.
func (t *tracker) update(key reconcile.Request, edit func(*pendingEvents)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	edit(t.eventsOf(key))
}

func (t *tracker) eventsOf(key reconcile.Request) *pendingEvents {
	if t.news[key] == nil {
		t.news[key] = &pendingEvents{}
	}
	return t.news[key]
}

// markUpToDate notes the inputs that a release is deployed with, and reports whether they are new.
func (t *tracker) markUpToDate(key reconcile.Request, digest string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed := t.settled[key] != digest
	t.settled[key] = digest
	return changed
}

func (t *tracker) upToDateWith(key reconcile.Request) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.settled[key]
}

// changed hears of an object or a record at a version, which is empty if it may have changed in any way.
// A pass that is under way may yet see the same, so it is left to decide at its end.
func (t *tracker) changed(key reconcile.Request, id manifest.ID, version string, priority int) {
	r := watchEvent{cluster.ObservedVersion{Version: version, At: time.Now()}, priority}
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.knownTo(t.seen[key], id) {
		return
	}
	t.eventsOf(key).add(id, r)
	if heard := t.passing[key]; heard != nil {
		signal(heard)
	} else {
		t.queueAfter(key, max(objectPause, t.pauses[key]), priority)
	}
}

// onListed hears of an object's version from a list. Any other than the last seen is news, even a lower one.
func (t *tracker) onListed(key reconcile.Request, id manifest.ID, listed cluster.ObservedVersion) {
	t.mu.Lock()
	seen := t.seen[key][id]
	t.mu.Unlock()
	if (listed.Version == "" || seen.Version != listed.Version) && !seen.At.After(listed.At) {
		t.changed(key, id, "", runner.Routine)
	}
}

// seenRecords lists the records that a release's passes last knew of.
func (t *tracker) seenRecords(key reconcile.Request) (ids []manifest.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.seen[key] {
		if isRecord(id) && id != storage.AllRecords() {
			ids = append(ids, id)
		}
	}
	return ids
}

// outdated reports whether a watch has said more of an object, or of any record, than the running pass has seen.
func (t *tracker) outdated(key reconcile.Request, id manifest.ID, sighting cluster.ObservedVersion, memo *cluster.ReadCache) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.eventsOf(key)
	if isRecord(id) {
		n.dropKnown(memo.ObservedVersions())
		return n.recordsChanged()
	}
	r, reported := n.changed[id]
	return reported && !sighting.Covers(r.ObservedVersion)
}

// awaitEvent waits until a watch has reported on a release since its pass began, or since the last call.
func (t *tracker) awaitEvent(ctx context.Context, key reconcile.Request) bool {
	t.mu.Lock()
	heard := t.passing[key]
	t.mu.Unlock()
	select {
	case <-heard:
		return true
	case <-ctx.Done():
		return false
	}
}

// passed ends a pass, and queues another if watches have reported what it did not see.
// What a whole survey did not see is no longer the release's.
func (t *tracker) passed(key reconcile.Request, seen observedVersions, whole bool, pause time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.passing, key)
	if whole || t.seen[key] == nil {
		t.seen[key] = seen
	} else {
		maps.Copy(t.seen[key], seen)
	}
	if t.pauses[key] = pause; pause == 0 {
		delete(t.pauses, key)
	}
	n := t.eventsOf(key)
	n.dropKnown(seen)
	for _, r := range n.changed {
		t.queueAfter(key, max(objectPause, pause), r.priority)
	}
	if len(n.changed)+len(n.attention) == 0 && !n.retry {
		delete(t.news, key)
	}
}

func (t *tracker) inputChanged(key reconcile.Request) {
	t.update(key, func(n *pendingEvents) {
		n.lastEdit = time.Now()
		n.retry = true
		if n.firstEdit.IsZero() {
			n.firstEdit = n.lastEdit
		}
	})
	t.queueAfter(key, editPause, runner.Urgent)
}

// recheck keeps objects in the next survey without causing one.
func (t *tracker) recheck(key reconcile.Request, ids []manifest.ID) {
	t.update(key, func(n *pendingEvents) { n.attention = sets.New(ids...) })
}

// retryAll wakes every release, because the sources or the cluster's APIs changed.
func (t *tracker) retryAll() {
	t.mu.Lock()
	keys := sets.KeySet(t.memories)
	t.mu.Unlock()
	for key := range keys {
		t.update(key, func(n *pendingEvents) { n.retry = true })
		t.queueAfter(key, 0, runner.Routine)
	}
}

// take begins a pass and hands over the release's news, or says how long to wait for more edits first.
func (t *tracker) take(key reconcile.Request) (pendingEvents, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.eventsOf(key)
	if pause := min(time.Until(taken.lastEdit.Add(editPause)), time.Until(taken.firstEdit.Add(longestEditPause))); pause > 0 {
		return pendingEvents{}, pause
	}
	delete(t.news, key)
	t.passing[key] = make(chan struct{}, 1)
	return *taken, 0
}
