package operator

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/values"
)

// Discovery shows a new CRD a moment after its watch does.
const discoveryLag = time.Second

// interest is one release's wish to hear of one object, or of all of its records.
type interest struct {
	scope cluster.Scope
	name  types.NamespacedName
	// object is set for an object of the release.
	object manifest.ID
}

// purpose separates a release's interests that are set at different moments.
type purpose int

const (
	forInputs purpose = iota
	forObjects
)

type subscriber struct {
	key     reconcile.Request
	purpose purpose
}

// watches runs one watch for each scope that some release is interested in.
type watches struct {
	start   func(cluster.Scope, cluster.Observer) context.CancelFunc
	tracker *tracker
	// perNamespace keeps watches within the namespaces in use, for an operator without cluster-wide rights.
	perNamespace bool

	mu        sync.Mutex
	running   map[cluster.Scope]*scopeWatch
	interests map[subscriber][]interest
}

type scopeWatch struct {
	stop        context.CancelFunc
	subscribers map[types.NamespacedName]map[subscriber]manifest.ID
}

func newWatches(ctx context.Context, client metadata.Interface, tracker *tracker, options Options) *watches {
	return &watches{
		tracker: tracker, perNamespace: options.AllowNamespace != "",
		running: map[cluster.Scope]*scopeWatch{}, interests: map[subscriber][]interest{},
		start: func(scope cluster.Scope, observer cluster.Observer) context.CancelFunc {
			ctx, stop := context.WithCancel(ctx)
			go cluster.Watch(ctx, client, scope, observer, options.Log)
			return stop
		},
	}
}

func (w *watches) interest(resource schema.GroupVersionResource, selector, namespace, name string) interest {
	scope := cluster.Scope{Resource: resource, Selector: selector}
	if w.perNamespace {
		scope.Namespace = namespace
	}
	return interest{scope: scope, name: types.NamespacedName{Namespace: namespace, Name: name}}
}

// followInputs watches a release's records, and the Secrets and ConfigMaps that it reads.
func (w *watches) followInputs(release *v1.HelmRelease, references []values.Reference) {
	identity := engine.Installed(release)
	interests := []interest{w.interest(corev1.SchemeGroupVersion.WithResource("secrets"), history.RecordSelector, identity.StorageNamespace, identity.ReleaseName)}
	for _, reference := range references {
		interests = append(interests, w.interest(corev1.SchemeGroupVersion.WithResource(reference.Kind+"s"), "", reference.Namespace, reference.Name))
	}
	w.set(subscriber{keyOf(release), forInputs}, interests)
}

// followObjects watches a release's objects. New ones are looked at once more, since they were read before the watch.
func (w *watches) followObjects(key reconcile.Request, apis *cluster.APIs, objects []manifest.Object) {
	interests := make([]interest, 0, len(objects))
	for _, object := range objects {
		id := object.ID()
		if resource, served := apis.Preferred(id.GroupKind()); served {
			one := w.interest(resource.GroupVersionResource, manifest.ManagedSelector, id.Namespace, id.Name)
			one.object = id
			interests = append(interests, one)
		}
	}
	for _, added := range w.set(subscriber{key, forObjects}, interests) {
		w.tracker.objectChanged(key, added.object)
	}
}

func (w *watches) forget(key reconcile.Request) {
	w.set(subscriber{key, forInputs}, nil)
	w.set(subscriber{key, forObjects}, nil)
}

// set replaces a subscriber's interests, and returns the new ones.
func (w *watches) set(who subscriber, interests []interest) (added []interest) {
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

func (w *watches) subscribe(who subscriber, one interest) (isNew bool) {
	watch := w.running[one.scope]
	if watch == nil {
		watch = &scopeWatch{subscribers: map[types.NamespacedName]map[subscriber]manifest.ID{}}
		watch.stop = w.start(one.scope, cluster.Observer{
			Started: func() { w.started(watch) },
			Changed: func(object *metav1.PartialObjectMetadata) { w.changed(one.scope, watch, object) },
		})
		w.running[one.scope] = watch
	}
	if watch.subscribers[one.name] == nil {
		watch.subscribers[one.name] = map[subscriber]manifest.ID{}
	}
	_, known := watch.subscribers[one.name][who]
	watch.subscribers[one.name][who] = one.object
	return !known
}

func (w *watches) unsubscribe(who subscriber, one interest) {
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

func (w *watches) started(watch *scopeWatch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, subscribers := range watch.subscribers {
		for who, id := range subscribers {
			w.tracker.objectChanged(who.key, id)
		}
	}
}

func (w *watches) changed(scope cluster.Scope, watch *scopeWatch, object *metav1.PartialObjectMetadata) {
	name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	if scope.Selector == history.RecordSelector {
		name.Name = object.Labels[history.NameLabel]
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for who, id := range watch.subscribers[name] {
		switch {
		case who.purpose == forObjects:
			w.tracker.objectChanged(who.key, id)
		case scope.Selector == history.RecordSelector:
			w.tracker.everythingChanged(who.key)
		default:
			w.tracker.inputChanged(who.key)
		}
	}
}

// followAPIs keeps the shared discovery cache true, and wakes all releases when the cluster's APIs change.
func (r *reconciler) followAPIs(ctx context.Context) {
	discovery := r.engine.Reader().Discovery
	changes := make(chan struct{}, 1)
	notice := func() {
		discovery.Invalidate()
		signal(changes)
	}
	for _, resource := range []schema.GroupVersionResource{
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		r.watches.start(cluster.Scope{Resource: resource}, cluster.Observer{Started: notice, Changed: func(*metav1.PartialObjectMetadata) { notice() }})
	}
	var known []string
	if apis, err := discovery.APIs(ctx); err == nil {
		known = apis.Versions
	}
	folded(ctx, changes, discoveryLag, func() {
		discovery.Invalidate()
		apis, err := discovery.APIs(ctx)
		if err != nil {
			r.options.Log.LogAttrs(ctx, slog.LevelWarn, "cannot refresh the cluster's APIs", slog.Any("error", err))
			return
		}
		if !slices.Equal(apis.Versions, known) {
			known = apis.Versions
			r.tracker.retryAll()
		}
	})
}
