package operator

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

func TestHomesOfARelease(t *testing.T) {
	t.Parallel()
	settings, role := manifest.ID{Kind: "ConfigMap", Namespace: "apps"}, manifest.ID{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	for name, test := range map[string]struct {
		objects []manifest.ID
		want    []string
	}{
		"nothing yet":           {nil, []string{"apps"}},
		"at home":               {[]manifest.ID{settings, role}, []string{"apps"}},
		"all cluster-wide":      {[]manifest.ID{role, manifest.CRDID("widgets.example.com")}, []string{"", "apps"}},
		"only CRDs":             {[]manifest.ID{manifest.CRDID("widgets.example.com")}, []string{"apps"}},
		"a dashboard elsewhere": {[]manifest.ID{settings, {Kind: "ConfigMap", Namespace: "grafana"}}, []string{"apps"}},
		"a Secret elsewhere":    {[]manifest.ID{settings, {Kind: "Secret", Namespace: "db"}}, []string{"apps", "db"}},
	} {
		assert.Equal(t, test.want, homesOf("apps", test.objects), name)
	}
}
