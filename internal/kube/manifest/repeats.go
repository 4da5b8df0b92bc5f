package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// listKeys returns the fields that identify an item in the keyed lists where the API server accepts
// repeats from a client-side apply. Server-side apply refuses them.
func listKeys(list string, item map[string]any) []string {
	switch list {
	case "env", "imagePullSecrets", "secrets":
		return []string{"name"}
	case "hostAliases":
		return []string{"ip"}
	case "ports":
		if _, ok := item["containerPort"]; ok {
			return []string{"containerPort", "protocol"}
		}
	}
	return nil
}

// dropRepeatedItems keeps the last of the items that share a key, and describes what it dropped.
// Custom resources are left alone: their lists mean what their authors say.
func dropRepeatedItems(object *unstructured.Unstructured) []string {
	if !scheme.Scheme.IsGroupRegistered(object.GroupVersionKind().Group) || IDOf(object).IsCRD() {
		return nil
	}
	return dropRepeatsIn(object.Object)
}

func dropRepeatsIn(node any) []string {
	var dropped []string
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropped = append(dropped, dropRepeatsIn(item)...)
		}
	case map[string]any:
		for _, field := range slices.Sorted(maps.Keys(node)) {
			if list, ok := node[field].([]any); ok {
				kept, repeats := lastOfEach(field, list)
				node[field] = kept
				dropped = append(dropped, repeats...)
			}
			dropped = append(dropped, dropRepeatsIn(node[field])...)
		}
	}
	return dropped
}

func lastOfEach(field string, list []any) (kept []any, dropped []string) {
	keys := make([]string, len(list))
	last := map[string]int{}
	for i, item := range list {
		keys[i] = itemKey(field, item)
		last[keys[i]] = i
	}
	kept = make([]any, 0, len(list))
	for i, item := range list {
		if keys[i] == "" || last[keys[i]] == i {
			kept = append(kept, item)
		} else {
			dropped = append(dropped, field+" "+keys[i])
		}
	}
	return kept, dropped
}

func itemKey(list string, item any) string {
	fields, _ := item.(map[string]any)
	var parts []string
	for _, key := range listKeys(list, fields) {
		switch value := fields[key]; {
		case value != nil:
			parts = append(parts, fmt.Sprint(value))
		case key == "protocol":
			parts = append(parts, "TCP")
		}
	}
	return strings.Join(parts, "/")
}
