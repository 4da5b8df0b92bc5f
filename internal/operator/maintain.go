package operator

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/plan"
)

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
		p.next.within(planBackoff.Limit)
	}
	if failed.keepsReady {
		status.MarkUpToDate(p.release)
	} else {
		failed.mark(p.release)
	}
	return nil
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
