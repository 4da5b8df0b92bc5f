package render

import (
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/skeg-dev/skeg/internal/chart/chartschema"
)

// validateValues checks values against the schemas of the chart and its enabled subcharts.
func validateValues(c *chart.Chart, values map[string]any) error {
	problems, err := schemaProblems(c, values, "")
	if err != nil || len(problems) == 0 {
		return err
	}
	return fmt.Errorf("values do not match the schema of chart %s:\n  %s", c.Name(), strings.Join(sortedSet(problems), "\n  "))
}

func schemaProblems(c *chart.Chart, values map[string]any, prefix string) ([]string, error) {
	var problems []string
	if c.Schema != nil {
		schema, err := chartschema.Compile(c)
		if err != nil {
			return nil, fmt.Errorf("compile %s/values.schema.json: %w", c.ChartFullPath(), err)
		}
		if err := schema.Validate(values); err != nil {
			invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
			if !ok {
				return nil, fmt.Errorf("check values against %s/values.schema.json: %w", c.ChartFullPath(), err)
			}
			problems = describeInvalid(invalid, prefix)
		}
	}
	for _, sub := range c.Dependencies() {
		subValues, ok := values[sub.Name()].(map[string]any)
		if !ok {
			continue
		}
		more, err := schemaProblems(sub, subValues, prefix+"."+sub.Name())
		if err != nil {
			return nil, err
		}
		problems = append(problems, more...)
	}
	return problems, nil
}

// describeInvalid lists the innermost problems, each with the path of its value.
func describeInvalid(invalid *jsonschema.ValidationError, prefix string) []string {
	path := strings.Join(append([]string{prefix}, invalid.InstanceLocation...), ".")
	if path = strings.TrimPrefix(path, "."); path == "" {
		path = "(top level)"
	}
	var causes []string
	for _, cause := range invalid.Causes {
		causes = append(causes, describeInvalid(cause, prefix)...)
	}
	switch invalid.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		if len(causes) > 0 {
			return []string{strings.Join(sortedSet(causes), "; or ")}
		}
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
	default:
		if len(causes) > 0 {
			return causes
		}
	}
	return []string{path + ": " + describeRule(invalid.ErrorKind)}
}

// describeRule says what the schema wants. The library's own messages quote the value, which may be secret.
func describeRule(broken jsonschema.ErrorKind) string {
	switch rule := broken.(type) {
	case *kind.Type:
		return fmt.Sprintf("is %s, must be %s", rule.Got, strings.Join(rule.Want, " or "))
	case *kind.Required:
		return "lacks " + strings.Join(rule.Missing, ", ")
	case *kind.AdditionalProperties:
		return "has keys that the chart does not know: " + strings.Join(sortedSet(rule.Properties), ", ")
	case *kind.PropertyNames:
		return fmt.Sprintf("may not have the key %q", rule.Property)
	case *kind.Enum:
		return fmt.Sprintf("must be one of %v", rule.Want)
	case *kind.Const:
		return fmt.Sprintf("must be %v", rule.Want)
	case *kind.Pattern:
		return "must match " + rule.Want
	case *kind.Format:
		return "must have the format " + rule.Want
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed"
	}
	return describeBound(broken)
}

func describeBound(broken jsonschema.ErrorKind) string {
	switch rule := broken.(type) {
	case *kind.Minimum:
		return "must be at least " + rule.Want.RatString()
	case *kind.Maximum:
		return "must be at most " + rule.Want.RatString()
	case *kind.ExclusiveMinimum:
		return "must be more than " + rule.Want.RatString()
	case *kind.ExclusiveMaximum:
		return "must be less than " + rule.Want.RatString()
	case *kind.MinLength:
		return fmt.Sprintf("must have at least %d characters", rule.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have at most %d characters", rule.Want)
	case *kind.MinItems:
		return fmt.Sprintf("must have at least %d items", rule.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("must have at most %d items", rule.Want)
	}
	if keyword := strings.Join(broken.KeywordPath(), "/"); keyword != "" {
		return fmt.Sprintf("breaks the schema's %s rule", keyword)
	}
	return "does not match the schema"
}
