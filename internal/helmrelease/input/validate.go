package input

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Validate refuses what the API server would refuse. The type, the namespace and the status may be unset.
func Validate(release *v1.HelmRelease) error {
	if release == nil {
		return errors.New("there is no HelmRelease")
	}
	var fields map[string]any
	if err := convert(v1.HelmRelease{ObjectMeta: release.ObjectMeta, Spec: release.Spec}, &fields); err != nil {
		return fmt.Errorf("spec.values: is not JSON: %w", err)
	}
	fields["apiVersion"] = v1.GroupVersion.String()
	fields["kind"] = v1.Kind
	var errs []error
	for _, p := range check(fields) {
		errs = append(errs, p)
	}
	return errors.Join(errs...)
}

type problem struct {
	path  yamltext.Path
	cause string
}

func (p problem) Error() string {
	if len(p.path) == 0 {
		return p.cause
	}
	return p.path.String() + ": " + p.cause
}

type checker struct {
	root     *schema
	problems []problem
}

// check validates a HelmRelease. Like the API server, it removes the null fields outside spec.values.
func check(fields map[string]any) []problem {
	c := checker{root: releaseSchema()}
	if fields["apiVersion"] != v1.GroupVersion.String() {
		c.add(pathOf("apiVersion"), "must be %s", v1.GroupVersion)
	}
	if fields["kind"] != v1.Kind {
		c.add(pathOf("kind"), "must be %s", v1.Kind)
	}
	c.value(c.root, fields, nil)
	metadata, _ := fields["metadata"].(map[string]any)
	c.metadata(metadata)
	return c.problems
}

func (c *checker) add(path yamltext.Path, format string, args ...any) {
	c.problems = append(c.problems, problem{path, fmt.Sprintf(format, args...)})
}

func (c *checker) value(s *schema, value any, path yamltext.Path) {
	if !hasType(s, value) {
		c.add(path, "%s", wrongType(s, value))
		return
	}
	before := len(c.problems)
	switch v := value.(type) {
	case map[string]any:
		c.object(s, v, path)
	case []any:
		c.list(s, v, path)
	case string:
		c.text(s, v, path)
	case float64:
		c.number(s, v, path)
	}
	if len(c.problems) > before {
		return // A rule would mostly repeat the problem in other words.
	}
	for _, r := range s.Rules {
		if holds := rule(r.Rule); holds != nil && !holds(value) {
			c.add(path, "%s", r.Message)
		}
	}
}

func (c *checker) object(s *schema, fields map[string]any, path yamltext.Path) {
	if s.PreserveUnknown {
		return
	}
	suggested := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		field := s.Properties[key]
		if field == nil {
			field = s.AdditionalProperties
		}
		switch {
		case field == nil:
			suggested[c.unknown(s, key, path)] = true
		case fields[key] == nil && field.KeepNull:
		case fields[key] == nil:
			delete(fields, key)
		default:
			c.value(field, fields[key], path.Key(key))
		}
	}
	for _, key := range s.Required {
		if fields[key] == nil && !suggested[key] {
			c.add(path.Key(key), "is required")
		}
	}
}

// unknown reports a field that s lacks, and returns the name that it suggests.
func (c *checker) unknown(s *schema, key string, path yamltext.Path) string {
	name, near := yamltext.Nearest(key, s.names(), max(1, len(key)/3))
	if !near {
		// An abbreviation or a longer name: repo, chartName.
		if i := slices.IndexFunc(s.names(), func(n string) bool { return len(key) > 2 && strings.HasPrefix(n, key) }); i >= 0 {
			name = s.names()[i]
			near = true
		}
	}
	elsewhere := c.root.Properties["spec"].find(key, pathOf("spec"))
	switch {
	case near:
		c.add(path.Key(key), "unknown field; did you mean %s?", name)
	case elsewhere != nil:
		c.add(path.Key(key), "unknown field; did you mean %s?", elsewhere)
	default:
		c.add(path.Key(key), "unknown field; the fields here are %s", strings.Join(s.names(), ", "))
	}
	return name
}

func (c *checker) list(s *schema, items []any, path yamltext.Path) {
	if len(items) < s.MinItems {
		c.add(path, "needs at least %d item", s.MinItems)
	}
	if s.MaxItems > 0 && len(items) > s.MaxItems {
		c.add(path, "has %d items, and the limit is %d", len(items), s.MaxItems)
	}
	for i, item := range items {
		c.value(s.Items, item, path.Index(i))
		if text, ok := item.(string); ok && s.ListType == "set" && slices.Contains(items[:i], any(text)) {
			c.add(path.Index(i), "%q is listed twice", text)
		}
	}
}

// text quotes only what it checks against an enum: a URL that fails its pattern may hold a password.
func (c *checker) text(s *schema, text string, path yamltext.Path) {
	switch length := utf8.RuneCountInString(text); {
	case len(s.Enum) > 0 && !slices.Contains(s.Enum, text):
		c.add(path, "%q is not one of %s", text, strings.Join(s.Enum, ", "))
	case length < s.MinLength:
		c.add(path, "must not be empty")
	case s.MaxLength > 0 && length > s.MaxLength:
		c.add(path, "has %d characters, and the limit is %d", length, s.MaxLength)
	case s.Pattern != nil && !s.Pattern.MatchString(text):
		c.add(path, "must be %s", s.expected())
	}
}

func (c *checker) number(s *schema, n float64, path yamltext.Path) {
	switch {
	case s.Minimum != nil && n < *s.Minimum:
		c.add(path, "must be at least %v", *s.Minimum)
	case s.Maximum != nil && n > *s.Maximum:
		c.add(path, "must be at most %v", *s.Maximum)
	case s.Format == "int32" && math.Abs(n) > math.MaxInt32:
		c.add(path, "is too large")
	}
}

func (c *checker) metadata(fields map[string]any) {
	report := func(causes []string, keys ...string) {
		if len(causes) > 0 {
			c.add(pathOf(append([]string{"metadata"}, keys...)...), "%s", causes[0])
		}
	}
	if name, ok := fields["name"].(string); ok {
		report(apivalidation.NameIsDNSSubdomain(name, false), "name")
	}
	if namespace, _ := fields["namespace"].(string); namespace != "" {
		report(apivalidation.ValidateNamespaceName(namespace, false), "namespace")
	}
	labels, _ := fields["labels"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value, _ := labels[key].(string)
		report(append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...), "labels", key)
	}
	annotations, _ := fields["annotations"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		report(validation.IsQualifiedName(strings.ToLower(key)), "annotations", key)
	}
}
