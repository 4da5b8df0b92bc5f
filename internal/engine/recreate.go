package engine

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// considerRecreate turns an update that fails on an immutable field into a delete and a create, where the spec allows that.
func (o *objectPlanner) considerRecreate(ctx context.Context, d *decision, object manifest.Object, live *unstructured.Unstructured) error {
	at := slices.IndexFunc(d.findings, func(found plan.Finding) bool { return found.Code == finding.ImmutableField })
	if at < 0 {
		return nil
	}
	id := object.ID()
	for _, selector := range o.release.Spec.Recreate {
		if matches, err := patch.Matches(&selector, object.Unstructured); err != nil {
			return err
		} else if !matches {
			continue
		}
		if loss := o.dataGuard().Loss(ctx, live); loss != "" {
			d.findings[at] = finding.Error(finding.DataKept, id.String(), "an immutable field changes, and it is not recreated because "+loss,
				consentRemedy(id))
			return nil
		}
		d.findings = slices.Delete(d.findings, at, at+1)
		d.write.Op = plan.OpRecreate
		resource, err := o.client.Discovery.Resource(ctx, object.GroupVersionKind())
		if err != nil {
			return err
		}
		// The old one is not deleted for a new one that the server would refuse.
		return o.tryForm(ctx, d, resource, object, object.Unstructured)
	}
	d.findings[at].Remedy = "Keep the field's old value, or list {kind: " + id.Kind + ", name: " + id.Name + "} in spec.recreate."
	return nil
}
