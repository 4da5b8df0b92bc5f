// Package shard says which replica of the operator works on a resource. Each shard is a Lease in the operator's
// namespace, and leader election is the case of one shard.
//
// client-go's elector is not used: it cannot share several Leases out, and it goes on leading for its whole
// renew deadline after it has seen another holder in its Lease.
package shard

import (
	"context"
	"errors"
	"hash/fnv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// Limit is the largest number of shards.
const Limit = 256

var errNotHeld = errors.New("this replica no longer holds the Lease")

// Table holds the shards that this replica works on. It is safe for concurrent use.
type Table struct {
	count int
	// changed is called, without the lock, after a shard came or went.
	changed func()

	mu    sync.Mutex
	terms map[int]*term
	// begun counts the terms so far.
	begun int
}

// term is one unbroken time of holding a shard.
type term struct {
	number int
	// work ends when no new work may start, and running work must stop.
	work     context.Context
	stopWork context.CancelFunc
	// until is the end of the right to write, which outlasts work during an orderly hand-over. Zero is never.
	until  time.Time
	expiry *time.Timer
	busy   int
}

// NewTable returns a table that holds none of count shards.
func NewTable(count int, changed func()) *Table {
	return &Table{count: count, changed: changed, terms: map[int]*term{}}
}

// Alone returns a table that holds everything for ever, for an operator without Leases.
func Alone() *Table {
	table := NewTable(1, func() {})
	table.terms[0] = newTerm()
	return table
}

func newTerm() *term {
	work, stop := context.WithCancel(context.Background())
	return &term{work: work, stopWork: stop}
}

// indexOf must stay the same in every version of skeg, since two versions run side by side during an upgrade.
func (t *Table) indexOf(name types.NamespacedName) int {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name.String()))
	// The low bits of FNV depend only on the low bits of each letter, so they are mixed with the high ones.
	const goldenRatio = 0x9e3779b97f4a7c15
	return int((hash.Sum64() * goldenRatio >> 32) % uint64(t.count))
}

// Owns reports whether this replica works on a resource.
func (t *Table) Owns(name types.NamespacedName) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := t.terms[t.indexOf(name)]
	return held != nil && held.work.Err() == nil
}

// Term numbers the unbroken time in which a resource has been this replica's. What was learnt in an earlier one
// may be outdated, since another replica may have had it in between.
func (t *Table) Term(name types.NamespacedName) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.terms[t.indexOf(name)]; held != nil {
		return held.number
	}
	return 0
}

// Owned returns the number of shards that this replica works on.
func (t *Table) Owned() (owned int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, held := range t.terms {
		if held.work.Err() == nil {
			owned++
		}
	}
	return owned
}

// Hold admits work on a resource if it is this replica's. The context ends when it no longer is, and refuses writes
// once the Lease cannot be relied on. The shard is not handed over before done is called.
func (t *Table) Hold(ctx context.Context, name types.NamespacedName) (_ context.Context, done func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := t.terms[t.indexOf(name)]
	if held == nil || held.work.Err() != nil {
		return ctx, func() {}, false
	}
	held.busy++
	ctx, cancel := context.WithCancel(cluster.WithFence(ctx, func(context.Context) error { return t.check(held) }))
	detach := context.AfterFunc(held.work, cancel)
	return ctx, func() {
		detach()
		cancel()
		t.mu.Lock()
		defer t.mu.Unlock()
		held.busy--
	}, true
}

func (t *Table) check(held *term) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held.lapsed() {
		return errNotHeld
	}
	return nil
}

func (h *term) lapsed() bool { return !h.until.IsZero() && !time.Now().Before(h.until) }

// extend lets a shard be worked on until the given time, and reports whether that begins a term.
func (t *Table) extend(index int, until time.Time) (began bool) {
	t.mu.Lock()
	held := t.terms[index]
	if began = held == nil || held.lapsed(); began {
		t.begun++
		held = newTerm()
		held.number = t.begun
		t.terms[index] = held
		held.expiry = time.AfterFunc(time.Until(until), func() { t.stop(held) })
	}
	held.until = until
	held.expiry.Reset(time.Until(until))
	t.mu.Unlock()
	if began {
		t.changed()
	}
	return began
}

func (t *Table) stop(held *term) {
	if held.work.Err() == nil {
		held.stopWork()
		t.changed()
	}
}

// state reports how far a shard is from being given up.
func (t *Table) state(index int) (working, draining bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := t.terms[index]
	if held == nil || held.lapsed() {
		return false, false
	}
	return held.work.Err() == nil, held.busy > 0
}

// retire stops the work on a shard, and leaves it the right to write while it winds up.
func (t *Table) retire(index int) {
	t.mu.Lock()
	held := t.terms[index]
	t.mu.Unlock()
	if held != nil {
		t.stop(held)
	}
}

// end takes away the right to write too, and reports whether there was a term, and whether it had run out.
func (t *Table) end(index int) (existed, lapsed bool) {
	t.mu.Lock()
	held := t.terms[index]
	if held != nil {
		lapsed = held.lapsed()
		held.until = time.Now()
		held.expiry.Stop()
		delete(t.terms, index)
	}
	t.mu.Unlock()
	if held != nil {
		t.stop(held)
	}
	return held != nil, lapsed
}
