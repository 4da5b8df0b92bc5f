package renderjob

import (
	"maps"
	"slices"
	"sort"
	"strings"

	helm "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const crdInstallEvent = "crd-install"

// cutCRDInstallHooks takes the CRDs that are marked crd-install out of rendered files, where Helm's sorter would
// drop them. For a converted release they count as part of crds/.
func cutCRDInstallHooks(files map[string]string) (rest map[string]string, hooks []manifest.Object) {
	rest = maps.Clone(files)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !strings.Contains(files[name], crdInstallEvent) {
			continue
		}
		documents := releaseutil.SplitManifests(files[name])
		keys := slices.Collect(maps.Keys(documents))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		var kept []string
		for _, key := range keys {
			if hook, ok := crdInstallHook(name, documents[key]); ok {
				hooks = append(hooks, hook)
			} else {
				kept = append(kept, documents[key])
			}
		}
		if len(kept) < len(keys) {
			rest[name] = strings.Join(kept, "\n---\n")
		}
	}
	return rest, hooks
}

// crdInstallHook passes over a CRD in a version that no server takes any more, and leaves errors to the real parse.
func crdInstallHook(source, document string) (manifest.Object, bool) {
	parser := manifest.Parser{ClusterWide: func(kind schema.GroupKind) bool { return kind == manifest.CRDID("").GroupKind() }}
	objects, err := parser.Parse(source, document)
	if err != nil || len(objects) != 1 || !objects[0].ID().IsCRD() || objects[0].GroupVersionKind().Version != "v1" {
		return manifest.Object{}, false
	}
	events := strings.Split(objects[0].GetAnnotations()[helm.HookAnnotation], ",")
	return objects[0], slices.ContainsFunc(events, func(event string) bool { return strings.TrimSpace(event) == crdInstallEvent })
}
