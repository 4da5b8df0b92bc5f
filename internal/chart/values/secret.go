package values

import (
	"slices"

	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// MapSecrets returns a copy of Values in which replace has had each value from a secret layer, and each that looks secret.
func (m *Merged) MapSecrets(replace func(any) any) map[string]any {
	judged := redact.MapSuspects(m.Values, nil, replace)
	mapped, _ := mapLeaves(m.Values, nil, m.layers.editsInside, func(path yamltext.Path, leaf any) any {
		if m.layers.top(path).Secret {
			return replace(leaf)
		}
		value, _ := path.Lookup(judged)
		return value
	}).(map[string]any)
	return mapped
}

// Texts returns the strings and numbers in a value, in each form that a template may print.
func Texts(value any) []string {
	return slices.DeleteFunc(scalarTexts(value), func(text string) bool { return text == "true" || text == "false" })
}

// HideTexts returns a copy of a value without the strings and numbers that are among secrets, which is sorted.
func HideTexts(value any, secrets []string) any {
	return mapScalars(value, func(scalar any) any {
		for _, text := range scalarTexts(scalar) {
			if _, found := slices.BinarySearch(secrets, text); found {
				return plan.Hidden
			}
		}
		return scalar
	})
}

func hideSuspects(value any, path yamltext.Path) any {
	var keys []string
	for _, step := range path {
		if !step.InList {
			keys = append(keys, step.Key)
		}
	}
	return redact.MapSuspects(value, keys, hidden)
}
