package engine

import (
	"context"
	"fmt"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/state"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// PlanLegacy is [Engine.Plan] by the old operator's rules: it looks at no object of a settled release,
// and a revision of another tool's stands for as long as it has the declared chart and values.
func (e *Engine) PlanLegacy(ctx context.Context, l Legacy, in *Inputs) (*Plan, error) {
	return e.plan(ctx, l.Release, helmrelease.Declared(l.Release), func(p *planner) error {
		p.findings = append(p.findings, in.findings...)
		if _, err := p.checkAntecedent(ctx, l.Old); err != nil || p.blocked() {
			return err
		}
		foreign := p.stored.Latest != nil && p.stored.LatestInputs() == nil
		if foreign && !in.storedOnly() {
			// Someone has stepped in, so earlier failures no longer count.
			p.state.Failures = nil
			if stands, err := p.inherit(ctx, l.Old, in); stands || err != nil {
				return err
			}
		}
		staged := *l.Release
		staged.Spec = l.Old.During(p.legacyStage(in), staged.Spec)
		if foreign {
			// This mode is what undoes a `helm upgrade`. A foreign revision's objects are never repaired.
			staged.Spec.Drift = &v1.Drift{Mode: v1.DriftRepair}
		}
		p.release = &staged
		return p.decide(ctx, in, PlanOptions{Only: func(manifest.ID) bool { return false }})
	})
}

func (p *planner) legacyStage(in *Inputs) fluxv1.Stage {
	current := p.classify(in, PlanOptions{})
	open := p.stored.State.Operation
	switch {
	case current.Kind == state.RollbackDue || current.Kind == state.RollingBack:
		return fluxv1.StageRollback
	case open != nil && open.Phase == storage.PhaseTest && (in.storedOnly() || open.Attempt == attempt(in)):
		return fluxv1.StageTest
	case p.stored.Deployed == nil:
		return fluxv1.StageInstall
	}
	return fluxv1.StageUpgrade
}

// PlanLegacyUninstall plans the removal of a deleted resource's release, if that is known to be the resource's own.
func (e *Engine) PlanLegacyUninstall(ctx context.Context, l Legacy) (*Plan, error) {
	return e.plan(ctx, l.Release, helmrelease.Declared(l.Release), func(p *planner) error {
		p.stateChanged = false
		ours, err := p.checkAntecedent(ctx, l.Old)
		switch open := p.stored.State.Operation; {
		case err != nil || !ours:
			return err
		case open != nil && open.Action == plan.ActionUninstall:
			p.planResume()
			return nil
		}
		return p.planUninstall(ctx)
	})
}

// checkAntecedent blocks the plan if the release's objects name another resource. Objects that name none are adopted.
func (p *planner) checkAntecedent(ctx context.Context, old *fluxv1.HelmRelease) (ours bool, err error) {
	if p.isManager() || p.stored.Latest == nil {
		return p.isManager(), nil
	}
	named, err := Antecedent(ctx, p.client, old.API(), p.stored.Live().Contents.Objects)
	if named != "" && named != old.Antecedent() {
		p.block(finding.ReleaseConflict, "the release appears to be managed by "+named, AntecedentRemedy(old))
	}
	return named == old.Antecedent(), err
}

// AntecedentRemedy says what to do about a release whose objects name another resource.
func AntecedentRemedy(old *fluxv1.HelmRelease) string {
	return fmt.Sprintf("Give this one another spec.releaseName. If the other is gone, annotate the release's objects with %s=%s.",
		old.API().AntecedentKey(), old.Antecedent())
}

// Antecedent returns the resource that the first live one of a release's objects names, or "".
func Antecedent(ctx context.Context, client *cluster.Client, api fluxv1.API, objects []manifest.Object) (string, error) {
	for _, object := range objects {
		live, _, err := client.Find(ctx, object.ID(), "")
		if err != nil {
			return "", fmt.Errorf("read %s: %w", object.ID(), err)
		}
		if live != nil {
			return live.GetAnnotations()[api.AntecedentKey()], nil
		}
	}
	return "", nil
}
