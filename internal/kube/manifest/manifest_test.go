package manifest_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

func newParser() *manifest.Parser {
	return &manifest.Parser{Namespace: "apps", ClusterWide: func(kind schema.GroupKind) bool {
		return kind.Group != "" && kind.Kind != "Zone" && kind.Kind != "Ingress"
	}}
}

func TestParse(t *testing.T) {
	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	for _, row := range []struct {
		why, text string
		want      []string
		problem   string
	}{
		{why: "comments and empty documents are nothing", text: "# a\n---\n\n---\n" + settings, want: []string{"ConfigMap/apps/a"}},
		{why: "a List is its items", text: "{apiVersion: v1, kind: List, items: [" + settings + "]}", want: []string{"ConfigMap/apps/a"}},
		{why: "a cluster-wide kind loses its namespace", text: "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, namespace: b}}", want: []string{"ClusterRole/a"}},
		{why: "an object given twice counts once", text: settings + "\n---\n" + settings, want: []string{"ConfigMap/apps/a"}},
		{
			why: "a CRD in the same text gives the scope", want: []string{"Zone/z", "CustomResourceDefinition/zones.example.com"},
			text: "{apiVersion: example.com/v1, kind: Zone, metadata: {name: z}}\n---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, " +
				"metadata: {name: zones.example.com}, spec: {group: example.com, scope: Cluster, names: {kind: Zone}}}",
		},
		{why: "text is no object", text: "# Source: app/a.yaml\nhello", problem: "app/a.yaml: a rendered document is not a mapping"},
		{why: "a number is no name", text: "{apiVersion: v1, kind: ConfigMap, metadata: {name: 12}}", problem: "no metadata.name that is a string"},
	} {
		objects, err := newParser().Parse("manifest", row.text)
		if row.problem != "" {
			assert.ErrorContains(t, err, row.problem, row.why)
			continue
		}
		require.NoError(t, err, row.why)
		var ids []string
		for _, object := range objects {
			ids = append(ids, object.ID().String())
		}
		assert.Equal(t, row.want, ids, row.why)
	}
}

func TestAnObjectKeepsItsIdentityAcrossGroups(t *testing.T) {
	objects, err := newParser().Parse("manifest", "{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}}")
	require.NoError(t, err)
	assert.Equal(t, manifest.ID{Group: "networking.k8s.io", Kind: "Ingress", Namespace: "apps", Name: "a"}, objects[0].ID())
}

func TestUnknownHookIsReported(t *testing.T) {
	text, findings, err := new(manifest.Assembler).Assemble(map[string]string{"app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {helm.sh/hook: crd-install}}}"})
	require.NoError(t, err)
	assert.Empty(t, text.String())
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "app/a.yaml")
}

// A container sees the last value of each variable, with repeats or without.
func TestDroppingRepeatsKeepsTheEnvironment(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		var entries []string
		want := map[any]any{}
		count := 1 + random.IntN(8)
		for i := range count {
			name, value := fmt.Sprint("V", random.IntN(4)), fmt.Sprint("v", i)
			entries, want[name] = append(entries, fmt.Sprintf("{name: %s, value: %s}", name, value)), value
		}
		parser := newParser()
		objects, err := parser.Parse("manifest", "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{env: ["+strings.Join(entries, ", ")+"]}]}}")
		require.NoError(t, err)
		kept := manifest.Items(manifest.Items(objects[0].Object, "spec", "containers")[0], "env")
		require.Len(t, kept, len(want))
		require.Len(t, parser.Findings, count-len(want))
		for _, entry := range kept {
			require.Equal(t, want[entry["name"]], entry["value"])
		}
	}
}
