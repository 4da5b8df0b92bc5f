package values

import (
	"encoding/json"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// AsApplied returns the spec.values of a HelmRelease from the cluster, with the nulls that its file had.
// A client-side `kubectl apply` takes a null for "remove this field", and leaves it only in its annotation.
func AsApplied(release *v1.HelmRelease) *runtime.RawExtension {
	var applied struct {
		Spec struct {
			Values map[string]any `json:"values"`
		} `json:"spec"`
	}
	// An annotation that is no such JSON is not kubectl's.
	if json.Unmarshal([]byte(release.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) != nil || !hasNull(applied.Spec.Values) {
		return release.Spec.Values
	}
	var stored map[string]any
	if data, err := json.Marshal(release.Spec.Values); err != nil || json.Unmarshal(data, &stored) != nil {
		return release.Spec.Values
	}
	data, err := json.Marshal(withNulls(stored, applied.Spec.Values))
	if err != nil {
		return release.Spec.Values
	}
	return &runtime.RawExtension{Raw: data}
}

// withNulls adds applied's nulls where stored has nothing. What someone has set since the apply wins. It changes stored.
func withNulls(stored, applied map[string]any) map[string]any {
	if stored == nil {
		stored = map[string]any{}
	}
	for key, want := range applied {
		if !hasNull(want) {
			continue
		}
		have, present := stored[key]
		switch want := want.(type) {
		case nil:
			stored[key] = have
		case map[string]any:
			if inner, isMap := have.(map[string]any); isMap {
				withNulls(inner, want)
			} else if inner = withNulls(nil, want); !present && len(inner) > 0 {
				stored[key] = inner
			}
		case []any:
			// Items have no names, so a list gets its nulls back only while it is the one that was applied.
			if reflect.DeepEqual(withoutNulls(have), withoutNulls(want)) {
				stored[key] = want
			}
		}
	}
	return stored
}

func hasNull(value any) (found bool) {
	mapScalars(value, func(scalar any) any {
		found = found || scalar == nil
		return nil
	})
	return found
}

// withoutNulls copies value, less the null entries of its maps at any depth.
func withoutNulls(value any) any {
	switch v := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(v))
		for key, child := range v {
			if child != nil {
				out[key] = withoutNulls(child)
			}
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, child := range v {
			out[i] = withoutNulls(child)
		}
		return out
	}
	return value
}
