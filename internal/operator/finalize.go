package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

const finalizer = "skeg.dev/uninstall"

func (p *reconciliation) addFinalizer(ctx context.Context) error {
	// The cache may not show the finalizer yet.
	if p.memory.finalized == p.release.ResourceVersion {
		return nil
	}
	err := p.editFinalizers(ctx, controllerutil.AddFinalizer)
	if err == nil {
		p.memory.finalized = p.release.ResourceVersion
	}
	return err
}

func (p *reconciliation) editFinalizers(ctx context.Context, edit func(client.Object, string) bool) error {
	before := status.PatchTarget(p.release)
	before.ResourceVersion = p.release.ResourceVersion
	before.Finalizers = p.release.Finalizers
	edited := before.DeepCopy()
	if !edit(edited, finalizer) {
		return nil
	}
	if err := p.client.Patch(ctx, edited, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("update the finalizers: %w", err)
	}
	return nil
}

// finalize uninstalls the release that this resource installed, and then lets the resource go.
func (p *reconciliation) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.release, finalizer) {
		return nil
	}
	gone, err := p.uninstall(ctx)
	if failed, ok := errors.AsType[failure](err); ok {
		if p.abandonUninstall(ctx, failed) {
			return p.removeFinalizer(ctx)
		}
		failed.reason = v1.ReasonUninstallFailed
		failed.backoff = planBackoff
		p.next.within(2 * soon)
		failed.message = phrase.Cut(failed.message, status.MessageLimit/2) + "; these may remain: " + status.DescribeInventory(p.release)
		failed.message += "; to delete this resource and leave the release, set spec.deletionPolicy to Orphan"
		p.recordFailure(failed)
		return nil
	}
	if err != nil || (!gone && !p.heldUpNamespace(ctx, 2*maxNamespaceDelay)) {
		return err
	}
	if !gone {
		p.announceAbandoned("the uninstall has not ended")
	}
	return p.removeFinalizer(ctx)
}

// abandonUninstall gives up on an uninstall that would hold up the deletion of the resource's own namespace.
func (p *reconciliation) abandonUninstall(ctx context.Context, failed failure) bool {
	since, terminating := p.ownNamespaceTerminating(ctx)
	if !terminating || (failed.reason != v1.ReasonBlocked && time.Since(since) < maxNamespaceDelay) {
		return false
	}
	p.announceAbandoned(failed.message)
	return true
}

// heldUpNamespace reports whether the resource's own namespace has been waiting for it longer than limit.
func (p *reconciliation) heldUpNamespace(ctx context.Context, limit time.Duration) bool {
	if time.Since(p.release.DeletionTimestamp.Time) < limit {
		return false
	}
	since, terminating := p.ownNamespaceTerminating(ctx)
	return terminating && time.Since(since) > limit
}

func (p *reconciliation) removeFinalizer(ctx context.Context) error {
	p.released = true
	return client.IgnoreNotFound(p.editFinalizers(ctx, controllerutil.RemoveFinalizer))
}

func (p *reconciliation) uninstall(ctx context.Context) (gone bool, err error) {
	// A resource without a release name in its status never acted, so a release of that name is not its own.
	if p.release.Status.ReleaseName == "" {
		return true, nil
	}
	if p.release.Spec.DeletionPolicy == v1.DeletionOrphan {
		p.recordEvent(corev1.EventTypeNormal, "Orphaned", "left the release installed, as spec.deletionPolicy says")
		return true, nil
	}
	// The grace period is checked first, so that the last search for a successor comes after its end.
	waits := p.inGrace(ctx)
	why, err := p.reasonToLeave(ctx)
	if err != nil {
		return false, p.classify(ctx, err)
	}
	// An uninstall that has begun is finished, since half a release is of no use to anyone.
	if why != "" && !p.engine.IsUninstalling(ctx, p.release) {
		p.announceOrphan(ctx, why)
		return true, nil
	}
	if waits {
		return false, nil
	}
	return p.uninstallStep(ctx)
}

func (p *reconciliation) announceOrphan(ctx context.Context, why string) {
	message := "left the release installed, because " + why
	if p.host.IsEnding(ctx, p.release.Namespace) {
		// The server would refuse the Event.
		p.log.Info(message, "reason", "Orphaned")
		return
	}
	p.recordEvent(corev1.EventTypeNormal, "Orphaned", message)
}

// reasonToLeave says why the deletion does not mean an uninstall, or returns "".
func (p *reconciliation) reasonToLeave(ctx context.Context) (string, error) {
	why, err := p.host.Collateral(ctx, Deletion{
		Resource: engine.HelmReleases().GroupVersionResource, Release: p.release,
		Objects: func(context.Context) ([]manifest.ID, error) { return status.Inventory(p.release), nil },
	})
	if why != "" || err != nil {
		return why, err
	}
	next, err := p.host.Successor(ctx, p.release)
	if next == nil || err != nil {
		return "", err
	}
	return p.host.DescribeSuccessor(p.release, next), nil
}

// inGrace reports whether to wait for other edits that may come with the deletion: a successor, or the deletion of dependents.
func (p *reconciliation) inGrace(ctx context.Context) bool {
	if p.memory.graceEnds.IsZero() {
		p.memory.graceEnds = time.Now().Add(SuccessorGrace)
	}
	left := time.Until(p.memory.graceEnds)
	if left <= 0 || p.heldUpNamespace(ctx, maxNamespaceDelay) {
		return false
	}
	status.MarkProgressing(p.release, v1.ReasonUninstalling, "waiting a moment to see whether another HelmRelease takes the release over")
	p.next.within(left)
	return true
}

func (p *reconciliation) uninstallStep(ctx context.Context) (gone bool, err error) {
	if why := p.awaitedDependents(ctx); why != "" && !p.heldUpNamespace(ctx, maxNamespaceDelay) {
		status.MarkProgressing(p.release, v1.ReasonUninstalling, why)
		p.next.within(unreadyRecheck)
		return false, nil
	}
	if moved, err := p.finishMove(ctx); moved || err != nil {
		return false, err
	}
	if since, terminating := p.storageNamespaceTerminating(ctx); terminating {
		return p.sweep(ctx, since)
	}
	if p.backingOff() {
		if _, terminating := p.ownNamespaceTerminating(ctx); !terminating {
			p.next.within(2 * soon)
			return false, nil
		}
	}
	planned, err := p.engine.PlanUninstall(ctx, p.release, engine.Provided{})
	if err != nil {
		return false, p.classify(ctx, err)
	}
	if planned.Busy == "" && planned.Blocked() {
		failed := blockedBy(planned.Findings)
		if failed.reason == v1.ReasonReleaseConflict {
			return true, nil
		}
		return false, failed
	}
	if planned.Busy == "" && planned.Action == plan.ActionNone {
		return true, nil
	}
	if planned.Busy == "" {
		why, err := p.awaitedClaimant(ctx, planned)
		if err != nil {
			return false, err
		}
		if why != "" {
			status.MarkProgressing(p.release, v1.ReasonUninstalling, why)
			p.next.within(unreadyRecheck)
			return false, nil
		}
		p.announceKept(planned.Changes)
	}
	return false, p.act(ctx, planned)
}
