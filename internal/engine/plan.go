package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/state"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// BusyHelm is [Plan.Busy] for a pending revision that skeg did not make.
const BusyHelm = "helm"

// Plan is what would be done to one release, and what was seen of it on the way.
type Plan struct {
	plan.Release
	Digest   string
	Identity helmrelease.Identity
	// Notes is the chart's NOTES.txt for a new revision, with secrets hidden.
	Notes string
	// Resumes says that the plan is to finish an operation that has begun.
	Resumes bool
	// Undoes is set for a rollback that the failure policy calls for. It is the first cause of the failure.
	Undoes string
	// Busy says who is working on the release now, if anyone is. The plan cannot be applied, but a later one may.
	Busy string
	// Stored is what the plan was made from.
	Stored storage.Snapshot
	// Objects are those of the revision that stands once the plan is applied.
	Objects []manifest.Object
	// DriftReport is set when the release needs no new revision.
	DriftReport *DriftReport

	// Managed names the HelmRelease through which an operator manages the release, if that bars the apply.
	Managed *storage.Manager

	provides      Provided
	work          *execute.Work
	writer        *cluster.Client
	foreignOwners foreignOwners
}

// DriftReport is how a settled release's objects are doing.
type DriftReport struct {
	// Full says that every object was looked at.
	Full bool
	// Uncompared says that some objects could not be compared with a manifest, so an empty Drift does not mean that there is none.
	Uncompared bool
	// Unready lists the objects that are not Ready.
	Unready []health.Result
	// Drift describes each difference from the manifest that the plan does not repair.
	Drift []plan.Finding
	// Attention lists the objects that are worth another look even if they do not change.
	Attention []manifest.ID
}

// Writes reports whether applying the plan writes anything, be it only skeg's own state.
func (p *Plan) Writes() bool { return p.work != nil }

// Refusal says why the plan cannot be applied, or returns nil.
func (p *Plan) Refusal() error {
	switch {
	case p.Blocked():
		return ErrBlocked
	case p.Managed != nil && p.work != nil:
		return fmt.Errorf("%w through the HelmRelease %s; change that resource, or run `skeg suspend %s -n %s` first",
			ErrManaged, p.Managed, p.Managed.Name, p.Managed.Namespace)
	}
	return nil
}

// PlanOptions adjust a plan.
type PlanOptions struct {
	// Force makes a revision even if nothing changed.
	Force bool
	// Rotate picks held values to replace.
	Rotate *stablevalues.Selection
	// Await, if set, is asked before a new revision is planned. Its error is returned as it is.
	Await func(context.Context) error
	// Provided is what the plans of the release's dependencies bring.
	Provided Provided
	// Only limits the drift check of a settled release to some of its objects. Nil means all.
	Only func(manifest.ID) bool
}

// Plan names the release's state from what is stored, and plans the one operation that the state calls for.
func (e *Engine) Plan(ctx context.Context, in *Inputs, options PlanOptions) (*Plan, error) {
	return e.plan(ctx, in.Release, helmrelease.Declared(in.Release), func(p *planner) error {
		p.findings = append(p.findings, in.findings...)
		if options.Rotate != nil && !in.inFile {
			// The operator would render the same, so it has nothing to undo.
			p.result.Managed = nil
		}
		if p.stored.Latest != nil && p.stored.Latest.Namespace != p.result.TargetNamespace {
			p.block(finding.IdentityChanged, fmt.Sprintf("the release is installed in namespace %s, not %s", p.stored.Latest.Namespace,
				p.result.TargetNamespace),
				"Restore spec.targetNamespace. To move a release, delete it and declare it anew.")
			return nil
		}
		p.result.provides = options.Provided
		return p.decide(ctx, in, options)
	})
}

// plan loads what is stored, stops if the release is someone else's or in someone else's hands, and otherwise decides.
func (e *Engine) plan(ctx context.Context, release *v1.HelmRelease, identity helmrelease.Identity, decide func(*planner) error) (*Plan, error) {
	p, err := e.newPlanner(ctx, release, identity)
	if err != nil {
		return nil, err
	}
	if err := p.checkManager(ctx); err != nil {
		return nil, err
	}
	p.checkHelm()
	if !p.blocked() {
		if err := decide(p); err != nil {
			return nil, err
		}
		if err := p.checkForeignOwners(ctx); err != nil {
			return nil, err
		}
	}
	if p.unreadable != nil && (!p.blocked() || slices.Contains(helmrelease.AllowedFindings(release.Spec), finding.Forbidden)) {
		return nil, p.unreadable
	}
	p.checkLock()
	return p.finish(), nil
}

// checkLock passes over a lock that looks abandoned if there is nothing to write: no plan would ever come to clear it.
func (p *planner) checkLock() {
	idle := p.result.work == nil && !p.stateChanged && !p.blocked()
	if p.stored.Holder == "" || p.result.Busy != "" || (idle && p.stored.HolderSilent) {
		return
	}
	p.result.Busy = "skeg " + p.stored.Holder
	p.findings = append(p.findings, finding.Warning(finding.ReleaseBusy, "", p.result.Busy+" is working on the release",
		"Wait for it. The lock of a process that died is taken over after 15 s."))
}

func (p *planner) checkHelm() {
	until := state.HelmBusyUntil(p.stored, helmrelease.Timeout(p.release), p.engine.options.Continuous)
	if time.Now().Before(until) {
		latest := p.stored.Latest
		p.result.Busy = BusyHelm
		p.block(finding.ReleaseBusy, fmt.Sprintf("revision %d is %s, so helm may still be working on it", latest.Revision, latest.Status),
			"Wait for it. From "+until.UTC().Format(time.RFC3339)+" skeg marks that revision failed and continues.")
	}
}
