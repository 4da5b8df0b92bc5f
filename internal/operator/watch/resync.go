package watch

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// listedObject is an object or record of a release that a resync has found.
type listedObject struct {
	key reconcile.Request
	id  manifest.ID
}

// resync lists a scope once an interval, and wakes the releases whose objects have other versions than their reconciles last saw.
// So a change is found even if its watch has kept silent, and at the cost of one list for all releases.
func (w *Watches) resync(ctx context.Context, scope cluster.Scope, watch *scopeWatch) {
	for cluster.Sleep(ctx, w.options.ResyncInterval) {
		began := time.Now()
		found := sets.New[listedObject]()
		err := cluster.Relist(ctx, scope, func(object *metav1.PartialObjectMetadata) {
			w.mu.Lock()
			defer w.mu.Unlock()
			for who, id := range watch.subscribers[subjectOf(scope, object)] {
				found.Insert(listedObject{who.key, id}, listedObject{who.key, who.idOf(id, object)})
				w.tracker.onListed(who.key, who.idOf(id, object), cluster.ObservedVersion{Version: object.ResourceVersion, At: began})
			}
		})
		if watch.resyncFailed.Store(err != nil); err == nil {
			w.reportMissing(watch, found, began)
		}
	}
}

func (w *Watches) reportMissing(watch *scopeWatch, found sets.Set[listedObject], began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, subscribers := range watch.subscribers {
		for who, subscribed := range subscribers {
			expected := []manifest.ID{subscribed}
			if who.purpose == forRecords {
				expected = append(expected, w.tracker.seenRecords(who.key)...)
			}
			for _, id := range expected {
				if !found.Has(listedObject{who.key, id}) {
					w.tracker.onListed(who.key, id, cluster.ObservedVersion{At: began})
				}
			}
		}
	}
}

// ResyncCovers reports whether a resync lists all of a release's objects and records at least once in the given time.
func (w *Watches) ResyncCovers(key reconcile.Request, every time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, purpose := range []purpose{forRecords, forObjects} {
		for _, one := range w.interests[subscriber{key, purpose}] {
			if watch := w.running[one.scope]; !watch.started.Load() || watch.resyncFailed.Load() {
				return false
			}
		}
	}
	return every >= w.options.ResyncInterval
}
