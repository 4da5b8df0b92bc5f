package operator

import (
	"context"
	"sync"
	"time"
)

// A pass that takes longer than this is waiting for its cluster rather than working.
const turnLength = 500 * time.Millisecond

// lanes run the passes over remote releases, so that a cluster that does not answer holds up only its own.
// Each cluster admits as many passes as there are workers. All clusters share that many turns, to bound the work
// of a restart, but a pass gives its turn up after a moment.
type lanes struct {
	width int
	// Urgent passes have turns of their own.
	routineTurns, urgentTurns chan struct{}

	mu   sync.Mutex
	open map[string]*lane
}

type lane struct {
	places chan struct{}
	users  int
}

func newLanes(width int) *lanes {
	return &lanes{width: width, routineTurns: make(chan struct{}, width), urgentTurns: make(chan struct{}, width), open: map[string]*lane{}}
}

// run calls pass in its cluster's lane. If ctx ends first, it does not.
func (l *lanes) run(ctx context.Context, cluster string, priority int, pass func(turn)) {
	own := l.join(cluster)
	defer l.leave(cluster)
	turns := l.routineTurns
	if priority >= urgent {
		turns = l.urgentTurns
	}
	if !acquire(ctx, own.places) {
		return
	}
	leaveLane := sync.OnceFunc(func() { <-own.places })
	defer leaveLane()
	if !acquire(ctx, turns) {
		return
	}
	endTurn := sync.OnceFunc(func() { <-turns })
	defer endTurn()
	defer time.AfterFunc(turnLength, endTurn).Stop()
	pass(turn{leave: func() {
		endTurn()
		leaveLane()
	}})
}

func acquire(ctx context.Context, semaphore chan<- struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *lanes) join(cluster string) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[cluster] == nil {
		l.open[cluster] = &lane{places: make(chan struct{}, l.width)}
	}
	l.open[cluster].users++
	return l.open[cluster]
}

func (l *lanes) leave(cluster string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[cluster].users--; l.open[cluster].users == 0 {
		delete(l.open, cluster)
	}
}
