package operator

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/operator/runner"
	"github.com/skeg-dev/skeg/internal/operator/shard"
	"github.com/skeg-dev/skeg/internal/operator/watch"
)

// reconciler is the controller of skeg's own HelmReleases.
type reconciler struct {
	host     *Manager
	options  Options
	engine   *engine.Engine
	shards   *shard.Table
	client   client.Client
	events   events.EventRecorder
	runner   *runner.Runner[reconcile.Request]
	tracker  *watch.Tracker
	watches  *watch.Watches
	memories *memories
	metrics  *metrics
	// waitingObjects counts the objects of the reconciles that wait for a watch event.
	waitingObjects *semaphore.Weighted
	// slow holds the function that cancels a release's reconcile, while that is in a slow render.
	slow sync.Map
}

func keyOf(release *v1.HelmRelease) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(release)}
}

func newReconciler(ctx context.Context, host *Manager) *reconciler {
	workers := runner.New[reconcile.Request]("helmrelease", host.Options.Workers)
	r := &reconciler{
		host: host, options: host.Options, engine: host.Engine, shards: host.Shards,
		client: host.Manager.GetClient(), events: host.Manager.GetEventRecorder("skeg"),
		runner: workers, tracker: watch.NewTracker(workers.Add), memories: newMemories(),
		metrics:        newMetrics(host, workers.Depth),
		waitingObjects: semaphore.NewWeighted(maxWaitingObjects),
	}
	r.watches = watch.New(ctx, r.tracker, watch.Options{
		Log: host.Options.Log, Home: host.Engine.Reader().Watcher,
		PerNamespace: host.Options.AllowNamespace != "", ResyncInterval: host.Options.Interval,
	})
	host.OnWake(func(why Wake) { r.wakeAll(ctx, why) })
	return r
}

// run works until ctx ends. A missing CRD is waited for.
func (r *reconciler) run(ctx context.Context, served bool) error {
	for ; !served && ctx.Err() == nil; served, _ = r.host.servesOwnResource(ctx) {
		cluster.Sleep(ctx, unreadyRecheck)
	}
	if err := r.list(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("list the HelmReleases: %w", err)
	}
	r.host.listed.Store(true)
	r.host.starting.Store(false)
	r.runner.Run(ctx, runner.Controller[reconcile.Request]{Reconcile: r.process, RemoteCluster: r.clusterOf})
	return nil
}

func (r *reconciler) list(ctx context.Context) error {
	if err := r.host.Manager.GetFieldIndexer().IndexField(ctx, &v1.HelmRelease{}, dependsOnIndex, dependencyKeys); err != nil {
		return err
	}
	if err := r.host.Manager.GetFieldIndexer().IndexField(ctx, &v1.HelmRelease{}, declaredIndex, declaredKeys); err != nil {
		return err
	}
	declarations := ctrlsource.Kind(r.host.Manager.GetCache(), &v1.HelmRelease{}, r.declarations())
	if err := declarations.Start(ctx, r.runner.Queue()); err != nil {
		return err
	}
	const syncTimeout = 2 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return declarations.WaitForSync(ctx)
}

func (r *reconciler) clusterOf(ctx context.Context, key reconcile.Request) string {
	var release v1.HelmRelease
	if !r.shards.Owns(key.NamespacedName) || r.client.Get(ctx, key.NamespacedName, &release, client.UnsafeDisableDeepCopy) != nil {
		return ""
	}
	return engine.ClusterOf(&release)
}

// process reconciles a release if it is this replica's, and queues the next reconcile.
func (r *reconciler) process(ctx context.Context, request runner.Request[reconcile.Request]) {
	key := request.Key
	held, done, ours := r.shards.Hold(ctx, key.NamespacedName)
	defer done()
	if !ours {
		r.disown(key)
		return
	}
	began := time.Now()
	cancellable, ended := r.slowRenders(held, key, request.FreeWorker)
	defer ended()
	next, err := r.reconcileSafely(cancellable, key, request.FreeWorker)
	r.metrics.reconciles.Observe(time.Since(began).Seconds())
	if held.Err() == nil && !r.memories.has(key) {
		// The resource has gone, and may have left its release to helm in the middle of an operation.
		r.host.interrupt(held, Resource{NamespacedName: key.NamespacedName})
	}
	switch {
	case held.Err() != nil:
		// Whoever comes next, even this replica, goes on from what is stored.
		r.disown(key)
	case cancellable.Err() != nil:
		// The edit that cancelled the render has queued the next reconcile.
	case err != nil:
		if first := r.runner.Retry(key, request.Priority); first {
			r.options.Log.Error("cannot reconcile; trying again", "release", key.String(), "error", err)
		}
	case next > 0:
		r.runner.ResetRetries(key)
		r.runner.Add(key, next, priorityAfter(next))
	default:
		r.runner.ResetRetries(key)
	}
}

func (r *reconciler) reconcileSafely(ctx context.Context, key reconcile.Request, freeWorker func()) (next time.Duration, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = errors.Join(fmt.Errorf("a fault in skeg: %v", fault), errors.New(string(debug.Stack())))
		}
	}()
	return r.reconcile(ctx, key, freeWorker)
}

func (r *reconciler) forget(key reconcile.Request) {
	r.watches.Forget(key)
	r.tracker.Forget(key)
	r.memories.forget(key)
	r.metrics.forget(key)
	r.runner.ResetRetries(key)
}

// disown forgets a release whose shard this replica has lost. If the shard is back already, it queues the release,
// because wakeAll skips those that are still remembered.
func (r *reconciler) disown(key reconcile.Request) {
	if r.forget(key); r.shards.Owns(key.NamespacedName) {
		r.runner.Add(key, 0, runner.Routine)
	}
}

func (r *reconciler) wake(key reconcile.Request) { r.runner.Add(key, 0, runner.Urgent) }

// wakeAll queues every release, or after a change of shards those that came or went.
func (r *reconciler) wakeAll(ctx context.Context, why Wake) {
	if why != WakeShards {
		for _, key := range r.memories.keys() {
			r.tracker.Retry(key, runner.Routine)
		}
		return
	}
	var list v1.HelmReleaseList
	// Before the first list there is nothing to wake.
	if !r.host.listed.Load() || r.client.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	for i := range list.Items {
		if key := keyOf(&list.Items[i]); r.shards.Owns(key.NamespacedName) != r.memories.has(key) {
			r.runner.Add(key, 0, priorityOf(&list.Items[i]))
		}
	}
}

// priorityOf ranks a release that this replica has not reconciled yet.
func priorityOf(release *v1.HelmRelease) int {
	current := release.Status
	if current.ObservedGeneration != release.Generation || release.DeletionTimestamp != nil ||
		current.LastHandledSync != release.Annotations[v1.SyncAnnotation] ||
		(current.Retry == nil && meta.IsStatusConditionTrue(current.Conditions, v1.ConditionReconciling)) {
		return runner.Urgent
	}
	return runner.Routine
}

// declarations wakes a release when its resource changes in a way that the operator did not cause.
func (r *reconciler) declarations() handler.TypedEventHandler[*v1.HelmRelease, reconcile.Request] {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	return handler.TypedFuncs[*v1.HelmRelease, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.HelmRelease], _ queue) {
			r.runner.Add(keyOf(e.Object), 0, priorityOf(e.Object))
		},
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[*v1.HelmRelease], _ queue) {
			r.wake(keyOf(e.Object))
			r.cancelSlowRender(keyOf(e.Object))
			r.wakeNeighbours(ctx, e.Object)
		},
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*v1.HelmRelease], _ queue) {
			old := e.ObjectOld
			now := e.ObjectNew
			if statusFingerprint(old) != statusFingerprint(now) {
				r.wakeNeighbours(ctx, now)
			}
			same := func(annotation string) bool { return old.Annotations[annotation] == now.Annotations[annotation] }
			// An apply that adds or removes only a null in the values changes nothing but kubectl's annotation.
			if old.UID == now.UID && old.Generation == now.Generation && same(v1.SyncAnnotation) && same(corev1.LastAppliedConfigAnnotation) {
				return
			}
			// Its Secrets, ConfigMaps or dependencies may be part of the same edit, so wait for those.
			if len(r.engine.References(now))+len(now.Spec.DependsOn) > 0 {
				r.tracker.InputChanged(keyOf(now))
			}
			r.wake(keyOf(now))
			r.cancelSlowRender(keyOf(now))
		},
	}
}
