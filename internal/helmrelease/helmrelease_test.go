package helmrelease_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
)

func TestIdentity(t *testing.T) {
	for _, row := range []struct {
		reason string
		spec   v1.HelmReleaseSpec
		status v1.HelmReleaseStatus
		want   string
	}{
		{reason: "all defaults to the resource's own name and namespace", want: "web in namespace apps"},
		{reason: "the records follow the target", spec: v1.HelmReleaseSpec{TargetNamespace: "shop"}, want: "web in namespace shop"},
		{
			reason: "the target does not follow the records", spec: v1.HelmReleaseSpec{ReleaseName: "site", StorageNamespace: "ops"},
			want: "site in namespace apps (records in ops)",
		},
		{
			reason: "what the operator installed wins over an edited spec", spec: v1.HelmReleaseSpec{ReleaseName: "new"},
			status: v1.HelmReleaseStatus{ReleaseName: "old", TargetNamespace: "shop", StorageNamespace: "shop"}, want: "old in namespace shop",
		},
	} {
		release := &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "apps"}, Spec: row.spec, Status: row.status}
		assert.Equal(t, row.want, helmrelease.Installed(release).String(), row.reason)
	}
}

func TestCycle(t *testing.T) {
	for _, row := range []struct {
		reason    string
		dependsOn map[string][]string
		want      string
	}{
		{"a release may depend on itself by mistake", map[string][]string{"a": {"a"}}, "apps/a -> apps/a"},
		{"a dead end is left out of the chain", map[string][]string{"a": {"b", "c"}, "b": nil, "c": {"a"}}, "apps/a -> apps/c -> apps/a"},
		{"two ways to one release are no cycle", map[string][]string{"a": {"b", "c"}, "b": {"d"}, "c": {"d"}, "d": nil}, ""},
		{"a cycle that does not pass the start is another release's", map[string][]string{"a": {"b"}, "b": {"c"}, "c": {"b"}}, ""},
		{"an unknown release ends the chain", map[string][]string{"a": {"b"}}, ""},
	} {
		find := func(name types.NamespacedName) *v1.HelmRelease {
			dependencies, known := row.dependsOn[name.Name]
			if !known {
				return nil
			}
			release := &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: name.Name, Namespace: name.Namespace}}
			for _, dependency := range dependencies {
				release.Spec.DependsOn = append(release.Spec.DependsOn, v1.Dependency{Name: dependency})
			}
			return release
		}
		assert.Equal(t, row.want, helmrelease.Cycle(types.NamespacedName{Namespace: "apps", Name: "a"}, find), row.reason)
	}
}
