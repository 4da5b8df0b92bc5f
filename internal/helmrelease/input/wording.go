package input

import (
	"fmt"
	"math"
	"strings"
)

func hasType(s *schema, value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return s.Type == "object"
	case []any:
		return s.Type == "array"
	case string:
		return s.Type == "string"
	case bool:
		return s.Type == "boolean"
	case float64:
		return s.Type == "number" || s.Type == "integer" && v == math.Trunc(v)
	}
	return false
}

func wrongType(s *schema, value any) string {
	cause := fmt.Sprintf("must be %s, not %s", s.expected(), describe(value))
	if s.Type != "string" || s.Pattern != nil || len(s.Enum) > 0 {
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
func (s *schema) expected() string {
	switch {
	case len(s.Enum) > 0:
		return "one of " + strings.Join(s.Enum, ", ")
	case s.Pattern == nil:
		return map[string]string{
			"object": "a map", "array": "a list", "string": "a string", "boolean": "true or false", "integer": "a whole number",
			"number": "a number",
		}[s.Type]
	case s.Pattern.MatchString("a-name"):
		return "a name of lower-case letters, digits and hyphens"
	case s.Pattern.MatchString("1h30m"):
		return "a duration such as 90s, 5m or 1h30m"
	case s.Pattern.MatchString("oci://host"):
		return "a URL that starts with https://, http:// or oci://"
	default:
		return "a string that matches " + s.Pattern.String()
	}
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
