// Package manifest turns rendered text into objects, and knows their identities, owners and order.
// It never talks to a cluster.
package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// ID identifies an object whatever API version it is written in.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// IDOf returns the identity of an object whose namespace has been settled.
func IDOf(object *unstructured.Unstructured) ID {
	kind := CurrentGroup(object.GroupVersionKind().GroupKind())
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// CurrentGroup follows the built-in kinds that left the extensions group.
func CurrentGroup(kind schema.GroupKind) schema.GroupKind {
	if kind.Group != "extensions" {
		return kind
	}
	switch kind.Kind {
	case "Deployment", "DaemonSet", "ReplicaSet":
		kind.Group = "apps"
	case "Ingress", "NetworkPolicy":
		kind.Group = "networking.k8s.io"
	case "PodSecurityPolicy":
		kind.Group = "policy"
	}
	return kind
}

// GroupKind returns the object's group and kind.
func (id ID) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

// String gives Kind/namespace/name, or Kind/name for a cluster-wide object.
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + "/" + id.Name
	}
	return id.Kind + "/" + id.Namespace + "/" + id.Name
}

// IsCRD reports whether the object is a CustomResourceDefinition.
func (id ID) IsCRD() bool {
	return id.Group == "apiextensions.k8s.io" && id.Kind == "CustomResourceDefinition"
}

// IsCore reports whether the object has the given kind of the core group.
func (id ID) IsCore(kind string) bool { return id.Group == "" && id.Kind == kind }

// IsCustom reports whether the object's group is none of Kubernetes' own.
func (id ID) IsCustom() bool {
	return !scheme.Scheme.IsGroupRegistered(id.Group) && id.Group != "apiextensions.k8s.io" && id.Group != "apiregistration.k8s.io"
}

// HoldsData reports whether deleting an object of this kind can lose data by itself. These are the kinds of spec.allowDataLoss.
func (id ID) HoldsData() bool {
	return id.IsCore("PersistentVolumeClaim") || id.IsCore("PersistentVolume") || id.IsCore("Namespace") || id.IsCRD()
}

// IsJob reports whether the object is a Job.
func (id ID) IsJob() bool { return id.Group == "batch" && id.Kind == "Job" }

// Runs reports whether the object runs to an end: a Job or a Pod.
func (id ID) Runs() bool { return id.IsJob() || id.IsCore("Pod") }

// CRDID is the identity of the CustomResourceDefinition with the given name.
func CRDID(name string) ID {
	return ID{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition", Name: name}
}
