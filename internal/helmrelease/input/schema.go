package input

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// schema is the part of OpenAPI that the CRD uses; a test fails when the CRD starts to use more.
// The API server's own validators would add CEL to every start of the CLI, and know no lines.
type schema struct {
	Type                 string             `json:"type"`
	Format               string             `json:"format"`
	Properties           map[string]*schema `json:"properties"`
	AdditionalProperties *schema            `json:"additionalProperties"`
	Required             []string           `json:"required"`
	Items                *schema            `json:"items"`
	Enum                 []string           `json:"enum"`
	Pattern              *regexp.Regexp     `json:"pattern"`
	MinLength            int                `json:"minLength"`
	MaxLength            int                `json:"maxLength"`
	MinItems             int                `json:"minItems"`
	MaxItems             int                `json:"maxItems"`
	Minimum              *float64           `json:"minimum"`
	Maximum              *float64           `json:"maximum"`
	ListType             string             `json:"x-kubernetes-list-type"`
	PreserveUnknown      bool               `json:"x-kubernetes-preserve-unknown-fields"`
	Rules                []struct {
		Rule    string `json:"rule"`
		Message string `json:"message"`
	} `json:"x-kubernetes-validations"`
	// KeepNull keeps the entry of a map whose value is null. No CRD sets it.
	KeepNull bool `json:"-"`
}

var releaseSchema = sync.OnceValue(func() *schema {
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct {
					Root *schema `json:"openAPIV3Schema"`
				} `json:"schema"`
			} `json:"versions"`
		} `json:"spec"`
	}
	if err := yaml.Unmarshal(crd.Manifest(), &definition); err != nil {
		panic(fmt.Sprintf("parse the embedded CRD: %v", err))
	}
	root := definition.Spec.Versions[0].Schema.Root
	root.Properties["metadata"] = metadataSchema()
	root.Required = append(root.Required, "metadata")
	return root
})

// metadataSchema describes what a CRD leaves to the API server.
func metadataSchema() *schema {
	text := &schema{Type: "string"}
	texts := &schema{Type: "object", AdditionalProperties: text}
	objects := &schema{Type: "array", Items: &schema{Type: "object", PreserveUnknown: true}}
	integer := &schema{Type: "integer"}
	return &schema{Type: "object", Required: []string{"name"}, Properties: map[string]*schema{
		"name": text, "namespace": text, "generateName": text, "uid": text, "resourceVersion": text, "selfLink": text,
		"creationTimestamp": text, "deletionTimestamp": text, "generation": integer, "deletionGracePeriodSeconds": integer,
		"labels": texts, "annotations": texts, "finalizers": {Type: "array", Items: text},
		"ownerReferences": objects, "managedFields": objects,
	}}
}

func (s *schema) names() []string {
	return slices.Sorted(maps.Keys(s.Properties))
}

// find returns the shortest path under s to a field with this name, for one that is wrongly indented.
func (s *schema) find(name string, path yamltext.Path) yamltext.Path {
	if s.Properties[name] != nil {
		return path.Key(name)
	}
	var best yamltext.Path
	for _, key := range s.names() {
		if found := s.Properties[key].find(name, path.Key(key)); found != nil && (best == nil || len(found) < len(best)) {
			best = found
		}
	}
	return best
}
