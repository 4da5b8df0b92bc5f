package operator

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A pass that takes longer than this is waiting for its cluster rather than working.
const maxSlotHold = 500 * time.Millisecond

// perClusterLimiter run the passes over remote releases, so that a cluster that does not answer holds up only its own.
// Each cluster admits as many passes as there are workers. All clusters share that many turns, to bound the work
// of a restart, but a pass gives its turn up after a moment. Urgent passes have lanes and turns of their own.
type perClusterLimiter struct {
	width int
	slots map[bool]chan struct{}

	mu   sync.Mutex
	open map[clusterQueueKey]*clusterQueue
	// waiting has, for each pass that has not begun, the function that makes it urgent.
	waiting map[reconcile.Request]context.CancelFunc
}

type clusterQueueKey struct {
	cluster string
	urgent  bool
}

type clusterQueue struct {
	places chan struct{}
	users  int
}

func newPerClusterLimiter(width int) *perClusterLimiter {
	return &perClusterLimiter{
		width: width, slots: map[bool]chan struct{}{false: make(chan struct{}, width), true: make(chan struct{}, width)},
		open: map[clusterQueueKey]*clusterQueue{}, waiting: map[reconcile.Request]context.CancelFunc{},
	}
}

// run calls pass in its cluster's lane. If ctx ends first, it does not.
func (l *perClusterLimiter) run(ctx context.Context, cluster string, key reconcile.Request, priority int, pass func(workerSlot)) {
	patient, promote := context.WithCancel(ctx)
	defer promote()
	l.mu.Lock()
	l.waiting[key] = promote
	l.mu.Unlock()
	begin := func(t workerSlot) {
		l.mu.Lock()
		delete(l.waiting, key)
		l.mu.Unlock()
		pass(t)
	}
	if priority >= urgent || !l.queue(patient, clusterQueueKey{cluster, false}, begin) {
		l.queue(ctx, clusterQueueKey{cluster, true}, begin)
	}
}

// promote takes a release that waits in a routine lane to the urgent one.
func (l *perClusterLimiter) promote(key reconcile.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if promote := l.waiting[key]; promote != nil {
		promote()
	}
}

func (l *perClusterLimiter) backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

// queue reports whether the pass had its turn before ctx ended.
func (l *perClusterLimiter) queue(ctx context.Context, name clusterQueueKey, pass func(workerSlot)) bool {
	own := l.join(name)
	turns := l.slots[name.urgent]
	defer l.leave(name)
	if !acquire(ctx, own.places) {
		return false
	}
	leavePlace := sync.OnceFunc(func() { <-own.places })
	defer leavePlace()
	if !acquire(ctx, turns) {
		return false
	}
	endTurn := sync.OnceFunc(func() { <-turns })
	defer endTurn()
	defer time.AfterFunc(maxSlotHold, endTurn).Stop()
	pass(workerSlot{release: func() {
		endTurn()
		leavePlace()
	}})
	return true
}

func acquire(ctx context.Context, semaphore chan<- struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *perClusterLimiter) join(name clusterQueueKey) *clusterQueue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[name] == nil {
		l.open[name] = &clusterQueue{places: make(chan struct{}, l.width)}
	}
	l.open[name].users++
	return l.open[name]
}

func (l *perClusterLimiter) leave(name clusterQueueKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[name].users--; l.open[name].users == 0 {
		delete(l.open, name)
	}
}
