package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// gatekeeper is a fail-closed webhook for the objects in the namespace, and those with its name in theirs.
type gatekeeper struct {
	h *harness
	// yaml is its configuration, which is named as the namespace.
	yaml string
	// answers, if set, says whether the webhook is up for a request. It may take its time.
	answers atomic.Pointer[func(*admissionv1.AdmissionRequest) bool]
	calls   atomic.Int32
}

func (h *harness) newGatekeeper(resources string) *gatekeeper {
	g := &gatekeeper{h: h}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		g.calls.Add(1)
		if answers := g.answers.Load(); json.NewDecoder(r.Body).Decode(&review) != nil || (answers != nil && !(*answers)(review.Request)) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review)
	}))
	h.t.Cleanup(server.Close)
	h.removeAtEnd("ValidatingWebhookConfiguration", h.namespace)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	g.yaml = metadataYAML("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", h.namespace, nil) + fmt.Sprintf(`webhooks:
  - name: gate.example.com
    clientConfig: {caBundle: %s, url: %q}
    matchConditions: [{name: ours, expression: "(request.name + (has(request.namespace) ? request.namespace : '')).contains('%s')"}]
    rules: [{apiGroups: ["*"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [%s]}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
`, authority, server.URL, h.namespace, resources+", podtemplates")
	return g
}

// answerIf takes effect once the server calls the webhook.
func (g *gatekeeper) answerIf(answers func(*admissionv1.AdmissionRequest) bool) {
	before := g.calls.Load()
	g.h.waitFor("the webhook to be called", func() bool {
		g.h.apply(metadataYAML("v1", "PodTemplate", g.h.uniqueName(), nil) + "template: {spec: {containers: [{name: main, image: probe}]}}")
		return g.calls.Load() > before
	})
	g.answers.Store(&answers)
}

func (g *gatekeeper) goDown() { g.answerIf(func(*admissionv1.AdmissionRequest) bool { return false }) }
func (g *gatekeeper) comeUp() { g.answers.Store(nil) }

// needImage makes it answer only while the Deployment web has the given image.
func (g *gatekeeper) needImage(image string) {
	g.answerIf(func(*admissionv1.AdmissionRequest) bool {
		web, err := g.h.client.AppsV1().Deployments(g.h.namespace).Get(g.h.t.Context(), "web", metav1.GetOptions{})
		return err == nil && web.Spec.Template.Spec.Containers[0].Image == image
	})
}

func webWithChartImage() string {
	return strings.Replace(deploymentYAML("web", sandbox.Succeed), "app:1", "app:{{ .Chart.Version }}", 1)
}

func TestWritesBehindAWebhook(t *testing.T) {
	t.Parallel()
	own := newHarnessWithOwnSandbox(t, sandbox.Options{Webhooks: true})
	require.NoError(t, installCRD(t.Context(), own.cluster))
	for name, test := range map[string]func(*harness){
		"a retry writes what the failed revision did not": retryWritesWhatFailed,
		"an untouched object does not wait":               untouchedObjectDoesNotWait,
		"later writes cure the one that waits":            laterWritesCure,
		"the operator cures it across passes":             operatorCuresAcrossPasses,
		"another process finishes the writes that wait":   anotherProcessFinishesWaitingWrites,
		"a dead webhook does not hold up an uninstall":    deadWebhookDoesNotHoldUpUninstall,
		"a dropped webhook that is dead goes first":       droppedWebhookGoesFirst,
		"a wait outlasts a webhook on Secrets":            waitOutlastsWebhookOnSecrets,
		"slow writes keep the lock":                       slowWritesKeepTheLock,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(harnessOn(t, own.cluster))
		})
	}
}

func retryWritesWhatFailed(h *harness) {
	gate, skeg := h.newGatekeeper("configmaps, services"), h.tool("skeg")
	h.apply(gate.yaml)
	version := func(number, changed, removed, selector string) rollout {
		r := h.rolloutOf(number, configMapYAML("changed", changed), configMapYAML("removed", removed),
			metadataYAML("v1", "Service", "web", nil)+"spec: {clusterIP: None, selector: {"+selector+"}}")
		r.timeout = "1s"
		return r
	}
	skeg.deploy(version("1.0.0", "level: a", "stays: a, goes: b", "app: web, track: old")).ok()
	gate.goDown()
	next := version("2.0.0", "level: b", "stays: a", "app: web")
	skeg.deploy(next).fails("timed out", "failed calling webhook", "and 2 more")
	assert.Equal(h.t, map[string]plan.Field{
		"ConfigMap/changed .data.level":    {Path: ".data.level", Before: "a", After: "b"},
		"ConfigMap/removed .data.goes":     {Path: ".data.goes", Before: "b"},
		"Service/web .spec.selector.track": {Path: ".spec.selector.track", Before: "old"},
	}, changedFields(h.planRelease(h.declare(next))))
	skeg.deploy(next).fails("and 2 more")
	gate.comeUp()
	skeg.deploy(next).ok()
	assert.Equal(h.t, "b", field(h.get("ConfigMap", "changed"), "data", "level"))
	assert.Equal(h.t, map[string]any{"stays": "a"}, h.get("ConfigMap", "removed").Object["data"])
	assert.Empty(h.t, field(h.get("Service", "web"), "spec", "selector", "track"))
}

func untouchedObjectDoesNotWait(h *harness) {
	gate, skeg := h.newGatekeeper("configmaps"), h.tool("skeg")
	h.apply(gate.yaml)
	same := configMapYAML("same", "level: a")
	skeg.deploy(h.rolloutOf("1.0.0", same)).ok()
	gate.goDown()
	skeg.deploy(h.rolloutOf("2.0.0", same, podYAML("check", sandbox.Fail, hook("post-upgrade", "")...))).fails("check")
	h.skeg("rollback", releaseName).ok()
}

func laterWritesCure(h *harness) {
	gate, skeg := h.newGatekeeper("configmaps, serviceaccounts"), h.tool("skeg")
	skeg.deploy(h.rolloutOf("1.0.0", gate.yaml, settingsYAML(), webWithChartImage())).ok()
	gate.needImage("example.com/app:2.0.0")
	// The server refuses the pod for as long as its account waits.
	skeg.deploy(h.rolloutOf("2.0.0", gate.yaml, settingsYAML(), webWithChartImage(),
		metadataYAML("v1", "ServiceAccount", "task", nil), podYAML("task", sandbox.Succeed)+"  serviceAccountName: task\n")).ok()
	assert.Equal(h.t, "2.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
	assert.True(h.t, h.exists("Pod", "task"))
	assert.Equal(h.t, []string{"superseded", "deployed"}, h.statuses(releaseName))
}

func operatorCuresAcrossPasses(h *harness) {
	gate, repo := h.newGatekeeper("configmaps, customresourcedefinitions"), h.newRepository()
	publish := func(version string, fields ...string) {
		content := templates(gate.yaml, settingsYAML(), webWithChartImage())
		content["crds/widget.yaml"] = h.widgetCRDYAML(fields...)
		repo.add(h.writeChart("app", version, content))
	}
	publish("1.0.0", "size", "colour")
	publish("2.0.0", "size")
	h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"))
	h.waitForReady("app", 1)
	gate.needImage("example.com/app:2.0.0")
	h.applyRelease("app", repo.chart("app", "2.0.0"))
	h.waitForReady("app", 2)
	assert.Equal(h.t, "2.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
	assert.Empty(h.t, field(h.get("CustomResourceDefinition", h.widgetCRD()), "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.colour.type"))

	// A repair that waits is drift, and holds up no other.
	gate.answerIf(func(request *admissionv1.AdmissionRequest) bool {
		return request.UserInfo.Username != h.user("operator")
	})
	h.editAs("kubectl-edit", "ConfigMap", "settings", "data: {version: edited}")
	assert.Contains(h.t, h.waitForCondition("app", skegv1.ConditionDrifted, metav1.ConditionTrue, "").Message, "settings")
	h.remove("Deployment", "web")
	h.waitForObject("Deployment", "web", nil)
}

func anotherProcessFinishesWaitingWrites(h *harness) {
	gate, skeg := h.newGatekeeper("configmaps"), h.tool("skeg")
	h.apply(gate.yaml)
	skeg.deploy(h.rolloutOf("1.0.0", settingsYAML(), webWithChartImage())).ok()
	gate.goDown()
	next := h.rolloutOf("2.0.0", settingsYAML(), webWithChartImage())
	first := skeg.startDeploy(next)
	first.waitForOutput("updated   Deployment")
	first.interrupt().fails("run the command again")
	assert.Equal(h.t, []string{"update ConfigMap/settings"}, changesOf(h.planRelease(h.declare(next))))
	gate.comeUp()
	skeg.deploy(next).ok()
	assert.Equal(h.t, "2.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
	assert.Len(h.t, h.objectWrites("skeg", "deployments", "web", time.Time{}), 2)
}

func deadWebhookDoesNotHoldUpUninstall(h *harness) {
	gate := h.newGatekeeper("widgets")
	h.apply(h.widgetCRDYAML("size"))
	installed := h.rolloutOf("1.0.0", strings.Replace(gate.yaml, "UPDATE", "DELETE", 1), h.widgetYAML("one", ""))
	h.tool("skeg").deploy(installed).ok()
	gate.goDown()
	h.tool("skeg").uninstall(installed).ok()
	assert.False(h.t, h.exists(h.widgetCRD(), "one"))
}

func droppedWebhookGoesFirst(h *harness) {
	gate, skeg := h.newGatekeeper("configmaps"), h.tool("skeg")
	skeg.deploy(h.rolloutOf("1.0.0", gate.yaml, settingsYAML())).ok()
	gate.goDown()
	skeg.deploy(h.rolloutOf("2.0.0", settingsYAML())).ok()
	assert.Equal(h.t, "2.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
}

func waitOutlastsWebhookOnSecrets(h *harness) {
	gate := h.newGatekeeper("secrets")
	h.apply(gate.yaml)
	var refused atomic.Int32
	gate.answerIf(func(request *admissionv1.AdmissionRequest) bool {
		return request.Operation != admissionv1.Update || refused.Add(1) > 2
	})
	apply := h.tool("skeg").startDeploy(h.rolloutOf("1.0.0", deploymentYAML("web", sandbox.Hang)))
	h.waitFor("the progress to be stored", func() bool { return refused.Load() > 2 || !apply.running() })
	h.releasePods(sandbox.Succeed)
	apply.wait().ok()
}

func slowWritesKeepTheLock(h *harness) {
	gate := h.newGatekeeper("secrets")
	h.apply(gate.yaml)
	var slowed atomic.Int32
	gate.answerIf(func(request *admissionv1.AdmissionRequest) bool {
		if request.Name == stateSecret && !*request.DryRun && slowed.Add(1) <= 2 {
			// Longer than a holder may write on the strength of an ordinary renewal.
			time.Sleep(12 * time.Second)
		}
		return true
	})
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML())).ok()
	assert.Equal(h.t, []string{"deployed"}, h.statuses(releaseName))
}

func TestWhatAnUnfinishedRevisionLeftGoes(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg := h.tool("skeg")
	web := func(more string) string { return replicatedYAML("web", "0") + more }
	const ab, ba = "          env: [{name: A}, {name: B}]\n", "          env: [{name: B}, {name: A}]\n"
	failing := func(event string) string { return podYAML("check", sandbox.Fail, hook(event, "")...) }
	skeg.deploy(h.rolloutOf("1.0.0", web(ab))).ok()
	skeg.deploy(h.rolloutOf("2.0.0", web(ba+"      serviceAccountName: other\n"), failing("post-upgrade"))).fails("check")
	skeg.deploy(h.rolloutOf("3.0.0", web(ab), failing("pre-upgrade"))).fails("check")
	last := h.rolloutOf("4.0.0", web(ab), configMapYAML("settings", "stays: a"))
	skeg.deploy(last).ok()
	assert.Equal(t, "A", field(h.get("Deployment", "web"), "spec.template.spec.containers.0.env.0.name"))
	assert.Empty(t, field(h.get("Deployment", "web"), "spec.template.spec.serviceAccountName"))

	// A field that the release's manager owns and its manifest lacks is drift.
	settings := h.get("ConfigMap", "settings")
	settings.SetManagedFields(nil)
	settings.Object["data"] = map[string]any{"stays": "a", "left": "b"}
	_, err := h.resource("ConfigMap").Apply(t.Context(), "settings", settings, metav1.ApplyOptions{FieldManager: "helm"})
	require.NoError(t, err)
	skeg.deploy(last).ok()
	assert.Equal(t, map[string]any{"stays": "a"}, h.get("ConfigMap", "settings").Object["data"])
}

func TestRetryScalesUpFromZeroPastAnAutoscaler(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg := h.tool("skeg")
	autoscaler := metadataYAML("autoscaling/v2", "HorizontalPodAutoscaler", "web", nil) +
		"spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}"
	unwaited := func(r rollout) rollout { r.spec = []string{"wait: None"}; return r }
	skeg.deploy(unwaited(h.rolloutOf("1.0.0", replicatedYAML("web", "0"), autoscaler))).ok()
	// The write of the Deployment is cut off, after the revision has begun to apply.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client := h.clientWithTripwire(&tripwire{method: http.MethodPatch, path: "/deployments/web", before: cancel})
	require.Error(t, planAndApply(ctx, client, h.libraryRelease(releaseName, "2.0.0", replicatedYAML("web", "2"), autoscaler)))
	skeg.deploy(unwaited(h.rolloutOf("3.0.0", replicatedYAML("web", "2"), autoscaler))).ok()
	assert.Equal(t, "2", field(h.get("Deployment", "web"), "spec", "replicas"))
}

func TestNoWordOnDriftWhereNothingWasCompared(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	chart := h.servedChart(h.noteChart("1.0.0", podYAML("check", sandbox.Fail, hook("post-upgrade", "")...)))
	h.applyRelease("app", chart)
	h.waitForCondition("app", skegv1.ConditionDrifted, metav1.ConditionFalse, "")
	h.applyRelease("app", chart, "values: {note: two}", "failurePolicy: Stop")
	h.waitForCondition("app", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonRetriesExhausted)
	assert.Nil(t, meta.FindStatusCondition(h.helmRelease("app").Status.Conditions, skegv1.ConditionDrifted))
}
