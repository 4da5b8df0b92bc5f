package operator

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
)

// memory is what one release's reconciles leave for the next. Losing it costs only time.
type memory struct {
	uid    types.UID
	term   int
	status status.Writer
	// finalized is the resource version to which the finalizer was last known to be added.
	finalized string
	// graceEnds is when the uninstall of a deleted resource may begin, by this replica's clock.
	graceEnds time.Time
	// historyOf is the latest revision as it was when status.history was made.
	historyOf storage.Header
	failed    lastFailure
	// lastFullCheck is when every object was last compared with the cluster.
	lastFullCheck time.Time
	// repairs limits the rate of repairs, for a fight in which no field manager shows, such as repeated deletions.
	repairs *rate.Limiter
	reading reading
	// following says that the objects in status.inventory have been put under watch.
	following bool
	// unchanged is set if the last reconcile found nothing to do.
	unchanged unchangedSince
	// awaited has the objects for which the last reconcile left an operation waiting.
	awaited sets.Set[manifest.ID]
}

// memories holds the memory of each release that this replica works on. It is safe for concurrent use.
type memories struct {
	mu    sync.Mutex
	byKey map[reconcile.Request]*memory
	// upToDate holds the digest of the inputs with which each release was last found to need no new revision.
	// Unlike a memory, it is read by the reconciles of the release's dependents.
	upToDate map[reconcile.Request]string
}

func newMemories() *memories {
	return &memories{byKey: map[reconcile.Request]*memory{}, upToDate: map[reconcile.Request]string{}}
}

// of returns a release's memory, which is empty for a new resource or a new term of its shard. Only its own reconcile may use it.
func (m *memories) of(release *v1.HelmRelease, term int) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := keyOf(release)
	if known := m.byKey[key]; known == nil || known.uid != release.UID || known.term != term {
		m.byKey[key] = &memory{uid: release.UID, term: term, repairs: rate.NewLimiter(rate.Every(5*time.Second), 30)}
	}
	return m.byKey[key]
}

// has reports whether a release has been reconciled since this replica took it on.
func (m *memories) has(key reconcile.Request) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byKey[key] != nil
}

func (m *memories) keys() []reconcile.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.byKey))
}

func (m *memories) forget(key reconcile.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byKey, key)
	delete(m.upToDate, key)
}

// markUpToDate notes the inputs that a release is deployed with, and reports whether they are new.
func (m *memories) markUpToDate(key reconcile.Request, digest string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed := m.upToDate[key] != digest
	m.upToDate[key] = digest
	return changed
}

func (m *memories) upToDateWith(key reconcile.Request) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.upToDate[key]
}
