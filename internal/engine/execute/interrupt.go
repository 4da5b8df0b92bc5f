package execute

import (
	"context"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/plan"
)

// How long a write under way, and then closing the run, may delay an exit. Giving up sooner on a busy server
// would leave a revision pending, or two deployed.
const lastWriteTimeout, closeTimeout = 5 * time.Second, 10 * time.Second

// allowing lengthens a time limit by what a few writes take on this server.
func (r *Run) allowing(limit time.Duration) time.Duration {
	if r.lock == nil {
		return limit
	}
	return limit + 4*r.lock.Latency()
}

// unhurried returns a context that outlasts a cancellation of ctx for a moment, unless that has happened already.
// It is for a write whose outcome must be known to leave the release in order.
func (r *Run) unhurried(ctx context.Context) (_ context.Context, done func()) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	limit := r.allowing(lastWriteTimeout)
	detach := context.AfterFunc(ctx, func() { time.AfterFunc(limit, cancel) })
	return longer, func() {
		detach()
		cancel()
	}
}

func (r *Run) interrupt(ctx context.Context) error {
	return r.store.Interrupt(storage.WithFence(ctx, r.lock.Hold))
}

// reopen makes an interrupted revision pending again, so that helm keeps off while it is finished.
func (r *Run) reopen(ctx context.Context) error {
	if !r.work.Resume || !r.guard.latest().Interrupted {
		return nil
	}
	// Time during which nobody was working does not count against the timeout.
	r.moved()
	if err := r.own(ctx); err != nil {
		return err
	}
	if err := r.loadRecord(ctx); err != nil {
		return err
	}
	ctx, done := r.unhurried(ctx)
	defer done()
	action := string(r.operation.Action)
	return r.mark(ctx, r.record, common.Status("pending-"+action), "The "+action+" is under way")
}

// abandon ends an install or upgrade, which a later plan can make anew. Nothing would ask for a rollback again, so that stays open.
func (r *Run) abandon(ctx context.Context) error {
	if r.operation.Action != plan.ActionRollback {
		return r.fail(ctx, &Failure{Message: r.work.Abandon, unfinished: true})
	}
	if err := r.own(ctx); err != nil {
		return err
	}
	return r.interrupt(ctx)
}
