package manifest

import (
	"encoding/json"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
)

// headOf returns a short document from which Helm's sorter learns all that it would from the whole.
// It returns "" for whatever the sorter might read in its own way: other types, other cases and odd characters.
func headOf(document any) string {
	object, _ := document.(map[string]any)
	metadata, _ := object["metadata"].(map[string]any)
	annotations, isMap := metadata["annotations"].(map[string]any)
	if !isPlain(object["apiVersion"]) || !isPlain(object["kind"]) || !isPlain(metadata["name"]) || !isMap && metadata["annotations"] != nil ||
		hasOtherCase(object, "apiVersion", "kind", "metadata") || hasOtherCase(metadata, "name", "annotations") {
		return ""
	}
	hook := map[string]any{}
	for key, value := range annotations {
		if _, isText := value.(string); !isText {
			return ""
		}
		if strings.HasPrefix(key, helm.HookAnnotation) {
			if hook[key] = value; !isPlain(key) || !isPlain(value) {
				return ""
			}
		}
	}
	short := map[string]any{"kind": object["kind"]}
	if len(hook) > 0 {
		short["metadata"] = map[string]any{"name": metadata["name"], "annotations": hook}
	}
	data, _ := json.Marshal(short) // It holds only text.
	return string(data)
}

func isPlain(value any) bool {
	const longest = 500 // YAML takes no long keys in flow style.
	text, ok := value.(string)
	return ok && len(text) < longest && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func hasOtherCase(fields map[string]any, names ...string) bool {
	for key := range fields {
		for _, name := range names {
			if key != name && strings.EqualFold(key, name) {
				return true
			}
		}
	}
	return false
}
