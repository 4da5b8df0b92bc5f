package preflight

import (
	"fmt"
	"strings"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Describe names the first few of some objects, for a message.
func Describe(ids []manifest.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return some(names)
}

// ListConsent words the entries that spec.allowDataLoss needs, all of them and ready to paste.
// It returns "" if the field cannot name one of the objects.
func ListConsent(ids []manifest.ID) string {
	entries := make([]string, len(ids))
	for i, id := range ids {
		if !id.HoldsData() {
			return ""
		}
		entries[i] = fmt.Sprintf("{kind: %s, name: %s}", id.Kind, id.Name)
	}
	if len(entries) == 0 {
		return ""
	}
	return "list " + strings.Join(distinct(entries), ", ") + " in spec.allowDataLoss"
}
