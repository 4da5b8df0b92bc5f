package operator

import (
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A pass that takes longer than this is waiting for its cluster rather than working.
const turnLength = 500 * time.Millisecond

// lanes run the passes over remote releases, so that a cluster that does not answer holds up only its own.
// Each cluster admits as many passes as there are workers. All clusters share that many turns, to bound the work
// of a restart, but a pass gives its turn up after a moment. Urgent passes have lanes and turns of their own.
type lanes struct {
	width int
	turns map[bool]chan struct{}

	mu   sync.Mutex
	open map[laneName]*lane
	// waiting has, for each pass that has not begun, the function that makes it urgent.
	waiting map[reconcile.Request]context.CancelFunc
}

type laneName struct {
	cluster string
	urgent  bool
}

type lane struct {
	places chan struct{}
	users  int
}

func newLanes(width int) *lanes {
	return &lanes{
		width: width, turns: map[bool]chan struct{}{false: make(chan struct{}, width), true: make(chan struct{}, width)},
		open: map[laneName]*lane{}, waiting: map[reconcile.Request]context.CancelFunc{},
	}
}

// run calls pass in its cluster's lane. If ctx ends first, it does not.
func (l *lanes) run(ctx context.Context, cluster string, key reconcile.Request, priority int, pass func(turn)) {
	patient, promote := context.WithCancel(ctx)
	defer promote()
	l.mu.Lock()
	l.waiting[key] = promote
	l.mu.Unlock()
	begin := func(t turn) {
		l.mu.Lock()
		delete(l.waiting, key)
		l.mu.Unlock()
		pass(t)
	}
	if priority >= urgent || !l.queue(patient, laneName{cluster, false}, begin) {
		l.queue(ctx, laneName{cluster, true}, begin)
	}
}

// promote takes a release that waits in a routine lane to the urgent one.
func (l *lanes) promote(key reconcile.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if promote := l.waiting[key]; promote != nil {
		promote()
	}
}

func (l *lanes) backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

// queue reports whether the pass had its turn before ctx ended.
func (l *lanes) queue(ctx context.Context, name laneName, pass func(turn)) bool {
	own, turns := l.join(name), l.turns[name.urgent]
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
	defer time.AfterFunc(turnLength, endTurn).Stop()
	pass(turn{leave: func() {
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

func (l *lanes) join(name laneName) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[name] == nil {
		l.open[name] = &lane{places: make(chan struct{}, l.width)}
	}
	l.open[name].users++
	return l.open[name]
}

func (l *lanes) leave(name laneName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[name].users--; l.open[name].users == 0 {
		delete(l.open, name)
	}
}
