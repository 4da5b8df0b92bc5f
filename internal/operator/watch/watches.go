package watch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/runner"
)

// interest is a release's subscription to one object, or to all of its records.
type interest struct {
	scope cluster.Scope
	name  types.NamespacedName
	// object is set for an object of the release. For records it is [storage.AllRecords].
	object manifest.ID
}

// purpose separates a release's interests that are set at different moments.
type purpose int

const (
	forInputs purpose = iota
	forRecords
	forObjects
)

type subscriber struct {
	key     reconcile.Request
	purpose purpose
}

// Options configure [Watches].
type Options struct {
	Log *slog.Logger
	// Home is the watcher of the operator's own cluster.
	Home metadata.Interface
	// PerNamespace keeps watches within the namespaces in use, for an operator without cluster-wide rights.
	PerNamespace bool
	// ResyncInterval is how often each watched scope is listed.
	ResyncInterval time.Duration
}

// Watches runs one watch for each scope that some release is interested in, and reports to a [Tracker].
type Watches struct {
	options Options
	tracker *Tracker
	// begin returns the context of a new watch.
	begin func() (context.Context, context.CancelFunc)

	mu        sync.Mutex
	running   map[cluster.Scope]*scopeWatch
	interests map[subscriber][]interest
}

type scopeWatch struct {
	stop        context.CancelFunc
	subscribers map[types.NamespacedName]map[subscriber]manifest.ID
	// started says that the scope could be listed once, and resyncFailed that the last resync could not list it.
	started, resyncFailed atomic.Bool
}

// New returns watches that run until ctx ends.
func New(ctx context.Context, tracker *Tracker, options Options) *Watches {
	return &Watches{
		options: options, tracker: tracker, running: map[cluster.Scope]*scopeWatch{}, interests: map[subscriber][]interest{},
		begin: func() (context.Context, context.CancelFunc) { return context.WithCancel(ctx) },
	}
}

// interest builds one. On a remote cluster its watch always keeps to one namespace, since its kubeconfig may have no wider rights.
func (w *Watches) interest(scope cluster.Scope, namespace, name string) interest {
	if w.options.PerNamespace || scope.Client != w.options.Home {
		scope.Namespace = namespace
	}
	return interest{scope: scope, name: types.NamespacedName{Namespace: namespace, Name: name}}
}

// FollowInputs watches the Secrets and ConfigMaps that a release reads.
func (w *Watches) FollowInputs(key reconcile.Request, references []values.Reference) {
	interests := make([]interest, len(references))
	for i, reference := range references {
		scope := cluster.Scope{Client: w.options.Home, Resource: corev1.SchemeGroupVersion.WithResource(reference.Kind + "s")}
		interests[i] = w.interest(scope, reference.Namespace, reference.Name)
	}
	w.set(subscriber{key, forInputs}, interests)
}

// FollowRecords watches a release's records.
func (w *Watches) FollowRecords(key reconcile.Request, watcher metadata.Interface, identity helmrelease.Identity) {
	scope := cluster.Scope{Client: watcher, Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Selector: storage.RecordSelector}
	w.follow(subscriber{key, forRecords}, []interest{w.interest(scope, identity.StorageNamespace, identity.ReleaseName)})
}

// FollowObjects watches a release's objects.
func (w *Watches) FollowObjects(ctx context.Context, key reconcile.Request, there cluster.Shared, objects []manifest.ID) {
	apis, err := there.Discovery.APIs(ctx)
	if err != nil {
		return
	}
	interests := make([]interest, 0, len(objects))
	for _, id := range objects {
		if resource, served := apis.Preferred(id.GroupKind()); served {
			scope := cluster.Scope{Client: there.Watcher, Resource: resource.GroupVersionResource, Selector: manifest.ManagedSelector}
			one := w.interest(scope, id.Namespace, id.Name)
			one.object = id
			interests = append(interests, one)
		}
	}
	w.follow(subscriber{key, forObjects}, interests)
}

// follow replaces a subscriber's interests. Each new one counts as changed, since it may have been read before it was watched.
func (w *Watches) follow(who subscriber, interests []interest) {
	for _, added := range w.set(who, interests) {
		w.tracker.changed(who.key, added.object, "", runner.Routine)
	}
}

// Forget ends all of a release's subscriptions.
func (w *Watches) Forget(key reconcile.Request) {
	for _, purpose := range []purpose{forInputs, forRecords, forObjects} {
		w.set(subscriber{key, purpose}, nil)
	}
}

// set replaces a subscriber's interests, and returns the new ones.
func (w *Watches) set(who subscriber, interests []interest) (added []interest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.interests[who]
	if slices.Equal(old, interests) {
		return nil
	}
	wanted := make(map[interest]bool, len(interests))
	for _, one := range interests {
		wanted[one] = true
		if w.subscribe(who, one) {
			added = append(added, one)
		}
	}
	for _, one := range old {
		if !wanted[one] {
			w.unsubscribe(who, one)
		}
	}
	if w.interests[who] = interests; len(interests) == 0 {
		delete(w.interests, who)
	}
	return added
}

func (w *Watches) subscribe(who subscriber, one interest) (isNew bool) {
	watch := w.running[one.scope]
	if watch == nil {
		watch = w.start(one.scope)
		w.running[one.scope] = watch
	}
	if watch.subscribers[one.name] == nil {
		watch.subscribers[one.name] = map[subscriber]manifest.ID{}
	}
	_, known := watch.subscribers[one.name][who]
	watch.subscribers[one.name][who] = one.object
	return !known
}

func (w *Watches) start(scope cluster.Scope) *scopeWatch {
	ctx, stop := w.begin()
	watch := &scopeWatch{stop: stop, subscribers: map[types.NamespacedName]map[subscriber]manifest.ID{}}
	go cluster.Watch(ctx, scope, cluster.Observer{
		Started: func() {
			watch.started.Store(true)
			w.invalidate(watch)
		},
		Changed: func(object *metav1.PartialObjectMetadata) { w.changed(scope, watch, object) },
		Lost: func() {
			// At home, the status could not be written anyway.
			if scope.Client != w.options.Home {
				w.invalidate(watch)
			}
		},
		Forbidden: func(err error) {
			w.options.Log.Warn("cannot watch; changes are noticed only at each interval",
				"resource", scope.Resource.GroupResource().String(), "namespace", scope.Namespace, "error", err)
		},
	})
	// Inputs have no selector, and every reconcile reads them anyway.
	if scope.Selector != "" {
		go w.resync(ctx, scope, watch)
	}
	return watch
}

func (w *Watches) unsubscribe(who subscriber, one interest) {
	watch := w.running[one.scope]
	if watch == nil {
		return
	}
	if delete(watch.subscribers[one.name], who); len(watch.subscribers[one.name]) == 0 {
		delete(watch.subscribers, one.name)
	}
	if len(watch.subscribers) == 0 {
		watch.stop()
		delete(w.running, one.scope)
	}
}

// invalidate has all subscribers reconciled, because their watch may have missed events.
func (w *Watches) invalidate(watch *scopeWatch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, subscribers := range watch.subscribers {
		for who, id := range subscribers {
			if who.purpose == forInputs {
				w.tracker.enqueue(who.key, ObjectDebounce, runner.Routine)
			} else {
				w.tracker.changed(who.key, id, "", runner.Routine)
			}
		}
	}
}

func (w *Watches) changed(scope cluster.Scope, watch *scopeWatch, object *metav1.PartialObjectMetadata) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for who, id := range watch.subscribers[subjectOf(scope, object)] {
		if who.purpose == forInputs {
			w.tracker.InputChanged(who.key)
		} else {
			w.tracker.changed(who.key, who.idOf(id, object), object.ResourceVersion, runner.Urgent)
		}
	}
}

// subjectOf returns the name under which an object is subscribed to. That of a record is its release's.
func subjectOf(scope cluster.Scope, object *metav1.PartialObjectMetadata) types.NamespacedName {
	if scope.Selector == storage.RecordSelector {
		return types.NamespacedName{Namespace: object.Namespace, Name: object.Labels[storage.NameLabel]}
	}
	return types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
}

// idOf returns the ID by which a reconcile knows a watched object or record.
func (s subscriber) idOf(subscribed manifest.ID, object *metav1.PartialObjectMetadata) manifest.ID {
	if s.purpose == forRecords {
		return storage.RecordID(object.Name)
	}
	return subscribed
}
