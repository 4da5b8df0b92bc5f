package engine

import (
	"context"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

// planner makes one plan.
type planner struct {
	engine *Engine
	// client reads as the release's service account, if it has one.
	client  *cluster.Client
	store   storage.Store
	apis    *cluster.APIs
	release *v1.HelmRelease
	owner   manifest.Release
	secrets *redact.Redactor

	stored *storage.Release
	// held are the generated values that the plan starts from: the stored ones, or those that an uninstall kept.
	held stablevalues.Table
	// unreadable is set when the records or a lookup may not be read. Planning then goes on as if there were none,
	// only to name every other missing permission too.
	unreadable error
	// collectForbidden says that the checks will follow, so that a refused lookup need not end the plan.
	collectForbidden bool
	// mayStartEmpty says that a person asked for this very operation, so a deleted volume claim may be made anew.
	mayStartEmpty bool
	// lookups lists what templates asked of the cluster.
	lookups []lookupRequest
	// readBack are the edited keys that a drift check found the chart to read back.
	readBack []manifest.DataKey
	// storesSecrets says that an uninstall creates Secrets.
	storesSecrets bool
	// state is what the plan will store.
	state storage.State
	// stateChanged says that state must be stored even if nothing else is done.
	stateChanged bool

	result   *Plan
	findings []plan.Finding
	// digestInputs is what the digest covers beyond the public plan: the objects themselves, secrets included.
	digestInputs []any
}

func (e *Engine) newPlanner(ctx context.Context, release *v1.HelmRelease, identity helmrelease.Identity) (*planner, error) {
	found, err := e.load(ctx, release, identity)
	if err != nil {
		return nil, err
	}
	p := &planner{
		engine: found.engine, client: found.clients.Reader, apis: found.apis, store: storeOf(identity, found.clients.Reader),
		release: release, owner: identity.Owner(), secrets: &redact.Redactor{}, stored: found.stored, unreadable: found.unreadable,
	}
	snapshot := found.stored.Snapshot
	last, _ := snapshot.Last()
	p.held = snapshot.State.Held
	p.state = p.stored.State
	p.result = &Plan{Identity: identity, writer: found.clients.Writer, Stored: snapshot, Release: plan.Release{
		Name: release.Name, Namespace: release.Namespace, Action: plan.ActionNone,
		ReleaseName: identity.ReleaseName, TargetNamespace: identity.TargetNamespace,
		BaseRevision: last.Revision, Revision: last.Revision, Changes: []plan.Change{},
	}}
	if p.stored.Latest != nil {
		p.result.Chart = p.stored.Latest.Chart
		p.result.Version = p.stored.Latest.Version
		p.result.Objects = p.stored.Latest.Contents.Objects
	}
	p.storedSecrets().Learn(p.secrets)
	return p, nil
}

func (p *planner) block(code, message, remedy string) {
	p.findings = append(p.findings, finding.Error(code, "", message, remedy))
}

func (p *planner) blocked() bool { return plan.Release{Findings: p.findings}.Blocked() }

// perform makes the plan one that runs an operation on the given objects, and returns its work.
func (p *planner) perform(operation *storage.Operation, contents *manifest.Contents) *execute.Work {
	p.state.Operation = operation
	if operation != nil {
		p.result.Action = operation.Action
	}
	p.result.work = &execute.Work{
		Release: p.owner, StorageNamespace: p.store.Namespace, Base: p.stored.Snapshot, Contents: contents,
		Timeout: helmrelease.Timeout(p.release), Wait: p.release.Spec.Wait != v1.WaitNone, MaxHistory: helmrelease.MaxHistory(p.release.Spec),
		Secrets: p.secrets, HealthChecks: p.release.Spec.HealthChecks, Logs: !p.engine.options.OmitLogs,
		Rules: p.engine.options.Limits.rules(p.release),
	}
	// An uninstall saves what is to outlive it when it begins.
	if operation != nil && operation.Action != plan.ActionUninstall {
		p.result.work.SaveSecret = p.secretSaver().save
	}
	return p.result.work
}

// newOperation starts an operation that takes the place of any open one.
func (p *planner) newOperation(action plan.Action, revision int) *storage.Operation {
	return &storage.Operation{Action: action, Revision: revision, Adopt: p.release.Spec.Adopt, Drain: p.stored.RunningHook()}
}

func (p *planner) finish() *Plan {
	result := p.result
	if result.work == nil && p.stateChanged && p.stored.State.Operation == nil {
		p.perform(nil, nil)
	}
	if result.work != nil {
		result.work.State = p.state
	}
	result.Findings = finding.Arrange(p.findings, helmrelease.AllowedFindings(p.release.Spec))
	result.Digest = p.digest()
	p.hideInResult()
	return result
}
