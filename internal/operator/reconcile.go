package operator

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/internal/operator/watch"
	"github.com/skeg-dev/skeg/plan"
)

// How soon to look again after a step, and after finding the release in other hands.
const atOnce, soon = time.Millisecond, time.Second

// reconciliation is one reconcile of one release. It edits release.Status, which is written at the end if it changed.
type reconciliation struct {
	*reconciler
	release    *v1.HelmRelease
	memory     *memory
	pending    watch.Pending
	freeWorker func()
	memo       *cluster.ReadCache
	log        *slog.Logger
	// inputs is nil until the chart and values have been read.
	inputs *engine.Inputs
	// fingerprint is what this pass's plan depends on.
	fingerprint planFingerprint
	// driftChecked says that the news of objects has been dealt with, and whole that all of them were looked at.
	driftChecked, fullyChecked bool
	// unchanged and awaited are for the next pass, which comes no sooner than pause after a change of an object.
	unchanged unchangedSince
	awaited   sets.Set[manifest.ID]
	pause     time.Duration
	// finished says that an operation has just succeeded, and its result has not been looked at.
	finished bool
	// released says that the finalizer is gone, and the resource with it.
	released bool
	// next is when to look again; zero is only on news.
	next time.Duration
}

// reconcile takes one step towards a release's declared state. It never waits: it says when to look again.
func (r *reconciler) reconcile(ctx context.Context, key reconcile.Request, freeWorker func()) (next time.Duration, err error) {
	release := &v1.HelmRelease{}
	if err := r.client.Get(ctx, key.NamespacedName, release); apierrors.IsNotFound(err) {
		r.forget(key)
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	news, pause := r.tracker.Begin(key)
	if pause > 0 {
		return pause, nil
	}
	p := r.newReconciliation(release, news, freeWorker)
	defer func() {
		r.tracker.End(key, watch.Observed{Versions: p.memo.ObservedVersions(), Complete: p.fullyChecked, Debounce: p.pause})
	}()

	err = p.run(storage.WithReadCache(ctx, p.memo))
	if p.finished {
		p.requeueAfter(atOnce)
	}
	if isRace(err) || apierrors.IsConflict(err) {
		// Someone else was quicker, which is no failure.
		err = nil
		p.requeueAfter(watch.ObjectDebounce)
	}
	if !p.driftChecked {
		p.memory.lastFullCheck = time.Time{}
	}
	p.memory.unchanged = unchangedSince{}
	p.memory.awaited = p.awaited
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	r.metrics.publish(release, p.memory.reading)
	if err = errors.Join(err, p.writeStatus(ctx)); err == nil {
		p.memory.unchanged = p.unchanged
	}
	return p.next, err
}

func (r *reconciler) newReconciliation(release *v1.HelmRelease, news watch.Pending, freeWorker func()) *reconciliation {
	p := &reconciliation{
		reconciler: r, release: release, pending: news, freeWorker: freeWorker,
		memory: r.memories.of(release, r.shards.Term(keyOf(release).NamespacedName)),
		log:    r.options.Log.With("release", keyOf(release).String()),
	}
	p.memo = cluster.NewReadCache(func(id manifest.ID, sighting cluster.ObservedVersion) bool {
		return r.tracker.Outdated(keyOf(release), id, sighting, p.memo)
	})
	p.memory.status.Restore(release)
	return p
}

func (p *reconciliation) run(ctx context.Context) error {
	if p.release.DeletionTimestamp != nil {
		return p.finalize(ctx)
	}
	if err := p.addFinalizer(ctx); err != nil {
		return err
	}
	if p.release.Spec.Suspend {
		return p.suspend(ctx)
	}
	p.followDeclared(ctx)
	p.requeueAfter(p.interval())

	err := p.converge(ctx)
	failed, isFailure := errors.AsType[failure](err)
	if !isFailure {
		return err
	}
	p.recordFailure(failed)
	p.memo.Forget()
	return p.maintain(ctx, failed)
}

// followDeclared starts the watches that need no plan. What is read after its watch has begun need not be read again.
func (p *reconciliation) followDeclared(ctx context.Context) {
	key := keyOf(p.release)
	home := p.engine.Reader().Shared
	p.watches.FollowInputs(key, p.engine.References(p.release))
	if p.release.Spec.KubeConfig != nil {
		return
	}
	p.watches.FollowRecords(key, home.Watcher, helmrelease.Installed(p.release))
	if !p.memory.following {
		p.watches.FollowObjects(ctx, key, home, status.Inventory(p.release))
		p.memory.following = true
	}
}

// suspend leaves the release in a state in which a person can work on it with helm.
func (p *reconciliation) suspend(ctx context.Context) error {
	p.watches.Forget(keyOf(p.release))
	p.memory.following = false
	if p.release.Status.ReleaseName != "" && status.State(p.release) != v1.ReasonSuspended {
		planned, err := p.engine.PlanAbandon(ctx, p.release, "the HelmRelease was suspended")
		if err == nil && planned.Busy == "" && !planned.Blocked() {
			_, err = p.engine.Step(ctx, planned, engine.Progress{})
		}
		if isRace(err) {
			return err
		}
		if err != nil {
			p.log.Warn("cannot close the open operation", "error", err)
		}
	}
	p.clearFailure()
	p.recordEvents(status.MarkSuspended(p.release))
	return nil
}

// converge works on the declaration. What goes wrong with it comes back as a failure.
func (p *reconciliation) converge(ctx context.Context) error {
	if err := p.checkIdentity(ctx); err != nil {
		return err
	}
	synced := p.syncRequested()
	if synced {
		p.options.Charts.RefreshChart(p.release.Spec.Chart)
	}
	// A little less than the interval, so that an index fetched at the last pass counts as old at this one.
	inputs, err := p.engine.Resolve(ctx, input.Release{Object: p.release}, p.interval()*9/10)
	if err != nil {
		return p.unresolved(ctx, err)
	}
	p.inputs = inputs
	p.markSource(inputs)
	if p.backingOff() {
		return p.memory.failure
	}
	if p.fingerprint = p.currentFingerprint(ctx); p.skipUnchanged() {
		return nil
	}
	planned, err := p.engine.Plan(cluster.SharingPolicy(ctx), inputs, engine.PlanOptions{
		Force: synced && p.forceRequested(), Await: p.awaitedDependency, Only: p.objectsToCheck(),
	})
	if err != nil {
		return p.classify(ctx, err)
	}
	p.watches.FollowRecords(keyOf(p.release), planned.Cluster().Watcher, planned.Identity)
	p.markFindings(planned)
	if err := p.act(ctx, planned); err != nil || !p.finished {
		return err
	}
	return p.confirm(cluster.AllowCached(ctx))
}

// unresolved turns an error of reading the chart and values into a failure.
func (p *reconciliation) unresolved(ctx context.Context, err error) error {
	planned, err := p.engine.PlanUnresolved(ctx, p.release, err)
	if err != nil {
		return p.classify(ctx, err)
	}
	p.markFindings(planned)
	failed := blockedBy(planned.Findings)
	failed.message += ". " + planned.Findings[0].Remedy
	return failed
}

// confirm is the look that follows an operation. It asks only for what has changed since the operation saw it,
// and leaves any further work to the next pass.
func (p *reconciliation) confirm(ctx context.Context) error {
	planned, err := p.engine.Plan(ctx, p.inputs, engine.PlanOptions{Await: func(context.Context) error { return errOutdated }})
	if err != nil || planned.Writes() || planned.Blocked() || planned.Busy != "" {
		return nil //nolint:nilerr // The next pass meets the same error, and reports it.
	}
	p.finished = false
	p.markFindings(planned)
	return p.act(ctx, planned)
}

// maintain looks after what is installed while the declaration cannot be applied:
// it finishes an open operation, rolls back, repairs drift and reports health.
func (p *reconciliation) maintain(ctx context.Context, failed failure) error {
	if p.release.Status.ReleaseName == "" || failed.reason == v1.ReasonReleaseConflict {
		return nil
	}
	installed := p.release.DeepCopy()
	identity := helmrelease.Installed(p.release)
	installed.Spec.ReleaseName = identity.ReleaseName
	installed.Spec.TargetNamespace = identity.TargetNamespace
	installed.Spec.StorageNamespace = identity.StorageNamespace
	planned, err := p.engine.Plan(ctx, &engine.Inputs{Release: installed}, engine.PlanOptions{Only: p.objectsToCheck()})
	if err == nil {
		p.watches.FollowRecords(keyOf(p.release), planned.Cluster().Watcher, planned.Identity)
	}
	if err == nil && !planned.Blocked() {
		err = p.advance(ctx, planned)
	} else if err == nil && planned.Action == plan.ActionRollback {
		failed.message += "; the rollback is blocked: " + blockedBy(planned.Findings).message
	}
	if err != nil && ctx.Err() == nil {
		if _, recorded := errors.AsType[*execute.Failure](err); recorded {
			p.recordEvent(corev1.EventTypeWarning, wordingOf(planned.Action).failed, err.Error())
		} else if err.Error() != failed.message && !isRace(err) && !apierrors.IsForbidden(err) {
			p.log.Warn("cannot look after the installed revision", "error", err)
		}
		p.requeueAfter(planBackoff.Limit)
	}
	if failed.keepsReady {
		status.MarkUpToDate(p.release)
	} else {
		failed.mark(p.release)
	}
	return nil
}

func (p *reconciliation) interval() time.Duration { return p.intervalOf(p.release) }

func (p *reconciliation) intervalOf(release *v1.HelmRelease) time.Duration {
	if release.Spec.Interval != nil {
		return release.Spec.Interval.Duration
	}
	return p.options.Interval
}

// requeueAfter asks for another pass within the given time.
func (p *reconciliation) requeueAfter(within time.Duration) {
	if within = max(within, atOnce); p.next == 0 || within < p.next {
		p.next = within
	}
}

func (p *reconciliation) syncRequested() bool {
	return p.release.Annotations[v1.SyncAnnotation] != p.release.Status.LastHandledSync
}

func (p *reconciliation) forceRequested() bool {
	token := p.release.Annotations[v1.SyncAnnotation]
	return token != "" && p.release.Annotations[v1.ForceAnnotation] == token
}

func (p *reconciliation) acknowledgeSync() {
	p.release.Status.LastHandledSync = p.release.Annotations[v1.SyncAnnotation]
}
