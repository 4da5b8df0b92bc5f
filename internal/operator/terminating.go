package operator

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/plan"
)

// How long an uninstall that fails for a transient reason may hold up the deletion of its namespace.
const maxNamespaceDelay = time.Minute

// ownNamespaceTerminating reports whether the resource's own namespace is being deleted or gone, and since when.
func (p *reconciliation) ownNamespaceTerminating(ctx context.Context) (since time.Time, terminating bool) {
	return p.terminating(ctx, p.engine.Reader(), p.release.Namespace)
}

// storageNamespaceTerminating reports the same of the records' namespace. If its cluster does not answer, the plan will say so.
func (p *reconciliation) storageNamespaceTerminating(ctx context.Context) (since time.Time, terminating bool) {
	there, err := p.engine.Destination(ctx, p.release)
	if err != nil {
		return time.Time{}, false
	}
	return p.terminating(ctx, there.Reader, p.release.Status.StorageNamespace)
}

func (p *reconciliation) terminating(ctx context.Context, client *cluster.Client, name string) (since time.Time, terminating bool) {
	namespace, err := client.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil && namespace.DeletionTimestamp != nil {
		return namespace.DeletionTimestamp.Time, true
	}
	return p.release.DeletionTimestamp.Time, apierrors.IsNotFound(err)
}

// sweep deletes the objects outside a terminating storage namespace. Those inside go with the namespace.
func (p *reconciliation) sweep(ctx context.Context, since time.Time) (gone bool, err error) {
	kept, err := p.engine.Sweep(ctx, p.release, status.Inventory(p.release))
	p.announceKept(kept)
	if err != nil && !apierrors.IsForbidden(err) && time.Since(since) < maxNamespaceDelay {
		return false, err
	}
	if err != nil {
		p.announceAbandoned(err.Error())
	}
	return true, nil
}

func (p *reconciliation) announceAbandoned(cause string) {
	p.recordEvent(corev1.EventTypeWarning, "Abandoned",
		fmt.Sprintf("gave up the uninstall, because its namespace is being deleted and %s; these may remain: %s",
			cause, status.DescribeInventory(p.release)))
}

func (p *reconciliation) announceKept(changes []plan.Change) {
	for _, change := range changes {
		if change.Op == plan.OpKeep {
			p.recordEvent(corev1.EventTypeNormal, "Kept", fmt.Sprintf("kept %s %s: %s", change.Kind, change.Name, change.Reason))
		}
	}
}
