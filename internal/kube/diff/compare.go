package diff

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Difference is one field that differs. A nil value is an absent field.
type Difference struct {
	Path          Path
	Before, After any
	// Reordered marks a keyed list whose items only moved. Before and After then list their keys.
	Reordered bool
}

// Compare lists the fields that differ, leaving out those that only the server writes.
// The owners say which lists have keys; with none, every list is compared by index.
func Compare(before, after *unstructured.Unstructured, owners ...Owners) []Difference {
	var comparison comparison
	comparison.node(nil, declared(before), declared(after), slices.Concat(owners...).all())
	return comparison.differences
}

func declared(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
			delete(metadata, field)
		}
		content["metadata"] = metadata
	}
	return content
}

type comparison struct{ differences []Difference }

func (c *comparison) node(path Path, before, after any, shape *fieldpath.Set) {
	if reflect.DeepEqual(before, after) {
		return
	}
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	wholeItem := len(path) > 0 && isItem(path[len(path)-1]) && (before == nil || after == nil)
	switch {
	case (wasMap || before == nil) && (isMap || after == nil) && len(beforeMap)+len(afterMap) > 0 && !wholeItem:
		names := slices.Concat(slices.Collect(maps.Keys(beforeMap)), slices.Collect(maps.Keys(afterMap)))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			element := fieldpath.FieldNameElement(name)
			c.node(path.with(element), beforeMap[name], afterMap[name], shape.WithPrefix(element))
		}
	case (wasList || before == nil) && (isList || after == nil) && c.keyedList(path, beforeList, afterList, shape):
	case wasList && isList && len(beforeList) == len(afterList):
		for i := range beforeList {
			c.node(path.with(fieldpath.IndexElement(i)), beforeList[i], afterList[i], &fieldpath.Set{})
		}
	default:
		c.differences = append(c.differences, Difference{Path: path, Before: before, After: after})
	}
}

// keyedList compares two lists item by item, and reports false if their items have no unique keys.
func (c *comparison) keyedList(path Path, before, after []any, shape *fieldpath.Set) bool {
	beforeKeys, beforeKeyed := keysOf(before, shape)
	afterKeys, afterKeyed := keysOf(after, shape)
	if !beforeKeyed || !afterKeyed {
		return false
	}
	var beforeOrder, afterOrder []any
	for i, key := range beforeKeys {
		counterpart, stays := child(after, key)
		if stays {
			beforeOrder = append(beforeOrder, Path{key}.String())
		}
		c.node(path.with(key), before[i], counterpart, shape.WithPrefix(key))
	}
	for i, key := range afterKeys {
		if _, stayed := child(before, key); stayed {
			afterOrder = append(afterOrder, Path{key}.String())
		} else {
			c.node(path.with(key), nil, after[i], shape.WithPrefix(key))
		}
	}
	if !slices.Equal(beforeOrder, afterOrder) {
		c.differences = append(c.differences, Difference{Path: path, Before: beforeOrder, After: afterOrder, Reordered: true})
	}
	return true
}

func keysOf(list []any, shape *fieldpath.Set) ([]fieldpath.PathElement, bool) {
	keys := make([]fieldpath.PathElement, 0, len(list))
	for _, item := range list {
		key, ok := itemElement(shape, item)
		if !ok || slices.ContainsFunc(keys, key.Equals) {
			return nil, false
		}
		keys = append(keys, key)
	}
	return keys, true
}
