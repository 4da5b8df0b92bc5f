package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// objectPlanner decides what happens to each object of a target.
type objectPlanner struct {
	*planner
	target         target
	plannedChanges preflight.PlannedChanges
	// endingNamespace is one that is being deleted, with all in it.
	endingNamespace string
	// coming lists the APIs that the plan's CRDs add.
	coming []manifest.Definition
	// newNamespaces are those that the plan creates.
	newNamespaces []string
	autoscalers   *autoscalers
}

// decision is what happens to one object. Without a write or a change, nothing does.
type decision struct {
	change   *plan.Change
	write    *storage.Write
	findings []plan.Finding
}

func (p *planner) newObjectPlanner(t target) *objectPlanner {
	o := &objectPlanner{planner: p, target: t, plannedChanges: preflight.PlannedChanges{Secrets: p.secrets}}
	o.coming = slices.Clone(p.result.provides.definitions)
	o.newNamespaces = slices.Clone(p.result.provides.namespaces)
	for _, definition := range o.coming {
		o.plannedChanges.Redefined = append(o.plannedChanges.Redefined, definition.Kind)
	}
	o.autoscalers = &autoscalers{client: p.client, declared: t.contents, dropped: p.stored.Live().Objects(), deployed: p.stored.Deployed.Objects()}
	for _, object := range slices.Concat(t.crdDirObjects, t.contents.All()) {
		o.plannedChanges.Declared = append(o.plannedChanges.Declared, object.ID())
	}
	return o
}

func changeOf(op plan.Op, object *unstructured.Unstructured) plan.Change {
	return plan.Change{
		Op: op, APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(),
	}
}

// addReason appends a clause to what the plan says beside a change. An empty one adds nothing.
func addReason(change *plan.Change, reason string) {
	if change.Reason != "" && reason != "" {
		change.Reason += "; "
	}
	change.Reason += reason
}

// note adds a decision to the plan, and what it brings to the outlook for later objects.
func (o *objectPlanner) note(object manifest.Object, d decision) {
	o.findings = append(o.findings, d.findings...)
	if d.change == nil {
		return
	}
	o.result.Changes = append(o.result.Changes, *d.change)
	o.expect(object, d.change.Op)
}

func (o *objectPlanner) expect(object manifest.Object, op plan.Op) {
	switch id := object.ID(); {
	case id.IsCRD():
		definition := manifest.DefinitionOf(object.Unstructured)
		o.coming = append(o.coming, definition)
		o.plannedChanges.Redefined = append(o.plannedChanges.Redefined, definition.Kind)
	case id.IsCore("Namespace") && op == plan.OpCreate:
		o.newNamespaces = append(o.newNamespaces, id.Name)
	}
}

// planWrites plans the ordinary objects. Namespaces and CRDs go first, since the others' checks depend on them.
func (o *objectPlanner) planWrites(ctx context.Context) error {
	for _, hook := range o.target.contents.Hooks {
		if pre, _ := storage.HookEvents(o.state.Operation.Action); o.runsHooks() && slices.Contains(hook.Spec.Events, pre) {
			o.expect(hook.Object, plan.OpCreate)
		}
	}
	objects := o.target.contents.Objects
	decisions := make([]decision, len(objects))
	for _, foundations := range []bool{true, false} {
		var indexes []int
		for i, object := range objects {
			if id := object.ID(); (id.IsCRD() || id.IsCore("Namespace")) == foundations {
				indexes = append(indexes, i)
			}
		}
		if _, err := cluster.Each(ctx, indexes, func(i int) (_ struct{}, err error) {
			decisions[i], err = o.decide(ctx, i)
			return struct{}{}, err
		}); err != nil {
			return err
		}
		for _, i := range indexes {
			if change := decisions[i].change; change != nil {
				o.expect(objects[i], change.Op)
			}
		}
	}
	preHookRuns := o.preHookRuns()
	for i, d := range decisions {
		o.note(objects[i], d)
		// A pre-upgrade hook may delete an object for the upgrade to make anew, as Helm's would.
		if id := objects[i].ID(); d.write == nil && preHookRuns && !holdsData(id) {
			d.write = &storage.Write{Target: storage.Target{ID: id}, IfMissing: true}
		}
		if d.write != nil {
			o.state.Operation.Writes = append(o.state.Operation.Writes, *d.write)
		}
	}
	return nil
}

func (o *objectPlanner) decide(ctx context.Context, index int) (decision, error) {
	object := o.target.contents.Objects[index]
	id := object.ID()
	if d, absent := o.tryFirst(ctx, object); absent {
		return d, nil
	}
	live, _, err := o.client.Find(ctx, id, object.GroupVersionKind().Version)
	if err != nil {
		d := creation(object)
		err = o.refused(&d, object, err)
		return d, err
	}
	o.recordOwners(live)
	if live == nil || live.GetDeletionTimestamp() != nil {
		return o.decideCreate(ctx, object, live)
	}
	live = diff.Inherit(live)
	op := plan.OpUpdate
	if !o.isOurs(live) {
		op = plan.OpAdopt
		if !manifest.MayAdopt(o.release.Spec.Adopt, live) {
			return decision{findings: []plan.Finding{preflight.Conflict(live)}}, nil
		}
	}
	var alternate *unstructured.Unstructured
	if o.target.alternate != nil {
		alternate = o.target.alternate.Objects[index].Unstructured
	}
	return o.decideUpdate(ctx, op, object, live, alternate)
}

// isOurs also claims an object that lost its marks, or that was the release's hook or in its crds/, if nobody else has claimed it.
func (o *objectPlanner) isOurs(live *unstructured.Unstructured) bool {
	id := manifest.IDOf(live)
	_, wasDeployed := o.stored.Deployed.Objects().Find(id)
	wasHook := manifest.IsHook(live) && (o.stored.Latest.Objects().HasHook(id) || o.stored.Deployed.Objects().HasHook(id))
	wasShared := live.GetAnnotations()[writerAnnotation] == o.owner.String()
	return o.owner.Owns(live) || (manifest.Owner(live) == "" && (wasDeployed || wasHook || wasShared))
}

func creation(object manifest.Object) decision {
	return decision{
		change: new(changeOf(plan.OpCreate, object.Unstructured)),
		write:  &storage.Write{Target: storage.Target{ID: object.ID()}, Op: plan.OpCreate},
	}
}

func (o *objectPlanner) decideCreate(
	ctx context.Context, object manifest.Object, terminating *unstructured.Unstructured,
) (decision, error) {
	d := creation(object)
	id := object.ID()
	if _, was := o.stored.Deployed.Objects().Find(id); was && holdsData(id) {
		d.findings = append(d.findings, o.volumeMissing(id))
	}
	if terminating != nil {
		d.change.Reason = "once the old one, which is being deleted, has gone"
		return d, nil
	}
	err := o.tryCreate(ctx, &d, object)
	return d, err
}

func (o *objectPlanner) volumeMissing(id manifest.ID) plan.Finding {
	if o.mayStartEmpty || slices.Contains(o.release.Spec.AllowDataLoss, v1.DataReference{Kind: id.Kind, Name: id.Name}) {
		return finding.Warning(finding.VolumeMissing, id.String(), "it was deleted, and this plan creates an empty one",
			"To keep the old data, restore it before applying.")
	}
	return finding.Error(finding.VolumeMissing, id.String(), "it was deleted, and this plan would put an empty one in its place",
		"Restore it. To start empty, use `skeg sync --force` or `skeg apply --force`.")
}

func holdsData(id manifest.ID) bool {
	return id.IsCore("PersistentVolumeClaim") || id.IsCore("PersistentVolume")
}

func (o *objectPlanner) decideUpdate(
	ctx context.Context, op plan.Op, object manifest.Object, live, alternate *unstructured.Unstructured,
) (decision, error) {
	id := object.ID()
	owners := diff.OwnersOf(live)
	previous, known := o.stored.Live().Objects().Find(id)
	redeclared := !known || !reflect.DeepEqual(previous.Object, object.Object)
	// After a revision that did not finish, the object may have fields from any manifest since the last that did.
	written := !redeclared && o.wasWritten()
	if written && !owners.ClientSide() && diff.Settled(object.Unstructured, live, owners) {
		return decision{}, nil
	}
	d := decision{write: &storage.Write{Target: storage.Target{ID: id, UID: live.GetUID()}, Op: op}}
	if !o.owner.Owns(live) {
		d.write.Owner = manifest.Owner(live)
	}
	var err error
	if d.write.IgnoredFields, err = o.ignoredFields(ctx, object, live, owners); err != nil {
		return d, err
	}
	d.write.Drop = o.drops(object, live, owners)
	differences, shape, err := o.previewWrite(ctx, &d, object, live, d.write)
	needless := !redeclared && !owners.ClientSide() && (len(differences) == 0 || written && !slices.ContainsFunc(differences, isChange))
	if err != nil {
		kept := diff.Keeping(object.Unstructured, live, d.write.IgnoredFields)
		differences = estimateFrom(kept, live, owners, o.onceDeclared(id, owners))
		shape = owners
		needless = op == plan.OpUpdate && len(differences) == 0 && isInPlace(object, live, *d.write, owners, written)
		if err := o.refused(&d, object, err); err != nil {
			return d, err
		}
		if err := o.considerRecreate(ctx, &d, object, live); err != nil {
			return d, err
		}
		op = d.write.Op
	}
	if op != plan.OpRecreate && needless {
		return decision{findings: d.findings}, nil
	}
	if len(differences) == 0 && op == plan.OpUpdate {
		d.write.Op = ""
		return d, nil
	}
	d.findings = append(d.findings, o.schemaLoss(ctx, live, object)...)
	presenter := diff.Presenter{Object: id, Owners: owners, Secrets: o.secrets}
	if alternate != nil {
		for _, fresh := range diff.Compare(object.Unstructured, alternate, shape) {
			presenter.Unknown = append(presenter.Unknown, fresh.Path)
		}
	}
	d.change = new(changeOf(op, object.Unstructured))
	d.change.Fields = presenter.Show(differences)
	if op == plan.OpAdopt && d.write.Owner != "" {
		d.change.Reason = "taken from " + d.write.Owner
	}
	return d, nil
}

func isChange(difference diff.Difference) bool { return !difference.Reordered }

// refused turns the server's refusal into a finding. Any other error is returned.
func (o *objectPlanner) refused(d *decision, object manifest.Object, err error) error {
	if notServed, ok := errors.AsType[*cluster.NotServedError](err); ok && o.isComing(notServed) {
		d.findings = append(d.findings, finding.Unchecked(finding.DryRunUnavailable, "",
			fmt.Sprintf("the server could not check objects of kind %s, because their CRD is still to come", notServed.Kind.Kind)))
		return nil
	}
	found, isAnswer := o.plannedChanges.Refusal(object, err)
	if !isAnswer {
		return fmt.Errorf("check %s: %w", object.ID(), err)
	}
	d.findings = append(d.findings, found)
	return nil
}

func (o *objectPlanner) isComing(missing *cluster.NotServedError) bool {
	return slices.ContainsFunc(o.coming, func(definition manifest.Definition) bool {
		return definition.Kind == missing.Kind.GroupKind() && slices.Contains(definition.Versions, missing.Kind.Version)
	})
}
