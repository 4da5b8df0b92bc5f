// Package runner is the queue and the workers of a controller. It touches nothing outside memory.
//
// controller-runtime's workers are not used, because a reconcile there keeps its worker until it returns. Here one that is slow,
// or waits for a remote cluster, can free its worker and still be the only reconcile of its key.
package runner

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// Priorities. An operation in progress is finished first, and a user's change goes before restarts and intervals.
const (
	Routine    = handler.LowPriority
	Urgent     = 0
	InProgress = 10
)

// Request is one reconcile that is due.
type Request[K comparable] struct {
	Key      K
	Priority int
	// FreeWorker lets the worker go on to the next key while this reconcile continues. It may be called more than once.
	FreeWorker func()
}

// Controller is what a [Runner] calls.
type Controller[K comparable] struct {
	// Reconcile is never called twice at once for one key. It adds the key again if it wants another call.
	Reconcile func(context.Context, Request[K])
	// RemoteCluster, if set, names the cluster that a key's reconcile works on, or returns "" for the operator's own.
	RemoteCluster func(context.Context, K) string
}

// Runner reconciles the keys that are added to it, those of higher priority first.
type Runner[K comparable] struct {
	workers int
	queue   priorityqueue.PriorityQueue[K]
	limiter *perClusterLimiter[K]
}

// New returns a runner that takes keys at once, and works on them during [Runner.Run].
// name labels the workqueue metrics. Without one there are none.
func New[K comparable](name string, workers int) *Runner[K] {
	queue := priorityqueue.New(name, func(o *priorityqueue.Opts[K]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[K](200*time.Millisecond, 30*time.Second)
	})
	return &Runner[K]{workers: workers, queue: queue, limiter: newPerClusterLimiter[K](workers)}
}

// Add asks for a reconcile after a delay. Several requests for one key become one, with the earliest time and the highest priority.
func (r *Runner[K]) Add(key K, delay time.Duration, priority int) {
	r.queue.AddWithOpts(priorityqueue.AddOpts{After: delay, Priority: &priority}, key)
	if priority >= Urgent {
		r.limiter.promote(key)
	}
}

// Retry asks for a reconcile after a delay that grows with each call, and reports whether this is the first since ResetRetries.
func (r *Runner[K]) Retry(key K, priority int) (first bool) {
	first = r.queue.NumRequeues(key) == 0
	r.queue.AddWithOpts(priorityqueue.AddOpts{RateLimited: true, Priority: &priority}, key)
	return first
}

// ResetRetries starts a key's delays for Retry over.
func (r *Runner[K]) ResetRetries(key K) { r.queue.Forget(key) }

// Depth counts the keys that are due and wait for a worker.
func (r *Runner[K]) Depth() int { return r.queue.Len() + r.limiter.backlog() }

// Queue is for starting controller-runtime's sources, which demand one.
func (r *Runner[K]) Queue() workqueue.TypedRateLimitingInterface[K] { return r.queue }

// Run works until ctx ends, and then waits for the running reconciles. It may be called once.
func (r *Runner[K]) Run(ctx context.Context, controller Controller[K]) {
	var running sync.WaitGroup
	for range r.workers {
		running.Go(func() { r.work(ctx, controller, &running) })
	}
	<-ctx.Done()
	r.queue.ShutDown()
	running.Wait()
}

func (r *Runner[K]) work(ctx context.Context, controller Controller[K], running *sync.WaitGroup) {
	for {
		key, priority, stopped := r.queue.GetWithPriority()
		if stopped {
			return
		}
		reconcile := func(freeWorker func()) {
			defer freeWorker()
			defer r.queue.Done(key)
			controller.Reconcile(ctx, Request[K]{Key: key, Priority: priority, FreeWorker: freeWorker})
		}
		if controller.RemoteCluster != nil {
			if remote := controller.RemoteCluster(ctx, key); remote != "" {
				running.Go(func() { r.limiter.run(ctx, remote, key, priority, reconcile) })
				continue
			}
		}
		freed := make(chan struct{})
		running.Go(func() { reconcile(sync.OnceFunc(func() { close(freed) })) })
		<-freed
	}
}
