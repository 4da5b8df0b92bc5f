package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Most waits are over in a moment, and Helm's order is worth keeping for that long: a pod should find its new ConfigMap.
const orderPatience = 2 * time.Second

// applyObjects writes one kind at a time, in the manifest's order. A write that must wait is tried again at the next call,
// and does not hold up the later ones, which may be its cure: a new image for the webhook that is down, say.
func (r *Run) applyObjects(ctx context.Context) error {
	operation := r.operation
	if operation.Inputs != nil {
		operation.Inputs.Applied = true
	}
	waits, crds, err := r.retryPostponed(ctx)
	if err != nil {
		return err
	}
	crds = append(crds, justWrittenCRDs(operation)...)
	for open := operation.Unwritten(); ; {
		if err := r.awaitEstablished(ctx, crds); err != nil {
			return err
		}
		if len(open) == 0 {
			return r.awaitWrites(ctx, waits)
		}
		batch := sameKind(open, func(i int) string { return operation.Writes[i].Kind })
		if operation.Writes[batch[0]].IsCore("Service") {
			// One may take the node port or address that the one before gives up.
			batch = batch[:1]
		}
		behind := len(waits) > 0
		outcomes, err := r.writeBatch(ctx, batch, behind)
		if err != nil {
			return err
		}
		open = open[len(batch):]
		crds = nil
		for n, i := range batch {
			if outcomes[n] != nil {
				waits = append(waits, outcomes[n])
				continue
			}
			operation.Wrote(i)
			r.moved()
			if operation.Writes[i].IsCRD() {
				crds = append(crds, operation.Writes[i].Name)
			}
		}
		if !behind && len(waits) > 0 && r.keepsOrderAfter(batch[len(batch)-1]) {
			return waitFor(waits)
		}
	}
}

// writeBatch returns, for each of the operation's Writes with the given indexes, why it must wait, or nil once it is written.
func (r *Run) writeBatch(ctx context.Context, batch []int, behind bool) ([]error, error) {
	if err := r.own(ctx); err != nil {
		return nil, err
	}
	return cluster.Each(ctx, batch, func(i int) (wait, err error) {
		write := r.operation.Writes[i]
		object, ok := r.work.Contents.FindPlanned(write.ID)
		if !ok {
			return nil, &Failure{Message: write.String() + " is in the plan but not in the stored manifest"}
		}
		if err = r.write(ctx, write.Desired(object), write); mayPassLater(err, behind) {
			return err, nil
		}
		return nil, err
	})
}

// mayPassLater reports whether a write is worth another try. Behind one that waits, any refusal may be for want of that one,
// such as its namespace, account or role.
func mayPassLater(err error, behind bool) bool {
	_, isPending := errors.AsType[*pending](err)
	return isPending || cluster.IsTransient(err) || cluster.IsNotServed(err) ||
		(behind && cluster.IsAPIError(err) && !apierrors.IsUnauthorized(err))
}

// keepsOrderAfter reports whether the writes after an index still stand back. A repair stores no progress to count the time by.
func (r *Run) keepsOrderAfter(index int) bool {
	operation := r.operation
	if operation.Action == plan.ActionRepair || (len(operation.Ahead) > 0 && slices.Max(operation.Ahead) > index) {
		return false
	}
	return operation.WaitingSince.IsZero() || time.Since(operation.WaitingSince) < min(orderPatience, r.work.Timeout/4)
}

// awaitWrites returns nil if no write waits.
func (r *Run) awaitWrites(ctx context.Context, waits []error) error {
	if len(waits) == 0 {
		return nil
	}
	return cmp.Or(r.deleteDeadWebhooks(ctx, waits), waitFor(waits))
}

// deleteDeadWebhooks brings forward the planned deletion of a webhook that others wait for in vain.
func (r *Run) deleteDeadWebhooks(ctx context.Context, waits []error) error {
	for _, target := range r.operation.Deletes {
		if target.Group != "admissionregistration.k8s.io" || !strings.HasSuffix(target.Kind, "WebhookConfiguration") {
			continue
		}
		live, _, err := r.find(ctx, target)
		if err == nil && live != nil && anyFailedCalling(waits, manifest.Items(live.Object, "webhooks")) {
			if err = r.own(ctx); err == nil {
				err = r.deleteOwned(ctx, target)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func anyFailedCalling(waits []error, webhooks []map[string]any) bool {
	return slices.ContainsFunc(webhooks, func(webhook map[string]any) bool {
		cause := fmt.Sprintf("failed calling webhook %q", webhook["name"])
		return slices.ContainsFunc(waits, func(wait error) bool { return strings.Contains(wait.Error(), cause) })
	})
}

func waitFor(waits []error) error {
	if len(waits) == 1 {
		return &pending{message: waits[0].Error()}
	}
	return &pending{message: fmt.Sprintf("%v; and %d more", waits[0], len(waits)-1)}
}

func sameKind[Item any](items []Item, kind func(Item) string) []Item {
	for i, item := range items {
		if kind(item) != kind(items[0]) {
			return items[:i]
		}
	}
	return items
}

func justWrittenCRDs(operation *storage.Operation) []string {
	var names []string
	for i := operation.Done - 1; i >= 0 && operation.Writes[i].IsCRD(); i-- {
		names = append(names, operation.Writes[i].Name)
	}
	return names
}
