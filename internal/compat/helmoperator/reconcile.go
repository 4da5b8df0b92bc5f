package helmoperator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/backoff"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

const (
	atOnce, soon = time.Millisecond, time.Second
	// Each failed install or upgrade leaves a revision and runs hooks, so it is retried later than a failed sync.
	firstAttemptDelay = 5 * time.Second
)

// syncBackoff is for a sync that failed without writing.
var syncBackoff = backoff.Exponential{First: time.Second, Limit: 30 * time.Second}

// memory is what one resource's reconciles leave for the next. Losing it costs only time.
type memory struct {
	uid types.UID
	// status is the last one written, which the cache may not show yet.
	status fluxv1.Status
	labels conditionLabels
	// due is when the next sync is. Reconciles before then only refresh status.releaseStatus.
	due time.Time
	// inputs of the generation inputsOf are kept while an operation waits, so that its frequent checks read no source.
	inputs   *engine.Inputs
	inputsOf int64
	// failedSyncs counts the syncs in a row that failed without writing.
	failedSyncs int
	// failedAttempts counts the failed installs and upgrades of failedOn. The next may start at notBefore.
	failedAttempts int
	failedOn       string
	notBefore      time.Time
	// graceEnds is when the uninstall of a deleted resource may begin.
	graceEnds time.Time
	// marked is the revision whose objects are known to have the antecedent annotation.
	marked string
	// migrated is the generation for which there is nothing left to convert.
	migrated int64
	// settled is what Tiller's release was last found to match.
	settled settlement
	// abandoned is a revision that Tiller has given up. After a failed hook it still calls it pending.
	abandoned int
	// warned holds the warnings that were given for the generation warnedAt.
	warned   sets.Set[string]
	warnedAt int64
}

// reconciliation is one reconcile of one resource. It edits old.Status, which is written if it changed.
type reconciliation struct {
	*controller

	key    key
	object *unstructured.Unstructured
	// gone says that object is the last state of a deleted resource.
	gone  bool
	woken bool
	old   *fluxv1.HelmRelease
	// helm is the version of Helm that serves the resource, and translated what the engine makes of it.
	// Both are unset if invalid is set.
	helm       string
	translated engine.Legacy
	invalid    error

	memory *memory
	log    *slog.Logger
	// next is when the next sync is due.
	next time.Duration
}

// newReconciliation returns nil if there is nothing to reconcile.
func (c *controller) newReconciliation(k key) *reconciliation {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &reconciliation{controller: c, key: k, object: c.deleted[k], gone: true, woken: c.woken[k], next: c.host.Options.Interval}
	delete(c.woken, k)
	if p.object == nil {
		if p.object, p.gone = c.current(k), false; p.object == nil {
			return nil
		}
	}
	p.log = c.host.Options.Log.With("release", k.String(), "api", k.api)
	if p.old, p.invalid = fluxv1.Decode(p.object.Object); p.invalid == nil {
		p.invalid = p.translate()
	} else {
		p.old = &fluxv1.HelmRelease{}
		p.old.APIVersion = string(k.api)
		p.old.Namespace = k.Namespace
		p.old.Name = k.Name
		p.old.Generation = p.object.GetGeneration()
	}
	if p.memory = c.memories[k]; p.memory == nil || p.memory.uid != p.object.GetUID() {
		if p.memory != nil {
			c.metrics.dropConditions(p.memory.labels)
		}
		p.memory = &memory{uid: p.object.GetUID(), status: p.old.Status}
		c.memories[k] = p.memory
	}
	p.old.Status = cloned(p.memory.status)
	return p
}

func (p *reconciliation) translate() (err error) {
	enabled := p.options.HelmVersions
	helm := cmp.Or(p.old.Spec.HelmVersion, enabled[0])
	if p.key.api == fluxv1.Beta && slices.Contains(enabled, fluxv1.Helm2) {
		helm = fluxv1.Helm2
	}
	switch {
	case !slices.Contains(enabled, helm):
		return fmt.Errorf("spec.helmVersion is %s, which --enabled-helm-versions lacks; change one of them", helm)
	case helm == fluxv1.Helm2 && p.isTenant():
		return errors.New("a tenant may not use Tiller, which acts with its own rights; use helm.fluxcd.io/v1 with spec.helmVersion v3")
	}
	if p.translated, err = engine.NewLegacy(p.old, p.options.GitRef); err == nil {
		p.helm = helm
	}
	return err
}

func (p *reconciliation) isTenant() bool { return p.host.Engine.IsTenant(p.key.Namespace) }

// run returns when to reconcile again.
func (p *reconciliation) run(ctx context.Context) time.Duration {
	switch {
	case p.gone && (p.woken || time.Now().After(p.memory.due)):
		p.runStep(ctx, p.uninstall)
		return time.Until(p.memory.due)
	case p.gone:
		return time.Until(p.memory.due)
	case p.old.HandedOver():
		p.announceOnce(corev1.EventTypeNormal, "HandedOver",
			"the release is left alone, also when this resource is deleted, as "+fluxv1.HandOverAnnotation+" says")
		p.metrics.dropConditions(p.memory.labels)
		return p.next
	case p.woken || time.Now().After(p.memory.due):
		p.runStep(ctx, p.sync)
	case p.invalid == nil:
		p.refreshReleaseStatus(ctx)
	}
	if err := p.writeStatus(ctx); err != nil && ctx.Err() == nil {
		p.log.Warn("cannot write the status", "error", err)
		p.memory.due = time.Now().Add(min(time.Until(p.memory.due), syncBackoff.Limit))
	}
	return min(time.Until(p.memory.due), p.options.StatusInterval)
}

// runStep takes a step, puts its error into the status, and sets when the next is due.
func (p *reconciliation) runStep(ctx context.Context, step func(context.Context) error) {
	switch err := step(ctx); {
	case ctx.Err() != nil:
		// The next operator goes on from what is stored, and from the status as it was last written.
		p.old.Status = cloned(p.memory.status)
	case errors.Is(err, storage.ErrStale) || errors.Is(err, storage.ErrLocked) || errors.Is(err, storage.ErrLockLost):
		p.requeueAfter(soon)
	case err != nil:
		phase := fluxv1.Failed
		if _, unfetched := errors.AsType[*engine.ChartError](err); unfetched {
			phase = fluxv1.ChartFetchFailed
		}
		p.fail(phase, err.Error())
		p.memory.failedSyncs++
		// A render is costly, and seldom ends otherwise with the same inputs, so the next waits for the interval.
		if staged, ok := errors.AsType[*engine.StageError](err); !engine.ExceedsLimit(err) && (!ok || staged.Stage != engine.StageRender) {
			p.requeueAfter(syncBackoff.After(p.memory.failedSyncs))
		}
	default:
		p.memory.failedSyncs = 0
	}
	p.memory.due = time.Now().Add(p.next)
}

func (p *reconciliation) sync(ctx context.Context) (err error) {
	if p.invalid != nil {
		return p.invalid
	}
	began := time.Now()
	defer func() { p.observe(actionSync, began, err == nil && !p.hasFailed()) }()
	for _, gap := range p.old.Unhonoured(p.helm) {
		p.announceOnce(corev1.EventTypeWarning, "FieldNotHonoured", gap.String())
	}
	name := p.old.Status.ReleaseName
	namespace := cmp.Or(p.memory.labels.namespace, p.old.TargetNamespace())
	if name != "" && (name != p.old.ReleaseName() || namespace != p.old.TargetNamespace()) {
		p.announceOnce(corev1.EventTypeWarning, "ReleaseLeft", "the spec now means another release, and "+name+" is left as it is")
	}
	if p.helm == fluxv1.Helm2 {
		return p.syncTiller(ctx)
	}
	return p.syncEngine(ctx)
}

// resolve fetches the chart and reads the values.
func (p *reconciliation) resolve(ctx context.Context) (*engine.Inputs, error) {
	// A little less than the interval, so that an index fetched at the last sync counts as old at this one.
	options := engine.LegacyOptions{MaxAge: p.host.Options.Interval * 9 / 10, Tiller: p.helm == fluxv1.Helm2}
	if !p.isTenant() {
		if err := p.options.Mounts.lend(&p.translated.Release.Spec.Chart, &options); err != nil {
			return nil, &engine.ChartError{Err: err}
		}
	}
	in, err := p.host.Engine.ResolveLegacy(ctx, p.translated, options)
	if err != nil {
		return nil, err
	}
	p.markFetched(in.Chart)
	for _, skipped := range in.Layers.Skipped {
		p.announceOnce(corev1.EventTypeWarning, "ValuesSkipped", "optional values are left out: "+skipped.Error())
	}
	if in.Chart.NextPoll > 0 {
		p.requeueAfter(in.Chart.NextPoll)
	}
	return in, nil
}

func (p *reconciliation) requeueAfter(within time.Duration) {
	p.next = min(p.next, max(within, atOnce))
}

func (p *reconciliation) attemptOf(in *engine.Inputs) string {
	return fmt.Sprint(p.old.Generation, in.Digest())
}

// backOff delays the next install or upgrade with the same inputs, at most by the sync interval.
func (p *reconciliation) backOff(in *engine.Inputs) {
	m := p.memory
	if m.failedOn != p.attemptOf(in) {
		m.failedOn = p.attemptOf(in)
		m.failedAttempts = 0
	}
	m.failedAttempts++
	m.notBefore = time.Now().Add(backoff.Exponential{First: firstAttemptDelay, Limit: p.host.Options.Interval}.After(m.failedAttempts))
}

func (p *reconciliation) backingOff(in *engine.Inputs) bool {
	left := time.Until(p.memory.notBefore)
	if left <= 0 || p.memory.failedOn != p.attemptOf(in) {
		return false
	}
	p.requeueAfter(left)
	return true
}
