package operator

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/manifest"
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
	uid types.UID
	// status is the last one written, which the cache may not show yet.
	status *v1.HelmReleaseStatus
	// finalized is the resource version to which the finalizer was last known to be added.
	finalized string
	// historyOf is the latest revision as it was when status.history was made.
	historyOf history.Header
	// failedOn identifies the inputs of the last failure. Other inputs are tried at once.
	failedOn string
	failure  failure
	// surveyed is when every object was last looked at.
	surveyed time.Time
	// repairs slows a fight with something that leaves no manager's name, such as a deletion.
	repairs *rate.Limiter
	reading reading
}

// news is what watches have reported about a release since its last reconcile.
type news struct {
	changed    sets.Set[manifest.ID]
	everything bool
	// retry says that something happened which may have removed the cause of a failure.
	retry               bool
	firstEdit, lastEdit time.Time
}

// tracker passes news from watches to reconciles.
type tracker struct {
	queue priorityqueue.PriorityQueue[reconcile.Request]

	mu       sync.Mutex
	news     map[reconcile.Request]*news
	memories map[reconcile.Request]*memory
	// settled holds the digest of the inputs with which each release was last found to need no new revision.
	settled map[reconcile.Request]string
}

func newTracker(queue priorityqueue.PriorityQueue[reconcile.Request]) *tracker {
	return &tracker{queue: queue, news: map[reconcile.Request]*news{}, memories: map[reconcile.Request]*memory{}, settled: map[reconcile.Request]string{}}
}

func (t *tracker) queueAfter(key reconcile.Request, delay time.Duration, priority int) {
	t.queue.AddWithOpts(priorityqueue.AddOpts{After: delay, Priority: &priority}, key)
}

// knows reports whether a release has had a pass since this replica took it on.
func (t *tracker) knows(key reconcile.Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.memories[key] != nil
}

// memoryOf returns a release's memory. Only its own reconcile may use it.
func (t *tracker) memoryOf(release *v1.HelmRelease) *memory {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := keyOf(release)
	if known := t.memories[key]; known == nil || known.uid != release.UID {
		t.memories[key] = &memory{uid: release.UID, repairs: rate.NewLimiter(rate.Every(5*time.Second), 30)}
	}
	return t.memories[key]
}

func (t *tracker) forget(key reconcile.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.memories, key)
	delete(t.settled, key)
	delete(t.news, key)
}

// tell edits a release's news.
func (t *tracker) tell(key reconcile.Request, edit func(*news)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.news[key] == nil {
		t.news[key] = &news{changed: sets.New[manifest.ID]()}
	}
	edit(t.news[key])
}

func (t *tracker) wake(key reconcile.Request) { t.queueAfter(key, 0, urgent) }

// settle notes the inputs that a release is deployed with, and reports whether they are new.
func (t *tracker) settle(key reconcile.Request, digest string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed := t.settled[key] != digest
	t.settled[key] = digest
	return changed
}

func (t *tracker) settledOn(key reconcile.Request) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.settled[key]
}

func (t *tracker) objectChanged(key reconcile.Request, id manifest.ID, priority int) {
	t.tell(key, func(n *news) { n.changed.Insert(id) })
	t.queueAfter(key, objectPause, priority)
}

func (t *tracker) everythingChanged(key reconcile.Request) {
	t.tell(key, func(n *news) { n.everything = true })
	t.queueAfter(key, objectPause, urgent)
}

func (t *tracker) inputChanged(key reconcile.Request) {
	t.tell(key, func(n *news) {
		n.lastEdit, n.retry = time.Now(), true
		if n.firstEdit.IsZero() {
			n.firstEdit = n.lastEdit
		}
	})
	t.queueAfter(key, editPause, urgent)
}

// remind keeps objects in the next survey without causing one.
func (t *tracker) remind(key reconcile.Request, ids []manifest.ID) {
	t.tell(key, func(n *news) { n.changed.Insert(ids...) })
}

// retryAll wakes every release, because the sources or the cluster's APIs changed.
func (t *tracker) retryAll() {
	t.mu.Lock()
	keys := sets.KeySet(t.memories)
	t.mu.Unlock()
	for key := range keys {
		t.tell(key, func(n *news) { n.retry = true })
		t.queueAfter(key, 0, routine)
	}
}

// take hands over a release's news, or says how long to wait for more edits first.
func (t *tracker) take(key reconcile.Request) (news, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.news[key]
	if taken == nil {
		return news{}, 0
	}
	if pause := min(time.Until(taken.lastEdit.Add(editPause)), time.Until(taken.firstEdit.Add(longestEditPause))); pause > 0 {
		return news{}, pause
	}
	delete(t.news, key)
	return *taken, 0
}
