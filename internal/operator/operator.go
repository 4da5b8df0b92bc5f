// Package operator keeps releases at the state that their HelmReleases declare.
// It adds watches, a queue and status to the engine, and decides nothing about objects itself.
package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/source"
	"github.com/skeg-dev/skeg/plan"
)

// Options configure the operator.
type Options struct {
	Config   *rest.Config
	Charts   *source.Fetcher
	Settings engine.Settings
	Limits   engine.Limits
	// Namespace is the operator's own.
	Namespace string
	// AllowNamespace limits the operator to the HelmReleases of one namespace.
	AllowNamespace string
	// Interval is the default of spec.interval.
	Interval time.Duration
	Workers  int
	Listen   string
	Log      *slog.Logger
	// Describe, if set, words each plan for the log.
	Describe func(plan.Release) string
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Run runs the operator until ctx ends.
func Run(ctx context.Context, options Options) error {
	ctrllog.SetLogger(logr.FromSlogHandler(quiet{options.Log.Handler()}))
	releases, err := engine.New(options.Config, engine.Options{
		Charts: options.Charts, Globals: options.Settings.Globals, OperatorNamespace: options.Namespace, Operator: true, Limits: options.Limits,
	})
	if err != nil {
		return err
	}
	if _, err := releases.Reader().Discovery.Resource(ctx, v1.GroupVersion.WithKind(v1.Kind)); cluster.IsNotServed(err) {
		return errors.New("the cluster has no HelmRelease CRD of skeg; run `skeg install --crds-only` first")
	} else if err != nil {
		return err
	}
	listener, err := listen(ctx, options.Listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()

	group, ctx := errgroup.WithContext(ctx)
	mgr, r, err := newManager(ctx, options, releases)
	if err != nil {
		return err
	}
	group.Go(func() error { return mgr.Start(ctx) })
	group.Go(func() error { return r.serve(ctx, listener) })
	group.Go(func() error { r.publishSettings(ctx); return nil })
	group.Go(func() error { r.followAPIs(ctx); return nil })
	options.Log.Info("operator started", "listen", listener.Addr().String(), "workers", options.Workers)
	return group.Wait()
}

func newManager(ctx context.Context, options Options, releases *engine.Engine) (manager.Manager, *reconciler, error) {
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		return nil, nil, err
	}
	config := rest.CopyConfig(options.Config)
	config.QPS, config.Timeout = -1, 0
	caching := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	if options.AllowNamespace != "" {
		caching.DefaultNamespaces = map[string]cache.Config{options.AllowNamespace: {}}
	}
	mgr, err := manager.New(config, manager.Options{Scheme: scheme, Cache: caching, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return nil, nil, fmt.Errorf("set up the controller: %w", err)
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1.HelmRelease{}, dependsOnIndex, dependencyKeys); err != nil {
		return nil, nil, fmt.Errorf("set up the controller: %w", err)
	}
	watching, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("set up watches: %w", err)
	}
	r := &reconciler{options: options, engine: releases, client: mgr.GetClient(), events: mgr.GetEventRecorder("skeg"), tracker: newTracker()}
	r.watches = newWatches(ctx, watching, r.tracker, options)

	control, err := controller.New("helmrelease", mgr, controller.Options{
		Reconciler: r, MaxConcurrentReconciles: options.Workers,
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, 30*time.Second),
	})
	if err != nil {
		return nil, nil, fmt.Errorf("set up the controller: %w", err)
	}
	return mgr, r, errors.Join(
		control.Watch(ctrlsource.Kind(mgr.GetCache(), &v1.HelmRelease{}, r.declarations())),
		control.Watch(ctrlsource.Func(func(_ context.Context, q queue) error { r.tracker.attach(q); return nil })),
	)
}

// declarations wakes a release when its resource changes in a way that the operator did not cause.
func (r *reconciler) declarations() handler.TypedEventHandler[*v1.HelmRelease, reconcile.Request] {
	return handler.TypedFuncs[*v1.HelmRelease, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.HelmRelease], q queue) { q.Add(keyOf(e.Object)) },
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[*v1.HelmRelease], q queue) {
			q.Add(keyOf(e.Object))
			r.wakeNeighbours(ctx, e.Object)
		},
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*v1.HelmRelease], q queue) {
			old, now := e.ObjectOld, e.ObjectNew
			if standing(old) != standing(now) {
				r.wakeNeighbours(ctx, now)
			}
			if old.UID == now.UID && old.Generation == now.Generation && old.Annotations[v1.SyncAnnotation] == now.Annotations[v1.SyncAnnotation] {
				return
			}
			// What it reads or depends on may be being edited along with it.
			if len(r.engine.References(now))+len(now.Spec.DependsOn) > 0 {
				r.tracker.inputChanged(keyOf(now))
			}
			q.Add(keyOf(now))
		},
	}
}

// standing is all of a release that matters to those that wait for it.
func standing(release *v1.HelmRelease) string {
	var reason string
	if ready := meta.FindStatusCondition(release.Status.Conditions, v1.ConditionReady); ready != nil {
		reason = ready.Reason
	}
	return fmt.Sprint(release.Generation, release.Status.ObservedGeneration, reason, len(release.Finalizers))
}

// publishSettings tries until it succeeds, since the operator's namespace may come later.
func (r *reconciler) publishSettings(ctx context.Context) {
	for attempt := 1; ; attempt++ {
		err := r.engine.PublishSettings(ctx, r.options.Settings)
		if err == nil || ctx.Err() != nil {
			return
		}
		if len(r.options.Settings.Globals) == 0 && !r.options.Settings.SkipDependencies && cluster.IsAnswer(err) && !cluster.IsPassing(err) {
			r.options.Log.Info("the settings are not published; they are the CLI's defaults anyway", "cause", err)
			return
		}
		if attempt == 1 {
			r.options.Log.Warn("the CLI will plan without the operator's settings until they can be published", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(planBackoff.after(attempt)):
		}
	}
}

// quiet drops the controller library's notes on starting and stopping.
type quiet struct{ slog.Handler }

func (q quiet) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && q.Handler.Enabled(ctx, level)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }
func (q quiet) WithGroup(name string) slog.Handler       { return quiet{q.Handler.WithGroup(name)} }
