package runner

import (
	"context"
	"sync"
	"time"
)

// A reconcile that takes longer than this is waiting for its cluster rather than working.
const maxSlotHold = 500 * time.Millisecond

// perClusterLimiter admits the reconciles of remote clusters, so that a cluster that does not answer holds up only its own.
//
// A reconcile needs one of its cluster's places, which it keeps, and one of the slots that all clusters share, which it gives up
// after maxSlotHold. The slots bound the work after a restart. Urgent reconciles have places and slots of their own.
type perClusterLimiter[K comparable] struct {
	// width is the number of places of each cluster, and the number of slots.
	width                     int
	routineSlots, urgentSlots chan struct{}

	mu   sync.Mutex
	open map[clusterQueueKey]*clusterQueue
	// waiting has, for each reconcile that has not begun, the function that makes it urgent.
	waiting map[K]context.CancelFunc
}

type clusterQueueKey struct {
	cluster string
	urgent  bool
}

type clusterQueue struct {
	places chan struct{}
	users  int
}

func newPerClusterLimiter[K comparable](width int) *perClusterLimiter[K] {
	return &perClusterLimiter[K]{
		width: width, routineSlots: make(chan struct{}, width), urgentSlots: make(chan struct{}, width),
		open: map[clusterQueueKey]*clusterQueue{}, waiting: map[K]context.CancelFunc{},
	}
}

// run calls reconcile once its cluster has room, unless ctx ends first.
func (l *perClusterLimiter[K]) run(ctx context.Context, cluster string, key K, priority int, reconcile func(release func())) {
	untilPromoted, promote := context.WithCancel(ctx)
	defer promote()
	l.mu.Lock()
	l.waiting[key] = promote
	l.mu.Unlock()
	begin := func(release func()) {
		l.mu.Lock()
		delete(l.waiting, key)
		l.mu.Unlock()
		reconcile(release)
	}
	if priority >= Urgent || !l.queue(untilPromoted, clusterQueueKey{cluster, false}, begin) {
		l.queue(ctx, clusterQueueKey{cluster, true}, begin)
	}
}

// promote moves a waiting key to its cluster's urgent queue.
func (l *perClusterLimiter[K]) promote(key K) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if promote := l.waiting[key]; promote != nil {
		promote()
	}
}

func (l *perClusterLimiter[K]) backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

// queue reports whether reconcile was called before ctx ended.
func (l *perClusterLimiter[K]) queue(ctx context.Context, name clusterQueueKey, reconcile func(release func())) bool {
	own := l.join(name)
	defer l.leave(name)
	slots := l.routineSlots
	if name.urgent {
		slots = l.urgentSlots
	}
	if !acquire(ctx, own.places) {
		return false
	}
	leavePlace := sync.OnceFunc(func() { <-own.places })
	defer leavePlace()
	if !acquire(ctx, slots) {
		return false
	}
	leaveSlot := sync.OnceFunc(func() { <-slots })
	defer leaveSlot()
	defer time.AfterFunc(maxSlotHold, leaveSlot).Stop()
	reconcile(func() {
		leaveSlot()
		leavePlace()
	})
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

func (l *perClusterLimiter[K]) join(name clusterQueueKey) *clusterQueue {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[name] == nil {
		l.open[name] = &clusterQueue{places: make(chan struct{}, l.width)}
	}
	l.open[name].users++
	return l.open[name]
}

func (l *perClusterLimiter[K]) leave(name clusterQueueKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[name].users--; l.open[name].users == 0 {
		delete(l.open, name)
	}
}
