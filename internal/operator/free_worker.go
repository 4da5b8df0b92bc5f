package operator

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

const (
	// A controller takes milliseconds to notice a write, unless it is busy. The lock is first renewed after three seconds.
	maxWatchEventWait = 2500 * time.Millisecond
	// A controller writes a status a few times in a row.
	watchEventDebounce = 40 * time.Millisecond
	// maxWaitingObjects bounds the memory of the reconciles that wait for a watch event.
	maxWaitingObjects = 256
)

// slowRenders returns a context under which a runaway render frees its worker, and is cancelled by the next edit.
func (r *reconciler) slowRenders(ctx context.Context, key reconcile.Request, freeWorker func()) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	declared := func() string {
		var release v1.HelmRelease
		_ = r.client.Get(ctx, key.NamespacedName, &release, client.UnsafeDisableDeepCopy)
		return fmt.Sprint(release.UID, release.Generation)
	}
	began := declared()
	slow := sync.OnceFunc(func() {
		r.slow.Store(key, cancel)
		freeWorker()
		if declared() != began {
			cancel()
		}
	})
	return engine.OnSlowRender(ctx, slow), func() {
		r.slow.Delete(key)
		cancel()
	}
}

func (r *reconciler) cancelSlowRender(key reconcile.Request) {
	stored, _ := r.slow.Load(key)
	if cancel, ok := stored.(context.CancelFunc); ok {
		cancel()
	}
}

// watchEventWaiter returns a function by which an operation waits briefly, without its worker, for a change of its objects.
// That is much cheaper than storing its progress and planning again. done must be called when the step has ended.
func (p *reconciliation) watchEventWaiter(objects int) (wait func(context.Context) bool, done func()) {
	var deadline time.Time
	weight := int64(min(max(objects, 4), maxWaitingObjects))
	wait = func(ctx context.Context) bool {
		if deadline.IsZero() {
			if !p.waitingObjects.TryAcquire(weight) {
				return false
			}
			deadline = time.Now().Add(maxWatchEventWait)
			p.freeWorker()
		}
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		changed := p.tracker.AwaitEvent(ctx, keyOf(p.release))
		cluster.Sleep(ctx, watchEventDebounce)
		return changed
	}
	return wait, func() {
		if !deadline.IsZero() {
			p.waitingObjects.Release(weight)
		}
	}
}
