package input

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// checker collects the problems of one object.
type checker struct {
	schema   *kindSchema
	problems []problem
}

// checkFields validates fields against the schema and its CEL rules. Like the API server, it removes nulls and fills in defaults.
func (c *checker) checkFields(fields map[string]any) {
	first := len(c.problems)
	valueValidator{checker: c, schema: c.schema.root}.Validate(fields)
	// kube-openapi visits fields in random order.
	slices.SortStableFunc(c.problems[first:], func(a, b problem) int {
		return slices.CompareFunc(a.path, b.path, func(a, b yamltext.Step) int {
			return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Index, b.Index))
		})
	})
}

// valueValidator checks one value. kube-openapi calls one for each field and item, which gives every problem its exact
// path, and so its line. The library's own paths are ambiguous where a key has a dot.
type valueValidator struct {
	checker *checker
	schema  *spec.Schema
	path    yamltext.Path
}

func (valueValidator) SetPath(string)                 {}
func (valueValidator) Applies(any, reflect.Kind) bool { return true }

// Validate reports to the checker. Its result is empty, so that the parent sees only errors of its own.
func (v valueValidator) Validate(value any) *validate.Result {
	before := len(v.checker.problems)
	var suggested []string
	switch value := value.(type) {
	case map[string]any:
		if v.schema.Type.Contains("object") {
			suggested = v.prepareObject(value)
		}
	case []any:
		v.checkDuplicates(value)
	}
	v.checkKeywords(value, suggested)
	// After another problem, the checks below would mostly repeat it in other words.
	if len(v.checker.problems) == before && !fitsAlternatives(v.schema, value) {
		v.checker.add(v.path, "is not one of the forms that the CRD allows here; see `kubectl explain`")
	}
	if len(v.checker.problems) == before {
		for _, message := range v.checker.schema.rules.violations(v.schema, value) {
			v.checker.add(v.path, "%s", message)
		}
	}
	return &validate.Result{}
}

// prepareObject does what the server does before it validates: it drops nulls, refuses unknown fields and fills in defaults.
// It returns the names that it suggested for unknown fields.
func (v valueValidator) prepareObject(fields map[string]any) (suggested []string) {
	preserveUnknown, _ := v.schema.Extensions.GetBool(preserveUnknownKey)
	for name, value := range fields {
		switch field := fieldSchema(v.schema, name); {
		case field == nil && !preserveUnknown:
			cause, suggestion := unknownField(v.checker.schema.root, v.schema, name)
			v.checker.add(v.path.Key(name), "%s", cause)
			suggested = append(suggested, suggestion)
		case field != nil && value == nil && !field.Nullable:
			delete(fields, name)
		}
	}
	for name, property := range v.schema.Properties {
		if _, set := fields[name]; !set && property.Default != nil {
			fields[name] = runtime.DeepCopyJSONValue(property.Default)
		}
	}
	return suggested
}

// checkKeywords runs kube-openapi on the value. A required field is not reported if it was suggested for a misspelt one.
func (v valueValidator) checkKeywords(value any, suggested []string) {
	own := *v.schema
	own.Type = allowedTypes(v.schema)
	// These are left to fitsAlternatives, since a problem within one alternative is not yet a problem.
	own.AllOf = nil
	own.AnyOf = nil
	own.OneOf = nil
	own.Not = nil
	var failures []error
	for _, err := range validate.NewSchemaValidator(&own, nil, "", strfmt.Default, v.visitChildren).Validate(value).Errors {
		failure, ok := errors.AsType[*openapierrors.Validation](err)
		if !ok || failure.Code() != openapierrors.RequiredFailCode {
			failures = append(failures, err)
		} else if name := strings.TrimPrefix(failure.Name, "."); !slices.Contains(suggested, name) {
			v.checker.add(v.path.Key(name), "is required")
		}
	}
	if len(failures) > 0 {
		v.checker.add(v.path, "%s", explain(&own, value, failures))
	}
}

func (v valueValidator) visitChildren(options *validate.SchemaValidatorOptions) {
	options.NewValidatorForField = func(
		name string, s *spec.Schema, _ any, _ string, _ strfmt.Registry, _ ...validate.Option,
	) validate.ValueValidator {
		return valueValidator{checker: v.checker, schema: s, path: v.path.Key(name)}
	}
	options.NewValidatorForIndex = func(
		index int, s *spec.Schema, _ any, _ string, _ strfmt.Registry, _ ...validate.Option,
	) validate.ValueValidator {
		return valueValidator{checker: v.checker, schema: s, path: v.path.Index(index)}
	}
}

// checkDuplicates enforces the list types set and map, which are not part of OpenAPI.
func (v valueValidator) checkDuplicates(items []any) {
	listType, _ := v.schema.Extensions.GetString(listTypeKey)
	if listType != "set" && listType != "map" {
		return
	}
	keys, _ := v.schema.Extensions.GetStringSlice(listMapKeysKey)
	seen := map[string]bool{}
	for i, item := range items {
		if fields, isMap := item.(map[string]any); isMap && listType == "map" {
			keyFields := map[string]any{}
			for _, key := range keys {
				keyFields[key] = fields[key]
			}
			item = keyFields
		}
		identity, _ := json.Marshal(item) // It was decoded from JSON or YAML.
		text, isText := item.(string)
		switch {
		case !seen[string(identity)]:
			seen[string(identity)] = true
		case isText:
			v.checker.add(v.path.Index(i), "%q is listed twice", text)
		case listType == "map":
			v.checker.add(v.path.Index(i), "has the same %s as an earlier item", strings.Join(keys, " and "))
		default:
			v.checker.add(v.path.Index(i), "is listed twice")
		}
	}
}

func fitsAlternatives(s *spec.Schema, value any) bool {
	if len(s.AllOf)+len(s.AnyOf)+len(s.OneOf) == 0 && s.Not == nil {
		return true
	}
	alternatives := spec.Schema{SchemaProps: spec.SchemaProps{AllOf: s.AllOf, AnyOf: s.AnyOf, OneOf: s.OneOf, Not: s.Not}}
	return validate.AgainstSchema(&alternatives, value, strfmt.Default) == nil
}

func allowedTypes(s *spec.Schema) spec.StringOrArray {
	if intOrString, _ := s.Extensions.GetBool(intOrStringKey); intOrString {
		return spec.StringOrArray{"integer", "string"}
	}
	return s.Type
}
