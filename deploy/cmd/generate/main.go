// Command generate writes the files that derive from the CRD: the chart's copies of it and of its admission policy,
// and the JSON Schema for editors.
// It runs from the root of the repository.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

const (
	chartCopy  = "deploy/chart/files/crd.yaml"
	policyCopy = "deploy/chart/files/admission-policy.yaml"
	schemaFile = "deploy/helmrelease.schema.json"
)

type schema = apiextensionsv1.JSONSchemaProps

func main() {
	editors, err := editorSchema()
	if err == nil {
		err = errors.Join(os.WriteFile(chartCopy, crd.Manifest(), 0o644), os.WriteFile(policyCopy, crd.AdmissionPolicy(), 0o644),
			os.WriteFile(schemaFile, editors, 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func editorSchema() ([]byte, error) {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(crd.Manifest(), &definition); err != nil {
		return nil, fmt.Errorf("parse the CRD: %w", err)
	}
	version := definition.Spec.Versions[0]
	root := strict(*version.Schema.OpenAPIV3Schema)
	root.Schema = "http://json-schema.org/draft-07/schema#"
	root.Title = definition.Spec.Names.Kind
	root.Properties["apiVersion"] = constant(definition.Spec.Group + "/" + version.Name)
	root.Properties["kind"] = constant(definition.Spec.Names.Kind)
	root.Properties["status"] = schema{Type: "object", Description: "Written by the operator."}
	root.Required = append([]string{"apiVersion", "kind", "metadata"}, root.Required...)
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// strict refuses unknown fields, as kubectl does, and drops what only the API server understands.
func strict(s schema) schema {
	if len(s.Properties) > 0 && s.XPreserveUnknownFields == nil {
		s.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{}
	}
	for name, property := range s.Properties {
		s.Properties[name] = strict(property)
	}
	if s.Items != nil {
		s.Items.Schema = new(strict(*s.Items.Schema))
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		s.AdditionalProperties.Schema = new(strict(*s.AdditionalProperties.Schema))
	}
	s.UniqueItems = s.XListType != nil && *s.XListType == "set"
	s.Format = ""
	s.XValidations = nil
	s.XListType = nil
	s.XListMapKeys = nil
	s.XMapType = nil
	s.XPreserveUnknownFields = nil
	return s
}

func constant(value string) schema {
	return schema{Type: "string", Enum: []apiextensionsv1.JSON{{Raw: fmt.Appendf(nil, "%q", value)}}}
}
