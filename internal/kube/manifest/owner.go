package manifest

import (
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// The marks by which Helm knows a release's objects.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	// ManagedSelector selects the objects of all Helm releases.
	ManagedSelector = managedByLabel + "=Helm"
)

const policyAnnotation = "helm.sh/resource-policy"

// Release identifies a release as its objects name it.
type Release struct {
	Name      string
	Namespace string
}

func (r Release) String() string { return r.Namespace + "/" + r.Name }

// Mark adds Helm's ownership label and annotations, which are not part of a stored manifest.
func (r Release) Mark(object *unstructured.Unstructured) {
	SetMetadata(object, "labels", managedByLabel, "Helm")
	SetMetadata(object, "annotations", nameAnnotation, r.Name)
	SetMetadata(object, "annotations", namespaceAnnotation, r.Namespace)
}

// SetMetadata sets one label or annotation. Unlike SetLabels it keeps the others when one of them is not a string.
func SetMetadata(object *unstructured.Unstructured, field, key, value string) {
	metadata, ok := object.Object["metadata"].(map[string]any)
	if !ok {
		return
	}
	if metadata[field] == nil {
		metadata[field] = map[string]any{}
	}
	if entries, ok := metadata[field].(map[string]any); ok {
		entries[key] = value
	}
}

// Owns reports whether a live object is marked as the release's.
func (r Release) Owns(live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	return annotations[nameAnnotation] == r.Name && annotations[namespaceAnnotation] == r.Namespace
}

// OfARelease reports whether a live object is marked as any release's.
func OfARelease(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[nameAnnotation] != ""
}

// Owner describes who manages a live object, or returns "" when nobody is known to.
func Owner(live *unstructured.Unstructured) string {
	annotations := live.GetAnnotations()
	labels := live.GetLabels()
	const fluxName, fluxNamespace = "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"
	switch {
	case annotations[nameAnnotation] != "":
		return "release " + annotations[namespaceAnnotation] + "/" + annotations[nameAnnotation]
	case labels[fluxName] != "":
		return "Flux Kustomization " + labels[fluxNamespace] + "/" + labels[fluxName]
	case annotations["argocd.argoproj.io/tracking-id"] != "":
		application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
		return "Argo CD Application " + application
	case labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD Application " + labels["argocd.argoproj.io/instance"]
	}
	for _, reference := range live.GetOwnerReferences() {
		if reference.Controller != nil && *reference.Controller {
			return reference.Kind + " " + reference.Name
		}
	}
	return ""
}

// MayAdopt reports whether the policy allows taking a live object that is not the release's.
func MayAdopt(policy v1.AdoptPolicy, live *unstructured.Unstructured) bool {
	return policy == v1.AdoptAny || (policy == v1.AdoptUnowned && Owner(live) == "")
}

// MayReplaceHook reports whether a hook may replace the live object that has its name.
// Helm puts no owner on hooks, so any object that was a hook counts as left from an earlier run.
func (r Release) MayReplaceHook(policy v1.AdoptPolicy, live *unstructured.Unstructured) bool {
	return r.Owns(live) || (IsHook(live) && Owner(live) == "") || MayAdopt(policy, live)
}

// IsHook reports whether an object has Helm's hook annotation.
func IsHook(object *unstructured.Unstructured) bool {
	return object.GetAnnotations()[helm.HookAnnotation] != ""
}

// Kept reports whether an object asks to outlive its release.
func Kept(object *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(object.GetAnnotations()[policyAnnotation]), "keep")
}

// HasPolicy reports whether an object has a resource policy. Whatever that says, `helm uninstall` leaves the object.
func HasPolicy(object *unstructured.Unstructured) bool {
	_, has := object.GetAnnotations()[policyAnnotation]
	return has
}
