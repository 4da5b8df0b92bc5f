package helmrelease

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

// Dependencies returns the HelmReleases that one depends on.
func Dependencies(release *v1.HelmRelease) []types.NamespacedName {
	names := make([]types.NamespacedName, len(release.Spec.DependsOn))
	for i, dependency := range release.Spec.DependsOn {
		names[i] = types.NamespacedName{Namespace: cmp.Or(dependency.Namespace, release.Namespace), Name: dependency.Name}
	}
	return names
}

// Cycle describes a chain of dependencies that leads from start back to it, or returns "". find returns nil for an unknown name.
func Cycle(start types.NamespacedName, find func(types.NamespacedName) *v1.HelmRelease) string {
	seen := map[types.NamespacedName]bool{}
	var walk func(name types.NamespacedName, path []string) string
	walk = func(name types.NamespacedName, path []string) string {
		path = append(slices.Clip(path), name.String())
		if name == start && len(path) > 1 {
			return strings.Join(path, " -> ")
		}
		release := find(name)
		if seen[name] || release == nil {
			return ""
		}
		seen[name] = true
		for _, dependency := range Dependencies(release) {
			if cycle := walk(dependency, path); cycle != "" {
				return cycle
			}
		}
		return ""
	}
	return walk(start, nil)
}
