package patch

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// checkMergeKeys refuses list items that kustomize cannot pair with the object's. It would say
// nothing, and either ignore the item or drop the object's own items, such as all its containers.
func checkMergeKeys(schema *openapi.ResourceSchema, patch, value any, path yamltext.Path) error {
	if schema.IsMissingOrNull() {
		return nil
	}
	if changes, ok := patch.([]any); ok {
		items, _ := value.([]any)
		return checkItems(schema, changes, items, path)
	}
	changes, _ := patch.(map[string]any)
	fields, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if err := checkMergeKeys(schema.Field(key), changes[key], fields[key], path.Key(key)); err != nil {
			return err
		}
	}
	return nil
}

func checkItems(schema *openapi.ResourceSchema, changes, items []any, path yamltext.Path) error {
	strategy, keys := schema.PatchStrategyAndKeyList()
	if strategy == "" || len(keys) == 0 {
		return nil
	}
	for i, change := range changes {
		if fieldOf(change, keys[0]) == nil {
			if fieldOf(change, "$patch") != nil {
				continue
			}
			return fmt.Errorf("%s in the patch needs %s, by which this list is merged", path.Index(i), keys[0])
		}
		var counterpart any
		if at := slices.IndexFunc(items, func(item any) bool { return sameFields(item, change, keys) }); at >= 0 {
			counterpart = items[at]
		} else if key := halfKey(change, items, keys); key != "" {
			return fmt.Errorf("%s in the patch must give %s exactly when the object's item does, or it is not applied", path.Index(i), key)
		}
		if err := checkMergeKeys(schema.Elements(), change, counterpart, path.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// halfKey returns a second merge key, such as a port's protocol, that only one of two like items has.
func halfKey(change any, items []any, keys []string) string {
	for _, item := range items {
		for _, key := range keys[1:] {
			if sameFields(item, change, keys[:1]) && (fieldOf(item, key) == nil) != (fieldOf(change, key) == nil) {
				return key
			}
		}
	}
	return ""
}

func sameFields(a, b any, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return !reflect.DeepEqual(fieldOf(a, key), fieldOf(b, key)) })
}

func fieldOf(item any, key string) any {
	fields, _ := item.(map[string]any)
	return fields[key]
}
