package diff

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// FilledKeys returns the keys that a Secret's manifest leaves empty, and that another manager has filled.
func FilledKeys(desired, live *unstructured.Unstructured) (paths []Path) {
	if live == nil || !manifest.IDOf(live).IsCore("Secret") {
		return nil
	}
	owners := OwnersOf(live)
	for _, key := range manifest.FilledKeys(manifest.Data(desired), manifest.Data(live)) {
		if path := Fields("data", key); owners.Other(path) != "" {
			paths = append(paths, path)
		}
	}
	return paths
}
