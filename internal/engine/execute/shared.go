package execute

import (
	"context"
	"slices"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// writeShared writes the objects of crds/. An upgrade may be the cure for what makes one wait, so there it is stored
// with the operation, and tried again among the ordinary objects.
func (r *Run) writeShared(ctx context.Context) error {
	writes := make([]storage.WholeWrite, len(r.work.CRDs))
	for i, shared := range r.work.CRDs {
		writes[i] = storage.WholeWrite{Write: shared.Write, Object: shared.Object.Unstructured}
	}
	waiting, waits, err := r.tryShared(ctx, writes)
	if err != nil || len(waits) == 0 {
		return err
	}
	operation := r.operation
	operation.Postponed = waiting
	if fits, _ := r.state.Fits(); !fits || operation.Action == plan.ActionInstall {
		operation.Postponed = nil
		return waits[0]
	}
	postponed := crdNames(waiting)
	operation.Establish = slices.DeleteFunc(slices.Clone(operation.Establish), func(name string) bool {
		return slices.Contains(postponed, name)
	})
	return r.save(ctx)
}

// retryPostponed returns why objects of crds/ must still wait, and the names of the CRDs that it has written.
func (r *Run) retryPostponed(ctx context.Context) (waits []error, written []string, err error) {
	postponed := r.operation.Postponed
	if len(postponed) == 0 {
		return nil, nil, nil
	}
	if err := r.own(ctx); err != nil {
		return nil, nil, err
	}
	waiting, waits, err := r.tryShared(ctx, postponed)
	if err != nil || len(waiting) == len(postponed) {
		return waits, nil, err
	}
	r.operation.Postponed = waiting
	r.moved()
	left := crdNames(waiting)
	return waits, slices.DeleteFunc(crdNames(postponed), func(name string) bool { return slices.Contains(left, name) }), nil
}

// tryShared returns the writes that must wait, and why.
func (r *Run) tryShared(ctx context.Context, writes []storage.WholeWrite) (waiting []storage.WholeWrite, waits []error, _ error) {
	outcomes, err := cluster.Each(ctx, writes, func(write storage.WholeWrite) (wait, err error) {
		if err = r.write(ctx, manifest.Object{Unstructured: write.Object}, write.Write); mayPassLater(err, false) {
			return err, nil
		}
		return nil, err
	})
	for i, wait := range outcomes {
		if wait != nil {
			waiting = append(waiting, writes[i])
			waits = append(waits, wait)
		}
	}
	return waiting, waits, err
}

func crdNames(writes []storage.WholeWrite) []string {
	var names []string
	for _, write := range writes {
		if write.IsCRD() {
			names = append(names, write.Name)
		}
	}
	return names
}
