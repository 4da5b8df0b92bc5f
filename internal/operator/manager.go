package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/operator/server"
	"github.com/skeg-dev/skeg/internal/operator/shard"
)

const (
	// Discovery shows a new CRD a moment after its watch does.
	discoveryLag = time.Second
	// Calls of the push hook within this time fold into one refresh.
	pushHookDelay = time.Second
)

// Manager is what the controllers of one process share.
type Manager struct {
	Options Options
	// Manager runs in every replica, so that a standby's cache is warm. Its client honours the fence of Shards.Hold.
	Manager manager.Manager
	Engine  *engine.Engine
	// Shards says which resources are this replica's. Every reconcile starts with its Hold.
	Shards  *shard.Table
	Metrics prometheus.Registerer

	// election is nil without Leases.
	election *shard.Election
	wakers   []func(Wake)
	// declarations list the added controllers' resources, which may take over the release of a deleted one.
	declarations []func(context.Context) ([]*v1.HelmRelease, error)
	// pending maps each Resource whose last step may have left a revision pending to the function that interrupts it.
	pending sync.Map
	// starting is set while the HelmReleases are being listed, and listed from then on.
	starting, listed atomic.Bool
}

// Wake is a reason for a controller to reconcile all of its resources.
type Wake int

// Reasons to wake.
const (
	// WakeSources is the push hook. The Manager has refreshed its own Fetcher.
	WakeSources Wake = iota
	// WakeAPIs is a change of what the cluster serves.
	WakeAPIs
	// WakeShards is a shard that came or went.
	WakeShards
)

// OnWake registers a function, which must not block for long. Call it only from [Options.Controllers].
func (h *Manager) OnWake(wake func(Wake)) { h.wakers = append(h.wakers, wake) }

func (h *Manager) wake(why Wake) {
	for _, wake := range h.wakers {
		wake(why)
	}
}

func newManager(options Options) (h *Manager, err error) {
	h = &Manager{Options: options, Shards: shard.Alone(), Metrics: ctrlmetrics.Registry}
	if h.Engine, err = engine.New(options.Config, options.EngineOptions()); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(options.Config)
	config.QPS = -1
	config.Timeout = 0
	config.Wrap(cluster.Fenced)
	caching := cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	if options.AllowNamespace != "" {
		caching.DefaultNamespaces = map[string]cache.Config{options.AllowNamespace: {}}
	}
	h.Manager, err = manager.New(config, manager.Options{Scheme: scheme, Cache: caching, Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return nil, fmt.Errorf("set up the controller: %w", err)
	}
	if !options.LeaderElect && options.Shards <= 1 {
		return h, nil
	}
	config = rest.CopyConfig(config)
	config.Timeout = shard.RequestTimeout
	leases, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("set up the election: %w", err)
	}
	h.Shards = shard.NewTable(options.Shards, func() { go h.wake(WakeShards) })
	h.election = shard.NewElection(h.Shards, leases.Leases(options.Namespace), options.AllowNamespace, options.Log)
	return h, nil
}

// elect joins the election once this replica could start work at once.
func (h *Manager) elect(ctx context.Context) {
	for h.starting.Load() && ctx.Err() == nil {
		cluster.Sleep(ctx, 20*time.Millisecond)
	}
	if h.election != nil && h.Manager.GetCache().WaitForCacheSync(ctx) {
		h.election.Run(ctx)
	}
}

func (h *Manager) serve(ctx context.Context, listener net.Listener) error {
	pushed := make(chan struct{}, 1)
	go debounce(ctx, pushed, pushHookDelay, func() {
		h.Options.Charts.Refresh()
		h.wake(WakeSources)
	})
	return server.Serve(ctx, listener, server.Handlers{Unready: h.unready, Pushed: func() { signal(pushed) }})
}

// unready says why this replica could not work now, or returns nil. A standby is ready.
func (h *Manager) unready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if h.starting.Load() || !h.Manager.GetCache().WaitForCacheSync(ctx) {
		return errors.New("the HelmReleases have not been listed yet")
	}
	if h.election != nil && h.election.Trouble() != nil {
		return errors.New("the Leases cannot be used; the log says why")
	}
	return nil
}

// followAPIs keeps the shared discovery cache current, and wakes all releases when the cluster's APIs change.
// An operator that is not allowed to watch them polls instead.
func (h *Manager) followAPIs(ctx context.Context) {
	const pollEvery = 10 * time.Second
	discovery := h.Engine.Reader().Discovery
	changes := make(chan struct{}, 1)
	notice := func() {
		discovery.Invalidate()
		signal(changes)
	}
	var polling atomic.Bool
	observer := cluster.Observer{Started: notice, Changed: func(*metav1.PartialObjectMetadata) { notice() }, Forbidden: func(error) {
		if polling.CompareAndSwap(false, true) {
			go func() {
				for ; ctx.Err() == nil; cluster.Sleep(ctx, pollEvery) {
					signal(changes)
				}
			}()
		}
	}}
	for _, resource := range []schema.GroupVersionResource{
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		go cluster.Watch(ctx, cluster.Scope{Client: h.Engine.Reader().Watcher, Resource: resource}, observer)
	}
	var known []string
	if apis, err := discovery.APIs(ctx); err == nil {
		known = apis.Versions
	}
	debounce(ctx, changes, discoveryLag, func() {
		discovery.Invalidate()
		apis, err := discovery.APIs(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			h.Options.Log.LogAttrs(ctx, slog.LevelWarn, "cannot refresh the cluster's APIs", slog.Any("error", err))
		case !slices.Equal(apis.Versions, known):
			known = apis.Versions
			h.wake(WakeAPIs)
		}
	})
}
