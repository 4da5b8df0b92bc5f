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
	lingerTime = 2500 * time.Millisecond
	// It writes its status a few times in a row.
	lingerPause = 40 * time.Millisecond
	// lingeringObjects bounds the memory of the passes that linger.
	lingeringObjects = 256
)

// turn is a pass's hold on a worker.
type turn struct {
	// leave lets the worker go on to the next release. It may be called often.
	leave func()
}

// slowRenders returns a context under which a runaway render leaves its worker, and is cancelled by the next edit.
func (r *reconciler) slowRenders(ctx context.Context, key reconcile.Request, t turn) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	declared := func() string {
		var release v1.HelmRelease
		_ = r.client.Get(ctx, key.NamespacedName, &release, client.UnsafeDisableDeepCopy)
		return fmt.Sprint(release.UID, release.Generation)
	}
	began := declared()
	slow := sync.OnceFunc(func() {
		r.slow.Store(key, cancel)
		t.leave()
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

// lingerer returns how an operation waits a moment, without its worker, for word of its objects. That is much cheaper
// than storing its progress and planning again. done must be called when the step has ended.
func (p *pass) lingerer(objects int) (linger func(context.Context) bool, done func()) {
	var deadline time.Time
	weight := int64(min(max(objects, 4), lingeringObjects))
	linger = func(ctx context.Context) bool {
		if deadline.IsZero() {
			if !p.lingering.TryAcquire(weight) {
				return false
			}
			deadline = time.Now().Add(lingerTime)
			p.turn.leave()
		}
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		heard := p.tracker.awaitReport(ctx, keyOf(p.release))
		cluster.Sleep(ctx, lingerPause)
		return heard
	}
	return linger, func() {
		if !deadline.IsZero() {
			p.lingering.Release(weight)
		}
	}
}
