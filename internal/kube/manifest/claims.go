package manifest

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ClaimName names one PersistentVolumeClaim, or all those of one of a StatefulSet's claim templates.
type ClaimName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// PerPod says that each claim's name is Name, a dash and a pod's ordinal.
	PerPod bool `json:"perPod,omitempty"`
}

// Matches reports whether a claim has this name.
func (c ClaimName) Matches(namespace, name string) bool {
	if namespace != c.Namespace || !c.PerPod {
		return namespace == c.Namespace && name == c.Name
	}
	ordinal, found := strings.CutPrefix(name, c.Name+"-")
	return found && ordinal != "" && strings.Trim(ordinal, "0123456789") == ""
}

// ClaimNames returns the claims that an object is, mounts or makes from its templates.
func ClaimNames(object *unstructured.Unstructured) []ClaimName {
	id := IDOf(object)
	if id.IsCore("PersistentVolumeClaim") {
		return []ClaimName{{Namespace: id.Namespace, Name: id.Name}}
	}
	if id.Namespace == "" {
		return nil
	}
	var names []ClaimName
	for _, name := range mountedClaims(object.Object["spec"]) {
		names = append(names, ClaimName{Namespace: id.Namespace, Name: name})
	}
	// Kinds that extend StatefulSet keep its field and its way of naming claims.
	for _, template := range Items(object.Object, "spec", "volumeClaimTemplates") {
		if name, _, _ := unstructured.NestedString(template, "metadata", "name"); name != "" {
			names = append(names, ClaimName{Namespace: id.Namespace, Name: name + "-" + id.Name, PerPod: true})
		}
	}
	return names
}

// mountedClaims looks at any depth, since custom resources embed pod specs where they like.
func mountedClaims(node any) (names []string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			names = append(names, mountedClaims(item)...)
		}
	case map[string]any:
		if name, _, _ := unstructured.NestedString(node, "persistentVolumeClaim", "claimName"); name != "" {
			return []string{name}
		}
		for _, field := range slices.Sorted(maps.Keys(node)) {
			names = append(names, mountedClaims(node[field])...)
		}
	}
	return names
}
