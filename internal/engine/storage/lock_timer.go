package storage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// errSlowRenewal says that renewals succeed, but take longer than the time that they win.
var errSlowRenewal = errors.New("renewing the lock takes too long")

// lockTimer knows until when a [Lock] is certainly held, and when to renew it. It makes no request itself.
type lockTimer struct {
	// renew writes the lock again, and calls extend if that succeeds. It runs with writing acquired.
	renew func(context.Context) error
	term  atomic.Pointer[term]

	// writing admits one write at a time, and guards ended.
	writing *semaphore.Weighted
	ended   bool
}

// term is the time that the latest write of the lock has won.
type term struct {
	// Nobody else can have the lock before until.
	until, renewAt time.Time
	// latency is how long the recent writes took.
	latency time.Duration
}

// lasts asks the wall clock too, since the monotonic one stands still while a machine sleeps.
func (t *term) lasts() bool {
	now := time.Now()
	return now.Before(t.until) && now.Round(0).Before(t.until.Round(0))
}

func newLockTimer(renew func(context.Context) error) *lockTimer {
	timer := &lockTimer{renew: renew, writing: semaphore.NewWeighted(1)}
	timer.term.Store(&term{})
	return timer
}

func (t *lockTimer) latency() time.Duration { return t.term.Load().latency }

// extend records a write that has just succeeded, which started at began and asked for life.
func (t *lockTimer) extend(began time.Time, life time.Duration) {
	// Others count from when they see the write, which is never before it began.
	latency := max(time.Since(began), t.latency()/2)
	t.term.Store(&term{until: began.Add(life - safetyMargin), renewAt: began.Add(renewalAfter(life, latency)), latency: latency})
}

// end records that the lock is given up or lost. The caller has acquired writing.
func (t *lockTimer) end() {
	t.ended = true
	t.term.Store(&term{latency: t.latency()})
}

// keepAlive renews the lock whenever that is due, until it is lost or ctx ends.
func (t *lockTimer) keepAlive(ctx context.Context) {
	var retryDelay time.Duration
	for cluster.Sleep(ctx, max(time.Until(t.term.Load().renewAt), retryDelay)) {
		err := t.renewUnless(ctx, func(current *term) bool { return time.Now().Before(current.renewAt) })
		if errors.Is(err, ErrLockLost) {
			return
		}
		if retryDelay = 0; err != nil {
			retryDelay = renewEvery
		}
	}
}

// hold returns nil only while nobody else can have the lock. If the term has run out, it makes or awaits a renewal.
func (t *lockTimer) hold(ctx context.Context) error {
	// The first slow write may take longer than the life that it asked for. The next asks for more.
	const attempts = 3
	for attempt := 0; !t.term.Load().lasts(); attempt++ {
		if attempt == attempts {
			return errSlowRenewal
		}
		if err := t.renewUnless(ctx, (*term).lasts); err != nil {
			return err
		}
	}
	return nil
}

// renewUnless asks needless only after any write in flight has ended, since that write may have renewed the lock.
func (t *lockTimer) renewUnless(ctx context.Context, needless func(*term) bool) error {
	if err := t.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.writing.Release(1)
	switch {
	case t.ended:
		return ErrLockLost
	case needless(t.term.Load()):
		return nil
	}
	return t.renew(ctx)
}
