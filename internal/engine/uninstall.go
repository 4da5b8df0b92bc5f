package engine

import (
	"context"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// PlanUninstall plans the removal of a release. It goes by what is stored, and needs no chart or values.
func (e *Engine) PlanUninstall(ctx context.Context, release *v1.HelmRelease, provided Provided) (*Plan, error) {
	return e.plan(ctx, release, helmrelease.Installed(release), func(p *planner) error {
		p.stateChanged = false
		p.result.provides = provided
		switch open := p.stored.State.Operation; {
		case release.Spec.DeletionPolicy == v1.DeletionOrphan:
			p.result.Reason = "spec.deletionPolicy is Orphan, so the release stays"
			return nil
		case len(p.stored.Headers) == 0 && !p.stored.HasState():
			p.result.Reason = "it is not installed"
			return nil
		case open != nil && open.Action == plan.ActionUninstall:
			p.adoptStoredNamespace()
			p.planResume()
			return nil
		}
		return p.planUninstall(ctx)
	})
}

// adoptStoredNamespace goes by the namespace that the release was installed into, whatever is declared now.
func (p *planner) adoptStoredNamespace() {
	if p.stored.Latest != nil {
		p.owner.Namespace = p.stored.Latest.Namespace
		p.result.TargetNamespace = p.stored.Latest.Namespace
	}
}

func (p *planner) planUninstall(ctx context.Context) error {
	p.adoptStoredNamespace()
	contents := &manifest.Contents{}
	if p.stored.Latest != nil {
		contents = p.stored.Latest.Contents
	}
	p.perform(p.newOperation(plan.ActionUninstall, p.result.BaseRevision), contents)
	p.result.Revision = 0
	objects := p.newObjectPlanner(target{contents: contents})
	// A namespace that is being deleted admits no hook, and waiting for one would only hold it up.
	namespace, _, err := p.client.Find(ctx, manifest.ID{Kind: "Namespace", Name: p.owner.Namespace}, "v1")
	if ending := err == nil && (namespace == nil || namespace.GetDeletionTimestamp() != nil); ending {
		objects.endingNamespace = p.owner.Namespace
	} else if err := objects.planHooks(ctx); err != nil {
		return err
	}
	if err := objects.planDeletes(ctx, func(manifest.ID) bool { return true }); err != nil {
		return err
	}
	for _, target := range p.state.Operation.Deletes {
		p.result.provides.deleted = append(slices.Clip(p.result.provides.deleted), target.ID)
	}
	if err := objects.planBackup(ctx); err != nil {
		return err
	}
	if err := objects.planKeep(ctx); err != nil {
		return err
	}
	return objects.check(ctx)
}
