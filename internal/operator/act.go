package operator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/plan"
)

// A pod's trouble often shows in no object of the release, so unready ones are checked again this often.
const unreadyRecheck = 5 * time.Second

// apply acts on the declaration's plan, and marks the release as up to date if that has nothing to do.
func (p *reconciliation) apply(ctx context.Context, planned *engine.Plan, fingerprint planFingerprint) error {
	p.markFindings(planned)
	if err := p.act(ctx, planned); err != nil || planned.Busy != "" || planned.Action != plan.ActionNone {
		return err
	}
	p.clearFailure()
	status.MarkUpToDate(p.release)
	if planned.DriftReport != nil {
		p.next.unchanged = unchangedSince{fingerprint: fingerprint, renewal: planned.Stored.State.Held.RenewAt()}
	}
	if p.memories.markUpToDate(keyOf(p.release), p.inputs.Digest()) {
		p.wakeNeighbours(ctx, p.release)
	}
	return nil
}

// confirm plans again after an operation has succeeded, so that the same status write can say Ready.
// It reads only what has changed since the operation saw it, and leaves any further work to the next reconcile.
func (p *reconciliation) confirm(ctx context.Context, fingerprint planFingerprint) error {
	planned, err := p.engine.Plan(ctx, p.inputs, engine.PlanOptions{Await: func(context.Context) error { return errOutdated }})
	if err != nil || planned.Writes() || planned.Blocked() || planned.Busy != "" {
		return nil //nolint:nilerr // The next reconcile meets the same error, and reports it.
	}
	p.finished = false
	return p.apply(ctx, planned, fingerprint)
}

// act carries out a plan as far as it goes now, unless the release is busy or the plan is blocked.
func (p *reconciliation) act(ctx context.Context, planned *engine.Plan) error {
	if planned.Busy != "" {
		p.next.within(soon)
		if planned.Busy == engine.BusyHelm || planned.Resumes || planned.Action != plan.ActionNone {
			status.MarkProgressing(p.release, v1.ReasonReleaseBusy, "waiting for "+planned.Busy+", which is working on the release")
		}
		return nil
	}
	if planned.Blocked() {
		failed := blockedBy(planned.Findings)
		if failed.reason == v1.ReasonReleaseConflict {
			// The status may have named the release just before another HelmRelease claimed it.
			status.SetIdentity(p.release, helmrelease.Identity{})
		}
		return failed
	}
	handled := p.release.Status.LastHandledSync
	acknowledgeSync(p.release)
	status.SetIdentity(p.release, planned.Identity)
	if err := p.advance(ctx, planned); err != nil {
		if isRace(err) {
			p.release.Status.LastHandledSync = handled
		}
		return classifyStep(ctx, planned.Action, err)
	}
	return nil
}

// advance takes one step of a plan, or reports on a release that needs none.
func (p *reconciliation) advance(ctx context.Context, planned *engine.Plan) error {
	objects := make([]manifest.ID, len(planned.Objects))
	for i, object := range planned.Objects {
		objects[i] = object.ID()
	}
	p.watches.FollowObjects(ctx, keyOf(p.release), planned.Cluster(), objects)
	p.memory.reading.expires = firstExpiry(planned.Stored.State.Held)
	if planned.Busy != "" {
		p.next.within(soon)
		return nil
	}
	p.markInventory(planned)
	if planned.DriftReport != nil {
		p.recordDriftCheck(planned)
	}
	switch planned.Action {
	case plan.ActionNone:
		if _, err := p.engine.Step(ctx, planned, engine.Progress{}); err != nil {
			return err
		}
		p.markDriftReport(planned)
		return p.markRevision(ctx, planned)
	case plan.ActionRepair:
		return p.repair(ctx, planned)
	default:
		return p.step(ctx, planned)
	}
}

func (p *reconciliation) repair(ctx context.Context, planned *engine.Plan) error {
	if !p.memory.repairs.Allow() {
		status.SetCondition(p.release, v1.ConditionDrifted, true, v1.ReasonObjectsChanged,
			"something keeps changing "+changedObjects(planned)+", so repairs are slowed down")
		p.next.within(soon)
		return nil
	}
	p.logPlan(planned)
	waiting, err := p.execute(ctx, planned)
	switch {
	case err != nil:
		if _, failed := errors.AsType[*execute.Failure](err); failed {
			status.SetCondition(p.release, v1.ConditionDrifted, true, v1.ReasonObjectsChanged, "the repair of "+changedObjects(planned)+" failed")
		}
		return err
	case waiting != nil:
		status.SetCondition(p.release, v1.ConditionDrifted, true, v1.ReasonObjectsChanged,
			"the repair of "+changedObjects(planned)+" waits for "+waiting.Message)
		status.MarkProgressing(p.release, v1.ReasonRepairing, "repairing "+changedObjects(planned)+": waiting for "+waiting.Message)
		p.next.within(soon)
	default:
		p.memory.reading.repairs++
		p.recordEvent(corev1.EventTypeNormal, "Repaired", "repaired "+changedObjects(planned))
		p.next.within(atOnce)
	}
	return nil
}

func changedObjects(planned *engine.Plan) string {
	var names []string
	for _, change := range planned.Changes {
		name := manifest.ID{Kind: change.Kind, Namespace: change.Namespace, Name: change.Name}.String()
		if at := slices.IndexFunc(change.Fields, func(field plan.Field) bool { return field.Manager != "" }); at >= 0 {
			name += " (changed by " + change.Fields[at].Manager + ")"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func (p *reconciliation) logPlan(planned *engine.Plan) {
	if p.options.Describe != nil {
		p.log.Info("plan", "diff", p.options.Describe(planned.Release))
	}
}
