package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/plan"
)

const (
	fluxKind = "helmreleases.helm.toolkit.fluxcd.io"
	argoKind = "applications.argoproj.io"
	// shopToken is the secret that no output may hold.
	shopToken = "s3cr3t-t0ken-value"
)

// defineForGood adds a CRD that tests share, so none deletes it.
func (h *harness) defineForGood(definition string) {
	h.t.Helper()
	objects, err := parseObjects(definition)
	require.NoError(h.t, err)
	if _, err := h.resource("CustomResourceDefinition").Create(h.t.Context(), objects[0], metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		require.NoError(h.t, err)
	}
	h.waitForObject("CustomResourceDefinition", objects[0].GetName(), func(crd *unstructured.Unstructured) bool {
		return conditionStatus(crd, "Established") == "True"
	})
}

// defineForeign adds a kind of Flux's or Argo CD's, with any content and no controller.
func (h *harness) defineForeign(group, version, kind, plural string) {
	h.t.Helper()
	h.defineForGood(metadataYAML("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, nil) + fmt.Sprintf(`spec:
  group: %s
  scope: Namespaced
  names: {kind: %s, plural: %s}
  versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, group, kind, plural, version))
}

func (h *harness) defineFlux() {
	h.t.Helper()
	h.defineForeign("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases")
	h.defineForeign("source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories")
	h.defineForeign("source.toolkit.fluxcd.io", "v1", "OCIRepository", "ocirepositories")
}

// shopChart has a workload that shows its values and its chart's version, and a Secret with a given and a generated value.
// moreLabels stands for a post-renderer: it goes on each object, in the stored manifest too.
func shopChart(version, moreLabels string) sourcetest.Files {
	const chart = `helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}`
	metadata := "metadata:\n  name: shop\n  labels: { " + chart + ", app.kubernetes.io/instance: {{ .Release.Name | quote }}, " + moreLabels + " }\n"
	return sourcetest.Files{
		"Chart.yaml":       "apiVersion: v2\nname: shop\nversion: " + version + "\n",
		"values.yaml":      "replicas: 1\ncolour: plain\nextra: true\n",
		"values-prod.yaml": "colour: red\nsize: large\n",
		"templates/secret.yaml": "apiVersion: v1\nkind: Secret\n" + metadata +
			"data:\n  token: {{ .Values.auth.token | b64enc }}\n  password: {{ randAlphaNum 20 | b64enc }}\n",
		"templates/service.yaml": "apiVersion: v1\nkind: Service\n" + metadata + "spec: {selector: {app: shop}, ports: [{port: 80}]}\n",
		"templates/deployment.yaml": "apiVersion: apps/v1\nkind: Deployment\n" + metadata + `spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: shop}}
  template:
    metadata:
      labels: { app: shop, ` + chart + ` }
    spec:
      containers:
        - name: main
          image: example.com/shop:1
          env:
            - {name: VALUES, value: {{ omit .Values "auth" "extra" | toJson | quote }} }
            {{- if .Values.extra }}
            - {name: EXTRA, value: here}
            {{- end }}
`,
	}
}

func shopKinds() []string { return []string{"Deployment", "Secret", "Service"} }

func (h *harness) shopRepository() repository {
	h.t.Helper()
	repo := h.newRepository()
	repo.add(shopChart("1.0.0", "").Write(h.t, h.t.TempDir()))
	return repo
}

// installAs installs with helm, and then puts the fields under the name with which another program uses Helm's library.
func (h *harness) installAs(manager string, helm func(...string) result, release string, chart sourcetest.Files, args ...string) {
	h.t.Helper()
	helm(append([]string{"install", release, chart.Write(h.t, h.t.TempDir()), "--set", "auth.token=" + shopToken}, args...)...).ok()
	for _, kind := range shopKinds() {
		h.waitFor("the field manager to be renamed", func() bool {
			at := slices.IndexFunc(h.get(kind, "shop").GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "helm" })
			if at < 0 {
				return true
			}
			// The test fails, and all is tried again, if a controller's entry has moved it meanwhile.
			patch := fmt.Sprintf(`[{"op": "test", "path": "/metadata/managedFields/%d/manager", "value": "helm"},
				{"op": "replace", "path": "/metadata/managedFields/%[1]d/manager", "value": %q}]`, at, manager)
			_, err := h.resource(kind).Patch(h.t.Context(), "shop", types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
			return err == nil
		})
	}
}

// imported runs an import that must succeed and print no secret, and returns the file with its output.
func (h *harness) imported(args ...string) (file string, run result) {
	h.t.Helper()
	run = h.skeg(append([]string{"import"}, args...)...).ok()
	h.assertNoShopToken(run.output())
	return h.writeFile("imported.yaml", run.stdout), run
}

func (h *harness) assertNoShopToken(text string) {
	h.t.Helper()
	assert.NotContains(h.t, text, shopToken)
	assert.NotContains(h.t, text, "czNjcjN0LXQwa2VuLXZhbHVl", "nor in base64")
}

// shopState is what a hand-over must leave as it is.
func (h *harness) shopState() string {
	h.t.Helper()
	var state []any
	for _, kind := range shopKinds() {
		live := h.get(kind, "shop")
		state = append(state, live.GetUID(), live.Object["spec"], live.Object["data"])
	}
	encoded, err := json.Marshal(state)
	require.NoError(h.t, err)
	return string(encoded)
}

func blockers(release plan.Release) (texts []string) {
	for _, found := range release.Findings {
		if found.Severity == plan.SeverityError {
			texts = append(texts, found.Code+": "+found.Message+" "+found.Remedy)
		}
	}
	return texts
}

func (h *harness) assertOnlyBlocker(release plan.Release, parts ...string) {
	h.t.Helper()
	texts := blockers(release)
	require.Len(h.t, texts, 1)
	for _, part := range append(parts, "ReleaseConflict: ") {
		assert.Contains(h.t, texts[0], part)
	}
}

// assertDroppedFieldGoes shows that the earlier tool's ownership of the fields has ended.
func (h *harness) assertDroppedFieldGoes(file string) {
	h.t.Helper()
	require.Equal(h.t, "EXTRA", field(h.get("Deployment", "shop"), "spec.template.spec.containers.0.env.1.name"))
	objects, err := parseObjects(file)
	require.NoError(h.t, err)
	require.NoError(h.t, unstructured.SetNestedField(objects[0].Object, false, "spec", "values", "extra"))
	edited, err := objects[0].MarshalJSON()
	require.NoError(h.t, err)
	h.skeg("apply", "-f", h.writeFile("dropped.json", string(edited))).ok()
	assert.Empty(h.t, field(h.get("Deployment", "shop"), "spec.template.spec.containers.0.env.1.name"))
}

// changedBeyondMarks lists the changed fields other than the labels and annotations that say whose an object is.
func changedBeyondMarks(release plan.Release) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(changedFields(release))), func(path string) bool {
		return strings.Contains(path, " .metadata.") && slices.ContainsFunc(
			[]string{"meta.helm.sh/release-", "app.kubernetes.io/managed-by", "argocd.argoproj.io/tracking-id", "last-applied-configuration"},
			func(mark string) bool { return strings.Contains(path, mark) })
	})
}
