package input

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// explain words the most basic of kube-openapi's failures for one value.
// It quotes only a value that is checked against an enum: a URL that fails its pattern may hold a password.
func explain(s *spec.Schema, value any, failures []error) string {
	failed := map[int32]bool{}
	for _, err := range failures {
		if failure, ok := errors.AsType[*openapierrors.Validation](err); ok {
			failed[failure.Code()] = true
		}
	}
	text, isText := value.(string)
	items, _ := value.([]any)
	switch {
	case failed[openapierrors.InvalidTypeCode]:
		return wrongType(s, value)
	case failed[openapierrors.EnumFailCode] && isText:
		return fmt.Sprintf("%q is not %s", text, expected(s))
	case failed[openapierrors.TooShortFailCode] && text == "":
		return "must not be empty"
	case failed[openapierrors.TooLongFailCode]:
		return fmt.Sprintf("has %d characters, and the limit is %d", utf8.RuneCountInString(text), *s.MaxLength)
	case failed[openapierrors.PatternFailCode], failed[openapierrors.EnumFailCode]:
		return "must be " + expected(s)
	case failed[openapierrors.MinFailCode] && !s.ExclusiveMinimum:
		return fmt.Sprintf("must be at least %v", *s.Minimum)
	case failed[openapierrors.MaxFailCode] && !s.ExclusiveMaximum:
		return fmt.Sprintf("must be at most %v", *s.Maximum)
	case failed[openapierrors.MinItemsFailCode] && *s.MinItems == 1:
		return "needs at least 1 item"
	case failed[openapierrors.MaxItemsFailCode]:
		return fmt.Sprintf("has %d items, and the limit is %d", len(items), *s.MaxItems)
	case len(failed) == 0 && s.Type.Contains("integer"):
		// Only a number that does not fit its format, such as int32, fails without a code.
		return wrongType(s, value)
	}
	// The library's messages for the remaining keywords name the bound, and not the value.
	return strings.TrimPrefix(failures[0].Error(), " in body ")
}

func wrongType(s *spec.Schema, value any) string {
	if n, isNumber := value.(float64); isNumber && n == math.Trunc(n) && s.Type.Contains("integer") {
		return "is too large"
	}
	if _, isText := value.(string); isText && s.Type.Contains("string") {
		return "must have the format " + s.Format
	}
	cause := fmt.Sprintf("must be %s, not %s", expected(s), describe(value))
	if !slices.Equal(s.Type, []string{"string"}) || s.Pattern != "" || len(s.Enum) > 0 {
		return cause
	}
	switch value.(type) {
	case float64:
		return cause + `; quote it, as in "1.10", which YAML would otherwise read as 1.1`
	case bool:
		return cause + "; quote it, because YAML also reads yes, no, on and off as booleans"
	default:
		return cause + "; put | after the key to make text of the lines below it"
	}
}

// expected words what s accepts. A pattern is recognised by an example that it accepts.
func expected(s *spec.Schema) string {
	accepts := func(example string) bool {
		matches, _ := regexp.MatchString(s.Pattern, example)
		return matches
	}
	var words []string
	switch {
	case len(s.Enum) > 0:
		for _, choice := range s.Enum {
			words = append(words, fmt.Sprint(choice))
		}
		return "one of " + strings.Join(words, ", ")
	case s.Pattern == "":
		for _, name := range s.Type {
			words = append(words, map[string]string{
				"object": "a map", "array": "a list", "string": "a string", "boolean": "true or false", "integer": "a whole number",
				"number": "a number",
			}[name])
		}
		return strings.Join(words, " or ")
	case accepts("a-name"):
		return "a name of lower-case letters, digits and hyphens"
	case accepts("1h30m"):
		return "a duration such as 90s, 5m or 1h30m"
	case accepts("oci://host"):
		return "a URL that starts with https://, http:// or oci://"
	default:
		return "a string that matches " + s.Pattern
	}
}

// unknownField words the problem of a field that s lacks, and returns the field of s that it suggests, if any.
func unknownField(root, s *spec.Schema, key string) (cause, suggestion string) {
	names := fieldNames(s)
	if name, near := yamltext.Nearest(key, names, max(1, len(key)/3)); near {
		return fmt.Sprintf("unknown field; did you mean %s?", name), name
	}
	// An abbreviation, such as repo.
	if i := slices.IndexFunc(names, func(name string) bool { return len(key) > 2 && strings.HasPrefix(name, key) }); i >= 0 {
		return fmt.Sprintf("unknown field; did you mean %s?", names[i]), names[i]
	}
	if elsewhere := findField(fieldSchema(root, "spec"), key, pathOf("spec")); elsewhere != nil {
		return fmt.Sprintf("unknown field; did you mean %s?", elsewhere), ""
	}
	return "unknown field; the fields here are " + strings.Join(names, ", "), ""
}

func describe(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a map"
	case []any:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case float64:
		return "a number"
	}
	return "empty"
}
