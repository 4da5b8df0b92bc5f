package engine

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// MoveRecords moves a release's records from the namespace in its status to the declared one. No object is touched.
func (e *Engine) MoveRecords(ctx context.Context, release *v1.HelmRelease) error {
	_, acting, err := e.actingFor(ctx, release)
	if err != nil {
		return err
	}
	installed := storeOf(helmrelease.Installed(release), acting.Writer)
	return installed.MoveTo(ctx, storeOf(helmrelease.Declared(release), acting.Writer), newHolder())
}

// MoveBegan reports whether [Engine.MoveRecords] has written to the declared namespace, although the status still names the old one.
func (e *Engine) MoveBegan(ctx context.Context, release *v1.HelmRelease) (bool, error) {
	installed := helmrelease.Installed(release)
	declared := helmrelease.Declared(release)
	if installed == declared || installed.Owner() != declared.Owner() {
		return false, nil
	}
	_, acting, err := e.actingFor(ctx, release)
	if err != nil {
		return false, err
	}
	// The state is the first thing that a move writes, and no move begins in a namespace that may not be read.
	there, err := storeOf(declared, acting.Reader).Load(ctx)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return there.State.Manager != nil && *there.State.Manager == managerOf(release), err
}

func storeOf(i helmrelease.Identity, client *cluster.Client) storage.Store {
	return storage.Store{Client: client, Namespace: i.StorageNamespace, Release: i.ReleaseName}
}

// PendingAdoptions lists the objects that were adopted by revisions which have not succeeded, this plan's included.
func (p *Plan) PendingAdoptions() []manifest.ID {
	if p.work != nil {
		return p.work.State.PendingAdoptions
	}
	return p.Stored.State.PendingAdoptions
}

// Sweep deletes a release's objects when its records are going with their namespace, in which no lock can be taken
// and no hook can run. It goes by the given identities, with the checks of an uninstall, and returns what it kept.
func (e *Engine) Sweep(ctx context.Context, release *v1.HelmRelease, objects []manifest.ID) ([]plan.Change, error) {
	// There is nowhere to put a backup, so consent to lose a CRD's objects does not count here.
	release = release.DeepCopy()
	release.Spec.AllowDataLoss = slices.DeleteFunc(release.Spec.AllowDataLoss, func(data v1.DataReference) bool {
		return data.Kind == manifest.CRDID("").Kind
	})
	p, err := e.newPlanner(ctx, release, helmrelease.Installed(release))
	if err != nil {
		return nil, err
	}
	if err := p.checkManager(ctx); err != nil || p.blocked() {
		return nil, err
	}
	operation := p.newOperation(plan.ActionUninstall, 0)
	work := p.perform(operation, &manifest.Contents{})
	o := p.newObjectPlanner(target{contents: work.Contents})
	o.endingNamespace = p.store.Namespace
	if err := o.planDeletes(ctx, func(id manifest.ID) bool { return id.Namespace != p.store.Namespace }, objects...); err != nil {
		return nil, err
	}
	if err := p.checkForeignOwners(ctx); err != nil || p.blocked() {
		return nil, err
	}
	var kept []plan.Change
	for _, change := range p.result.Changes {
		if change.Op == plan.OpKeep {
			kept = append(kept, change)
		}
	}
	for _, id := range o.plannedChanges.Trials.Unread() {
		kept = append(kept, plan.Change{Op: plan.OpKeep, Kind: id.Kind, Namespace: id.Namespace, Name: id.Name, Reason: "it may not be read"})
	}
	work.State.Operation = operation
	return kept, execute.Sweep(ctx, p.result.writer, *work, operation.Deletes)
}
