package operator

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/skeg-dev/skeg/internal/cluster"
)

// takeCensuses lists a scope once an interval, and wakes the releases whose objects are not as their passes last saw them.
// So a change is found even if its watch has kept silent, and at the cost of one list for all releases.
func (w *watches) takeCensuses(ctx context.Context, scope cluster.Scope, watch *scopeWatch) {
	for cluster.Sleep(ctx, w.censusEvery) {
		began, found := time.Now(), sets.New[types.NamespacedName]()
		err := cluster.Census(ctx, scope, func(object *metav1.PartialObjectMetadata) {
			name := subjectOf(scope, object)
			w.mu.Lock()
			defer w.mu.Unlock()
			for who, id := range watch.subscribers[name] {
				found.Insert(name)
				w.tracker.counted(who.key, who.idOf(id, object), cluster.Sighting{Version: object.ResourceVersion, At: began})
			}
		})
		if watch.uncounted.Store(err != nil); err == nil {
			w.reportMissing(watch, found, began)
		}
	}
}

func (w *watches) reportMissing(watch *scopeWatch, found sets.Set[types.NamespacedName], began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, subscribers := range watch.subscribers {
		for who, id := range subscribers {
			if !found.Has(name) {
				w.tracker.counted(who.key, id, cluster.Sighting{At: began})
			}
		}
	}
}

// vouch reports whether a census covers all of a release's objects and records at least once in the given time.
func (w *watches) vouch(key reconcile.Request, every time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, purpose := range []purpose{forRecords, forObjects} {
		for _, one := range w.interests[subscriber{key, purpose}] {
			if watch := w.running[one.scope]; !watch.started.Load() || watch.uncounted.Load() {
				return false
			}
		}
	}
	return every >= w.censusEvery
}
