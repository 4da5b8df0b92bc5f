package manifest

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// DataKey is one key of a Secret or ConfigMap.
type DataKey struct {
	ID
	Key string `json:"key"`
}

// HasData reports whether the object is a Secret or a ConfigMap.
func (id ID) HasData() bool { return id.IsCore("Secret") || id.IsCore("ConfigMap") }

// Data returns the decoded data of a Secret or ConfigMap. Any other object, and nil, has none.
func Data(object *unstructured.Unstructured) map[string]string {
	if object == nil || !IDOf(object).HasData() {
		return nil
	}
	entries, _ := object.Object["data"].(map[string]any)
	data := make(map[string]string, len(entries))
	for key, value := range entries {
		data[key], _ = value.(string)
		if decoded, err := base64.StdEncoding.DecodeString(data[key]); err == nil && object.GetKind() == "Secret" {
			data[key] = string(decoded)
		}
	}
	return data
}

// IsBlank reports whether a key's value is only a placeholder.
func IsBlank(value string) bool { return strings.TrimSpace(value) == "" }

// FilledKeys returns, in order, the keys that are blank as declared and have a value in the live data.
func FilledKeys(declared, live map[string]string) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		if IsBlank(declared[key]) && !IsBlank(live[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}
