package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

func (p *planner) runsHooks() bool { return p.release.Spec.Hooks != v1.HooksSkip }

func (o *objectPlanner) preHookRuns() bool {
	pre, _ := storage.HookEvents(o.state.Operation.Action)
	return o.runsHooks() && slices.ContainsFunc(o.target.contents.Hooks, func(hook manifest.Hook) bool {
		return hook.ID().Runs() && slices.Contains(hook.Spec.Events, pre)
	})
}

func hookOf(event helm.HookEvent, op plan.Op, hook manifest.Hook) plan.Hook {
	return plan.Hook{
		Event: event.String(), Op: op, APIVersion: hook.GetAPIVersion(), Kind: hook.GetKind(),
		Namespace: hook.GetNamespace(), Name: cmp.Or(hook.GetName(), hook.GetGenerateName()), Weight: hook.Spec.Weight,
	}
}

// planHooks lists the hooks that the operation runs, and checks each as far as that can be done beforehand.
func (o *objectPlanner) planHooks(ctx context.Context) error {
	operation := o.state.Operation
	contents := o.target.contents
	pre, _ := storage.HookEvents(operation.Action)
	operation.IgnoreTestFailures = o.runsTests(operation.Action) && o.release.Spec.Test.IgnoreFailures
	for _, event := range o.hookEvents() {
		for _, index := range contents.HooksFor(event) {
			operation.Hooks = append(operation.Hooks, storage.HookRun{
				Hook: index, Event: event, Target: storage.Target{ID: contents.Hooks[index].ID()},
			})
		}
	}
	decisions, err := cluster.Each(ctx, operation.Hooks, func(run storage.HookRun) (decision, error) {
		return o.decideHook(ctx, contents.Hooks[run.Hook])
	})
	if err != nil {
		return err
	}
	// What ran earlier in the operation, a Job or the release's own controller, may install a hook's CRD.
	somethingRan := false
	for i, run := range operation.Hooks {
		if decisions[i].change.Op == plan.OpKeep {
			if first := slices.IndexFunc(operation.Hooks, func(other storage.HookRun) bool { return other.ID == run.ID }); first == i &&
				run.Event == o.stored.State.Overdue.Event {
				operation.Hooks[i].UID = decisions[i].write.UID
				operation.Hooks[i].Phase = helm.HookPhaseRunning
				operation.Hooks[i].Started = o.stored.State.Overdue.Started
			} else {
				decisions[i].change.Op = plan.OpRecreate
			}
		}
		for _, found := range decisions[i].findings {
			if found.Code == finding.APINotServed && (somethingRan || run.Event != pre) && o.apis.PreferredVersion(run.GroupKind()) == "" {
				found.Severity = plan.SeverityUnchecked
			}
			o.findings = append(o.findings, found)
		}
		somethingRan = somethingRan || run.Runs()
		o.result.Hooks = append(o.result.Hooks, hookOf(run.Event, decisions[i].change.Op, contents.Hooks[run.Hook]))
	}
	return nil
}

func (p *planner) runsTests(action plan.Action) bool {
	test := p.release.Spec.Test
	return test != nil && test.Enable && (action == plan.ActionInstall || action == plan.ActionUpgrade)
}

// hookEvents returns the events whose hooks the operation runs, in order.
func (o *objectPlanner) hookEvents() []helm.HookEvent {
	var events []helm.HookEvent
	action := o.state.Operation.Action
	pre, post := storage.HookEvents(action)
	if o.runsHooks() && !o.skipsPreHooks() {
		events = append(events, pre)
	}
	if o.runsHooks() {
		events = append(events, post)
	}
	if o.runsTests(action) {
		events = append(events, helm.HookTest)
	}
	return events
}

// skipsPreHooks spares an uninstall that got past its pre-delete hooks a second run, for which their account may be gone.
func (o *objectPlanner) skipsPreHooks() bool {
	return o.state.Operation.Action == plan.ActionUninstall && o.stored.Latest != nil && o.stored.State.PreDeleteDone == o.stored.Latest.UID
}

func (o *objectPlanner) decideHook(ctx context.Context, hook manifest.Hook) (decision, error) {
	d := creation(hook.Object)
	id := hook.ID()
	if id.Name == "" {
		err := o.tryCreate(ctx, &d, hook.Object)
		return d, err
	}
	live, resource, err := o.client.Find(ctx, id, hook.GroupVersionKind().Version)
	switch {
	case err != nil:
		err = o.refused(&d, hook.Object, err)
		return d, err
	case live == nil:
		err = o.tryCreate(ctx, &d, hook.Object)
		return d, err
	case !o.owner.MayReplaceHook(o.release.Spec.Adopt, live):
		d.findings = append(d.findings, preflight.Conflict(live))
		return d, nil
	case o.isOverdue(live):
		d.change.Op = plan.OpKeep
		d.write.UID = live.GetUID()
		return d, nil
	}
	// A claim that was made as such a hook is meant to be scratch space. One that only now becomes one holds data.
	if isEverDeleted(hook) && !wasMadeAs(hook, live) {
		if loss := o.dataGuard().Loss(ctx, live); loss != "" {
			d.findings = append(d.findings, finding.Error(finding.DataKept, id.String(),
				"it becomes a hook whose delete policy deletes it, and "+loss, consentRemedy(id)))
		}
	}
	if hook.DeletedOn(helm.HookBeforeHookCreation) && diff.FilledKeys(hook.Unstructured, live) == nil {
		d.change.Op = plan.OpRecreate
		err = o.tryForm(ctx, &d, resource, hook.Object, hook.Unstructured)
	} else {
		d.change.Op = plan.OpUpdate
		err = o.tryCreate(ctx, &d, hook.Object)
	}
	return d, err
}

func wasMadeAs(hook manifest.Hook, live *unstructured.Unstructured) bool {
	policies := live.GetAnnotations()[helm.HookDeleteAnnotation]
	return manifest.IsHook(live) && (!hook.DeletedOn(helm.HookSucceeded) || strings.Contains(policies, helm.HookSucceeded.String()))
}

// isOverdue recognises a hook that outlasted the last attempt at the same inputs and has not failed since.
// It may be a long migration, so the retry waits for it again instead of killing it.
func (o *objectPlanner) isOverdue(live *unstructured.Unstructured) bool {
	overdue := o.stored.State.Overdue
	last := o.stored.LatestInputs()
	next := o.state.Operation.Inputs
	sameInputs := last.FromDeclaration() && next != nil && last.InputsDigest == next.InputsDigest && last.Global == next.Global
	return sameInputs && overdue != nil && overdue.UID == live.GetUID() &&
		live.GetDeletionTimestamp() == nil && health.Outcome(live).State != health.Failed
}
