package engine

import (
	"context"
	"slices"

	helm "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Status is what is there of a release.
type Status struct {
	Identity helmrelease.Identity
	Stored   storage.Snapshot
	// Latest is nil when the release is not installed.
	Latest *v1.Revision
	// Objects has a verdict on each object of the revision that stands.
	Objects []health.Result
	// Held lists the generated values.
	Held []stablevalues.Entry
}

// Tree is a Status with what lies beneath it.
type Tree struct {
	Status

	// Parts are the pods and claims of each object that has any.
	Parts map[manifest.ID][]health.Part
	// Hooks are those of the latest revision.
	Hooks []HookStatus

	examiner health.Examiner
}

// HookStatus is how a hook's last run went.
type HookStatus struct {
	// Result has a message where the Job or Pod of a hook that has not succeeded is still there.
	health.Result

	Events []helm.HookEvent
	// Phase is empty for a hook that has not run in this revision.
	Phase helm.HookPhase
}

// Status reads a release's latest revision and the health of its objects.
func (e *Engine) Status(ctx context.Context, release *v1.HelmRelease) (*Status, error) {
	p, err := e.readStored(ctx, release)
	if err != nil {
		return nil, err
	}
	status, _, err := p.status(ctx)
	return status, err
}

func (p *planner) status(ctx context.Context) (*Status, []inspection, error) {
	status := &Status{Identity: p.result.Identity, Stored: p.stored.Snapshot, Held: p.held.Entries()}
	for _, entry := range status.Held {
		for i, to := range entry.Destinations {
			entry.Destinations[i].Name = p.secrets.Name(to.Name)
		}
	}
	if p.stored.Latest == nil {
		return status, nil, nil
	}
	status.Identity.TargetNamespace = p.stored.Latest.Namespace
	status.Latest = new(p.entry(p.stored.Latest))
	o := p.newObjectPlanner(target{contents: p.stored.Live().Contents})
	inspections, err := cluster.Each(ctx, o.target.contents.Objects, func(object manifest.Object) (inspection, error) {
		return o.inspect(ctx, object, v1.DriftIgnore)
	})
	for _, seen := range inspections {
		status.Objects = append(status.Objects, seen.verdict.HidingNames(p.secrets))
	}
	return status, inspections, err
}

// Tree reads what Status does, and also pods, claims and hooks.
func (e *Engine) Tree(ctx context.Context, release *v1.HelmRelease) (*Tree, error) {
	p, err := e.readStored(ctx, release)
	if err != nil {
		return nil, err
	}
	status, inspections, err := p.status(ctx)
	if err != nil {
		return nil, err
	}
	examiner := health.Examiner{Client: p.client, Secrets: p.secrets, Patience: helmrelease.Timeout(release), Logs: !e.options.OmitLogs}
	tree := &Tree{Status: *status, Parts: map[manifest.ID][]health.Part{}, examiner: examiner}
	parts, err := cluster.Each(ctx, inspections, func(seen inspection) ([]health.Part, error) { return examiner.Parts(ctx, seen.live), nil })
	if err != nil || p.stored.Latest == nil {
		return tree, err
	}
	for i, seen := range inspections {
		tree.Parts[seen.object.ID()] = p.hideInParts(parts[i])
	}
	tree.Hooks, err = cluster.Each(ctx, p.lastHookRuns(), func(hook HookStatus) (HookStatus, error) {
		if hook.Object.Runs() && hook.Object.Name != "" && (hook.Phase == helm.HookPhaseRunning || hook.Phase == helm.HookPhaseFailed) {
			// Like all diagnosis this is a courtesy, so a read that fails only leaves out the cause.
			if live, _, _ := p.client.Find(ctx, hook.Object, ""); live != nil {
				hook.Result = examiner.Explain(ctx, health.Outcome(live), live)
			}
		}
		hook.Result = hook.HidingNames(p.secrets)
		return hook, nil
	})
	return tree, err
}

// lastHookRuns goes by the open operation where there is one, since the record learns of the runs at its end.
func (p *planner) lastHookRuns() []HookStatus {
	hooks := make([]HookStatus, len(p.stored.Latest.Contents.Hooks))
	for i, hook := range p.stored.Latest.Contents.Hooks {
		hooks[i] = HookStatus{Result: health.Result{Object: hook.ID()}, Events: hook.Spec.Events}
		if phase := hook.Spec.LastRun.Phase; phase != helm.HookPhaseUnknown {
			hooks[i].Phase = phase
		}
	}
	if open := p.stored.State.Operation; open != nil && open.Revision == p.stored.Latest.Revision {
		for _, run := range open.Hooks {
			if run.Phase != "" && run.Hook < len(hooks) {
				hooks[run.Hook].Object = run.ID
				hooks[run.Hook].Phase = run.Phase
			}
		}
	}
	return hooks
}

// Logs returns the verdicts on what is broken or has failed, with the last log lines of the containers at fault.
func (t *Tree) Logs(ctx context.Context) []health.Result {
	var faults []health.Result
	for _, hook := range t.Hooks {
		if hook.Phase == helm.HookPhaseFailed || hook.State == health.Broken {
			faults = append(faults, hook.Result)
		}
	}
	for _, verdict := range t.Objects {
		if verdict.State.Unhealthy() {
			faults = append(faults, verdict)
		}
	}
	return t.examiner.AddLogs(ctx, faults)
}

// History lists up to limit revisions, newest first, or all of them if limit is 0.
// Entries in known save fetching their records.
func (e *Engine) History(ctx context.Context, release *v1.HelmRelease, limit int, known []v1.Revision) ([]v1.Revision, error) {
	p, err := e.readStored(ctx, release)
	if err != nil {
		return nil, err
	}
	headers := slices.Clone(p.stored.Headers)
	slices.Reverse(headers)
	if limit > 0 {
		headers = headers[:min(limit, len(headers))]
	}
	return cluster.Each(ctx, headers, func(header storage.Header) (v1.Revision, error) {
		for _, entry := range known {
			if entry.Revision == header.Revision && entry.Status == header.Status.String() && header.Revision != p.result.BaseRevision {
				return entry, nil
			}
		}
		if p.stored.Latest != nil && p.stored.Latest.Header == header {
			return p.entry(p.stored.Latest), nil
		}
		stored, err := p.stored.Summary(ctx, header)
		if err != nil {
			return v1.Revision{}, err
		}
		return p.entry(stored), nil
	})
}

func (p *planner) entry(stored *storage.Revision) v1.Revision {
	return v1.Revision{
		Revision: stored.Revision, Status: stored.Status.String(), Chart: stored.Chart, Version: stored.Version,
		Description: p.describe(stored), Updated: metav1.NewTime(stored.Info.LastDeployed).Rfc3339Copy(),
	}
}

func (e *Engine) readStored(ctx context.Context, release *v1.HelmRelease) (*planner, error) {
	p, err := e.newPlanner(ctx, release, helmrelease.Installed(release))
	if err != nil {
		return nil, err
	}
	return p, p.unreadable
}
