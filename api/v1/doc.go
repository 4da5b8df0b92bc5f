// Package v1 defines the HelmRelease resource of the skeg.dev API group.
// It holds data only and imports nothing but apimachinery.
//
// +kubebuilder:object:generate=true
// +groupName=skeg.dev
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "skeg.dev", Version: "v1"}

// Kind is the kind of a [HelmRelease].
const Kind = "HelmRelease"

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &HelmRelease{}, &HelmReleaseList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
