package values

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func sortedKeys[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}

// mapScalars copies value, passing everything but maps and lists through f.
func mapScalars(value any, f func(any) any) any {
	switch v := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, child := range v {
			out[key] = mapScalars(child, f)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, child := range v {
			out[i] = mapScalars(child, f)
		}
		return out
	}
	return f(value)
}

func mapValues(values map[string]any, f func(any) any) map[string]any {
	out, _ := mapScalars(values, f).(map[string]any)
	return out
}

func unchanged(value any) any { return value }

// mapLeaves copies value, passing each leaf through f in the order of the keys.
// A list is one leaf unless enter says otherwise, and so is an empty map.
func mapLeaves(value any, path yamltext.Path, enter func(yamltext.Path) bool, f func(yamltext.Path, any) any) any {
	if fields, ok := value.(map[string]any); ok && (len(fields) > 0 || len(path) == 0) {
		out := make(map[string]any, len(fields))
		for _, key := range sortedKeys(fields) {
			out[key] = mapLeaves(fields[key], path.Key(key), enter, f)
		}
		return out
	}
	if items, ok := value.([]any); ok && len(items) > 0 && enter(path) {
		out := make([]any, len(items))
		for i, item := range items {
			out[i] = mapLeaves(item, path.Index(i), enter, f)
		}
		return out
	}
	return f(path, value)
}

func eachLeaf(value any, path yamltext.Path, enter func(yamltext.Path) bool, f func(yamltext.Path, any)) {
	mapLeaves(value, path, enter, func(path yamltext.Path, leaf any) any {
		f(path, leaf)
		return nil
	})
}

// without returns values less the key at path, and less the maps that this leaves empty.
func without(values map[string]any, path yamltext.Path) map[string]any {
	out := maps.Clone(values)
	key := path[0].Key
	if len(path) == 1 {
		delete(out, key)
	} else if child, ok := values[key].(map[string]any); ok && len(child) > 0 {
		rest := without(child, path[1:])
		if out[key] = rest; len(rest) == 0 {
			delete(out, key)
		}
	}
	return out
}

// scalarTexts returns the scalars in value in each form that a template may print.
func scalarTexts(value any) []string {
	var texts []string
	mapScalars(value, func(scalar any) any {
		if scalar != nil && scalar != "" {
			texts = append(texts, fmt.Sprint(scalar))
		}
		if n, ok := scalar.(float64); ok {
			texts = append(texts, strconv.FormatFloat(n, 'f', -1, 64))
		}
		return nil
	})
	slices.Sort(texts)
	return slices.Compact(texts)
}
