package preflight

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/isolate"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

// checkSchemas validates custom resources against a CRD that the operation writes first, which no dry run can.
// CEL rules are left out: the server's packages for them would bring much of the API server into the binary.
func (c *Checker) checkSchemas(ctx context.Context) ([]plan.Finding, error) {
	job := schemaJob{Schemas: map[string]map[string]any{}}
	var steps []Step
	definitions := map[schema.GroupKind]manifest.Object{}
	for _, step := range c.Steps {
		if step.ID().IsCRD() {
			definitions[manifest.DefinitionOf(step.Unstructured).Kind] = step.Object
		}
		kind := step.GroupVersionKind()
		crd, redefined := definitions[kind.GroupKind()]
		if !redefined {
			continue
		}
		if _, read := job.Schemas[kind.String()]; !read {
			job.Schemas[kind.String()] = rawSchemaOf(crd, kind.Version)
		}
		steps = append(steps, step)
		job.Objects = append(job.Objects, customResource{kind.String(), step.Object.Object, step.Posted})
	}
	if len(steps) == 0 {
		return nil, nil
	}
	all, err := isolate.Plain(schemaJob.faults).Do(ctx, c.Runner, "checking them against the chart's CRDs", job)
	if err != nil {
		return nil, err
	}
	var findings []plan.Finding
	for i, step := range steps {
		faults := all[i]
		if len(faults) == 0 {
			continue
		}
		found := finding.Error(finding.InvalidObject, step.ID().String(),
			c.Secrets.Text(fmt.Sprintf("%s: the CRD that this plan writes refuses it: %s", step.Source, strings.Join(faults, "; "))),
			"Fix the template or the values that it prints.")
		if !step.Creates {
			// In an update, the server lets a wrong value pass that stays as it is.
			found.Severity = plan.SeverityWarning
		}
		findings = append(findings, found)
	}
	return findings, nil
}

// schemaJob may run in another process, since defaults and allOf can multiply a small schema's work without end.
type schemaJob struct {
	Schemas map[string]map[string]any
	Objects []customResource
}

type customResource struct {
	Schema string
	Object map[string]any
	Posted bool
}

// SchemaTask is what a child process must serve for a [Checker].
func SchemaTask() isolate.Served { return isolate.Plain(schemaJob.faults) }

// faults returns those of each object.
func (j schemaJob) faults() ([][]string, error) {
	const shown = 50
	schemas := map[string]*structural.Structural{}
	for name, root := range j.Schemas {
		schemas[name] = structuralOf(root)
	}
	all := make([][]string, len(j.Objects))
	for i, resource := range j.Objects {
		all[i] = phrase.Few(schemaFaults(resource, schemas[resource.Schema]), shown)
	}
	return all, nil
}

func schemaOf(crd manifest.Object, version string) *structural.Structural {
	return structuralOf(rawSchemaOf(crd, version))
}

func rawSchemaOf(crd manifest.Object, version string) map[string]any {
	for _, entry := range manifest.Items(crd.Object, "spec", "versions") {
		if root := mapping(entry, "schema", "openAPIV3Schema"); entry["name"] == version && root != nil {
			return root
		}
	}
	return nil
}

// structuralOf returns nil for a schema that is absent or unusable. The CRD's own dry run reports that.
func structuralOf(root map[string]any) *structural.Structural {
	var internal apiextensions.JSONSchemaProps
	external, ok := decode[apiextensionsv1.JSONSchemaProps](root)
	if root == nil || !ok || apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &internal, nil) != nil {
		return nil
	}
	result, err := structural.NewStructural(&internal)
	if err != nil {
		return nil
	}
	// The server ignores most formats of numbers, and the validator would not.
	visitor := structural.Visitor{Structural: func(s *structural.Structural) bool {
		if s.ValueValidation != nil && s.Type != "string" {
			s.ValueValidation.Format = ""
		}
		return true
	}}
	visitor.Visit(result)
	return result
}

func schemaFaults(resource customResource, root *structural.Structural) []string {
	if root == nil {
		return nil
	}
	object := runtime.DeepCopyJSON(resource.Object)
	var faults []string
	for _, path := range pruning.PruneWithOptions(object, root, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		faults = append(faults, path+" is not in the schema")
	}
	fillDefaults(object, root, resource.Posted)
	// With a status subresource the server drops the status, and so does not judge it.
	delete(object, "status")
	for _, err := range validate.NewSchemaValidator(root.ToKubeOpenAPI(), nil, "", strfmt.Default).Validate(object).Errors {
		if fault := strings.Replace(strings.TrimPrefix(err.Error(), "."), " in body", "", 1); fault != "status is required" {
			faults = append(faults, fault)
		}
	}
	return distinct(faults)
}

// fillDefaults can also drop a null where the schema allows none. The server does so in a plain create, but not in an apply.
func fillDefaults(value any, s *structural.Structural, dropNulls bool) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			fillDefaults(item, s.Items, dropNulls)
		}
	case map[string]any:
		for name, property := range s.Properties {
			if given, set := value[name]; property.Default.Object != nil && (!set || (given == nil && !property.Nullable)) {
				value[name] = runtime.DeepCopyJSONValue(property.Default.Object)
			}
		}
		for name, field := range value {
			property := propertyOf(s, name)
			if dropNulls && field == nil && property != nil && !property.Nullable {
				delete(value, name)
			}
			fillDefaults(field, property, dropNulls)
		}
	}
}

func propertyOf(s *structural.Structural, name string) *structural.Structural {
	if property, named := s.Properties[name]; named {
		return &property
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural
	}
	return nil
}
