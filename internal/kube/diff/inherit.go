package diff

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// isPredecessor recognises the tools that apply a chart under a name of their own.
func (o owner) isPredecessor() bool {
	return o.Subresource == "" &&
		slices.Contains([]string{"helm-controller", "helm-operator", "tiller", "argocd-controller", "argocd-application-controller"}, o.Manager)
}

// Inherit returns a release's object as if Helm 3 had written what Flux, Argo CD or Tiller did, or the object itself
// if they wrote nothing. While a field stayed theirs, no apply could remove it once the chart drops it.
func Inherit(object *unstructured.Unstructured) *unstructured.Unstructured {
	owners := OwnersOf(object)
	first := slices.IndexFunc(owners, owner.isPredecessor)
	if first < 0 {
		return object
	}
	inherited := func(o owner) bool { return o.isPredecessor() || o.isClientSide() }
	fields, err := owners.union(inherited).ToJSON()
	if err != nil {
		return object
	}
	merged := owners[first].ManagedFieldsEntry
	merged.Manager = cluster.FieldManager
	merged.Operation = metav1.ManagedFieldsOperationUpdate
	merged.FieldsV1 = metav1.NewFieldsV1(string(fields))
	entries := []metav1.ManagedFieldsEntry{merged}
	for _, other := range owners {
		if !inherited(other) {
			entries = append(entries, other.ManagedFieldsEntry)
		}
	}
	result := object.DeepCopy()
	result.SetManagedFields(entries)
	return result
}
