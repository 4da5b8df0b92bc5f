package redact

import (
	"fmt"
	"io"

	"github.com/skeg-dev/skeg/plan"
)

// veiled prints as a placeholder. The field is exported because Helm copies only such fields.
type veiled struct{ Value any }

func (veiled) Format(to fmt.State, _ rune) { _, _ = io.WriteString(to, plan.Hidden) }

// Veil returns a copy of chart values that Helm can merge but not print. Helm quotes the values of some conflicts
// to the standard logger, which a library may not silence. It needs only maps, nulls, and booleans to enable subcharts.
func Veil(values map[string]any) map[string]any {
	out := make(map[string]any, len(values))
	for key, value := range values {
		switch v := value.(type) {
		case map[string]any:
			out[key] = Veil(v)
		case bool, nil:
			out[key] = v
		default:
			out[key] = veiled{v}
		}
	}
	return out
}

// Unveil undoes [Veil] in what Helm has merged. It works in place, so maps that Helm shares between charts stay shared.
func Unveil(values map[string]any) {
	for key, value := range values {
		switch v := value.(type) {
		case map[string]any:
			Unveil(v)
		case veiled:
			values[key] = v.Value
		}
	}
}
