package engine

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// previewWrite is preview, except that a write which fails over a person's edit becomes one that undoes the edit.
func (o *objectPlanner) previewWrite(
	ctx context.Context, d *decision, object manifest.Object, live *unstructured.Unstructured, write *storage.Write,
) ([]diff.Difference, diff.Owners, error) {
	object = write.Desired(object)
	differences, shape, refusal := o.preview(ctx, d, object, live, *write)
	if !apierrors.IsInvalid(refusal) {
		return differences, shape, refusal
	}
	restored := diff.Restore(diff.Keeping(object.Unstructured, live, write.IgnoredFields), live)
	resource, err := o.client.Discovery.Resource(ctx, object.GroupVersionKind())
	if restored == nil || err != nil {
		return nil, nil, refusal
	}
	result, err := o.client.Edit(ctx, resource, live, restored, cluster.DryRun)
	if err != nil {
		return nil, nil, refusal
	}
	write.Restore = true
	for _, path := range write.Drop {
		path.Remove(result.Object)
	}
	shape = append(diff.OwnersOf(live), diff.OwnersOf(result)...)
	return diff.Compare(live, result, shape), shape, nil
}
