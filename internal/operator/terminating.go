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
const namespacePatience = time.Minute

// ownEnding is ending for the resource's own namespace.
func (p *reconciliation) ownEnding(ctx context.Context) (since time.Time, ending bool) {
	return p.ending(ctx, p.engine.Reader(), p.release.Namespace)
}

// storageEnding is ending for the namespace of the records. A cluster that cannot be asked is left to the plan.
func (p *reconciliation) storageEnding(ctx context.Context) (since time.Time, ending bool) {
	there, err := p.engine.Destination(ctx, p.release)
	if err != nil {
		return time.Time{}, false
	}
	return p.ending(ctx, there.Reader, p.release.Status.StorageNamespace)
}

// ending reports whether a namespace is being deleted or gone, and since when.
func (p *reconciliation) ending(ctx context.Context, client *cluster.Client, name string) (since time.Time, ending bool) {
	namespace, err := client.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil && namespace.DeletionTimestamp != nil {
		return namespace.DeletionTimestamp.Time, true
	}
	return p.release.DeletionTimestamp.Time, apierrors.IsNotFound(err)
}

// sweep removes what a release has outside its storage namespace, which takes the rest with it.
func (p *reconciliation) sweep(ctx context.Context, since time.Time) (gone bool, err error) {
	kept, err := p.engine.Sweep(ctx, p.release, status.Inventory(p.release))
	p.announceKept(kept)
	if err != nil && !apierrors.IsForbidden(err) && time.Since(since) < namespacePatience {
		return false, err
	}
	if err != nil {
		p.letGo(err.Error())
	}
	return true, nil
}

func (p *reconciliation) letGo(cause string) {
	p.recordEvent(corev1.EventTypeWarning, "Abandoned",
		fmt.Sprintf("gave up the uninstall, because its namespace is being deleted and %s; these may remain: %s", cause, status.DescribeInventory(p.release)))
}

func (p *reconciliation) announceKept(changes []plan.Change) {
	for _, change := range changes {
		if change.Op == plan.OpKeep {
			p.recordEvent(corev1.EventTypeNormal, "Kept", fmt.Sprintf("kept %s %s: %s", change.Kind, change.Name, change.Reason))
		}
	}
}
