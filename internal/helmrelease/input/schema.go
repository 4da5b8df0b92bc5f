package input

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Kubernetes' extensions to OpenAPI.
const (
	preserveUnknownKey = "x-kubernetes-preserve-unknown-fields"
	intOrStringKey     = "x-kubernetes-int-or-string"
	listTypeKey        = "x-kubernetes-list-type"
	listMapKeysKey     = "x-kubernetes-list-map-keys"
	validationsKey     = "x-kubernetes-validations"
)

// kindSchema validates the objects of one kind and version. It is safe for concurrent use.
type kindSchema struct {
	apiVersion, kind string
	root             *spec.Schema
	rules            ruleCache
}

var releaseSchema = sync.OnceValue(func() *kindSchema {
	schema, err := schemaFromCRD(crd.Manifest(), v1.GroupVersion.Version)
	if err != nil {
		panic(fmt.Sprintf("read the embedded CRD: %v", err))
	}
	return schema
})

// schemaFromCRD reads one version's schema from a CustomResourceDefinition in YAML.
func schemaFromCRD(manifest []byte, version string) (*kindSchema, error) {
	var definition struct {
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	if err := yaml.Unmarshal(manifest, &definition); err != nil {
		return nil, err
	}
	for _, served := range definition.Spec.Versions {
		if served.Name == version {
			root := &served.Schema.OpenAPIV3Schema
			root.SetProperty("apiVersion", *spec.StringProperty())
			root.SetProperty("kind", *spec.StringProperty())
			root.SetProperty("metadata", *metadataSchema())
			root.AddRequired("metadata")
			return &kindSchema{apiVersion: definition.Spec.Group + "/" + version, kind: definition.Spec.Names.Kind, root: root}, nil
		}
	}
	return nil, fmt.Errorf("it has no version %s", version)
}

// metadataSchema describes what a CRD leaves to the API server.
func metadataSchema() *spec.Schema {
	text := spec.StringProperty()
	texts := spec.MapProperty(text)
	objects := spec.ArrayProperty(freeFormObject())
	integer := spec.Int64Property()
	return objectSchema(map[string]*spec.Schema{
		"name": text, "namespace": text, "generateName": text, "uid": text, "resourceVersion": text, "selfLink": text,
		"creationTimestamp": text, "deletionTimestamp": text, "generation": integer, "deletionGracePeriodSeconds": integer,
		"labels": texts, "annotations": texts, "finalizers": spec.ArrayProperty(text),
		"ownerReferences": objects, "managedFields": objects,
	}, "name")
}

func objectSchema(properties map[string]*spec.Schema, required ...string) *spec.Schema {
	s := new(spec.Schema).Typed("object", "").WithRequired(required...)
	for name, property := range properties {
		s.SetProperty(name, *property)
	}
	return s
}

func freeFormObject() *spec.Schema {
	s := objectSchema(nil)
	s.AddExtension(preserveUnknownKey, true)
	return s
}

// fieldSchema returns the schema of an object's field, or nil if s does not describe it.
func fieldSchema(s *spec.Schema, name string) *spec.Schema {
	if property, named := s.Properties[name]; named {
		return &property
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Schema
	}
	return nil
}

func fieldNames(s *spec.Schema) []string {
	return slices.Sorted(maps.Keys(s.Properties))
}

// findField returns the shortest path under s to a field with this name, for one that is wrongly indented.
func findField(s *spec.Schema, name string, path yamltext.Path) yamltext.Path {
	if s == nil {
		return nil
	}
	if _, named := s.Properties[name]; named {
		return path.Key(name)
	}
	var best yamltext.Path
	for _, key := range fieldNames(s) {
		if found := findField(fieldSchema(s, key), name, path.Key(key)); found != nil && (best == nil || len(found) < len(best)) {
			best = found
		}
	}
	return best
}
