package preflight

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// decode reads an object or a part of one. What does not fit its type is left for the dry run to report.
func decode[T any](fields map[string]any) (value T, ok bool) {
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &value)
	return value, err == nil
}

func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

func mapping(fields map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	found, _ := value.(map[string]any)
	return found
}
