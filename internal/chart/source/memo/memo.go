// Package memo remembers the answers of slow sources in bounded memory. It folds concurrent
// questions into one, and backs off from a source that fails.
package memo

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/skeg-dev/skeg/internal/backoff"
	"github.com/skeg-dev/skeg/internal/chart/source/fault"
	"github.com/skeg-dev/skeg/internal/limit"
)

const (
	firstBackoff = 2 * time.Second
	maxBackoff   = time.Minute
	// patience is how long callers wait for a new attempt at a source that was down at the last one.
	patience = 2 * time.Second
	// doubtGap is the least time between two reloads that Doubt causes.
	doubtGap = 10 * time.Second
)

// Table holds answers by key, and drops the least recently used. It is safe for concurrent use.
type Table[V any] struct {
	now     func() time.Time
	mu      sync.Mutex
	entries *simplelru.LRU[string, *entry[V]]
}

// Query says what is asked, and how old the answer may be.
type Query[V any] struct {
	Key string
	// MaxAge is how long an answer lasts. Zero is for ever.
	MaxAge time.Duration
	// NotBefore rejects answers and failures whose loading began earlier.
	NotBefore time.Time
	// Usable, if set, can reject an answer that is young enough.
	Usable func(V) bool
	// ForgetFailure loads again at once after a failure, for loads that do their own backing off.
	ForgetFailure bool
	// Load gets the previous answer, or the zero value. It outlives a caller that gives up,
	// so it must limit its own time.
	Load func(ctx context.Context, previous V) (V, error)
}

// Answer is a value, and when it was last known to be current.
type Answer[V any] struct {
	Value   V
	Checked time.Time
	// Stale is why the source could not be asked, if this is the last good answer.
	Stale error
}

type entry[V any] struct {
	value    V
	checked  time.Time // zero until a load succeeds
	began    time.Time // of the latest finished load
	doubted  time.Time
	err      error
	failures int // in a row
	retryAt  time.Time
	inFlight *flight
}

type flight struct {
	began time.Time
	done  chan struct{}
}

// New returns a table for size answers.
func New[V any](size int, now func() time.Time) *Table[V] {
	entries, _ := simplelru.NewLRU[string, *entry[V]](max(size, 1), nil) // fails only for a size below 1
	return &Table[V]{now: now, entries: entries}
}

// Get answers from memory if it can, and otherwise joins or starts a load.
func (t *Table[V]) Get(ctx context.Context, q Query[V]) (Answer[V], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, ok := t.entries.Get(q.Key)
	if !ok {
		e = &entry[V]{}
		t.entries.Add(q.Key, e)
	}
	if e.doubted.After(q.NotBefore) {
		q.NotBefore = e.doubted
	}
	if e.settles(q, t.now()) {
		return e.answer()
	}
	for {
		if err := ctx.Err(); err != nil {
			return Answer[V]{}, err
		}
		f := e.inFlight
		recent := f == nil || !f.began.Before(q.NotBefore)
		if f == nil {
			f = t.start(ctx, e, q)
		}
		finished, err := t.wait(ctx, f, !q.ForgetFailure && errors.Is(e.err, fault.ErrUnavailable))
		if err != nil {
			return Answer[V]{}, err
		}
		if recent || !finished || e.settles(q, t.now()) {
			return e.answer()
		}
	}
}

// Doubt makes the next Get load again, unless the key was doubted a moment ago.
func (t *Table[V]) Doubt(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, ok := t.entries.Peek(key); ok && e.err == nil && t.now().Sub(e.doubted) >= doubtGap {
		e.doubted = t.now()
	}
}

func (e *entry[V]) settles(q Query[V], now time.Time) bool {
	switch {
	case e.began.IsZero() || e.began.Before(q.NotBefore):
		return false
	case q.MaxAge == 0 && !q.ForgetFailure && errors.Is(e.err, limit.ErrExceeded):
		return true // What never changes stays too large.
	case e.err != nil:
		return !q.ForgetFailure && now.Before(e.retryAt)
	case q.MaxAge > 0 && now.Sub(e.checked) >= q.MaxAge:
		return false
	}
	return q.Usable == nil || q.Usable(e.value)
}

func (e *entry[V]) answer() (Answer[V], error) {
	if e.err != nil && (e.checked.IsZero() || !errors.Is(e.err, fault.ErrUnavailable)) {
		return Answer[V]{}, e.err
	}
	return Answer[V]{Value: e.value, Checked: e.checked, Stale: e.err}, nil
}

func (t *Table[V]) start(ctx context.Context, e *entry[V], q Query[V]) *flight {
	f := &flight{began: t.now(), done: make(chan struct{})}
	e.inFlight = f
	previous := e.value
	go func() {
		value, err := guarded(context.WithoutCancel(ctx), q, previous)
		t.mu.Lock()
		defer t.mu.Unlock()
		e.record(value, err, f.began, t.now())
		close(f.done)
	}()
	return f
}

// guarded keeps a parser that panics on one source's data from ending the process: no caller is
// on this goroutine's stack to recover.
func guarded[V any](ctx context.Context, q Query[V], previous V) (value V, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("read the source's answer: %v", r)
		}
	}()
	return q.Load(ctx, previous)
}

func (e *entry[V]) record(value V, err error, began, now time.Time) {
	e.inFlight = nil
	e.began = began
	e.err = err
	if err == nil {
		e.value = value
		e.checked = began
		e.failures = 0
		return
	}
	e.failures++
	e.retryAt = now.Add(backoff.Exponential{First: firstBackoff, Limit: maxBackoff}.After(e.failures))
	if !errors.Is(err, fault.ErrUnavailable) {
		// The source has answered, so what it said earlier no longer stands.
		var none V
		e.value = none
		e.checked = time.Time{}
	}
}

// wait releases the table's lock while the flight lasts.
func (t *Table[V]) wait(ctx context.Context, f *flight, briefly bool) (finished bool, err error) {
	t.mu.Unlock()
	defer t.mu.Lock()
	var enough <-chan time.Time
	if briefly {
		enough = time.After(patience - t.now().Sub(f.began))
	}
	select {
	case <-f.done:
		return true, nil
	case <-enough:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}
