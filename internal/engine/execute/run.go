// Package execute carries out a plan. It never renders and decides nothing that the plan could have:
// it writes what the plan says, checks that each object is still the one that was planned for,
// and stores its progress so that any process can go on from there.
package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// pending is returned by a phase that cannot go on yet.
type pending struct {
	message  string
	culprits []health.Result
}

func (p *pending) Error() string { return p.message }

// Run is one process's turn at a piece of work. It is not safe for concurrent use.
type Run struct {
	work     Work
	client   *cluster.Client
	store    storage.Store
	holder   string
	progress func(Event)

	state     storage.State
	operation *storage.Operation
	record    *storage.Record
	lock      *storage.Lock
	guard     *recordGuard
	begun     bool
	// alone says that no later run is known to follow this one.
	alone bool
	// unsaved says that the operation has moved on since it was stored.
	unsaved bool
	// ready holds the objects already reported as ready.
	ready map[manifest.ID]bool
	// effort is how long the last look at the objects' readiness took.
	effort time.Duration

	lost     context.Context
	markLost context.CancelCauseFunc
}

// New prepares a run. progress may be called from several goroutines. The run must be closed.
func New(client *cluster.Client, work Work, holder string, progress func(Event)) *Run {
	run := &Run{
		work: work, client: client, holder: holder, progress: hidingNames(work.Secrets, progress),
		store: storage.Store{Client: client, Namespace: work.StorageNamespace, Release: work.Release.Name},
		state: work.State, begun: work.Resume, ready: map[manifest.ID]bool{},
	}
	if planned := work.State.Operation; planned != nil {
		// The plan stays as it was made.
		operation := *planned
		operation.Hooks = slices.Clone(planned.Hooks)
		operation.Ahead = slices.Clone(planned.Ahead)
		if !work.Resume {
			operation.Started = time.Now()
		}
		if planned.Inputs != nil {
			operation.Inputs = new(*planned.Inputs)
		}
		run.operation = &operation
		run.state.Operation = &operation
	}
	run.guard = newRecordGuard(run.store, work.Base)
	run.lost, run.markLost = context.WithCancelCause(context.Background())
	return run
}

// Step works until the operation has ended or must wait. It returns nil and no error when it has succeeded.
// While there is nothing to write it takes no lock, so looking again is cheap.
func (r *Run) Step(ctx context.Context) (*Waiting, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.lost, func() { cancel(context.Cause(r.lost)) })()

	waiting, err := r.step(storage.WithFence(ctx, r.mayWrite))
	return waiting, r.work.Secrets.Names(r.explain(ctx, err))
}

// explain returns what lies behind an error: a cancellation, or another writer of the release.
func (r *Run) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return r.standDownIfOvertaken(ctx, err)
}

func (r *Run) step(ctx context.Context) (*Waiting, error) {
	if !r.begun {
		if err := r.begin(ctx); err != nil {
			return nil, err
		}
		r.begun = true
	}
	if r.operation == nil {
		return nil, r.unlock(ctx)
	}
	if r.work.Abandon != "" {
		return nil, r.abandon(ctx)
	}
	if err := r.reopen(ctx); err != nil {
		return nil, err
	}
	phases := r.operation.Phases()
	for _, phase := range phases[max(0, slices.Index(phases, r.operation.Phase)) : len(phases)-1] {
		r.enter(phase)
		if err := r.perform(ctx, phase); err != nil {
			return r.interpret(ctx, err)
		}
	}
	r.enter(storage.PhaseFinish)
	return nil, r.finish(ctx)
}

func (r *Run) enter(phase storage.Phase) {
	if r.operation.Phase != phase {
		r.operation.Phase = phase
		r.operation.Done = 0
		r.moved()
	}
}

// moved notes progress, after which the next wait gets the whole timeout.
func (r *Run) moved() {
	r.operation.WaitingSince = time.Time{}
	r.unsaved = true
}

func (r *Run) perform(ctx context.Context, phase storage.Phase) error {
	pre, post := storage.HookEvents(r.operation.Action)
	switch phase {
	case storage.PhaseDrain:
		return r.drain(ctx)
	case storage.PhaseEstablish:
		return r.awaitEstablished(ctx, r.operation.Establish)
	case storage.PhasePreHooks:
		return r.runHooks(ctx, pre)
	case storage.PhaseApply:
		return r.applyObjects(ctx)
	case storage.PhaseDelete:
		return r.deleteObjects(ctx)
	case storage.PhaseWait:
		return r.await(ctx)
	case storage.PhasePostHooks:
		return r.runHooks(ctx, post)
	case storage.PhaseTest:
		return r.runTests(ctx)
	default:
		return nil
	}
}

// interpret decides what a phase's error means: wait, fail the operation, or leave it for the next run.
func (r *Run) interpret(ctx context.Context, err error) (*Waiting, error) {
	outcome := &Failure{Message: err.Error()}
	open, isPending := errors.AsType[*pending](err)
	failure, isFailure := errors.AsType[*Failure](err)
	if isPending {
		outcome.Culprits = open.culprits
	} else if isFailure {
		outcome.Culprits = failure.Culprits
	}
	outcome.hideNames(r.work.Secrets)
	switch {
	case ctx.Err() != nil || errors.Is(err, ErrOvertaken):
		return nil, err
	case isPending || cluster.IsTransient(err) || cluster.IsNotServed(err):
		return r.wait(ctx, outcome)
	case isFailure || (cluster.IsAPIError(err) && !apierrors.IsUnauthorized(err)):
		return nil, r.fail(ctx, outcome)
	}
	return nil, err
}

// wait notes a wait, or fails for the same cause once the timeout has passed.
func (r *Run) wait(ctx context.Context, cause *Failure) (*Waiting, error) {
	// One in the future comes from a process with another clock.
	if r.operation.WaitingSince.IsZero() || time.Until(r.operation.WaitingSince) > 0 {
		r.operation.WaitingSince = time.Now()
		r.unsaved = true
	}
	since := r.operation.WaitingSince
	if time.Since(since) > r.work.Timeout {
		cause.unfinished = true
		cause.Message = "timed out after " + r.work.Timeout.String() + " waiting for " + cause.Message
		return nil, r.fail(ctx, cause)
	}
	// Close stores the progress, and so does Finish before it sleeps.
	if r.unsaved && r.lock == nil {
		if err := r.own(ctx); err != nil {
			return nil, err
		}
	}
	return &Waiting{
		Message: cause.Message, Since: since, Deadline: since.Add(r.work.Timeout), Unready: cause.Culprits, Effort: r.effort,
		ForReadiness: r.operation.Phase == storage.PhaseWait && r.operation.Action != plan.ActionUninstall && len(cause.Culprits) > 0,
	}, nil
}

// Finish steps until the operation has ended, holding the lock throughout. waiting hears of each new reason to wait.
func (r *Run) Finish(ctx context.Context, waiting func(Waiting)) error {
	r.alone = true
	if r.work.Resume {
		// Time during which nobody was working does not count against the timeout.
		r.moved()
		if err := r.own(ctx); err != nil {
			return r.explain(ctx, err)
		}
	}
	var told string
	for {
		wait, err := r.Step(ctx)
		if wait == nil {
			return err
		}
		if r.unsaved {
			// What is waited for may be a webhook on Secrets. The next look tries again.
			if err := r.save(ctx); err != nil && !cluster.IsTransient(err) {
				return r.explain(ctx, err)
			}
		}
		if wait.Message != told {
			told = wait.Message
			waiting(*wait)
		}
		if !cluster.Sleep(ctx, wait.NextLook()) {
			return context.Cause(ctx)
		}
		// A list that fails only matters before a write.
		if err := r.guard.check(ctx); errors.Is(err, ErrOvertaken) {
			return r.explain(ctx, err)
		}
	}
}

// NextLook is when to look again: soon at first, and less often as the wait grows long.
func (w Waiting) NextLook() time.Duration {
	const soonest, latest = 50 * time.Millisecond, 2 * time.Second
	return max(soonest, min(time.Since(w.Since)/4, latest, time.Until(w.Deadline)))
}

// Close stores the progress and gives up the lock, also when ctx has ended.
// If nobody is about to go on with the operation, its revision is marked as interrupted, so that helm can.
func (r *Run) Close(ctx context.Context) error {
	defer r.markLost(nil)
	left := r.alone || ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.allowing(closeTimeout))
	defer cancel()
	var err error
	if left && r.lock != nil {
		err = r.interrupt(ctx)
	}
	return errors.Join(err, r.unlock(ctx))
}

// own takes the lock, and makes sure that the release is still this run's. Every write comes after it.
func (r *Run) own(ctx context.Context) (err error) {
	if r.lock != nil {
		return r.mayWrite(ctx)
	}
	if err := r.store.Outlast(ctx, r.work.Base); err != nil {
		return err
	}
	ctx, done := r.unhurried(ctx)
	defer done()
	r.guard.listedAt(time.Now())
	r.lock, err = r.store.Lock(ctx, r.work.Base, r.state, r.holder, r.markLost)
	return err
}

// mayWrite is asked before each write, from any goroutine. Only the namespace for the lock is written without it.
func (r *Run) mayWrite(ctx context.Context) error {
	if r.lock == nil {
		return nil
	}
	// Either of the first two may take long enough to outdate the other.
	if err := r.lock.Hold(ctx); err != nil {
		return err
	}
	if err := r.guard.check(ctx); err != nil {
		return err
	}
	return r.lock.Hold(ctx)
}

func (r *Run) save(ctx context.Context) error {
	if err := r.own(ctx); err != nil {
		return err
	}
	if err := r.lock.Save(ctx, r.state); err != nil {
		return err
	}
	r.unsaved = false
	return nil
}

func (r *Run) unlock(ctx context.Context) error {
	if r.lock == nil {
		return nil
	}
	lock := r.lock
	r.lock = nil
	return lock.Unlock(ctx, r.state)
}

func (r *Run) examiner() health.Examiner {
	return health.Examiner{
		Client: r.client, Secrets: r.work.Secrets, Patience: r.work.Timeout, Checks: r.work.HealthChecks, Rules: r.work.Rules,
		Logs: r.work.Logs, Since: r.operation.Started,
	}
}

// allowCached lets the read cache answer reads, unless the operation has hooks, which may have changed the objects.
func (r *Run) allowCached(ctx context.Context) context.Context {
	if len(r.operation.Hooks) > 0 {
		return ctx
	}
	return cluster.AllowCached(ctx)
}
