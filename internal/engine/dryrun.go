package engine

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// preview asks the server what a write would make of a live object, and returns the differences
// along with the owners that give its lists their keys.
func (o *objectPlanner) preview(
	ctx context.Context, d *decision, object manifest.Object, live *unstructured.Unstructured, write storage.Write,
) ([]diff.Difference, diff.Owners, error) {
	resource, err := o.client.Discovery.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return nil, nil, err
	}
	owners := diff.OwnersOf(live)
	read := live
	desired, _ := diff.IgnoreFields(object.Unstructured, live, write.IgnoredFields)
	ctx, warnings := cluster.CollectWarnings(ctx)
	defer func() { o.warn(d, object, warnings) }()
	// Others may write between the read and the dry run, and their edit must not show as the plan's.
	const attempts = 3
	result, err := o.client.Apply(ctx, resource, desired, cluster.DryRun)
	for attempt := 1; err == nil && attempt < attempts && result.GetResourceVersion() != live.GetResourceVersion(); attempt++ {
		var current *unstructured.Unstructured
		if current, err = o.client.Get(ctx, resource, write.ID); err != nil || current == nil {
			break
		}
		live = current
		owners = diff.OwnersOf(current)
		if result.GetResourceVersion() != live.GetResourceVersion() {
			result, err = o.client.Apply(ctx, resource, desired, cluster.DryRun)
		}
	}
	if err != nil {
		o.plannedChanges.Trials.Note(write.ID, preflight.Trial{Before: read})
		return nil, nil, err
	}
	if o.owner.Owns(object.Unstructured) {
		live = diff.Inherit(live)
		result = diff.Inherit(result)
		owners = diff.OwnersOf(live)
	}
	shape := slices.Concat(owners, diff.OwnersOf(result))
	if owners.ClientSide() {
		// The server fills its defaults back in for what Helm 3's ownership takes with it.
		pruned := diff.WithoutClientSide(result)
		pruned.SetManagedFields(live.GetManagedFields())
		pruned.SetResourceVersion(live.GetResourceVersion())
		if result, err = o.client.Edit(ctx, resource, live, pruned, cluster.DryRun); err != nil {
			return nil, nil, err
		}
	}
	for _, path := range write.Drop {
		path.Remove(result.Object)
	}
	o.plannedChanges.Trials.Note(write.ID, preflight.Trial{Before: live, After: result})
	return diff.Compare(live, result, shape), shape, nil
}

// tryCreate asks the server whether it would create an object, and adds what it says to the decision.
func (o *objectPlanner) tryCreate(ctx context.Context, d *decision, object manifest.Object) error {
	resource, err := o.client.Discovery.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return o.refused(d, object, err)
	}
	if slices.Contains(o.newNamespaces, object.GetNamespace()) {
		return o.tryElsewhere(ctx, d, resource, object)
	}
	ctx, warnings := cluster.CollectWarnings(ctx)
	if id := object.ID(); id.Name == "" || object.Unstructured == o.createdNamespace() {
		_, err = o.client.Create(ctx, resource, object.Unstructured, cluster.DryRun)
	} else {
		var result *unstructured.Unstructured
		if result, err = o.client.Apply(ctx, resource, object.Unstructured, cluster.DryRun); err == nil {
			o.plannedChanges.Trials.Note(id, preflight.Trial{After: result})
		}
	}
	o.warn(d, object, warnings)
	if err != nil {
		return o.refused(d, object, err)
	}
	return nil
}

// tryFirst saves a first install the read of each object: a dry run that only an absent one can pass answers both questions.
// Any refusal is left to the long way, which tells why.
func (o *objectPlanner) tryFirst(ctx context.Context, object manifest.Object) (d decision, absent bool) {
	adopts := o.release.Spec.Adopt != "" && o.release.Spec.Adopt != v1.AdoptNone
	if len(o.stored.Headers) > 0 || o.unreadable != nil || adopts || slices.Contains(o.newNamespaces, object.GetNamespace()) {
		return d, false
	}
	resource, err := o.client.Discovery.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return d, false
	}
	ctx, warnings := cluster.CollectWarnings(ctx)
	result := o.client.TryAbsent(ctx, resource, object.Unstructured)
	if result == nil {
		return d, false
	}
	d = creation(object)
	o.plannedChanges.Trials.Note(object.ID(), preflight.Trial{After: result})
	o.warn(&d, object, warnings)
	return d, true
}

// createdNamespace returns the namespace of spec.createNamespace, which is made by a plain create, or nil.
func (o *objectPlanner) createdNamespace() *unstructured.Unstructured {
	if o.result.work == nil {
		return nil
	}
	return o.result.work.Namespace
}

// tryElsewhere checks an object whose namespace is still to come by a dry run in the default one.
// Only a verdict on the object itself carries over: rights and policies differ from one namespace to the next.
func (o *objectPlanner) tryElsewhere(ctx context.Context, d *decision, resource cluster.Resource, object manifest.Object) error {
	creator := "this plan"
	if slices.Contains(o.result.provides.namespaces, object.GetNamespace()) {
		creator = "a dependency"
	}
	d.findings = append(d.findings, finding.Unchecked(finding.DryRunUnavailable, "Namespace/"+object.GetNamespace(),
		"webhooks and admission policies in it were not checked, because "+creator+" creates it"))
	standIn := object.DeepCopy()
	standIn.SetNamespace(metav1.NamespaceDefault)
	return o.tryForm(ctx, d, resource, object, standIn)
}

// tryForm keeps only a refusal of the object's form. The server validates before it looks whether the name is taken.
func (o *objectPlanner) tryForm(
	ctx context.Context, d *decision, resource cluster.Resource, object manifest.Object, standIn *unstructured.Unstructured,
) error {
	_, err := o.client.Create(ctx, resource, standIn, cluster.DryRun)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	if replaces := standIn == object.Unstructured; replaces && preflight.IsAllocated(err) {
		d.findings = append(d.findings, finding.Unchecked(finding.DryRunUnavailable, object.ID().String(),
			"the Service that it replaces may be the one that has its port or address: "+o.secrets.Text(err.Error())))
		return nil
	}
	var answer decision
	if err := o.refused(&answer, object, err); err != nil {
		return err
	}
	if answer.findings[0].Code == finding.InvalidObject {
		d.findings = append(d.findings, answer.findings...)
	}
	return nil
}

func (o *objectPlanner) warn(d *decision, object manifest.Object, warnings *cluster.Warnings) {
	for _, text := range warnings.Texts() {
		message := o.secrets.Text(object.Scrub(errors.New(text)).Error())
		d.findings = append(d.findings, finding.Warning(finding.ServerWarning, object.ID().String(), message, ""))
	}
}
