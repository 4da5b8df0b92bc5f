package values

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// EmptiedByApply returns the maps of spec.values that have entries in live and none in next, if live's values are applied server-side.
// The server stores null for such a map, and nothing tells that from a null that was meant. Atomic values would avoid it,
// but then each forced apply would erase what other field managers have set.
func EmptiedByApply(live, next *v1.HelmRelease) []yamltext.Path {
	if !slices.ContainsFunc(live.ManagedFields, appliesValues) {
		return nil
	}
	return emptiedMaps(inlineValues(live), inlineValues(next), nil)
}

// HasEmptyMap reports whether [EmptiedByApply] could find anything in a release's spec.values.
func HasEmptyMap(release *v1.HelmRelease) bool {
	return release.Spec.Values != nil && bytes.Contains(release.Spec.Values.Raw, []byte(":{}"))
}

func appliesValues(entry metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Spec struct {
			Values json.RawMessage `json:"f:values"`
		} `json:"f:spec"`
	}
	text, err := json.Marshal(entry.FieldsV1)
	return entry.Operation == metav1.ManagedFieldsOperationApply && err == nil && json.Unmarshal(text, &fields) == nil &&
		fields.Spec.Values != nil
}

func inlineValues(release *v1.HelmRelease) (values map[string]any) {
	if data, err := json.Marshal(release.Spec.Values); err != nil || json.Unmarshal(data, &values) != nil {
		return nil
	}
	return values
}

func emptiedMaps(before, after map[string]any, path yamltext.Path) (emptied []yamltext.Path) {
	for _, key := range sortedKeys(after) {
		had, _ := before[key].(map[string]any)
		switch has, isMap := after[key].(map[string]any); {
		case !isMap || len(had) == 0:
		case len(has) == 0:
			emptied = append(emptied, path.Key(key))
		default:
			emptied = append(emptied, emptiedMaps(had, has, path.Key(key))...)
		}
	}
	return emptied
}
