package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/plan"
)

// How long a shutdown waits for the running reconciles, and then for the revisions to be marked. A pod has 30 s.
const reconcilesTimeout, interruptTimeout = 3 * time.Second, 20 * time.Second

// Resource names a HelmRelease of any API.
type Resource struct {
	// APIVersion is empty for skeg's own.
	APIVersion string
	types.NamespacedName
}

// Step calls [engine.Engine.Step], and remembers a revision that it leaves pending, so that a shutdown can mark it as interrupted.
// helm refuses to upgrade over a pending revision.
func (h *Manager) Step(ctx context.Context, of Resource, planned *engine.Plan, progress engine.Progress) (*execute.Waiting, error) {
	waiting, err := h.Engine.Step(ctx, planned, progress)
	_, failed := errors.AsType[*execute.Failure](err)
	if failed || (err == nil && waiting == nil) || planned.Action == plan.ActionRepair {
		h.pending.Delete(of)
	} else {
		h.pending.Store(of, planned.Interrupter())
	}
	return waiting, err
}

// interrupt marks the revision that a resource's last step left pending, if it left one, so that helm or any skeg can go on.
func (h *Manager) interrupt(ctx context.Context, of Resource) {
	stored, _ := h.pending.LoadAndDelete(of)
	interrupt, known := stored.(func(context.Context) error)
	if !known {
		return
	}
	ctx, done, ours := h.Shards.Hold(ctx, of.NamespacedName)
	defer done()
	if !ours {
		return
	}
	if err := interrupt(ctx); err != nil && !isRace(err) {
		h.Options.Log.Warn("a revision stays pending, so helm cannot upgrade the release until skeg has finished it",
			"release", of.String(), "error", err)
	}
}

// shutDown waits for the controllers to stop, and marks the pending revisions as interrupted. It needs the Leases still held.
func (h *Manager) shutDown(ctx context.Context, controllers *sync.WaitGroup) {
	reconcilesEnded := make(chan struct{})
	go func() {
		controllers.Wait()
		close(reconcilesEnded)
	}()
	select {
	case <-reconcilesEnded:
	case <-time.After(reconcilesTimeout):
	}
	ctx, cancel := context.WithTimeout(ctx, interruptTimeout)
	defer cancel()
	var resources []Resource
	for key := range h.pending.Range {
		if resource, ok := key.(Resource); ok {
			resources = append(resources, resource)
		}
	}
	if _, err := cluster.Each(ctx, resources, func(of Resource) (struct{}, error) {
		h.interrupt(ctx, of)
		return struct{}{}, nil
	}); err != nil {
		h.Options.Log.Warn("some revisions stay pending, so helm cannot upgrade those releases until skeg has finished them", "error", err)
	}
}
