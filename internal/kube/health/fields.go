package health

import (
	"bytes"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Condition returns one of an object's status conditions, or nil.
func Condition(live *unstructured.Unstructured, kind string) map[string]any {
	for _, condition := range manifest.Items(live.Object, "status", "conditions") {
		if condition["type"] == kind {
			return condition
		}
	}
	return nil
}

func describe(condition map[string]any) string {
	reason, _ := condition["reason"].(string)
	message, _ := condition["message"].(string)
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}

// timeOf returns one of a condition's times, which is zero if it has none.
func timeOf(condition map[string]any, field string) time.Time {
	value, _ := condition[field].(string)
	parsed, _ := time.Parse(time.RFC3339, value)
	return parsed
}

func text(object *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...)
	return value
}

func flag(object *unstructured.Unstructured, fields ...string) bool {
	value, _, _ := unstructured.NestedBool(object.Object, fields...)
	return value
}

func number(object *unstructured.Unstructured, fields ...string) int64 {
	value, _, _ := unstructured.NestedInt64(object.Object, fields...)
	return value
}

// typed converts fields to their Go type, or returns nil if they do not fit it.
func typed[T any](fields map[string]any) *T {
	var object T
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &object) != nil {
		return nil
	}
	return &object
}

func isApps(live *unstructured.Unstructured, kind string) bool {
	id := manifest.IDOf(live)
	return id.Group == "apps" && id.Kind == kind
}

// Observed reports whether an object's controller has seen its current spec.
func Observed(live *unstructured.Unstructured) bool {
	return number(live, "status", "observedGeneration") >= live.GetGeneration()
}

func updatesOnDelete(live *unstructured.Unstructured) bool {
	return text(live, "spec", "updateStrategy", "type") == "OnDelete"
}

// specWritten returns when someone who sets an object's spec last changed the object.
func specWritten(live *unstructured.Unstructured) time.Time {
	last := live.GetCreationTimestamp().Time
	for _, entry := range live.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(last) && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec"`)) {
			last = entry.Time.Time
		}
	}
	return last
}
