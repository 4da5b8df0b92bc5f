package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	helm "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// check runs the checks that need the whole operation, once every object has been decided.
func (o *objectPlanner) check(ctx context.Context) (err error) {
	names := newResourceNames(o.apis, o.target)
	names.planned = append(names.planned, o.result.provides.definitions...)
	checker := preflight.Checker{
		Operation: o.describe(names), Account: o.client, Caller: o.engine.Reader(), APIs: o.apis, Secrets: o.secrets,
		Actor: cmp.Or(o.engine.options.Actor, "you"), Runner: o.engine.options.Limits.runner(o.release),
	}
	if o.release.Spec.KubeConfig != nil {
		checker.Actor = "the user of spec.kubeConfig"
	}
	if account := o.engine.account(o.release); account != "" {
		checker.Actor = "ServiceAccount " + o.release.Namespace + "/" + account
		checker.Discreet = o.engine.options.ConfineAccounts
	}
	checker.Needs = append(checker.Needs, o.namespaceNeeds(ctx, names)...)
	o.findings = append(o.findings, o.unservedBehindRefusals(ctx, checker.Steps)...)
	o.findings, err = checker.Check(ctx, o.findings)
	return err
}

// unservedBehindRefusals reports the API versions that were never tried, because reading the object was forbidden.
func (o *objectPlanner) unservedBehindRefusals(ctx context.Context, steps []preflight.Step) []plan.Finding {
	var findings []plan.Finding
	for _, step := range steps {
		if !slices.ContainsFunc(o.findings, func(f plan.Finding) bool { return f.Code == finding.Forbidden && f.Object == step.ID().String() }) {
			continue
		}
		_, err := o.client.Discovery.Resource(ctx, step.GroupVersionKind())
		if notServed, ok := errors.AsType[*cluster.NotServedError](err); ok && !o.isComing(notServed) {
			findings = append(findings, preflight.NotServed(step.Object, notServed))
		}
	}
	return findings
}

// namespaceNeeds covers a namespace that spec.createNamespace would have made, had skeg been allowed to see that it is missing.
func (o *objectPlanner) namespaceNeeds(ctx context.Context, names resourceNames) []preflight.Need {
	if !o.release.Spec.CreateNamespace || o.createdNamespace() != nil || len(o.stored.Headers) > 0 ||
		slices.Contains(o.result.provides.namespaces, o.owner.Namespace) {
		return nil
	}
	id := manifest.ID{Kind: "Namespace", Name: o.owner.Namespace}
	missing := slices.Contains(o.findings, preflight.NamespaceMissing(id.Name))
	// A tenant is not told which namespaces exist.
	if !missing && o.unreadable != nil && !o.engine.isConfined(o.release) {
		_, err := o.engine.Reader().Core.Namespaces().Get(ctx, id.Name, metav1.GetOptions{})
		missing = apierrors.IsNotFound(err)
	}
	if !missing {
		return nil
	}
	needs := names.needs(id, "create", "get")
	needs[0].Name = ""
	return needs
}

// pruneUnread lets a plan go on past an object that it would delete and may not read, to name the missing permissions.
// It may be called concurrently, and returns any other error.
func (o *objectPlanner) pruneUnread(id manifest.ID, err error) error {
	if !apierrors.IsForbidden(err) || slices.Contains(helmrelease.AllowedFindings(o.release.Spec), finding.Forbidden) {
		return fmt.Errorf("read %s, which the release no longer has: %w", id, err)
	}
	o.plannedChanges.Trials.NoteUnread(id)
	return nil
}

// describe restates the plan's decisions for the checks.
func (o *objectPlanner) describe(names resourceNames) preflight.Operation {
	decided := o.state.Operation
	operation := preflight.Operation{StorageNamespace: o.store.Namespace, Steps: o.foundations(names), Awaited: o.result.provides.namespaces}
	pre, post := storage.HookEvents(decided.Action)
	left := map[manifest.ID]bool{}
	operation.Steps = append(operation.Steps, o.hookSteps(names, pre, preflight.StagePreHooks, left)...)
	for _, write := range decided.Writes {
		// A write that is made only if a hook deletes the object is a read, as far as can be known.
		if object, ok := o.target.contents.Find(write.ID); ok && !write.IfMissing {
			operation.Steps = append(operation.Steps, o.writeStep(names, object, preflight.StageObjects, write))
		}
	}
	operation.Steps = append(operation.Steps, o.hookSteps(names, post, preflight.StagePostHooks, left)...)
	operation.Steps = append(operation.Steps, o.hookSteps(names, helm.HookTest, preflight.StageTests, left)...)

	if decided.Action != plan.ActionUninstall {
		operation.Declared = o.target.contents.Objects
		operation.NewRecords = 1
		operation.FreedRecords = len(storage.Surplus(o.stored.Headers, max(0, helmrelease.MaxHistory(o.release.Spec)-1)))
	}
	if !o.stored.HasState() {
		operation.NewRecords++
	}
	operation.Needs = slices.Concat(o.recordNeeds(operation.NewRecords > 0 || o.mustStoreBackup() || o.storesSecrets), o.lookupNeeds(names))
	for _, object := range operation.Declared {
		operation.Needs = append(operation.Needs, names.needs(object.ID(), "get")...)
	}
	for _, id := range o.plannedChanges.Trials.Unread() {
		operation.Needs = append(operation.Needs, names.needs(id, "get", "delete")...)
		// Reported here too, so that the plan stays blocked should the access review disagree.
		o.findings = append(o.findings, finding.Error(finding.Forbidden, id.String(), "it is due for deletion, and may not be read",
			"Grant get and delete on it."))
	}
	for _, deleted := range decided.Deletes {
		operation.Needs = append(operation.Needs, names.needs(deleted.ID, "delete")...)
		if object, known := o.stored.Live().Objects().Find(deleted.ID); known {
			operation.Pruned = append(operation.Pruned, object)
		}
	}
	return operation
}

func (o *objectPlanner) foundations(names resourceNames) []preflight.Step {
	var steps []preflight.Step
	if namespace := o.createdNamespace(); namespace != nil {
		step := names.step(manifest.Object{Unstructured: namespace}, preflight.StageFoundations)
		step.Posted = true
		steps = append(steps, step)
	}
	for _, shared := range o.result.work.CRDs {
		steps = append(steps, o.writeStep(names, shared.Object, preflight.StageFoundations, shared.Write))
	}
	for _, object := range o.target.crdDirObjects {
		if o.release.Spec.CRDs != v1.CRDsSkip && object.ID().IsCRD() && o.dropUnreadCRD(object) {
			steps = append(steps, names.step(object, preflight.StageFoundations))
		}
	}
	return steps
}

// dropUnreadCRD reports whether a CRD from crds/ may not be read and, by discovery, does not exist either.
// Then the missing permissions are the one cause, and what followed from them is dropped.
func (o *objectPlanner) dropUnreadCRD(crd manifest.Object) bool {
	kind := manifest.DefinitionOf(crd.Unstructured).Kind
	unread := func(f plan.Finding) bool {
		return f.Code == finding.CRDNotUpdated && f.Severity == plan.SeverityUnchecked && f.Object == crd.ID().String()
	}
	provided := slices.ContainsFunc(o.result.provides.definitions, func(d manifest.Definition) bool { return d.Kind == kind })
	if provided || o.apis.PreferredVersion(kind) != "" || !slices.ContainsFunc(o.findings, unread) {
		return false
	}
	ofKind := sets.New[string]()
	for _, id := range o.plannedChanges.Declared {
		if id.GroupKind() == kind {
			ofKind.Insert(id.String())
		}
	}
	o.findings = slices.DeleteFunc(o.findings, func(f plan.Finding) bool {
		return unread(f) || (f.Code == finding.APINotServed && ofKind.Has(f.Object))
	})
	return true
}

func (o *objectPlanner) writeStep(names resourceNames, object manifest.Object, stage preflight.Stage, write storage.Write) preflight.Step {
	step := names.step(object, stage)
	step.Deletes = write.Op == plan.OpRecreate
	step.Trial = o.plannedChanges.Trials.Of(write.ID)
	step.Creates = write.Op == plan.OpCreate || step.Deletes
	// Without the server's answer, the two manifests are what can be compared. A recreated StatefulSet keeps its pods, so it is compared too.
	compared := !step.Creates || (step.Deletes && write.Kind == "StatefulSet")
	if previous, known := o.stored.Live().Objects().Find(write.ID); known && compared && step.After == nil {
		step.Before = previous.Unstructured
	}
	return step
}

// hookSteps lists an event's hooks. left says, for each hook that has run, whether its object is still there.
func (o *objectPlanner) hookSteps(
	names resourceNames, event helm.HookEvent, stage preflight.Stage, left map[manifest.ID]bool,
) []preflight.Step {
	var steps []preflight.Step
	for i, run := range o.state.Operation.Hooks {
		// A hook that is kept from the last attempt has been started already.
		if run.Event != event || o.result.Hooks[i].Op == plan.OpKeep {
			continue
		}
		hook := &o.target.contents.Hooks[run.Hook]
		exists, ran := left[run.ID]
		exists = run.Name != "" && (exists || (!ran && o.result.Hooks[i].Op != plan.OpCreate))
		replaced := exists && hook.DeletedOn(helm.HookBeforeHookCreation)
		tidied := hook.DeletedOn(helm.HookSucceeded)
		step := names.hookStep(hook, stage)
		step.Creates = !exists || replaced
		step.Deletes = replaced || tidied
		step.Trial = o.plannedChanges.Trials.Of(run.ID)
		step.MayFail = event == helm.HookTest && o.state.Operation.IgnoreTestFailures
		steps = append(steps, step)
		left[run.ID] = !tidied
	}
	return steps
}

// mustStoreBackup reports whether the operation depends on a backup in Secrets. The CLI writes its own to files.
func (o *objectPlanner) mustStoreBackup() bool {
	work := o.result.work
	return work != nil && work.Backup != nil && o.engine.options.BackupInCluster &&
		!slices.Contains(helmrelease.AllowedFindings(o.release.Spec), finding.BackupFailed)
}

func (o *objectPlanner) recordNeeds(creates bool) []preflight.Need {
	verbs := []string{"get", "list", "update"}
	if creates {
		verbs = append(verbs, "create")
	}
	limit := helmrelease.MaxHistory(o.release.Spec)
	if o.state.Operation.Action == plan.ActionUninstall || (limit > 0 && len(o.stored.Headers) >= limit) {
		verbs = append(verbs, "delete")
	}
	return preflight.RecordNeeds(o.store.Namespace, verbs...)
}

func (p *planner) lookupNeeds(names resourceNames) []preflight.Need {
	var needs []preflight.Need
	for _, lookup := range p.lookups {
		resource, served := p.apis.Preferred(lookup.kind.GroupKind())
		if !served {
			continue
		}
		permission := preflight.Permission{Verb: "get", Resource: names.of(lookup.kind.GroupKind()), Name: lookup.name}
		if resource.Namespaced {
			permission.Namespace = lookup.namespace
		}
		if lookup.name == "" {
			permission.Verb = "list"
		} else if resource.Namespaced && lookup.namespace == "" {
			continue
		}
		needs = append(needs, preflight.Need{Permission: permission, Purpose: "the chart's lookup"})
	}
	return needs
}

// resourceNames knows what RBAC calls a kind, served or not.
type resourceNames struct {
	apis    *cluster.APIs
	planned []manifest.Definition
}

func newResourceNames(apis *cluster.APIs, t target) resourceNames {
	return resourceNames{apis: apis, planned: manifest.Definitions(slices.Concat(t.crdDirObjects, t.contents.All()))}
}

func (n resourceNames) of(kind schema.GroupKind) schema.GroupResource {
	if resource, served := n.apis.Preferred(kind); served {
		return resource.GroupResource()
	}
	for _, definition := range n.planned {
		if definition.Kind == kind {
			return schema.GroupResource{Group: kind.Group, Resource: definition.Plural}
		}
	}
	guessed, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return guessed.GroupResource()
}

func (n resourceNames) needs(id manifest.ID, verbs ...string) []preflight.Need {
	return preflight.NeedsOf(id, n.of(id.GroupKind()), verbs...)
}

// step returns the creation of an object.
func (n resourceNames) step(object manifest.Object, stage preflight.Stage) preflight.Step {
	return preflight.Step{Object: object, Stage: stage, Resource: n.of(object.ID().GroupKind()), Creates: true}
}

func (n resourceNames) hookStep(hook *manifest.Hook, stage preflight.Stage) preflight.Step {
	step := n.step(hook.Object, stage)
	step.Hook = hook
	step.Posted = hook.GetName() == ""
	return step
}
