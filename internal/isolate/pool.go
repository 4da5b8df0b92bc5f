package isolate

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxQuickSlots = 4
	gateTime      = 250 * time.Millisecond
	leastMemory   = 48 << 20
	idleTime      = 20 * time.Second
)

// Pool keeps child processes. It starts them on demand and ends idle ones, so it needs no closing.
//
// Every task starts in the first of three lanes, and moves to the next when it has used up its lane's time or memory.
// The later lanes take one task each, so that any number of runaways costs bounded memory and leaves the first lane open.
type Pool struct {
	lanes []*lane
	// gate admits fewer tasks than the first lane, so that a stream of quick ones shares few children.
	// A task leaves it when it asks a question or has run for gateTime.
	gate       *semaphore.Weighted
	memory     int64
	memoryName string
	idleTime   time.Duration
	codec      codec
	program    func() (string, error)

	mu sync.Mutex
	// idle is a stack, so that children that are not needed grow old.
	idle []*child
}

type lane struct {
	size  int
	slots *semaphore.Weighted
	// turn is how long a task may stay while others wait. Zero is for ever.
	turn    time.Duration
	memory  int64
	waiting atomic.Int32
}

// NewPool returns a pool whose tasks may each take memory bytes. memoryName is the setting that raises that.
func NewPool(memory int64, memoryName string) (*Pool, error) {
	newLane := func(size int, turn time.Duration, most int64) *lane {
		return &lane{size: size, slots: semaphore.NewWeighted(int64(size)), turn: turn, memory: min(memory, most)}
	}
	lanes := []*lane{
		newLane(min(runtime.GOMAXPROCS(0), maxQuickSlots), time.Second, 128<<20),
		newLane(1, 5*time.Second, 256<<20),
		newLane(1, 0, memory),
	}
	if fitted := fit(lanes, containerMemory()); fitted < memory {
		memory = fitted
		memoryName = "the container's memory limit"
	}
	codec, err := newCodec()
	return &Pool{
		lanes: lanes, gate: semaphore.NewWeighted(int64(max(lanes[0].size/2, 1))),
		memory: memory, memoryName: memoryName, idleTime: idleTime, codec: codec, program: ownProgram(),
	}, err
}

// fit shrinks the lanes until all together leave a third of the container's memory, since Kubernetes kills
// the whole container when it runs out. It returns what the last lane keeps. A container of zero has no limit.
func fit(lanes []*lane, container int64) int64 {
	var total int64
	for _, l := range lanes {
		total += int64(l.size) * l.memory
	}
	if share := float64(container/3*2) / float64(total); container > 0 && share < 1 {
		for _, l := range lanes {
			l.memory = max(int64(float64(l.memory)*share), min(l.memory, leastMemory))
		}
	}
	return lanes[len(lanes)-1].memory
}

// Memory returns what one task may take.
func (p *Pool) Memory() int64 { return p.memory }

// enter waits for a slot in a lane.
func (p *Pool) enter(ctx context.Context, at int) (leaveGate func(), err error) {
	leaveGate = func() {}
	if at == 0 {
		if err := p.gate.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		leaveGate = sync.OnceFunc(func() { p.gate.Release(1) })
	}
	p.lanes[at].waiting.Add(1)
	defer p.lanes[at].waiting.Add(-1)
	if err = p.lanes[at].slots.Acquire(ctx, 1); err != nil {
		leaveGate()
	}
	return leaveGate, err
}

func (p *Pool) run(ctx context.Context, j *job) error {
	for at, died := 0, false; ; {
		leaveGate, err := p.enter(ctx, at)
		if err != nil {
			return err
		}
		a := &attempt{job: j, lane: at, leaveGate: leaveGate}
		err = a.run(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errMustYield):
			at = a.lane + 1
		case errors.Is(err, errOutOfMemory) && p.lanes[at].memory == p.memory:
			return j.tooLarge()
		case errors.Is(err, errOutOfMemory):
			notifySlow(ctx)
			at = max(at+1, a.lane)
		case errors.Is(err, errDied) && !died:
			// The cause may lie outside, and before this task.
			died = true
		default:
			return err
		}
	}
}

func (p *Pool) take(ctx context.Context) (*child, error) {
	if c := p.takeIdle(); c != nil {
		return c, nil
	}
	c, err := p.startChild(ctx)
	if err != nil {
		return nil, fmt.Errorf("start a render process: %w", err)
	}
	return c, nil
}

func (p *Pool) takeIdle() *child {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		select {
		case <-c.frames: // An idle child says nothing, so it has died.
		default:
			if c.retirement.Stop() {
				return c
			}
		}
	}
	return nil
}

func (p *Pool) keep(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) >= p.lanes[0].size {
		go c.stop()
		return
	}
	p.idle = append(p.idle, c)
	c.retirement = time.AfterFunc(p.idleTime, func() {
		p.mu.Lock()
		p.idle = slices.DeleteFunc(p.idle, func(other *child) bool { return other == c })
		p.mu.Unlock()
		c.stop()
	})
}
