// Package helmoperator serves the Flux Helm Operator's resources inside skeg's operator: with the engine for Helm 3,
// and through Tiller for Helm 2. It writes their status, and adds no finalizer, as the old operator added none.
package helmoperator

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/internal/operator/runner"
)

// Options are the old operator's flags that concern only its resources.
type Options struct {
	// HelmVersions are the enabled ones. The first is for resources that name none.
	HelmVersions []string
	GitRef       string
	// StatusInterval is how often status.releaseStatus is refreshed.
	StatusInterval time.Duration
	Mounts         Mounts
	Tiller         tiller.Options
	// TillerStorage is the kind of object that holds Tiller's records. Empty means whichever has them.
	TillerStorage string
}

// key names a resource.
type key struct {
	api fluxv1.API
	types.NamespacedName
}

type controller struct {
	options Options
	host    *operator.Manager
	client  dynamic.Interface
	events  events.EventRecorder
	tiller  *tiller.Client
	metrics *metrics

	runner    *runner.Runner[key]
	informers map[fluxv1.API]cache.SharedIndexInformer
	// apisChanged tells the watches that a missing CRD may have come.
	apisChanged chan struct{}
	watches     sync.WaitGroup
	// tillerReads bounds the reconciles that read from Tiller at once. One that waits for an operation holds none.
	tillerReads *semaphore.Weighted
	// tillerNames holds the names of the Tiller releases that a reconcile is working on.
	tillerNames sync.Map

	mu       sync.Mutex
	memories map[key]*memory
	// woken holds the resources for which a refresh of the status is not enough.
	woken map[key]bool
	// deleted holds the last state of resources whose releases are still to be uninstalled.
	deleted map[key]*unstructured.Unstructured
}

// Guest returns the controller in the form that the operator takes.
func Guest(options Options) func(context.Context, *operator.Manager) error {
	return func(_ context.Context, host *operator.Manager) error {
		config := rest.CopyConfig(host.Options.Config)
		config.QPS = -1
		config.Timeout = 0
		config.Wrap(cluster.Fenced)
		client, err := dynamic.NewForConfig(config)
		if err != nil {
			return fmt.Errorf("set up the controller of the legacy APIs: %w", err)
		}
		c := &controller{
			options: options, host: host, client: client, events: host.Manager.GetEventRecorder("helm-operator"),
			tiller: tiller.New(options.Tiller, host.Engine.Reader().Core),
			runner: runner.New[key]("", host.Options.Workers), informers: map[fluxv1.API]cache.SharedIndexInformer{},
			apisChanged: make(chan struct{}, 1), tillerReads: semaphore.NewWeighted(int64(host.Options.Workers)),
			memories: map[key]*memory{}, woken: map[key]bool{}, deleted: map[key]*unstructured.Unstructured{},
		}
		for _, api := range fluxv1.APIs() {
			if c.informers[api], err = c.newInformer(api); err != nil {
				return fmt.Errorf("set up the watch of %s: %w", api, err)
			}
		}
		if c.metrics, err = newMetrics(host.Metrics, c.runner.Depth, func() int { return len(c.owned()) }); err != nil {
			return fmt.Errorf("register the metrics of the legacy APIs: %w", err)
		}
		host.OnWake(c.wakeAll)
		host.AddDeclarations(c.declarations)
		return host.Manager.Add(manager.RunnableFunc(c.run))
	}
}

func (c *controller) run(ctx context.Context) error {
	c.watches.Go(func() { c.startWatches(ctx) })
	c.runner.Run(ctx, runner.Controller[key]{Reconcile: c.reconcile})
	c.watches.Wait()
	return nil
}

// reconcile frees its worker for a slow render, and for Tiller, which answers only when it has finished.
func (c *controller) reconcile(ctx context.Context, request runner.Request[key]) {
	k := request.Key
	ctx, done, ours := c.host.Shards.Hold(ctx, k.NamespacedName)
	defer done()
	var p *reconciliation
	if ours && ctx.Err() == nil {
		p = c.newReconciliation(k)
	}
	if p == nil {
		c.forget(k)
		return
	}
	if p.helm == fluxv1.Helm2 {
		request.FreeWorker()
	}
	c.runner.Add(k, p.run(engine.OnSlowRender(ctx, request.FreeWorker)), runner.Routine)
}

func (c *controller) wake(k key) {
	c.mu.Lock()
	c.woken[k] = true
	c.mu.Unlock()
	c.runner.Add(k, 0, runner.Routine)
}

func (c *controller) wakeAll(why operator.Wake) {
	if why == operator.WakeAPIs {
		select {
		case c.apisChanged <- struct{}{}:
		default:
		}
		return
	}
	for _, k := range c.keys() {
		c.wake(k)
	}
}

func (c *controller) keys() []key {
	var keys []key
	for api, informer := range c.informers {
		for _, name := range informer.GetStore().ListKeys() {
			if parsed, err := cache.ParseObjectName(name); err == nil {
				keys = append(keys, key{api, parsed.AsNamespacedName()})
			}
		}
	}
	return keys
}

func (c *controller) owned() []key {
	return slices.DeleteFunc(c.keys(), func(k key) bool { return !c.host.Shards.Owns(k.NamespacedName) })
}

func (c *controller) forget(k key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.memories[k]; known != nil {
		c.metrics.dropConditions(known.labels)
	}
	delete(c.memories, k)
	delete(c.woken, k)
	// A deletion that came during this reconcile is kept for the next.
	if !c.host.Shards.Owns(k.NamespacedName) {
		delete(c.deleted, k)
	}
}
