package helmoperator

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/plan"
)

const nothingToUninstall = "there is no release of the deleted resource's own to uninstall"

// uninstallsBeforeSuccessor is how many failed uninstalls a deleted resource gets while a new one of its name waits.
const uninstallsBeforeSuccessor = 3

// uninstall takes one step towards removing a deleted resource's release.
func (p *reconciliation) uninstall(ctx context.Context) error {
	if p.memory.graceEnds.IsZero() {
		p.memory.graceEnds = time.Now().Add(operator.SuccessorGrace)
	}
	grace := time.Until(p.memory.graceEnds)
	why, err := p.reasonToLeave(ctx)
	done := why != ""
	switch {
	case err != nil:
	case done && p.host.IsEnding(ctx, p.key.Namespace):
		// The server would refuse the Event.
		p.log.Info("left the release installed, because "+why, "reason", "Orphaned")
	case done:
		p.announce(corev1.EventTypeNormal, "Orphaned", "left the release installed, because "+why)
	case grace > 0:
		p.requeueAfter(grace)
	case p.helm == fluxv1.Helm2:
		err = p.uninstallTiller(ctx)
		done = err == nil
	default:
		done, err = p.uninstallEngine(ctx)
	}
	if err != nil && ctx.Err() == nil && p.memory.failedSyncs >= uninstallsBeforeSuccessor && p.current(p.key) != nil {
		p.announce(corev1.EventTypeWarning, "Orphaned",
			"gave up uninstalling "+p.old.ReleaseName()+", because a new resource of this name waits: "+err.Error())
		done = true
		err = nil
	}
	if done {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.deleted[p.key] == p.object {
			delete(p.deleted, p.key)
		}
		p.requeueAfter(atOnce)
	}
	return err
}

// reasonToLeave returns "" if the release is to be uninstalled.
func (p *reconciliation) reasonToLeave(ctx context.Context) (string, error) {
	switch {
	case p.old.HandedOver():
		return "it was handed over", nil
	case p.helm == "":
		return "the resource was not valid", nil
	}
	deleted := declarationOf(p.object, p.old)
	why, err := p.host.Collateral(ctx, operator.Deletion{Resource: p.key.api.Resource(), Release: deleted, Objects: p.ownObjects})
	if why != "" || err != nil {
		return why, err
	}
	next, err := p.host.Successor(ctx, deleted)
	if next == nil || err != nil {
		return "", err
	}
	if err := p.handOver(ctx, next); err != nil {
		return "", fmt.Errorf("hand the release over: %w", err)
	}
	return p.host.DescribeSuccessor(deleted, next), nil
}

// sameRelease decodes another resource, and returns nil unless it means this one's release.
func (p *reconciliation) sameRelease(object *unstructured.Unstructured) *fluxv1.HelmRelease {
	if other, err := fluxv1.Decode(object.Object); err == nil && other.ReleaseName() == p.old.ReleaseName() &&
		other.TargetNamespace() == p.old.TargetNamespace() {
		return other
	}
	return nil
}

func (p *reconciliation) uninstallEngine(ctx context.Context) (done bool, err error) {
	planned, err := p.host.Engine.PlanLegacyUninstall(ctx, p.translated)
	switch {
	case err != nil:
		return false, err
	case planned.Busy != "":
		p.requeueAfter(soon)
		return false, nil
	case planned.Blocked() && !hasCode(planned.Findings, finding.ReleaseConflict):
		return false, p.blocked(planned)
	case planned.Blocked() || planned.Action == plan.ActionNone:
		p.log.Info(nothingToUninstall)
		return true, nil
	}
	began := time.Now()
	if planned.Resumes {
		began = planned.Stored.State.Operation.Started
	}
	for _, change := range planned.Changes {
		if change.Op == plan.OpKeep {
			p.announceOnce(corev1.EventTypeWarning, "Kept", fmt.Sprintf("%s %s stays, because %s", change.Kind, change.Name, change.Reason))
		}
	}
	waiting, err := p.host.Engine.Step(ctx, planned, engine.Progress{})
	if waiting != nil {
		p.requeueAfter(max(waiting.NextLook(), shortestWait))
		return false, nil
	}
	return err == nil, p.noteUninstall(began, err)
}

func (p *reconciliation) uninstallTiller(ctx context.Context) error {
	// A resource that never got as far as its release needs no Tiller to go.
	if p.old.Status.ReleaseName != p.old.ReleaseName() {
		p.log.Info(nothingToUninstall)
		return nil
	}
	t, unlock := p.lockTiller()
	if t == nil {
		return storage.ErrLocked
	}
	defer unlock()
	current, err := t.find(ctx)
	if _, foreign := errors.AsType[notOurs](err); foreign || (err == nil && current == nil) {
		p.log.Info(nothingToUninstall)
		return nil
	}
	if err != nil {
		return t.secrets.Error(err)
	}
	return t.secrets.Error(t.purge(ctx))
}

func (p *reconciliation) noteUninstall(began time.Time, err error) error {
	p.observe(actionUninstall, began, err == nil)
	if err != nil {
		return fmt.Errorf("uninstall: %w", err)
	}
	p.announce(corev1.EventTypeNormal, "Uninstalled", "uninstalled "+p.old.ReleaseName())
	return nil
}
