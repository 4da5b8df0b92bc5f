package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// rightsCollector is what a release needs from its install to its uninstall.
type rightsCollector struct {
	*planner
	required, diagnosis preflight.Rights
	// declared is the life of the declared chart and values, and first their first render.
	declared preflight.Operation
	first    target
}

// RBAC works out the least rights that an account in the HelmRelease's namespace needs for the release.
// It reads as the caller, whatever account the spec names.
func (e *Engine) RBAC(ctx context.Context, in *Inputs, account string) (*RBAC, error) {
	e, _ = e.AsCaller(in.Release)
	release := in.Release.DeepCopy()
	release.Spec.ServiceAccountName = ""
	p, err := e.newPlanner(ctx, release, helmrelease.Declared(release))
	if err != nil {
		return nil, err
	}
	l := &rightsCollector{planner: p, required: preflight.Rights{}, diagnosis: preflight.Rights{}}
	var notes []plan.Finding
	if p.unreadable != nil {
		notes = append(notes, finding.Unchecked(finding.PolicyUnknown, "",
			"the release's records may not be read, so objects that only its earlier revisions have are not covered"))
	}
	p.unreadable = nil
	p.collectForbidden = true
	p.secrets.Add(in.Layers.Secrets...)
	if err := l.addDeclared(ctx, in); err != nil {
		return nil, err
	}
	if p.unreadable != nil {
		notes = append(notes, finding.Unchecked(finding.PolicyUnknown, "",
			"a lookup of the chart's may not be made and was taken to find nothing, so the real objects may differ"))
	}
	if release.Spec.KubeConfig == nil {
		l.required.Add(e.referenceNeeds(release)...)
	}
	if err := l.addStored(ctx); err != nil {
		return nil, err
	}
	checker := preflight.Checker{Operation: l.declared, Caller: p.client, APIs: p.apis, Secrets: p.secrets}
	uses, doubts, err := checker.LeastSCCs(ctx)
	if err != nil {
		return nil, err
	}
	result, err := l.objects(ctx, account, uses)
	if err != nil {
		return nil, err
	}
	result.Findings = finding.Arrange(slices.Concat(notes, doubts, l.unserved()), nil)
	return result, nil
}

// addDeclared renders an install and two upgrades. Between them they show which names the chart makes up.
func (l *rightsCollector) addDeclared(ctx context.Context, in *Inputs) error {
	job := newRenderJob(in, render.Release{Revision: 1})
	first, _, err := l.renderTarget(ctx, in, job, l.lookup)
	if err != nil {
		return err
	}
	l.first = first
	installing := l.rightsFor(l.first, true)
	second, err := l.upgradeRights(ctx, in, job, 2)
	if err != nil {
		return err
	}
	third, err := l.upgradeRights(ctx, in, job, 3)
	if err != nil {
		return err
	}
	l.required = preflight.Stable(installing, preflight.Stable(second, third))
	l.required.Add(preflight.RecordNeeds(l.store.Namespace, "get", "list", "create", "update", "delete")...)
	return nil
}

// upgradeRights renders a later revision, at a time that differs from the others' in every field.
func (l *rightsCollector) upgradeRights(ctx context.Context, in *Inputs, job renderjob.Job, revision int) (preflight.Rights, error) {
	l.lookups = nil
	for range revision - 1 {
		job.Input.Now = job.Input.Now.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
	}
	job.Input.Release.Revision = revision
	job.Input.Release.IsUpgrade = true
	later, _, err := l.renderTarget(ctx, in, job, l.lookupAfterInstall)
	if err != nil && !ExceedsLimit(err) {
		// Some charts refuse an upgrade unless they are given what the install generated.
		job.Input.Release.IsUpgrade = false
		later, _, err = l.renderTarget(ctx, in, job, l.lookupAfterInstall)
	}
	if err != nil {
		return nil, err
	}
	return l.rightsFor(later, true), nil
}

// lookupAfterInstall answers as if the first render had been installed.
func (l *rightsCollector) lookupAfterInstall([]manifest.Definition) render.Lookup {
	live := l.lookup(manifest.Definitions(l.first.crdDirObjects))
	return func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
		found, err := live(ctx, apiVersion, kind, namespace, name)
		id := manifest.ID{Group: schema.FromAPIVersionAndKind(apiVersion, kind).Group, Kind: kind, Namespace: namespace, Name: name}
		if object, installed := l.first.contents.Find(id); installed && len(found) == 0 {
			return object.DeepCopy().Object, nil
		}
		return found, err
	}
}

// addStored covers the kept revisions, which an upgrade prunes and a rollback brings back.
func (l *rightsCollector) addStored(ctx context.Context) error {
	l.lookups = nil
	for _, header := range l.stored.Headers {
		stored, err := l.stored.Revision(ctx, header)
		if err != nil {
			return err
		}
		maps.Copy(l.required, l.rightsFor(target{contents: stored.Contents}, false))
	}
	for _, id := range l.stored.State.PruneCandidates {
		l.required.Add(resourceNames{apis: l.apis}.needs(id, "get", "delete")...)
	}
	return nil
}

// rightsFor returns the rights for every operation on a revision, and for the lookups made so far.
func (l *rightsCollector) rightsFor(t target, declared bool) preflight.Rights {
	names := newResourceNames(l.apis, t)
	rights := preflight.Rights{}
	rights.Add(l.lookupNeeds(names)...)
	actions := []plan.Action{plan.ActionRollback, plan.ActionUninstall}
	if declared {
		actions = append(actions, plan.ActionInstall, plan.ActionUpgrade)
	}
	for _, action := range actions {
		operation := l.operationOn(names, t, action)
		maps.Copy(rights, operation.Rights())
		maps.Copy(l.diagnosis, operation.DiagnosisRights())
		if declared {
			l.declared.Steps = append(l.declared.Steps, operation.Steps...)
		}
	}
	return rights
}

// operationOn describes an action at its most demanding: all is created, and every hook is cleaned up.
func (l *rightsCollector) operationOn(names resourceNames, t target, action plan.Action) preflight.Operation {
	var operation preflight.Operation
	hooks := func(event helm.HookEvent, stage preflight.Stage) {
		for _, index := range t.contents.HooksFor(event) {
			hook := &t.contents.Hooks[index]
			step := names.hookStep(hook, stage)
			step.Deletes = hook.DeletedOn(helm.HookSucceeded) || (hook.ID().Runs() && hook.DeletedOn(helm.HookFailed)) ||
				(!step.Posted && hook.DeletedOn(helm.HookBeforeHookCreation))
			if l.runsHooks() || event == helm.HookTest {
				operation.Steps = append(operation.Steps, step)
			}
		}
	}
	for _, object := range t.crdDirObjects {
		if action == plan.ActionInstall && l.release.Spec.CRDs != v1.CRDsSkip {
			operation.Steps = append(operation.Steps, names.step(object, preflight.StageFoundations))
		}
	}
	pre, post := storage.HookEvents(action)
	hooks(pre, preflight.StagePreHooks)
	for _, object := range t.contents.Objects {
		if action != plan.ActionUninstall {
			step := names.step(object, preflight.StageObjects)
			step.Deletes = l.mayRecreate(object)
			operation.Steps = append(operation.Steps, step)
		} else if !manifest.Kept(object.Unstructured) {
			operation.Needs = append(operation.Needs, names.needs(object.ID(), "delete")...)
		}
	}
	hooks(post, preflight.StagePostHooks)
	if l.runsTests(action) {
		hooks(helm.HookTest, preflight.StageTests)
	}
	operation.Needs = append(operation.Needs, l.crdNeeds(names, operation.Steps)...)
	return operation
}

// mayRecreate reports whether spec.recreate selects an object. A faulty selector is the plan's to report.
func (l *rightsCollector) mayRecreate(object manifest.Object) bool {
	for _, selector := range l.release.Spec.Recreate {
		if matches, err := patch.Matches(&selector, object.Unstructured); matches && err == nil {
			return true
		}
	}
	return false
}

// crdNeeds covers the objects of the CRDs that the steps may change, which are backed up and checked for loss first.
func (l *rightsCollector) crdNeeds(names resourceNames, steps []preflight.Step) []preflight.Need {
	var needs []preflight.Need
	for _, step := range steps {
		if step.ID().IsCRD() && (step.Stage != preflight.StageFoundations || l.release.Spec.CRDs != v1.CRDsCreate) {
			kind := manifest.DefinitionOf(step.Unstructured).Kind
			needs = append(needs, names.needs(manifest.ID{Group: kind.Group, Kind: kind.Kind}, "list")...)
		}
	}
	return needs
}

// unserved warns of kinds whose resource and scope had to be guessed.
func (l *rightsCollector) unserved() []plan.Finding {
	var findings []plan.Finding
	planned := newResourceNames(l.apis, l.first).planned
	for _, step := range l.declared.Steps {
		kind := step.ID().GroupKind()
		if l.apis.PreferredVersion(kind) == "" && !slices.ContainsFunc(planned, func(d manifest.Definition) bool { return d.Kind == kind }) {
			findings = append(findings, finding.Warning(finding.APINotServed, "",
				"the cluster does not serve "+kind.String()+", so it was taken to be the namespaced resource "+step.Resource.String(),
				"Install its CRD, and run this command again."))
		}
	}
	return findings
}
