package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// runHooks runs an event's hooks one after another, and then deletes those that ask for it.
func (r *Run) runHooks(ctx context.Context, event helm.HookEvent) error {
	runs := r.hookRuns(event)
	for _, run := range runs {
		if run.Phase == helm.HookPhaseSucceeded {
			continue
		}
		if err := r.runHook(ctx, run); err != nil {
			return fmt.Errorf("%s hook %w", event, err)
		}
	}
	var deleted []storage.Target
	for _, run := range slices.Backward(runs) {
		if err := r.tidyHook(ctx, run, helm.HookSucceeded); err != nil {
			return fmt.Errorf("%s hook %w", event, err)
		}
		if r.hookOf(run).DeletedOn(helm.HookSucceeded) {
			deleted = append(deleted, run.Target)
		}
	}
	return r.awaitGone(ctx, deleted)
}

func (r *Run) hookRuns(event helm.HookEvent) []*storage.HookRun {
	var runs []*storage.HookRun
	for i := range r.operation.Hooks {
		if r.operation.Hooks[i].Event == event {
			runs = append(runs, &r.operation.Hooks[i])
		}
	}
	return runs
}

func (r *Run) hookOf(run *storage.HookRun) manifest.Hook { return r.work.Contents.Hooks[run.Hook] }

func (r *Run) runHook(ctx context.Context, run *storage.HookRun) error {
	if run.UID == "" {
		if err := r.startHook(ctx, run); err != nil {
			return fmt.Errorf("%s: %w", run.ID, err)
		}
	}
	if err := r.awaitHook(ctx, run); err != nil {
		return err
	}
	run.Phase = helm.HookPhaseSucceeded
	run.Completed = time.Now()
	r.moved()
	if err := r.save(ctx); err != nil {
		return err
	}
	r.progress(Event{Verb: "succeeded", Object: run.ID, Hook: run.Event, Logs: r.wantedLogs(ctx, run)})
	return nil
}

// wantedLogs follows helm.sh/hook-output-log-policy for a hook that has succeeded. A failed one's log is shown unasked.
func (r *Run) wantedLogs(ctx context.Context, run *storage.HookRun) []health.Log {
	if !r.work.Logs || !run.Runs() || !slices.Contains(r.hookOf(run).Spec.OutputLogPolicies, helm.HookOutputOnSucceeded) {
		return nil
	}
	live, _, _ := r.find(ctx, run.Target)
	if live == nil {
		return nil
	}
	return r.examiner().FinalLogs(ctx, live)
}

// startHook clears the way and creates the object. A Job or Pod is marked as running first, so that after
// a crash an object with its name is known to be this run's, and is awaited instead of being run twice.
func (r *Run) startHook(ctx context.Context, run *storage.HookRun) error {
	hook := r.hookOf(run)
	resource, err := r.client.Discovery.Resource(ctx, hook.GroupVersionKind())
	if err != nil {
		return err
	}
	if err := r.own(ctx); err != nil {
		return err
	}
	live, err := r.clearWay(ctx, resource, run)
	if err != nil {
		return err
	}
	if run.Phase == "" {
		run.Phase = helm.HookPhaseRunning
		run.Started = time.Now()
		r.moved()
		if run.Runs() {
			if err := r.save(ctx); err != nil {
				return err
			}
		}
	}
	if live == nil || !run.Runs() {
		if live, err = r.createHook(ctx, resource, hook, live); err != nil {
			return r.answer(hook.Object, err)
		}
	}
	run.Name = live.GetName()
	run.UID = live.GetUID()
	r.unsaved = true
	if run.Runs() {
		r.progress(Event{Verb: "running", Object: run.ID, Hook: run.Event})
	}
	return nil
}

// clearWay deletes what is left of an earlier run if the hook asks for that, and returns what remains.
func (r *Run) clearWay(ctx context.Context, resource cluster.Resource, run *storage.HookRun) (*unstructured.Unstructured, error) {
	if run.Name == "" {
		return nil, nil
	}
	live, err := r.client.Get(ctx, resource, run.ID)
	if err != nil || live == nil {
		return nil, err
	}
	if !r.work.Release.MayReplaceHook(r.operation.Adopt, live) {
		return nil, &Failure{Message: "an object with its name belongs to " + cmp.Or(manifest.Owner(live), "no release") + "; skeg left it alone"}
	}
	// A Secret whose placeholders were filled is applied in place, so that they stay.
	replaced := r.hookOf(run).DeletedOn(helm.HookBeforeHookCreation) && diff.FilledKeys(r.hookOf(run).Unstructured, live) == nil
	if live.GetDeletionTimestamp() == nil && run.Phase == "" && replaced {
		if err := r.saveSecret(ctx, live, nil); err != nil {
			return nil, err
		}
		if err := r.client.Delete(ctx, resource, live); err != nil {
			return nil, r.work.Secrets.Error(err)
		}
		if live, err = r.client.Get(ctx, resource, run.ID); err != nil || live == nil {
			return nil, err
		}
		return nil, &pending{message: "an earlier run's object is " + health.Terminating(live)}
	}
	if live.GetDeletionTimestamp() != nil {
		r.finishDeletion(ctx, resource, live)
		return nil, &pending{message: "an earlier run's object is " + health.Terminating(live)}
	}
	return live, nil
}

// createHook leaves out a Job's time to live. With it, the Job could vanish before its outcome was seen.
func (r *Run) createHook(
	ctx context.Context, resource cluster.Resource, hook manifest.Hook, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	ctx, done := r.unhurried(ctx)
	defer done()
	object := hook.DeepCopy()
	if hook.ID().IsJob() {
		unstructured.RemoveNestedField(object.Object, "spec", "ttlSecondsAfterFinished")
	}
	if object.GetName() == "" {
		return r.client.Create(ctx, resource, object, cluster.ForReal)
	}
	if live != nil {
		object, _ = diff.IgnoreFields(object, live, diff.FilledKeys(object, live))
		if err := r.saveSecret(ctx, live, object); err != nil {
			return nil, err
		}
		if _, err := r.takeOverClientSide(ctx, resource, live); err != nil {
			return nil, err
		}
		object.SetUID(live.GetUID())
	}
	return r.client.Apply(ctx, resource, object, cluster.ForReal)
}

func (r *Run) awaitHook(ctx context.Context, run *storage.HookRun) error {
	if run.IsCRD() {
		return r.awaitEstablished(ctx, []string{run.Name})
	}
	if !run.Runs() {
		return nil
	}
	live, _, err := r.find(ctx, run.Target)
	if err != nil {
		return err
	}
	if live == nil {
		return &Failure{Message: run.String() + " was deleted before its outcome was seen"}
	}
	return outstanding([]health.Result{r.examiner().Explain(ctx, health.Outcome(live), live)})
}

// tidyHook deletes a hook that has ended if its policy says so, and otherwise gives a Job its time to live.
func (r *Run) tidyHook(ctx context.Context, run *storage.HookRun, outcome helm.HookDeletePolicy) error {
	hook := r.hookOf(run)
	ttl, hasTTL, _ := unstructured.NestedInt64(hook.Object.Object, "spec", "ttlSecondsAfterFinished")
	if expires := hasTTL && run.IsJob(); run.UID == "" || (!hook.DeletedOn(outcome) && !expires) {
		return nil
	}
	live, resource, err := r.find(ctx, run.Target)
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil {
		return err
	}
	if err := r.own(ctx); err != nil {
		return err
	}
	if hook.DeletedOn(outcome) {
		err = r.client.Delete(ctx, resource, live)
	} else {
		expiring := live.DeepCopy()
		if err = unstructured.SetNestedField(expiring.Object, ttl, "spec", "ttlSecondsAfterFinished"); err == nil {
			_, err = r.client.Edit(ctx, resource, live, expiring, cluster.ForReal)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: clean up: %w", run.ID, r.work.Secrets.Error(err))
	}
	return nil
}

func (r *Run) failRunningHook(unfinished bool) {
	r.state.Overdue = nil
	for i := range r.operation.Hooks {
		if run := &r.operation.Hooks[i]; run.Phase == helm.HookPhaseRunning {
			if unfinished && run.Runs() && run.UID != "" {
				r.state.Overdue = new(*run)
			}
			run.Phase = helm.HookPhaseFailed
			run.Completed = time.Now()
		}
	}
}

// tidyFailedHooks applies the delete policies of the event in which a hook failed, the failed one first.
func (r *Run) tidyFailedHooks(ctx context.Context) error {
	at := slices.IndexFunc(r.operation.Hooks, func(run storage.HookRun) bool { return run.Phase == helm.HookPhaseFailed })
	if at < 0 {
		return nil
	}
	failed := &r.operation.Hooks[at]
	errs := []error{r.tidyHook(ctx, failed, helm.HookFailed)}
	for _, run := range r.hookRuns(failed.Event) {
		if run.Phase == helm.HookPhaseSucceeded {
			errs = append(errs, r.tidyHook(ctx, run, helm.HookSucceeded))
		}
	}
	return errors.Join(errs...)
}
