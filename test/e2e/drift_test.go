package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

func replicatedYAML(name, replicas string) string {
	return strings.Replace(deploymentYAML(name, sandbox.Succeed), "spec:\n", "spec:\n  replicas: "+replicas+"\n", 1)
}

func autoscalerYAML(name string) string {
	return metadataYAML("autoscaling/v2", "HorizontalPodAutoscaler", name, nil) +
		"spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: " + name + "}}\n"
}

func TestDriftIsRepairedByWatch(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator("--log-release-diffs")
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", passwordSecretYAML("app", "password"), replicatedYAML("web", "1"), claimYAML("data"),
		jobYAML("once", sandbox.Succeed), jobYAML("migrate", sandbox.Succeed, hook("pre-install,pre-upgrade", "")...))), "interval: 1h")
	h.waitForReady("app", 1)
	password, migration := h.secretValue("app", "password"), h.get("Job", "migrate").GetUID()
	h.remove("Job", "once")

	began := time.Now()
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: edited, theirs: stays}")
	repaired := h.waitForField("ConfigMap", "app", "one", "data", "note")
	t.Log("an edit was repaired after", time.Since(began))
	assert.Equal(t, "stays", field(repaired, "data", "theirs"), "only what the manifest sets can drift")
	assert.Contains(t, h.waitForEvent("app", "Repaired"), "changed by kubectl-edit")
	h.editAs("kubectl-edit", "ConfigMap", "app", "{data: {note: null}, metadata: {labels: null, annotations: null}}")
	h.waitForField("ConfigMap", "app", "one", "data", "note")
	h.editAs("kubectl", "Deployment", "web", "spec: {replicas: 2}", "scale")
	h.waitForField("Deployment", "web", "1", "spec", "replicas")
	h.editAs("kubectl-edit", "Secret", "app", "stringData: {password: typed-by-hand}")
	h.waitFor("the password", func() bool { return h.secretValue("app", "password") == password })
	h.remove("Secret", "app")
	h.waitForObject("Secret", "app", nil)
	assert.Equal(t, password, h.secretValue("app", "password"))

	h.remove("PersistentVolumeClaim", "data")
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionDrifted, metav1.ConditionTrue, "").Message, "PersistentVolumeClaim/"+h.namespace+"/data: it was deleted")
	h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonUnhealthy)
	assert.False(t, h.exists("PersistentVolumeClaim", "data"))
	assert.False(t, h.exists("Job", "once"), "a finished Job that goes is not drift")
	assert.Equal(t, migration, h.get("Job", "migrate").GetUID())
	assert.Len(t, h.records("app"), 1)

	assert.Contains(t, operator.output(), `.data.note: \"edited\" -> \"one\"`)
	assert.Contains(t, operator.output(), ".data.password: (hidden) -> (hidden)")
	for _, watch := range h.audit(sandbox.Query{User: h.user("operator"), Verb: "watch", Resource: "secrets"}) {
		assert.Contains(t, watch.URI, "labelSelector=")
	}
}

func TestDriftModesAndIgnoreRules(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--charts-sync-interval", "1s")
	chart := h.servedChart(h.writeChart("app", "1.0.0", templates(configMapYAML("{{ .Release.Name }}", `note: "{{ .Values.note }}", other: "{{ .Values.other }}"`))))
	const values = "values: {note: one, other: one}"
	h.applyRelease("reports", chart, values, "drift: {mode: Report}")
	h.applyRelease("ignores", chart, values, "drift: {mode: Ignore}")
	h.applyRelease("partly", chart, values, "drift: {ignore: [{target: {kind: ConfigMap}, paths: [/data/note]}, {target: {kind: Secret}, paths: [/data/other]}]}")
	for _, name := range []string{"reports", "ignores", "partly"} {
		h.waitForReady(name, 1)
		h.editAs("someone", "ConfigMap", name, "data: {note: edited, other: edited}")
	}
	assert.Contains(t, h.waitForCondition("reports", skegv1.ConditionDrifted, metav1.ConditionTrue, "").Message, ".data.note was changed by someone")
	h.waitForPasses("ignores", 2)
	assert.Equal(t, "edited", field(h.get("ConfigMap", "reports"), "data", "note"))
	assert.Equal(t, "edited", field(h.get("ConfigMap", "ignores"), "data", "note"))
	assert.Equal(t, "edited", field(h.waitForField("ConfigMap", "partly", "one", "data", "other"), "data", "note"))

	h.patch(shr, "partly", "spec: {values: {note: two, other: two}}")
	h.waitForReady("partly", 2)
	assert.Equal(t, map[string]any{"note": "edited", "other": "two"}, h.get("ConfigMap", "partly").Object["data"], "an upgrade leaves it too")
	h.editAs("someone", "ConfigMap", "reports", "data: {note: one, other: one}")
	h.waitForCondition("reports", skegv1.ConditionDrifted, metav1.ConditionFalse, "")
}

func TestManualHelmUpgrade(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--charts-sync-interval", "1h")
	folder := h.noteChart("1.0.0", passwordSecretYAML("{{ .Release.Name }}", "password"))
	chart := h.servedChart(folder)
	h.applyRelease("repairs", chart)
	h.applyRelease("reports", chart, "drift: {mode: Report}")
	held := map[string]string{}
	for _, name := range []string{"repairs", "reports"} {
		h.waitForReady(name, 1)
		held[name] = h.secretValue(name, "password")
		h.helm("upgrade", name, folder, "--set", "note=by hand").ok()
	}
	h.waitForReady("repairs", 3)
	assert.Equal(t, "one", field(h.get("ConfigMap", "repairs"), "data", "note"))
	h.waitForEvent("repairs", skegv1.ReasonForeignRevision)

	h.waitForCondition("reports", skegv1.ConditionDrifted, metav1.ConditionTrue, skegv1.ReasonForeignRevision)
	assert.Equal(t, "by hand", field(h.get("ConfigMap", "reports"), "data", "note"))
	assert.NotEqual(t, held["reports"], h.secretValue("reports", "password"))
	h.skeg("sync", "reports", "--force").ok()
	h.waitForCondition("reports", skegv1.ConditionDrifted, metav1.ConditionFalse, "")
	for name, password := range held {
		assert.Equal(t, password, h.secretValue(name, "password"), "the held password comes back")
	}
}

func TestAutoscaledReplicasStay(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	scaled := h.noteChart("1.0.0", replicatedYAML("web", "1")+"          env: [{name: NOTE, value: {{ .Values.note }} }]\n", autoscalerYAML("web"))
	apply := func(chart string, spec ...string) string {
		file := h.writeRelease("app", append(spec, localChart(chart), "wait: None")...)
		assert.NotContains(t, changedFields(h.planRelease(file)), "Deployment/web .spec.replicas")
		h.skeg("apply", "-f", file).ok()
		return field(h.get("Deployment", "web"), "spec", "replicas")
	}
	apply(scaled)
	h.editAs("kube-controller-manager", "Deployment", "web", "spec: {replicas: 3}", "scale")
	assert.Equal(t, "3", apply(scaled), "in a repair")
	assert.Equal(t, "3", apply(scaled, "values: {note: two}"), "in an upgrade")
	h.editAs("kubectl", "Deployment", "web", "spec: {replicas: 2}", "scale")
	assert.Equal(t, "2", apply(scaled, "values: {note: two}"), "also when scaled by hand")
	assert.Equal(t, "2", apply(h.noteChart("2.0.0", deploymentYAML("web", sandbox.Succeed), autoscalerYAML("web"))), "when the chart drops the field")

	h.skeg("apply", "-f", h.writeRelease("app", localChart(h.noteChart("3.0.0", replicatedYAML("web", "4"))), "wait: None")).ok()
	assert.Equal(t, "4", field(h.get("Deployment", "web"), "spec", "replicas"), "the chart's again once its autoscaler goes")
	assert.Equal(t, "4", apply(h.noteChart("4.0.0", deploymentYAML("web", sandbox.Succeed), autoscalerYAML("web"))), "while an autoscaler takes over")
}

func webhookYAML(name, caBundle string) string {
	return metadataYAML("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", name, nil) + `webhooks:
  - name: check.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.timeout | default 5 }}
    clientConfig: {caBundle: "` + caBundle + `", service: {name: none, namespace: none}}
`
}

func TestInjectorsAndAggregationAreNoDrift(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	empty, placeholder, role := h.uniqueName(), h.uniqueName(), h.uniqueName()
	aggregated := metadataYAML("rbac.authorization.k8s.io/v1", "ClusterRole", role, nil) +
		"aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}\nrules: []\n"
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", webhookYAML(empty, ""), webhookYAML(placeholder, "Cg=="), aggregated)), "interval: 1s")
	h.waitForReady("app", 1)
	since := time.Now()
	const injected = "aW5qZWN0ZWQ="
	for _, name := range []string{empty, placeholder} {
		h.patchAs("injector", types.StrategicMergePatchType, "ValidatingWebhookConfiguration", name, "webhooks: [{name: check.example.com, clientConfig: {caBundle: "+injected+"}}]")
	}
	h.waitForObject("ClusterRole", role, func(live *unstructured.Unstructured) bool { return field(live, "rules", "0", "verbs", "0") != "" })
	h.waitForPasses("app", 3)
	assert.Empty(t, h.objectWrites("operator", "validatingwebhookconfigurations", placeholder, since))

	h.patch(shr, "app", "spec: {values: {timeout: 7}}")
	h.waitForReady("app", 2)
	h.waitForCondition("app", skegv1.ConditionDrifted, metav1.ConditionFalse, "")
	for _, name := range []string{empty, placeholder} {
		live := h.get("ValidatingWebhookConfiguration", name)
		assert.Equal(t, []string{injected, "7"}, []string{field(live, "webhooks", "0", "clientConfig", "caBundle"), field(live, "webhooks", "0", "timeoutSeconds")})
	}
	assert.Empty(t, h.objectWrites("operator", "clusterroles", role, since))
	h.remove(shr, "app")
	h.waitUntilGone(shr, "app")
}

func TestSkegGivesUpAFight(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator()
	h.applyRelease("app", h.servedChart(h.writeChart("app", "1.0.0", templates(configMapYAML("app", `note: one, other: "{{ .Values.other }}"`)))), "interval: 1h")
	h.waitForReady("app", 1)
	rounds := func(manager string, count int) {
		for range count {
			h.editAs(manager, "ConfigMap", "app", "data: {note: theirs}")
			h.waitForField("ConfigMap", "app", "one", "data", "note")
		}
	}
	rounds("kubectl-patch", 5)
	rounds("stubborn", 3)
	h.editAs("stubborn", "ConfigMap", "app", "data: {note: theirs}")
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionDrifted, metav1.ConditionTrue, skegv1.ReasonFieldContested).Message, "stubborn keeps changing .data.note back")

	operator.stop().ok()
	h.startOperator()
	h.patch(shr, "app", "spec: {values: {other: two}}")
	h.waitForReady("app", 2)
	assert.Equal(t, map[string]any{"note": "theirs", "other": "two"}, h.get("ConfigMap", "app").Object["data"], "through a restart and an upgrade")
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: by hand}")
	h.waitForField("ConfigMap", "app", "one", "data", "note")
}

func TestTheDiffIsTheServers(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.applyPolicy("Mutating", "deployments", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/image", value: "mirror.example/app:1"}]'}}]`)
	h.waitFor("the policy", func() bool {
		name := h.uniqueName()
		h.apply(replicatedYAML(name, "0"))
		return field(h.get("Deployment", name), "spec.template.spec.containers.0.image") == "mirror.example/app:1"
	})
	chart := func(version, cpu, secret, lines string) string {
		return h.writeRelease("app", localChart(h.writeChart("app", version, templates(
			replicatedYAML("web", "0")+"          env: [{name: A, value: a}, {name: B, value: b}]\n          args: []\n          resources: {limits: {cpu: "+cpu+"}}\n          ports: [{containerPort: 80}]\n",
			metadataYAML("v1", "Secret", "login", nil)+secret, configMapYAML("text", `file: "`+lines+`"`)))))
	}
	file := chart("1.0.0", "1000m", "stringData: {token: abc}", `a\nb\nc\nd\ne\nf\n`)
	h.skeg("apply", "-f", file).ok()
	h.patchAs("sorter", types.JSONPatchType, "Deployment", "web", "[{op: move, from: /spec/template/spec/containers/0/env/0, path: /spec/template/spec/containers/0/env/1}]")
	assert.Equal(t, plan.ActionNone, h.planRelease(file).Action)
	h.patchAs("sorter", types.JSONPatchType, "Deployment", "web", "[{op: move, from: /spec/template/spec/containers/0/env/0, path: /spec/template/spec/containers/0/env/1}]")

	file = chart("2.0.0", "1", "data: {token: YWJj}", "a\\nb\\nc\\nd\\ne\\n```\\n</details> @everyone\\n")
	upgrade := h.planRelease(file)
	assert.Equal(t, []string{"update ConfigMap/text"}, changesOf(upgrade))
	text := h.skeg("plan", "-f", file).ok().stdout
	assert.Regexp(t, `(?m)^ +e\n +- f\n`, text, "a line diff")
	assert.NotRegexp(t, `(?m)^ +a$`, text)
	markdown := h.skeg("plan", "-f", file, "-o", "markdown").ok().stdout
	parts := strings.Split(markdown, "\n````")
	require.Len(t, parts, 3, markdown)
	assert.Contains(t, parts[1], "@everyone")
}
