package status

import (
	"context"

	helm "helm.sh/helm/v4/pkg/release/v1"

	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Tree is a Status with what lies beneath it.
type Tree struct {
	Status

	// Parts are the pods and claims of each object that has any.
	Parts map[manifest.ID][]health.Part
	// Hooks are those of the latest revision.
	Hooks []Hook

	examiner health.Examiner
}

// Hook is how a hook's last run went.
type Hook struct {
	// Result has a message where the Job or Pod of a hook that has not succeeded is still there.
	health.Result

	Events []helm.HookEvent
	// Phase is empty for a hook that has not run in this revision.
	Phase helm.HookPhase
}

// Tree reads what Status does, and also pods, claims and hooks.
func (r *Reader) Tree(ctx context.Context) (*Tree, error) {
	status, observations, err := r.status(ctx)
	if err != nil {
		return nil, err
	}
	examiner := health.Examiner{
		Client: r.source.Client, Secrets: r.secrets, Patience: helmrelease.Timeout(r.source.Resource), Logs: r.source.Logs,
	}
	tree := &Tree{Status: *status, Parts: map[manifest.ID][]health.Part{}, examiner: examiner}
	parts, err := cluster.Each(ctx, observations, func(seen Observation) ([]health.Part, error) {
		return examiner.Parts(ctx, seen.Live), nil
	})
	if err != nil || r.source.Stored.Latest == nil {
		return tree, err
	}
	for i, seen := range observations {
		tree.Parts[seen.ID] = r.hideInParts(parts[i])
	}
	tree.Hooks, err = cluster.Each(ctx, r.lastHookRuns(), func(hook Hook) (Hook, error) {
		if hook.Object.Runs() && hook.Object.Name != "" && (hook.Phase == helm.HookPhaseRunning || hook.Phase == helm.HookPhaseFailed) {
			// Diagnosis is optional, so a read that fails only leaves out the cause.
			if live, _, _ := r.source.Client.Find(ctx, hook.Object, ""); live != nil {
				hook.Result = examiner.Explain(ctx, health.Outcome(live), live)
			}
		}
		hook.Result = hook.HidingNames(r.secrets)
		return hook, nil
	})
	return tree, err
}

// lastHookRuns goes by the open operation where there is one, since the record learns of the runs at its end.
func (r *Reader) lastHookRuns() []Hook {
	hooks := make([]Hook, len(r.source.Stored.Latest.Contents.Hooks))
	for i, hook := range r.source.Stored.Latest.Contents.Hooks {
		hooks[i] = Hook{Result: health.Result{Object: hook.ID()}, Events: hook.Spec.Events}
		if phase := hook.Spec.LastRun.Phase; phase != helm.HookPhaseUnknown {
			hooks[i].Phase = phase
		}
	}
	if open := r.source.Stored.State.Operation; open != nil && open.Revision == r.source.Stored.Latest.Revision {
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

// hideInParts hides names in a workload's pods and their claims.
func (r *Reader) hideInParts(parts []health.Part) []health.Part {
	for i, part := range parts {
		parts[i].Result = part.HidingNames(r.secrets)
		parts[i].Parts = r.hideInParts(part.Parts)
	}
	return parts
}
