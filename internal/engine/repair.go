package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/ownership"
	"github.com/skeg-dev/skeg/internal/engine/status"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

// inspection is what was seen of one object of a settled release.
type inspection struct {
	object  manifest.Object
	live    *unstructured.Unstructured
	owners  diff.Owners
	verdict health.Result
	// write would put it right, and differences are what that would change in an object that exists.
	write       *storage.Write
	differences []diff.Difference
	// drift describes what no repair will put right.
	drift []plan.Finding
	// dependent says that what is right for it depends on an object that is not the release's, such as an autoscaler or a pod.
	dependent bool
	// uncompared says that it could not be read in the manifest's version.
	uncompared bool
}

// planRepair checks a release that needs no new revision, and plans the way back to its stored manifest.
func (p *planner) planRepair(ctx context.Context, in *Inputs, only func(manifest.ID) bool) error {
	live := p.stored.Live()
	if live == nil {
		return nil
	}
	report := &DriftReport{Full: only == nil}
	p.result.DriftReport = report
	p.findings = append(p.findings, p.held.Findings(time.Now())...)
	mode := helmrelease.Drift(p.release.Spec).Mode
	if p.stored.LatestInputs() == nil && p.stored.State.Last != nil && mode != v1.DriftIgnore {
		report.Drift = append(report.Drift, finding.Warning(finding.ForeignRevision, "",
			fmt.Sprintf("revision %d was not made by skeg", p.stored.Latest.Revision),
			"Run `skeg sync --force`, or set spec.drift.mode to Repair, to restore the declaration."))
	}
	if p.stored.LatestInputs() == nil || p.stored.Latest.Status != common.StatusDeployed {
		// Only a finished revision of skeg's own says what the objects should be.
		mode = v1.DriftIgnore
		report.Uncompared = true
	}

	o := p.newObjectPlanner(target{contents: live.Contents})
	objects := slices.DeleteFunc(slices.Clone(live.Contents.Objects), func(object manifest.Object) bool {
		return only != nil && !only(object.ID())
	})
	inspections, err := cluster.Each(ctx, objects, func(object manifest.Object) (inspection, error) { return o.inspect(ctx, object, mode) })
	if err != nil {
		return err
	}
	if err := o.spareReadBack(ctx, in, inspections, mode); err != nil {
		return err
	}
	operation := p.newOperation(plan.ActionRepair, live.Revision)
	for _, seen := range inspections {
		if seen.verdict.State != health.Ready {
			report.Unready = append(report.Unready, seen.verdict)
		}
		if seen.verdict.State != health.Ready || seen.write != nil || len(seen.drift) > 0 || seen.dependent || seen.uncompared {
			report.Attention = append(report.Attention, seen.object.ID())
		}
		report.Drift = append(report.Drift, seen.drift...)
		report.Uncompared = report.Uncompared || seen.uncompared
		switch {
		case seen.write == nil:
		case mode == v1.DriftReport:
			report.Drift = append(report.Drift, o.describeDrift(seen,
				"Run `skeg sync --force` or `skeg apply --force`, or set spec.drift.mode to Repair."))
		default:
			o.addRepair(operation, seen)
		}
	}
	p.findings = append(p.findings, report.Drift...)
	if len(operation.Writes) > 0 {
		p.result.Reason = "objects differ from the stored manifest"
		p.perform(operation, live.Contents)
	}
	return nil
}

// spareReadBack inspects again the objects with edited keys that the chart reads back through lookup. Those are no drift.
func (o *objectPlanner) spareReadBack(ctx context.Context, in *Inputs, inspections []inspection, mode v1.DriftMode) (err error) {
	edited := map[manifest.DataKey]string{}
	for _, seen := range inspections {
		id := seen.object.ID()
		live := manifest.Data(seen.live)
		for key := range manifest.Data(seen.object.Unstructured) {
			differs := func(difference diff.Difference) bool { return difference.Path.Overlaps(diff.Fields("data", key)) }
			if slices.ContainsFunc(seen.differences, differs) && !manifest.IsBlank(live[key]) && o.mayBeLookedUp(id) {
				edited[manifest.DataKey{ID: id, Key: key}] = live[key]
			}
		}
	}
	if len(edited) == 0 {
		return nil
	}
	var sure bool
	o.readBack, sure = o.findReadBack(ctx, in, edited)
	for i, seen := range inspections {
		if !slices.ContainsFunc(o.readBack, func(key manifest.DataKey) bool { return key.ID == seen.object.ID() }) {
			continue
		}
		if inspections[i], err = o.inspect(ctx, seen.object, mode); err != nil {
			return err
		}
		if !sure {
			inspections[i].drift = append(inspections[i].drift, finding.Warning(finding.Drifted, seen.object.ID().String(),
				"its data was changed, and skeg leaves that while it cannot render the chart to see whether the chart reads it back", ""))
		}
	}
	return nil
}

func (o *objectPlanner) inspect(ctx context.Context, object manifest.Object, mode v1.DriftMode) (inspection, error) {
	id := object.ID()
	examiner := health.Examiner{
		Client: o.client, Secrets: o.secrets, Patience: helmrelease.Timeout(o.release), Checks: o.release.Spec.HealthChecks,
		Rules: o.engine.options.Limits.rules(o.release),
	}
	observed, err := status.Observe(ctx, examiner, object)
	if err != nil {
		return inspection{}, err
	}
	live := observed.Live
	seen := inspection{object: object, live: live, verdict: observed.Verdict, uncompared: observed.Unreadable}
	if observed.Unreadable {
		return seen, nil
	}
	if live != nil && o.isOurs(live) {
		o.recordOwners(live)
	}
	// Only that version is inspected for both health and drift, so no later read may count as seen.
	ctx = cluster.WithReadCache(ctx, nil)
	seen.dependent = live != nil && (len(ownership.ForeignOwners(live)) > 0 || health.ReadyIgnoringPods(live))
	switch {
	case mode == v1.DriftIgnore, live == nil && health.Ends(object), live != nil && live.GetDeletionTimestamp() != nil:
	case live == nil && holdsData(id):
		seen.drift = append(seen.drift, finding.Warning(finding.VolumeMissing, id.String(),
			"it was deleted, and skeg does not replace it with an empty one",
			"Restore it, or run `skeg sync --force` to create an empty one."))
	case live == nil:
		var d decision
		err = o.tryCreate(ctx, &d, object)
		seen.write = creation(object).write
		o.keepIfRefused(&seen, d)
	case !o.isOurs(live):
		seen.drift = append(seen.drift, finding.Warning(finding.Drifted, id.String(),
			"it now belongs to "+manifest.Owner(live)+", so skeg leaves it alone",
			"Remove it from this release's chart or values."))
	default:
		err = o.inspectFields(ctx, &seen)
	}
	return seen, err
}

func (o *objectPlanner) inspectFields(ctx context.Context, seen *inspection) error {
	object := seen.object
	live := diff.Inherit(seen.live)
	seen.owners = diff.OwnersOf(live)
	// The stored version may no longer be served, and then there is nothing to compare with.
	if seen.uncompared = live.GetAPIVersion() != object.GetAPIVersion(); seen.uncompared ||
		diff.Settled(object.Unstructured, live, seen.owners) {
		return nil
	}
	for _, conflict := range o.givenUpConflicts(object, seen.owners) {
		seen.drift = append(seen.drift, conflictFinding(conflict))
	}
	ignored, err := o.ignoredFields(ctx, object, live, seen.owners)
	if err != nil {
		return err
	}
	seen.dependent = seen.dependent || (len(ignored) > 0 && !object.ID().HasData())
	seen.drift = append(seen.drift, restoredKeys(object, ignored, seen.owners)...)
	if desired, _ := diff.IgnoreFields(object.Unstructured, live, ignored); diff.Settled(desired, live, seen.owners) {
		return nil
	}
	write := storage.Write{Target: storage.Target{ID: object.ID(), UID: live.GetUID()}, Op: plan.OpUpdate, IgnoredFields: ignored}
	var d decision
	differences, _, err := o.previewWrite(ctx, &d, object, live, &write)
	if err != nil {
		differences = estimateFrom(diff.Keeping(object.Unstructured, live, ignored), live, seen.owners, nil)
		if err := o.refused(&d, object, err); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(differences, isChange) {
		seen.write = &write
		seen.differences = differences
		scaledDown, err := o.scaleLoss(ctx, live, object, ignored)
		if err != nil {
			return err
		}
		d.findings = slices.Concat(d.findings, scaledDown, o.schemaLoss(ctx, live, object))
		o.keepIfRefused(seen, d)
	}
	return nil
}

// keepIfRefused reports a repair that the server would refuse, so that it does not hold up the others.
func (o *objectPlanner) keepIfRefused(seen *inspection, d decision) {
	for _, found := range d.findings {
		if found.Severity == plan.SeverityError && found.Code != finding.NamespaceMissing ||
			found.Code == finding.NamespaceMissing && !o.declaresNamespace(seen.object) {
			drift := o.describeDrift(*seen, found.Remedy)
			drift.Message += "; it cannot be repaired: " + found.Message
			seen.drift = append(seen.drift, drift)
			seen.write = nil
			return
		}
	}
}

func (o *objectPlanner) declaresNamespace(object manifest.Object) bool {
	_, declared := o.target.contents.Find(manifest.ID{Kind: "Namespace", Name: object.GetNamespace()})
	return declared
}

// describeDrift names fields and managers, but no values.
func (o *objectPlanner) describeDrift(seen inspection, remedy string) plan.Finding {
	parts := []string{"it was deleted"}
	if seen.live != nil {
		parts = nil
		for _, field := range o.present(seen) {
			switch {
			case field.Manager != "":
				parts = append(parts, field.Path+" was changed by "+field.Manager)
			case field.Before == nil:
				parts = append(parts, field.Path+" was removed")
			default:
				parts = append(parts, field.Path+" was changed")
			}
		}
	}
	return finding.Warning(finding.Drifted, seen.object.ID().String(), phrase.List(parts, 5), remedy)
}

func (o *objectPlanner) present(seen inspection) []plan.Field {
	return diff.Presenter{Object: seen.object.ID(), Owners: seen.owners, Secrets: o.secrets}.Show(seen.differences)
}

// addRepair adds an object's repair to the operation, less the fields over which skeg now gives up.
func (o *objectPlanner) addRepair(operation *storage.Operation, seen inspection) {
	seen.differences = slices.DeleteFunc(seen.differences, func(difference diff.Difference) bool {
		if difference.Reordered {
			return false
		}
		conflict := o.countConflict(seen.object, difference.Path, seen.owners.Other(difference.Path))
		if conflict.GaveUp {
			seen.write.IgnoredFields = append(seen.write.IgnoredFields, difference.Path)
			o.result.DriftReport.Drift = append(o.result.DriftReport.Drift, conflictFinding(conflict))
		}
		return conflict.GaveUp
	})
	if seen.live != nil && !slices.ContainsFunc(seen.differences, isChange) {
		return
	}
	change := changeOf(seen.write.Op, seen.object.Unstructured)
	change.Fields = o.present(seen)
	if seen.live != nil {
		change.Reason = savedFirst(o.secretSaver().unrecorded(seen.live,
			diff.Keeping(seen.object.Unstructured, seen.live, seen.write.IgnoredFields)))
	}
	o.result.Changes = append(o.result.Changes, change)
	o.digestInputs = append(o.digestInputs, seen.object.ID())
	operation.Writes = append(operation.Writes, *seen.write)
}
