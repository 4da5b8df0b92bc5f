// Package ownership knows the marks that Flux, Argo CD and the Flux Helm Operator leave on a release's objects,
// and finds out whether the resource that a mark names still manages them, and what a hand-over loses. It only reads.
package ownership

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

// API groups of the other controllers' resources.
const (
	FluxGroup = "helm.toolkit.fluxcd.io"
	ArgoGroup = "argoproj.io"
)

// The labels that Flux adds to each object of a release, in the stored manifest too.
const (
	FluxNameLabel      = FluxGroup + "/name"
	FluxNamespaceLabel = FluxGroup + "/namespace"
)

// ForeignOwner names the resource through which another controller has made an object.
type ForeignOwner struct {
	Group string
	// Namespace is empty for an Application in Argo CD's own namespace, which its marks leave out.
	Namespace, Name string
	// Release is the Helm release that the object belongs to, as namespace/name. It is empty for Argo CD and Helm 2.
	Release string
}

// Kind returns the kind of the resource.
func (m ForeignOwner) Kind() schema.GroupKind {
	if m.Group == ArgoGroup {
		return schema.GroupKind{Group: m.Group, Kind: "Application"}
	}
	return schema.GroupKind{Group: m.Group, Kind: "HelmRelease"}
}

func (m ForeignOwner) String() string {
	name := strings.TrimPrefix(m.Namespace+"/"+m.Name, "/")
	switch m.Group {
	case FluxGroup:
		return "the Flux HelmRelease " + name
	case ArgoGroup:
		return "the Argo CD Application " + name
	}
	return "the " + m.Group + " HelmRelease " + name
}

// IsLegacy reports whether the mark is the Flux Helm Operator's.
func (m ForeignOwner) IsLegacy() bool { return m.Group != FluxGroup && m.Group != ArgoGroup }

// ForeignOwners returns the marks on an object, live or from a stored manifest.
func ForeignOwners(object *unstructured.Unstructured) []ForeignOwner {
	var marks []ForeignOwner
	labels := object.GetLabels()
	annotations := object.GetAnnotations()
	release := strings.TrimPrefix(annotations["meta.helm.sh/release-namespace"]+"/"+annotations["meta.helm.sh/release-name"], "/")
	if name, namespace := labels[FluxNameLabel], labels[FluxNamespaceLabel]; name != "" && namespace != "" {
		marks = append(marks, ForeignOwner{Group: FluxGroup, Namespace: namespace, Name: name, Release: release})
	}
	for _, api := range fluxv1.APIs() {
		if namespace, name, ok := strings.Cut(annotations[api.AntecedentKey()], ":helmrelease/"); ok {
			marks = append(marks, ForeignOwner{Group: api.Kind().Group, Namespace: namespace, Name: name, Release: release})
		}
	}
	if instance := argoInstance(object, labels, annotations); instance != "" {
		mark := ForeignOwner{Group: ArgoGroup, Name: instance}
		if namespace, name, qualified := strings.Cut(instance, "_"); qualified {
			mark.Namespace = namespace
			mark.Name = name
		}
		marks = append(marks, mark)
	}
	// Anyone who may edit the object may write anything there.
	return slices.DeleteFunc(marks, func(mark ForeignOwner) bool { return !mark.isValid() })
}

func (m ForeignOwner) isValid() bool {
	anywhere := m.Group == ArgoGroup && m.Namespace == ""
	return len(validation.IsDNS1123Subdomain(m.Name)) == 0 && (anywhere || len(validation.IsDNS1123Label(m.Namespace)) == 0)
}

func argoInstance(object *unstructured.Unstructured, labels, annotations map[string]string) string {
	if id := annotations["argocd.argoproj.io/tracking-id"]; id != "" {
		// Argo CD disowns an object whose annotation was copied from another.
		instance, subject, _ := strings.Cut(id, ":")
		if !strings.Contains(subject, "/"+object.GetKind()+":") || !strings.HasSuffix(subject, "/"+object.GetName()) {
			return ""
		}
		return instance
	}
	if instance := labels["argocd.argoproj.io/instance"]; instance != "" {
		return instance
	}
	// Before version 3, Argo CD tracked by a label that most charts set themselves.
	instance := labels["app.kubernetes.io/instance"]
	if instance != "" && slices.ContainsFunc(object.GetManagedFields(), isArgo) {
		return instance
	}
	return ""
}

func isArgo(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "argocd-") }
