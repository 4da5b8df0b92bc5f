package surface

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

type schema = apiextensionsv1.JSONSchemaProps

func definition() (spec apiextensionsv1.CustomResourceDefinitionSpec, err error) {
	var parsed apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(crd.Manifest(), &parsed); err != nil {
		return spec, fmt.Errorf("parse the CRD: %w", err)
	}
	return parsed.Spec, nil
}

// walk visits a schema and all beneath it. A list's items have the path of the list with [].
func walk(s schema, path string, required bool, visit func(path string, s schema, required bool)) {
	visit(path, s, required)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		walk(s.Properties[name], path+"."+name, slices.Contains(s.Required, name), visit)
	}
	if s.Items != nil {
		walk(*s.Items.Schema, path+"[]", false, visit)
	}
	if more := s.AdditionalProperties; more != nil && more.Schema != nil {
		walk(*more.Schema, path+".*", false, visit)
	}
}

func choices(s schema) (words []string) {
	for _, choice := range s.Enum {
		words = append(words, strings.Trim(string(choice.Raw), `"`))
	}
	return words
}

// crdFacts puts all of a field's constraints on one line, so that another one is a change.
func crdFacts() ([]string, error) {
	spec, err := definition()
	if err != nil {
		return nil, err
	}
	names := spec.Names
	facts := []string{
		fmt.Sprintf("%s.%s has kind %s, list %s, singular %s, scope %s", names.Plural, spec.Group, names.Kind, names.ListKind, names.Singular,
			spec.Scope),
	}
	for _, short := range names.ShortNames {
		facts = append(facts, "short name "+short)
	}
	for _, version := range spec.Versions {
		hasStatus := version.Subresources != nil && version.Subresources.Status != nil
		facts = append(facts, fmt.Sprintf("%s served %t, status subresource %t", version.Name, version.Served, hasStatus))
		for _, column := range version.AdditionalPrinterColumns {
			facts = append(facts, fmt.Sprintf("%s column %s shows %s", version.Name, column.Name, column.JSONPath))
		}
		walk(*version.Schema.OpenAPIV3Schema, version.Name, true, func(path string, s schema, _ bool) {
			for _, choice := range choices(s) {
				facts = append(facts, path+" may be "+choice)
			}
			rules := ""
			if len(s.Enum) > 0 {
				rules = " is one of a list"
			}
			for _, rule := range s.XValidations {
				rules += " must meet " + rule.Rule
			}
			s.Description = ""
			s.Enum = nil
			s.XValidations = nil
			s.Properties = nil
			s.Items = nil
			s.AdditionalProperties = nil
			constraints, failure := json.Marshal(s)
			facts = append(facts, fmt.Sprintf("%s %s%s", path, constraints, rules))
			err = errors.Join(err, failure)
		})
	}
	return facts, err
}

func typeOf(s schema) string {
	switch {
	case len(s.Enum) > 0:
		return code(choices(s)...)
	case s.Items != nil:
		return "list of " + typeOf(*s.Items.Schema)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*s.AdditionalProperties.Schema)
	}
	return s.Type
}

func (p *page) fields(title string, root schema) {
	var rows, rules [][]string
	walk(root, "", false, func(path string, s schema, required bool) {
		path = strings.TrimPrefix(path, ".")
		for _, rule := range s.XValidations {
			rules = append(rules, []string{code(strings.TrimSuffix(strings.ToLower(title)+"."+path, ".")), prose(rule.Message)})
		}
		// A condition's fields are Kubernetes's own.
		if path != "" && !strings.HasSuffix(path, "[]") && !strings.HasSuffix(path, ".*") && !strings.HasPrefix(path, "conditions[]") {
			rows = append(rows, []string{code(path), typeOf(s), yes(required), prose(s.Description)})
		}
	})
	p.block("## " + title)
	p.table([]string{"Field", "Type", "Required", "Meaning"}, rows)
	p.table([]string{"The API server also checks", "And says"}, rules)
}

func resourcePage(root string) (string, error) {
	spec, err := definition()
	if err != nil {
		return "", err
	}
	constants, err := readConstants(filepath.Join(root, "api", "v1", "conditions.go"), "Condition", "Reason")
	if err != nil {
		return "", err
	}
	p := newPage("The HelmRelease's fields", "api/v1",
		"`kubectl explain shr.spec` shows the same. [The HelmRelease](../resource.md) explains how the fields work together.\n"+
			"A field beneath another is required only where that one is given.")
	fields := spec.Versions[0].Schema.OpenAPIV3Schema.Properties
	p.fields("Spec", fields["spec"])
	p.fields("Status", fields["status"])
	var conditions, reasons [][]string
	for _, one := range constants {
		if strings.HasPrefix(one.name, "Condition") {
			conditions = append(conditions, []string{code(one.value), one.meaning})
		} else {
			reasons = append(reasons, []string{code(one.value), one.note, one.meaning})
		}
	}
	p.block("## Conditions")
	p.table([]string{"Type", "Meaning"}, conditions)
	p.block("## Reasons")
	p.table([]string{"Reason", "Given when", "Meaning"}, reasons)
	return p.String(), nil
}
