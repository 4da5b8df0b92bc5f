package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Definition is the API that a CustomResourceDefinition adds.
type Definition struct {
	Kind       schema.GroupKind
	Plural     string
	Namespaced bool
	// Versions are the served ones.
	Versions []string
}

// Definitions returns the APIs that the CRDs among objects add.
func Definitions(objects []Object) []Definition {
	var definitions []Definition
	for _, object := range objects {
		if object.ID().IsCRD() {
			definitions = append(definitions, DefinitionOf(object.Unstructured))
		}
	}
	return definitions
}

// DefinitionOf reads a CRD.
func DefinitionOf(crd *unstructured.Unstructured) Definition {
	text := func(fields ...string) string {
		value, _, _ := unstructured.NestedString(crd.Object, fields...)
		return value
	}
	definition := Definition{
		Kind:       schema.GroupKind{Group: text("spec", "group"), Kind: text("spec", "names", "kind")},
		Plural:     text("spec", "names", "plural"),
		Namespaced: text("spec", "scope") != "Cluster",
	}
	for _, version := range Items(crd.Object, "spec", "versions") {
		if name, ok := version["name"].(string); ok && version["served"] == true {
			definition.Versions = append(definition.Versions, name)
		}
	}
	return definition
}

// APIVersions lists the definition's entries in .Capabilities.APIVersions.
func (d Definition) APIVersions() []string {
	var entries []string
	for _, version := range d.Versions {
		entries = append(entries, d.Kind.Group+"/"+version, d.Kind.Group+"/"+version+"/"+d.Kind.Kind)
	}
	return entries
}

// Items returns the mappings in the list at the given fields, without copying them.
func Items(object map[string]any, fields ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, fields...)
	list, _ := value.([]any)
	items := make([]map[string]any, 0, len(list))
	for _, item := range list {
		if mapping, ok := item.(map[string]any); ok {
			items = append(items, mapping)
		}
	}
	return items
}
