package patch_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
spec:
  replicas: 1
  template:
    spec:
      initContainers:
        - {name: init, image: "registry.example:5000/tool@sha256:abc"}
      containers:
        - name: main
          image: nginx:1.0
          args: [a, b]
          env:
            - {name: MODE, value: "on"}
            - {name: PORT, value: "80"}
          ports:
            - {containerPort: 53, protocol: TCP}
            - {containerPort: 53, protocol: UDP}
        - {name: side, image: nginx-exporter:2}
      volumes:
        - {name: models, image: {reference: "nginx:1.0"}}
`

const widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: {items: [{name: a}], size: 1}\n"

func on(kind, text string) patch.Spec {
	return patch.Spec{Patches: []v1.Patch{{Target: &v1.Selector{Kind: kind}, Patch: text}}}
}

func labelled() patch.Spec {
	return patch.Spec{CommonMetadata: &v1.Metadata{Labels: map[string]string{"team": "a"}}}
}

func apply(t *testing.T, text string, spec patch.Spec) string {
	t.Helper()
	out, findings, err := patch.Apply(map[string]string{"c/templates/a.yaml": text}, spec)
	require.NoError(t, err)
	require.Empty(t, findings)
	return out["c/templates/a.yaml"]
}

// documents returns each document as JSON, the way that Helm splits, stores and reads them.
func documents(t *testing.T, text string) []string {
	t.Helper()
	split := releaseutil.SplitManifests(text)
	var names, docs []string
	for name := range split {
		names = append(names, name)
	}
	sort.Sort(releaseutil.BySplitManifestsOrder(names))
	for _, name := range names {
		data, err := yaml.YAMLToJSON([]byte(split[name] + "\n"))
		require.NoError(t, err)
		docs = append(docs, string(data))
	}
	return docs
}

func TestResultIsThatOfKustomize(t *testing.T) {
	const head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n"
	const pod = head + "spec: {template: {spec: %s}}"
	tests := []struct {
		reason string
		spec   patch.Spec
	}{
		{"a patch names its own object", patch.Spec{Patches: []v1.Patch{{Patch: head + "spec: {replicas: 3}"}}}},
		{"containers merge by name", on("Deployment", fmt.Sprintf(pod, `{containers: [{name: main, args: [c], env: [{name: NEW, value: "1"}]}]}`))},
		{"a container is added", on("Deployment", fmt.Sprintf(pod, `{containers: [{name: third, image: x}]}`))},
		{"a container is deleted", on("Deployment", fmt.Sprintf(pod, `{containers: [{name: side, $patch: delete}]}`))},
		{"a list is replaced", on("Deployment", fmt.Sprintf(pod, `{containers: [{name: only, image: x}, {$patch: replace}]}`))},
		{"a map is replaced", on("Deployment", head+"spec: {template: {$patch: replace, spec: {hostPID: true}}}")},
		{"a map is deleted", on("Deployment", head+"spec: {template: {$patch: delete}}")},
		{"an explicit merge keeps the rest", on("Deployment", head+"spec: {$patch: merge, replicas: 4}")},
		{"null removes a key", on("Deployment", head+"spec: {replicas: null, template: {spec: {volumes: null}}}")},
		{"a new map appears", on("Deployment", fmt.Sprintf(pod, `{nodeSelector: {disk: ssd}, securityContext: {}}`))},
		{"the patch's name is ignored under a target", on("Deployment", strings.Replace(head, "web", "any", 1)+"spec: {paused: true}")},
		{"a custom resource's list is replaced", on("Widget", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: {items: [{name: b}]}")},
		{"an object is deleted", on("Deployment", head+"$patch: delete")},
		{"JSON operations", on("Deployment", `[{"op": "add", "path": "/metadata/labels/a~1b", "value": "c"}, {"op": "remove", "path": "/spec/replicas"}]`)},
		{"JSON operations in YAML", on("Deployment", "- {op: add, path: /spec/template/spec/containers/0/args/-, value: \"on\"}\n- {op: copy, from: /spec/replicas, path: /spec/minReadySeconds}")},
		{"replace sets a missing key", on("Deployment", "- {op: replace, path: /spec/paused, value: true}")},
		{"a new tag", patch.Spec{Images: []v1.Image{{Name: "nginx", NewTag: "2"}}}},
		{"a new name and digest", patch.Spec{Images: []v1.Image{{Name: "nginx", NewName: "mirror/nginx", Digest: "sha256:def"}}}},
		{"a registry with a port", patch.Spec{Images: []v1.Image{{Name: "registry.example:5000/tool", NewTag: "3"}}}},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			const rendered = deployment + "---\n" + widget
			kustomization, err := json.Marshal(map[string]any{"resources": []string{"a.yaml"}, "patches": tt.spec.Patches, "images": tt.spec.Images})
			require.NoError(t, err)
			fs := filesys.MakeFsInMemory()
			require.NoError(t, fs.WriteFile("/k/a.yaml", []byte(rendered)))
			require.NoError(t, fs.WriteFile("/k/kustomization.yaml", kustomization))
			built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(fs, "/k")
			require.NoError(t, err)
			want, err := built.AsYaml()
			require.NoError(t, err)

			got := documents(t, apply(t, rendered, tt.spec))
			assert.Equal(t, documents(t, string(want)), got)
			assert.NotEqual(t, documents(t, rendered), got)
		})
	}
}

func TestUnchangedDocumentsKeepTheirBytes(t *testing.T) {
	const before = "\n  \n--- # first\n# only a comment\n---\napiVersion: v1\nkind:   ConfigMap # why\nmetadata: {name: a}\ndata:\n  doc: |\n    ---\n    x\n"
	const after = "---apiVersion: v1\nkind: Service\n---\nnot: [yaml\n---\n\n"
	files := map[string]string{
		"c/templates/a.yaml":       before + "---  \n\n" + widget + after,
		"c/templates/NOTES.txt":    widget,
		"c/templates/_helpers.tpl": widget,
		"c/templates/empty.yaml":   "",
		"c/templates/same.yaml":    strings.Replace(widget, "size: 1", "size:   2", 1),
	}
	out, _, err := patch.Apply(files, on("Widget", "spec: {size: 2}"))
	require.NoError(t, err)
	assert.Contains(t, files["c/templates/a.yaml"], "size: 1", "the input is not changed")

	files["c/templates/a.yaml"] = before + "---\napiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: w\nspec:\n  items:\n  - name: a\n  size: 2\n" + after
	assert.Equal(t, files, out)
}

func TestCopesWithWhatHelmAccepts(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"
	tests := []struct {
		reason, text string
		spec         patch.Spec
		want         string
	}{
		{"the last of two keys wins", pod + "spec: {a: 1, a: 2}", on("Pod", "spec: {b: 3}"), pod + "spec: {a: 2, b: 3}"},
		{"anchors are expanded", pod + "spec: {a: &x {k: v}, b: *x}", on("Pod", "spec: {a: {k: w}}"), pod + "spec: {a: {k: w}, b: {k: v}}"},
		{"a patch may change a type", pod + `spec: {a: "1", b: 2}`, on("Pod", `spec: {a: 1, b: "2"}`), pod + `spec: {a: 1, b: "2"}`},
		{"words and dates in a patch are text", pod, on("Pod", "spec: {a: on, y: 2024-01-02, 80: x}"), pod + `spec: {a: "on", "y": "2024-01-02", "80": x}`},
		{"nulls elsewhere stay", pod + "spec: {a: null, m: {k: null}}", on("Pod", "spec: {b: 1}"), pod + "spec: {a: null, b: 1, m: {k: null}}"},
		{"a null is patched", pod + "spec: {nodeSelector: null}", on("Pod", "spec: {nodeSelector: {a: b}}"), pod + "spec: {nodeSelector: {a: b}}"},
		{
			"large integers stay exact", pod + "spec: {id: 9007199254740993}", on("Pod", "- {op: add, path: /spec/k, value: 9007199254740995}"),
			pod + "spec: {id: 9007199254740993, k: 9007199254740995}",
		},
		{
			"a repeated variable keeps its last value",
			pod + "spec: {containers: [{name: c, env: [{name: A, value: first}, {name: B, value: b}, {name: A, value: last}]}]}",
			on("Pod", "spec: {containers: [{name: c, env: [{name: C, value: c}]}]}"),
			pod + "spec: {containers: [{name: c, env: [{name: C, value: c}, {name: A, value: last}, {name: B, value: b}]}]}",
		},
		{
			"a container that the patch does not name stays as it is",
			pod + "spec: {containers: [{name: c}, {name: d, env: [{name: A, value: x}], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], resources: null}]}",
			on("Pod", "spec: {containers: [{name: c, image: i}]}"),
			pod + "spec: {containers: [{name: c, image: i}, {name: d, env: [{name: A, value: x}], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], resources: null}]}",
		},
		{
			"fields of a container that the patch does not name stay as they are",
			pod + "spec: {containers: [{name: c, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]}]}",
			on("Pod", "spec: {containers: [{name: c, image: i}]}"),
			pod + "spec: {containers: [{name: c, image: i, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]}]}",
		},
		{
			"lists outside the patch stay as they are", pod + "spec: {containers: [{name: c, env: [{name: A, value: x}, {name: A, value: z}]}]}",
			on("Pod", "spec: {hostPID: true}"), pod + "spec: {hostPID: true, containers: [{name: c, env: [{name: A, value: x}, {name: A, value: z}]}]}",
		},
		{
			"one volume may be mounted twice",
			pod + "spec: {containers: [{name: c, volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]}]}",
			on("Pod", "spec: {containers: [{name: c, volumeMounts: [{name: w, mountPath: /c}]}]}"),
			pod + "spec: {containers: [{name: c, volumeMounts: [{name: w, mountPath: /c}, {name: v, mountPath: /a}, {name: v, mountPath: /b}]}]}",
		},
		{
			"the same object as a hook and as an object",
			pod + "---\nkind: Pod\nmetadata: {name: p, labels: null, annotations: {helm.sh/hook: pre-install}}", labelled(),
			"apiVersion: v1\nkind: Pod\nmetadata: {name: p, labels: {team: a}}\n---\nkind: Pod\nmetadata: {name: p, labels: {team: a}, annotations: {helm.sh/hook: pre-install}}",
		},
		{
			"items of a List are objects",
			"kind: List\nitems: [{kind: Pod, metadata: {name: p}}, {kind: Job, metadata: {name: j}}]",
			patch.Spec{Patches: on("Job", "$patch: delete").Patches, CommonMetadata: labelled().CommonMetadata},
			"kind: List\nitems: [{kind: Pod, metadata: {name: p, labels: {team: a}}}]",
		},
		{
			"an object with a field named items is not a List", "kind: Menu\nmetadata: {name: m}\nitems: [{a: 1}]", labelled(),
			"kind: Menu\nmetadata: {name: m, labels: {team: a}}\nitems: [{a: 1}]",
		},
		{
			"containers of another shape are passed over", "kind: Thing\nspec: {containers: [a, {image: {name: x}}, {image: x}]}",
			patch.Spec{Images: []v1.Image{{Name: "x", NewTag: "1"}}}, "kind: Thing\nspec: {containers: [a, {image: {name: x}}, {image: 'x:1'}]}",
		},
		{
			"an image that is already right still matches", pod + "spec: {containers: [{image: 'x:1'}]}",
			patch.Spec{Images: []v1.Image{{Name: "x", NewTag: "1"}}}, pod + "spec: {containers: [{image: 'x:1'}]}",
		},
		{
			"a renamed object answers to its old name", pod,
			patch.Spec{Namespace: "apps", Patches: []v1.Patch{
				on("Pod", "- {op: replace, path: /metadata/name, value: q}").Patches[0],
				{Patch: "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: apps}\nspec: {a: 1}"},
			}},
			"apiVersion: v1\nkind: Pod\nmetadata: {name: q}\nspec: {a: 1}",
		},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			assert.Equal(t, documents(t, tt.want), documents(t, apply(t, tt.text, tt.spec)))
		})
	}
}

func TestStringsSurviveEveryKindOfChange(t *testing.T) {
	pieces := []string{"on", "no", "y", "~", "null", "1e3", "007", "1:30", "2024-01-02", "---", "\n", "\n\n", " ", "\t", "#", ": ", "<<", "'", `"`, "é", "\u0085", "\u2028", "\x7f", "\x01", "😀", strings.Repeat("long ", 30)}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(4) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 200 {
		key, value := "k"+text(), text()
		// "zz" sorts last, where a block scalar meets the end of the document.
		rendered := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nzz: {%+q: %+q}\n", key, value)
		spec := labelled()
		spec.Patches = slices.Concat(on("", "zz: {added: 1}").Patches, on("", "- {op: remove, path: /zz/added}").Patches)

		out := apply(t, rendered, spec)
		require.Equal(t, out, apply(t, rendered, spec))
		docs := documents(t, out)
		require.Len(t, docs, 1)
		var got struct{ ZZ map[string]string }
		require.NoError(t, json.Unmarshal([]byte(docs[0]), &got))
		require.Equal(t, map[string]string{key: value}, got.ZZ)
	}
}

func TestWarnsOfWhatMatchesNothing(t *testing.T) {
	_, findings, err := patch.Apply(map[string]string{"a.yaml": deployment}, patch.Spec{
		Patches: []v1.Patch{{Patch: "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: wbe}"}},
		Images:  []v1.Image{{Name: "docker.io/nginx", NewTag: "2"}},
	})
	require.NoError(t, err)
	require.Len(t, findings, 2)
	assert.Equal(t, finding.PatchUnmatched, findings[0].Code)
	assert.Equal(t, "spec.patches[0] matches no object (group apps, version v1, kind Deployment, name wbe)", findings[0].Message)
	assert.Contains(t, findings[0].Remedy, "apps/v1 web")
	assert.Equal(t, finding.ImageUnmatched, findings[1].Code)
	assert.Contains(t, findings[1].Remedy, "nginx, nginx-exporter, registry.example:5000/tool")
}

func TestErrorsNameTheCauseAndNoData(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {k: MARKER}\n---\n" +
		"apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, ports: [{containerPort: 53, protocol: UDP}], env: [{name: A, value: MARKER}]}]}\n"
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, "- {op: copy, from: /stringData, path: /stringData/k%d}\n", i)
	}
	tests := []struct {
		spec    patch.Spec
		want    string
		invalid bool
	}{
		{on("Secret", "- {op: test, path: /stringData/k, value: MARKER2}"), "apply spec.patches[0] to Secret/s in a.yaml: operation 1 (test /stringData/k): the test failed", false},
		{on("Secret", "- {op: remove, path: /data/k}"), "no such path", false},
		{on("Pod", "- {op: replace, path: /spec/containers/1, value: x}"), "no such path", false},
		{on("Secret", "- {op: add, path: /stringData/k/x, value: 1}"), "operation 1", false},
		{on("Secret", doubling.String()), "too large", false},
		{on("Secret", "stringData: [MARKER]"), "does not fit the shape", false},
		{on("Pod", "spec: {containers: {name: c}}"), "does not fit the shape", false},
		{on("Pod", "spec: {containers: [{image: x}]}"), "spec.containers[0] in the patch needs name", false},
		{on("Pod", "spec: {containers: [{name: c, env: [MARKER]}]}"), "spec.containers[0].env[0] in the patch needs name", false},
		{on("Pod", "spec: {containers: [{name: c, ports: [{containerPort: 53, name: dns}]}]}"), "must give protocol", false},
		{on("Secret", "a: 1\nstringData: {k: *MARKER}"), "invalid spec.patches[0]: line 2", true},
		{on("Secret", "a: 1\na: 2"), "line 2: a is set twice", true},
		{on("Secret", "- {op: add, path: /a, value: 1}\n- {op: set, path: /a, value: MARKER}"), "line 2: an operation needs op", true},
		{on("Secret", "- {op: add, path: spec.a, value: 1}"), "starts with /", true},
		{on("Secret", "op: remove\npath: /a"), "is a list", true},
		{on("Secret", "MARKER"), "neither a map", true},
		{on("Secret", "# nothing"), "empty", true},
		{on("Secret", "a: 1\n---\nb: 2"), "one document", true},
		{on("*", "a: 1"), "regular expressions", true},
		{patch.Spec{Patches: []v1.Patch{{Patch: "- {op: remove, path: /a}"}}}, "needs a target", true},
		{patch.Spec{Patches: []v1.Patch{{Patch: "spec: {}"}}}, "needs kind and metadata.name", true},
		{patch.Spec{CommonMetadata: &v1.Metadata{Labels: map[string]string{"a": "b c"}}}, "spec.commonMetadata.labels", true},
	}
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			_, _, err := patch.Apply(map[string]string{"a.yaml": secret}, tt.spec)
			require.ErrorContains(t, err, tt.want)
			assert.NotContains(t, err.Error(), "MARKER")
			if tt.invalid {
				assert.ErrorIs(t, err, patch.ErrInvalid)
			} else {
				assert.NotErrorIs(t, err, patch.ErrInvalid)
			}
		})
	}
}

func TestMatches(t *testing.T) {
	docs, err := yamltext.Parse([]byte("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web-1, namespace: apps, labels: {app: web, odd: null}, annotations: {a: b}}"))
	require.NoError(t, err)
	fields, _ := docs[0].Value.(map[string]any)
	for selector, want := range map[*v1.Selector]bool{
		nil: true,
		{}:  true,
		{Group: "apps", Version: "v1", Kind: "Deployment|StatefulSet", Namespace: "apps", Name: "web-.*"}: true,
		{LabelSelector: "app in (web, db)", AnnotationSelector: "a=b"}:                                    true,
		{Name: "web"}:               false,
		{Group: "batch"}:            false,
		{Namespace: "other"}:        false,
		{LabelSelector: "!app"}:     false,
		{AnnotationSelector: "a=c"}: false,
	} {
		got, err := patch.Matches(selector, &unstructured.Unstructured{Object: fields})
		require.NoError(t, err)
		assert.Equal(t, want, got, "%+v", selector)
	}
	_, err = patch.Matches(&v1.Selector{LabelSelector: "a in"}, &unstructured.Unstructured{Object: fields})
	assert.ErrorContains(t, err, "labelSelector")
}

func TestReleaseNamespaceStandsInForNamespacedObjectsOnly(t *testing.T) {
	const role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: r}\n"
	spec := patch.Spec{Namespace: "apps", Patches: []v1.Patch{{Target: &v1.Selector{Namespace: "apps"}, Patch: "$patch: delete"}}}
	assert.Equal(t, role, apply(t, role+"---\n"+deployment, spec))
}
