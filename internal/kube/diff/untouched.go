package diff

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Untouched reports that nobody changed a field of desired since it was applied, which saves a dry run.
// The server takes a field from its manager when someone else changes or removes it, so a field that Helm
// still owns and that still has its value has not drifted. False means only that the server must be asked.
func Untouched(desired, live *unstructured.Unstructured, owners Owners) bool {
	content := declared(desired)
	delete(content, "apiVersion")
	delete(content, "kind")
	if metadata, ok := content["metadata"].(map[string]any); ok {
		delete(metadata, "name")
		delete(metadata, "namespace")
	}
	return owned(content, live.Object, owners.union(owner.isApply))
}

func owned(desired, live any, set *fieldpath.Set) bool {
	holds := func(element fieldpath.PathElement, want any) bool {
		have, _ := child(live, element)
		if under, ok := set.Children.Get(element); ok {
			return owned(want, have, under)
		}
		list, isList := want.([]any)
		if isList && len(list) == 0 {
			// An empty keyed list has no owner.
			return agrees(want, have)
		}
		return set.Members.Has(element) && agrees(want, have)
	}
	switch desired := desired.(type) {
	case map[string]any:
		for name, want := range desired {
			if !holds(fieldpath.FieldNameElement(name), want) {
				return false
			}
		}
	case []any:
		for _, want := range desired {
			if element, ok := itemElement(set, want); !ok || !holds(element, want) {
				return false
			}
		}
	default:
		return false
	}
	return true
}

// agrees allows for what the server does to a value on the way in: defaults, dropped zeros, canonical quantities.
func agrees(want, have any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		mapping, _ := have.(map[string]any)
		for name, value := range want {
			if !agrees(value, mapping[name]) {
				return false
			}
		}
		return true
	case []any:
		list, _ := have.([]any)
		if len(list) != len(want) {
			return false
		}
		for i := range want {
			if !agrees(want[i], list[i]) {
				return false
			}
		}
		return true
	}
	if have == nil {
		return reflect.ValueOf(want).IsZero()
	}
	return want == have || sameQuantity(want, have)
}

func sameQuantity(want, have any) bool {
	text := fmt.Sprint(want)
	// Quantities with huge exponents take very long to parse, and no real one is this long.
	if len(text) > 8 {
		return false
	}
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.String() == have
}

// OnlyDefaults reports whether a difference between a live object and a manifest is only what the server does to the manifest.
func (d Difference) OnlyDefaults() bool { return agrees(d.After, d.Before) }
