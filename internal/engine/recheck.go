package engine

import (
	"context"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// planRechecked is [planner.planResume] for an operation that may have lain idle. It plans to write again what was changed
// meanwhile, or a `kubectl rollout undo` after Ctrl-C would make the revision that it undid succeed.
func (p *planner) planRechecked(ctx context.Context, in *Inputs) error {
	p.planResume()
	operation := p.stored.State.Operation
	if !p.needsRecheck(operation) {
		return nil
	}
	if operation.Action == plan.ActionRollback {
		// The declared chart says nothing about the revision that comes back.
		in = &Inputs{Release: p.release}
	}
	contents := p.stored.Latest.Contents
	open := map[manifest.ID]storage.Write{}
	for _, i := range operation.Unwritten() {
		if object, ok := contents.FindPlanned(operation.Writes[i].ID); ok {
			open[object.ID()] = operation.Writes[i]
		}
	}
	done := slices.DeleteFunc(slices.Clone(contents.Objects), func(object manifest.Object) bool {
		write, comes := open[object.ID()]
		return comes && !write.IfMissing
	})
	again, err := p.newObjectPlanner(target{contents: contents}).recheck(ctx, in, done)
	if err != nil || len(again) == 0 {
		return err
	}
	for _, write := range again {
		open[write.ID] = write
	}
	var writes []storage.Write
	for _, object := range contents.Objects {
		if write, ok := open[object.ID()]; ok {
			writes = append(writes, write)
		}
	}
	p.state.Operation = operation.Rewound(writes)
	return nil
}

func (p *planner) needsRecheck(operation *storage.Operation) bool {
	switch {
	case operation.Inputs == nil || (!p.stored.Latest.Interrupted && !p.stored.Latest.Status.IsPending()):
		return false
	case p.engine.options.Continuous && !p.stored.Latest.Interrupted:
		// The operator resumes at every reconcile, and checks the objects for drift before it calls the release ready.
		return false
	}
	// What differs after a hook may be the hook's work, which only a repair would undo.
	return !operation.LateHookBegan() || helmrelease.Drift(p.release.Spec).Mode == v1.DriftRepair
}

// recheck returns the writes that put objects back as the manifest has them, and blocks the plan where none can.
func (o *objectPlanner) recheck(ctx context.Context, in *Inputs, objects []manifest.Object) (writes []storage.Write, _ error) {
	inspections, err := cluster.Each(ctx, objects, func(object manifest.Object) (inspection, error) {
		return o.inspect(ctx, object, v1.DriftRepair)
	})
	if err != nil {
		return nil, err
	}
	if err := o.spareReadBack(ctx, in, inspections, v1.DriftRepair); err != nil {
		return nil, err
	}
	for _, seen := range inspections {
		switch {
		case seen.write != nil:
			change := changeOf(seen.write.Op, seen.object.Unstructured)
			change.Fields = o.present(seen)
			if seen.live != nil {
				change.Reason = savedFirst(o.secretSaver().unrecorded(seen.live,
					diff.Keeping(seen.object.Unstructured, seen.live, seen.write.IgnoredFields)))
			}
			o.result.Changes = append(o.result.Changes, change)
			o.digestInputs = append(o.digestInputs, seen.object.ID())
			writes = append(writes, *seen.write)
		case len(seen.drift) > 0 && (seen.live == nil || len(seen.differences) > 0 || !o.isOurs(seen.live)):
			cause := seen.drift[len(seen.drift)-1]
			o.findings = append(o.findings, finding.Error(cause.Code, cause.Object, "the revision cannot be finished: "+cause.Message,
				"Put the object back as it was, or plan a new revision with `skeg sync --force` or `skeg apply --force`."))
		}
	}
	return writes, nil
}
