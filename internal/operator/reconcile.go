package operator

import (
	"context"
	"errors"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/internal/operator/watch"
)

// reconciliation is one reconcile of one release. It edits release.Status, which is written at the end if it changed.
type reconciliation struct {
	*reconciler
	release    *v1.HelmRelease
	memory     *memory
	pending    watch.Pending
	cache      *cluster.ReadCache
	log        *slog.Logger
	freeWorker func()

	// inputs is nil until the chart and values have been read.
	inputs  *engine.Inputs
	checked driftCheck
	next    requeue
	// finished says that an operation has just succeeded, and its result has not been checked.
	finished bool
	// released says that the finalizer is gone, and the resource with it.
	released bool
}

// reconcile takes one step towards a release's declared state, and says when to take the next.
func (r *reconciler) reconcile(ctx context.Context, key reconcile.Request, freeWorker func()) (next time.Duration, err error) {
	release := &v1.HelmRelease{}
	if err := r.client.Get(ctx, key.NamespacedName, release); apierrors.IsNotFound(err) {
		r.forget(key)
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	pending, wait := r.tracker.Begin(key)
	if wait > 0 {
		return wait, nil
	}
	p := r.newReconciliation(release, pending, freeWorker)
	defer func() {
		r.tracker.End(key, watch.Observed{Versions: p.cache.ObservedVersions(), Complete: p.checked == checkedAll, Debounce: p.next.debounce})
	}()
	err = p.run(storage.WithReadCache(ctx, p.cache))
	return p.finish(ctx, err)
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
	p.watchDeclared(ctx)
	p.next.within(p.intervalOf(p.release))

	err := p.converge(ctx)
	failed, isFailure := errors.AsType[failure](err)
	if !isFailure {
		return err
	}
	p.recordFailure(failed)
	p.cache.Forget()
	return p.maintain(ctx, failed)
}

// converge resolves, plans and applies the declaration. What goes wrong with it comes back as a failure.
func (p *reconciliation) converge(ctx context.Context) error {
	if err := p.checkIdentity(ctx); err != nil {
		return err
	}
	if err := p.resolve(ctx); err != nil {
		return err
	}
	if p.backingOff() {
		return p.memory.failed.failure
	}
	fingerprint := p.currentFingerprint(ctx)
	if p.skipUnchanged(fingerprint) {
		return nil
	}
	planned, err := p.engine.Plan(cluster.SharingPolicy(ctx), p.inputs, engine.PlanOptions{
		Force: syncRequested(p.release) && forceRequested(p.release), Await: p.awaitedDependency, Only: p.objectsToCheck(),
	})
	if err != nil {
		return p.classify(ctx, err)
	}
	p.watches.FollowRecords(keyOf(p.release), planned.Cluster().Watcher, planned.Identity)
	if err := p.apply(ctx, planned, fingerprint); err != nil || !p.finished {
		return err
	}
	return p.confirm(cluster.AllowCached(ctx), fingerprint)
}

// finish stores what the next reconcile needs, and writes the status. err is that of run.
func (p *reconciliation) finish(ctx context.Context, err error) (next time.Duration, _ error) {
	if p.finished {
		p.next.within(atOnce)
	}
	if isRace(err) || apierrors.IsConflict(err) {
		// Someone else wrote first, which is no failure.
		err = nil
		p.next.within(watch.ObjectDebounce)
	}
	if p.checked == checkedNone {
		// The pending events are used up, so only a full check can make up for them.
		p.memory.lastFullCheck = time.Time{}
	}
	p.memory.unchanged = unchangedSince{}
	p.memory.awaited = p.next.awaited
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	p.metrics.publish(p.release, p.memory.reading)
	if err = errors.Join(err, p.writeStatus(ctx)); err == nil {
		p.memory.unchanged = p.next.unchanged
	}
	return p.next.after, err
}

func (r *reconciler) newReconciliation(release *v1.HelmRelease, pending watch.Pending, freeWorker func()) *reconciliation {
	key := keyOf(release)
	p := &reconciliation{
		reconciler: r, release: release, pending: pending, freeWorker: freeWorker,
		memory: r.memories.of(release, r.shards.Term(key.NamespacedName)),
		log:    r.options.Log.With("release", key.String()),
	}
	p.cache = cluster.NewReadCache(func(id manifest.ID, read cluster.ObservedVersion) bool {
		return r.tracker.Outdated(key, id, read, p.cache)
	})
	p.memory.status.Restore(release)
	return p
}

// watchDeclared starts the watches that need no plan. It comes before any read, which would otherwise have to be repeated.
func (p *reconciliation) watchDeclared(ctx context.Context) {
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

// resolve fetches the chart and reads the values into p.inputs.
func (p *reconciliation) resolve(ctx context.Context) error {
	if syncRequested(p.release) {
		p.options.Charts.RefreshChart(p.release.Spec.Chart)
	}
	// A little less than the interval, so that an index fetched at the last reconcile counts as old at this one.
	inputs, err := p.engine.Resolve(ctx, input.Release{Object: p.release}, p.intervalOf(p.release)*9/10)
	if err != nil {
		return p.unresolved(ctx, err)
	}
	p.inputs = inputs
	p.markSource(inputs)
	return nil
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

func (r *reconciler) intervalOf(release *v1.HelmRelease) time.Duration {
	if release.Spec.Interval != nil {
		return release.Spec.Interval.Duration
	}
	return r.options.Interval
}
