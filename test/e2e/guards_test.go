package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

func TestClaimThatBecomesAHookIsNotDeleted(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg := h.tool("skeg")
	skeg.deploy(h.rolloutOf("1.0.0", claimYAML("data"))).ok()
	uid := h.uid("PersistentVolumeClaim", "data")
	for _, policy := range []string{"hook-succeeded", "hook-failed"} {
		skeg.deploy(h.rolloutOf("2.0.0", claimYAML("data", hook("pre-upgrade", policy)...))).fails("DataKept", "allowDataLoss")
	}
	skeg.deploy(h.rolloutOf("2.0.0", claimYAML("data", hook("pre-upgrade", "before-hook-creation")...))).ok()
	assert.Equal(t, uid, h.uid("PersistentVolumeClaim", "data"))
}

// A stored manifest that is read while a kind is not served gives its objects a namespace, right or wrong.
func TestClusterWideObjectSurvivesItsCRDBeingAway(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	definition := strings.Replace(h.widgetCRDYAML("size"), "scope: Namespaced", "scope: Cluster", 1)
	h.apply(definition)
	operator := h.startOperator()
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", h.widgetYAML("one", "size: s"))), "interval: 1s")
	h.waitForReady("app", 1)
	uid := h.get(h.widgetCRD(), "one").GetUID()
	operator.stop().ok()

	h.apply(strings.Replace(definition, "served: true", "served: false", 1))
	h.startOperator()
	h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionFalse, "")
	h.apply(definition)
	h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionTrue, "")
	h.patch(shr, "app", "spec: {values: {note: two}}")
	h.waitForReady("app", 2)
	assert.Equal(t, uid, h.get(h.widgetCRD(), "one").GetUID())
}

func TestReplicasNeedNotBeANumber(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(crdYAML(h.widgetGroup(), "Widget", "{type: object, x-kubernetes-preserve-unknown-fields: true}"))
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", h.widgetYAML("one", "replicas: {max: 1}"))).ok()
	h.tool("skeg").deploy(h.rolloutOf("2.0.0", h.widgetYAML("one", "replicas: {max: 2}"))).ok()
	assert.Equal(t, "2", field(h.get(h.widgetCRD(), "one"), "spec", "replicas", "max"))
}

func TestValueThatLandsInASecretIsHidden(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.noteChart("1.0.0", metadataYAML("v1", "Secret", "db", nil)+`stringData: {url: "db://app:{{ .Values.password }}@host"}`)
	h.helm("install", "app", chart, "--set", "password=given-to-helm").ok()
	takeover := h.planRelease(h.writeRelease("app", localChart(chart), "values: {note: two}"))
	shown := map[string]any{}
	for _, value := range takeover.Values {
		shown[value.Path] = []any{value.Before, value.After}
	}
	assert.Equal(t, map[string]any{"note": []any{nil, "two"}, "password": []any{plan.Hidden, nil}}, shown)
}

func TestUninstallGoesOnPastItsHooks(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", podYAML("farewell", sandbox.Succeed, hook("pre-delete", "")...)))
	h.skeg("apply", "-f", h.writeRelease("app", chart)).ok()
	h.patch("ConfigMap", "app", "metadata: {finalizers: [example.com/slow]}")
	first := h.startSkeg("delete", "app")
	first.waitForOutput("example.com/slow")
	first.interrupt()
	h.skeg("delete", "-f", h.writeRelease("app", chart, "timeout: 1s")).fails("timed out", "example.com/slow")
	ran := h.uid("Pod", "farewell")
	h.patch("ConfigMap", "app", "metadata: {finalizers: null}")
	h.skeg("delete", "app").ok()
	assert.Equal(t, ran, h.uid("Pod", "farewell"))
}

func TestEditThatDisplacesAFieldIsUndone(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", metadataYAML("v1", "Service", "web", nil)+"spec: {ports: [{name: http, port: 80}]}",
		replicatedYAML("web", "0")+"          env: [{name: NOTE, value: {{ .Values.note }} }]\n          livenessProbe: {httpGet: {port: 80}}\n      volumes: [{name: tmp, emptyDir: {}}]\n"))
	edit := func() {
		h.patchAs("kubectl-edit", types.JSONPatchType, "Service", "web", "[{op: replace, path: /spec/ports/0/port, value: 81}]")
		h.patchAs("kubectl-edit", types.JSONPatchType, "Deployment", "web", `[
			{op: replace, path: /spec/template/spec/containers/0/env/0, value: {name: NOTE, valueFrom: {fieldRef: {fieldPath: metadata.name}}}},
			{op: replace, path: /spec/template/spec/containers/0/livenessProbe, value: {exec: {command: [x]}}},
			{op: replace, path: /spec/template/spec/volumes/0, value: {name: tmp, hostPath: {path: /tmp}}},
			{op: add, path: /metadata/labels/mine, value: stays}]`)
	}
	h.skeg("apply", "-f", h.writeRelease("app", chart)).ok()
	for _, note := range []string{"one", "two"} {
		edit()
		file := h.writeRelease("app", chart, map[string]string{"two": "values: {note: two}"}[note])
		assert.Contains(t, changedFields(h.planRelease(file)), "Service/web .spec.ports[port=81,protocol=TCP]")
		h.skeg("apply", "-f", file).ok()
		service, web := h.get("Service", "web"), h.get("Deployment", "web")
		assert.Equal(t, []string{"80", ""}, []string{field(service, "spec.ports.0.port"), field(service, "spec.ports.1.port")})
		const pod = "spec.template.spec"
		assert.Equal(t, []string{note, "80", "map[]", "stays"}, []string{
			field(web, pod, "containers.0.env.0.value"), field(web, pod, "containers.0.livenessProbe.httpGet.port"), field(web, pod, "volumes.0.emptyDir"), web.GetLabels()["mine"],
		})
		assert.Equal(t, plan.ActionNone, h.planRelease(file).Action)
	}
}

func TestObjectThatAHookDeletesComesBack(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", configMapYAML("same", ""))).ok()
	upgrade := h.tool("skeg").startDeploy(h.rolloutOf("2.0.0", configMapYAML("same", ""), jobYAML("clear", sandbox.Hang, hook("pre-upgrade", "")...)))
	h.waitForObject("Job", "clear", nil)
	h.remove("ConfigMap", "same")
	h.releasePods(sandbox.Succeed)
	upgrade.wait().ok()
	assert.True(t, h.exists("ConfigMap", "same"))
}

func TestNamespaceMetadataStaysOnTheChartsOwnNamespace(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	target := h.uniqueName()
	h.skeg("apply", "-f", h.writeRelease("app", localChart(h.noteChart("1.0.0", metadataYAML("v1", "Namespace", target, nil)+"  labels: {from: chart}")),
		"targetNamespace: "+target, "createNamespace: true", "namespaceMetadata: {labels: {team: a}}")).ok()
	labels := h.get("Namespace", target).GetLabels()
	assert.Equal(t, []string{"chart", "a"}, []string{labels["from"], labels["team"]})
}

func TestRollbackNamesARotatedValue(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	file := h.writeRelease("app", localChart(h.noteChart("1.0.0", passwordSecretYAML("db", "password"))))
	h.skeg("apply", "-f", file).ok()
	h.skeg("rotate", "-f", file).ok()
	assert.Contains(t, h.skeg("rollback", "app").ok().stdout, "password has another random value in revision 1")
}

func TestHelmWorksOnAReleaseSuspendedInAWait(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	folder := h.noteChart("1.0.0", `{{ if eq .Values.note "stuck" }}`+"\n"+deploymentYAML("web", sandbox.Hang)+"{{ end }}")
	h.applyRelease("app", h.servedChart(folder), "drift: {mode: Report}")
	h.waitForReady("app", 1)
	h.patch(shr, "app", "spec: {values: {note: stuck}}")
	h.waitForObject("Deployment", "web", nil)
	h.skeg("suspend", "app").ok()
	h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionUnknown, skegv1.ReasonSuspended)
	assert.Equal(t, []string{"deployed", "failed"}, h.statuses("app"))

	h.helm("upgrade", "app", folder, "--set", "note=stuck", "--wait", "--timeout", "1s").fails("not ready")
	h.skeg("resume", "app").ok()
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonForeignRevision).Message, "revision 3 is failed")
}

func TestLoserOfARaceForANameCanTakeAnother(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.apply(joinYAML(h.releaseYAML("a", chart, "releaseName: same"), h.releaseYAML("b", chart, "releaseName: same")))
	h.startOperator()
	var loser string
	h.waitFor("a conflict", func() bool {
		for _, name := range []string{"a", "b"} {
			if conditionStatus(h.get(shr, name), skegv1.ConditionStalled) == "True" {
				loser = name
			}
		}
		return loser != ""
	})
	h.patch(shr, loser, "spec: {releaseName: other}")
	assert.Equal(t, "other", h.waitForReady(loser, 1).Status.ReleaseName)
	assert.Equal(t, []string{"deployed"}, h.statuses("same"))
}

func TestPasswordOfAFailedHelmUpgradeIsNotReplacedSilently(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	app := rollout{chart: h.fragileChart("1.0.0", "post-upgrade")}
	h.tool("helm").deploy(app).ok()
	h.tool("helm").deploy(rollout{chart: app.chart, values: "note: bad"}).fails()
	live := h.secretValue(releaseName, "password")
	assert.Contains(t, h.tool("skeg").deploy(app).ok().stdout, "GeneratedValueChanged Secret/")
	assert.Equal(t, live, h.secretValue(releaseName, "password"))
}

func TestHistoryIsPrunedBeforeItGrows(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	file := h.writeRelease("app", localChart(h.noteChart("1.0.0")), "maxHistory: 2")
	for range 3 {
		h.skeg("apply", "-f", file, "--force").ok()
	}
	var stored, most int
	for _, request := range h.writes("skeg", time.Time{}) {
		if strings.HasPrefix(request.Name, "sh.helm.release") && request.Code < http.StatusBadRequest {
			stored += map[string]int{"create": 1, "delete": -1}[request.Verb]
			most = max(most, stored)
		}
	}
	assert.Equal(t, 2, most)
}

func TestRepairOfACRDDropsNoData(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	app := h.rolloutOf("1.0.0", h.widgetCRDYAML("size"))
	h.tool("skeg").deploy(app).ok()
	h.apply(h.widgetCRDYAML("size", "colour"))
	h.waitFor("the new field", func() bool { return h.tryApply(h.widgetYAML("theirs", "colour: red")) == nil })
	assert.Contains(t, h.tool("skeg").deploy(app).ok().stdout, "it cannot be repaired: its new schema lacks spec.colour")
	assert.Equal(t, "red", field(h.get(h.widgetCRD(), "theirs"), "spec", "colour"))
}
