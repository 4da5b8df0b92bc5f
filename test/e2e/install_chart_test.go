package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func operatorChart(t *testing.T) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), "deploy", "chart")
}

func operatorChartFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(operatorChart(t), name))
	require.NoError(t, err)
	return data
}

func (h *harness) templateOperator(values string) result {
	h.t.Helper()
	base := h.writeFile("base.yaml", "{image: 'example.com/skeg:1', crds: {install: false}}")
	return h.helm("template", "skeg", operatorChart(h.t), "-f", base, "-f", h.writeFile("values.yaml", values))
}

// renderOperator returns the chart's objects by Kind/name.
func (h *harness) renderOperator(values string) map[string]*unstructured.Unstructured {
	h.t.Helper()
	objects, err := parseObjects(h.templateOperator(values).ok().stdout)
	require.NoError(h.t, err)
	named := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		named[object.GetKind()+"/"+object.GetName()] = object
	}
	return named
}

func operatorDeployment(t *testing.T, objects map[string]*unstructured.Unstructured) (deployment appsv1.Deployment) {
	t.Helper()
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects["Deployment/skeg"].Object, &deployment, true))
	return deployment
}

func TestChartRefusesMistakes(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const legacy = "flags: {legacy-apis: true}\nlegacy: "
	for _, row := range [][2]string{
		{"image: ''", "make image"},
		{"replica: 1", "replica"},
		{"replicas: null", "replicas"},
		{"flags: {workers: many}", "workers"},
		{"flags: {git-timeout: 20}", "git-timeout"},
		{"flags: {leader-elect: false}", "set flags.leader-elect to true, or replicas to 1"},
		{"serviceAccount: {create: false}", "serviceAccount.name"},
		{"legacy: {git: {keySecret: key}}", "set flags.legacy-apis"},
		{legacy + "{tiller: {hostname: tiller}}", "legacy.tiller.clientSecret"},
		{legacy + "{tiller: {clientSecret: client}}", "would not be checked"},
		{legacy + "{tiller: {clientSecret: client, ca: ./ca.pem}}", "holds no certificate"},
	} {
		h.templateOperator(row[0]).fails(row[1])
	}
}

func TestChartPassesValuesOn(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.helm("lint", "--strict", operatorChart(t), "--set", "image=example.com/skeg:1").ok()
	objects := h.renderOperator(`
replicas: 1
flags: {leader-elect: false, operator-namespace: elsewhere, global-values: [secret/mine], allow-source: ['https://a/$(HOME) "b": #c']}
globalValues: {big: 12345678, text: "{{ no template }}", octal: "010"}
serviceAccount: {name: own, annotations: {a: b}}
imagePullSecrets: [{name: pull}]
priorityClassName: high
tolerations: [{operator: Exists}]
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
affinity: {nodeAffinity: {}}
podLabels: {team: a, app.kubernetes.io/name: other}
podAnnotations: {note: b}
env: [{name: HTTPS_PROXY, value: proxy}]
volumes: [{name: ca, configMap: {name: ca}}]
volumeMounts: [{name: ca, mountPath: /ca}]`)
	deployment := operatorDeployment(t, objects)
	assert.Equal(t, appsv1.RecreateDeploymentStrategyType, deployment.Spec.Strategy.Type, "without an election, two must never run")
	assert.NotContains(t, objects, "PodDisruptionBudget/skeg")
	assert.Contains(t, strings.Join(deployment.Spec.Template.Spec.Containers[0].Args, " "), "--global-values=configmap/skeg-global-values --global-values=secret/mine")
	assert.Subset(t, flatten(objects["Deployment/skeg"].Object["spec"].(map[string]any)["template"]), map[string]string{
		"spec.containers.0.args.1": `--allow-source=https://a/$$(HOME) "b": #c`, "spec.serviceAccountName": "own",
		"spec.imagePullSecrets.0.name": "pull", "spec.priorityClassName": "high", "spec.tolerations.0.operator": "Exists",
		"spec.topologySpreadConstraints.0.topologyKey": "zone", "spec.affinity.nodeAffinity": "map[]",
		"metadata.labels.team": "a", "metadata.labels.app.kubernetes.io/name": "skeg", "metadata.annotations.note": "b",
		"spec.containers.0.env.0.value": "proxy", "spec.volumes.2.name": "ca", "spec.containers.0.volumeMounts.2.mountPath": "/ca",
	})
	assert.Equal(t, "b", objects["ServiceAccount/own"].GetAnnotations()["a"])
	globals := objects["ConfigMap/skeg-global-values"]
	assert.Equal(t, "elsewhere", globals.GetNamespace())
	assert.YAMLEq(t, `{big: 12345678, text: "{{ no template }}", octal: "010"}`, field(globals, "data", "values.yaml"))
}

func TestChartSharesHelmReleasesOnlyWhereSafe(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	for values, aggregated := range map[string]bool{
		"flags: {default-service-account: a}":                             true,
		"flags: {default-service-account: ''}":                            false,
		"flags: {default-service-account: a, allow-namespace: b}":         false,
		"{flags: {default-service-account: a}, rbac: {aggregate: false}}": false,
		"{flags: {default-service-account: a}, rbac: {create: false}}":    false,
	} {
		assert.Equal(t, aggregated, strings.Contains(h.templateOperator(values).ok().stdout, "aggregate-to-"), values)
	}
}
