package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// withPodSpec adds a line to the pod template of a workload from the harness.
func withPodSpec(workload, line string) string { return workload + "      " + line + "\n" }

// onlyPodOf waits until a workload from the harness has exactly one pod.
func (h *harness) onlyPodOf(app string) *unstructured.Unstructured {
	h.t.Helper()
	var pods []unstructured.Unstructured
	h.waitFor("one pod of "+app, func() bool {
		pods = h.list("Pod", "app="+app)
		return len(pods) == 1
	})
	return &pods[0]
}

// playKubelet writes the status of a pod on a node that does not exist, which kwok leaves alone.
func (h *harness) playKubelet(pod, status string) {
	h.t.Helper()
	h.waitForObject("Pod", pod, nil)
	h.patch("Pod", pod, "status: {"+status+"}", "status")
}

// awaitNextSecond lets the server's clock, which counts in seconds, tell what follows from what came before.
func (h *harness) awaitNextSecond() {
	h.t.Helper()
	next := time.Now().Truncate(time.Second).Add(time.Second)
	h.waitFor("the next second", func() bool { return time.Now().After(next) })
}

func TestHealthGoesOnAfterTheRelease(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(h.widgetCRDYAML("size", "state"))
	repo := h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(
		deploymentYAML("web", sandbox.Hang), withPodSpec(workloadYAML("StatefulSet", "db", sandbox.Succeed), "nodeName: elsewhere"),
		h.widgetYAML("gadget", "size: large"), configMapYAML("settings", "a: b"),
	)))
	h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"), "drift: {mode: Report}",
		fmt.Sprintf(`healthChecks: [{apiVersion: %s/v1, kind: Widget, ready: 'spec.state == "up"'}]`, h.widgetGroup()))

	web := h.onlyPodOf("web").GetName()
	setDB := func(ready string) {
		h.playKubelet("db-0", fmt.Sprintf(`phase: Running, startTime: %q, conditions: [{type: Ready, status: %q, lastTransitionTime: %q}]`,
			time.Now().Add(-time.Minute).Format(time.RFC3339), ready, time.Now().Format(time.RFC3339)))
	}
	setWidget := func(state string) { h.patch(h.widgetCRD(), "gadget", "spec: {state: "+state+"}") }
	h.setOutcome(web, sandbox.Succeed)
	setDB("True")
	h.waitForRelease("app", func(release *skegv1.HelmRelease) bool {
		return strings.Contains(fmt.Sprint(release.Status.Conditions), "gadget: spec.healthChecks[0].ready is not true yet")
	})
	setWidget("up")
	h.waitForReady("app", 1)
	settled := time.Now()

	// A pod that is added and has not started yet is no fault.
	h.awaitNextSecond()
	h.patch("Deployment", "web", "spec: {replicas: 2}")
	h.waitForField("Deployment", "web", "2", "status", "replicas")
	scaled := time.Now()
	h.patch("Deployment", "web", "metadata: {annotations: {example.com/wake: up}}")
	h.waitFor("the operator to look at the pods", func() bool {
		return len(h.audit(sandbox.Query{User: h.user("operator"), Verb: "list", Resource: "pods", Since: scaled})) > 0
	})
	h.patch("Deployment", "web", "spec: {replicas: 1}")
	h.waitForField("Deployment", "web", "1", "status", "replicas")

	for i, row := range []struct {
		cause         string
		spoil, repair func()
	}{
		{"pod db-0 is no longer ready", func() { setDB("False") }, func() { setDB("True") }},
		{"pod " + web + " is no longer ready", func() { h.setOutcome(web, sandbox.Hang) }, func() { h.setOutcome(web, sandbox.Succeed) }},
		{"in CrashLoopBackOff after exit code 42", func() { h.setOutcome(web, sandbox.CrashLoop) }, func() { h.setOutcome(web, sandbox.Succeed) }},
		{"gadget: spec.healthChecks[0].ready is false", func() { setWidget("down") }, func() { setWidget("up") }},
		{"settings: missing", func() { h.remove("ConfigMap", "settings") }, func() {
			h.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {app.kubernetes.io/managed-by: Helm}}}")
		}},
	} {
		began := time.Now()
		row.spoil()
		assert.Contains(t, h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionFalse, "").Message, row.cause)
		turned := time.Since(began)
		h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, "")
		if i == 0 {
			h.waitFor("the Event", func() bool { return strings.Contains(fmt.Sprint(h.list("Event", "")), row.cause) })
			assert.NotContains(t, fmt.Sprint(h.list("Event", "")), "/web: ", "scaling was never reported as ill health")
		}
		began = time.Now()
		row.repair()
		h.waitForReady("app", 1)
		t.Logf("%s: False after %s, True after %s", row.cause, turned.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
	}

	assert.Equal(t, []string{"deployed"}, h.statuses("app"))
	assert.Nil(t, h.helmRelease("app").Status.Retry)
	for _, write := range h.writes("operator", settled) {
		assert.Contains(t, []string{"helmreleases", "events"}, write.Resource, "ill health made the operator %s", write)
	}

	// The table takes the operator's word, and reads nothing of the release itself.
	assert.Regexp(t, `app +app +1\.0\.0 +1 +True`, h.skeg("status").ok().stdout)
	assert.Empty(t, h.audit(sandbox.Query{User: h.user("skeg"), Verb: "get", Namespace: h.namespace}))
}

func TestHealthIsReportedWhileAnUpgradeWaits(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(deploymentYAML("web", sandbox.Succeed))))
	repo.add(h.writeChart("app", "2.0.0", templates(deploymentYAML("web", sandbox.ImagePullFailure))))
	h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"))
	h.waitForReady("app", 1)

	h.applyRelease("app", repo.chart("app", "2.0.0"))
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionFalse, "").Message, "cannot be pulled")
	assert.Equal(t, []string{"deployed", "pending-upgrade"}, h.statuses("app"))

	h.applyRelease("app", repo.chart("app", "1.0.0"))
	h.waitForReady("app", 3)
	h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionTrue, "")
}

func TestHealthEndsAHopelessWait(t *testing.T) {
	t.Parallel()
	// The gate lets Pod Security begin after preflight, which would have found it.
	gate := podYAML("gate", sandbox.Hang, hook("pre-install", "")...)
	restrict := func(h *harness) {
		h.waitForField("Pod", "gate", "Running", "status", "phase")
		h.patch("Namespace", h.namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
		h.waitFor("Pod Security", func() bool {
			probe := h.tryApply(podYAML(h.uniqueName(), sandbox.Succeed))
			return probe != nil && strings.Contains(probe.Error(), "PodSecurity")
		})
		h.setOutcome("gate", sandbox.Succeed)
	}
	const refused = `its pods are refused: violates PodSecurity "restricted:latest"`
	for name, row := range map[string]struct {
		objects   []string
		meanwhile func(*harness)
		cause     string
	}{
		"crash loop":          {objects: []string{workloadYAML("DaemonSet", "web", sandbox.CrashLoop)}, cause: "main in CrashLoopBackOff after exit code 42"},
		"failed Job":          {objects: []string{jobYAML("web", sandbox.Fail)}, cause: "main that ended with exit code 42"},
		"Deployment refused":  {[]string{gate, deploymentYAML("web", sandbox.Succeed)}, restrict, refused},
		"hook refused":        {[]string{gate, jobYAML("web", sandbox.Succeed, hook("post-install", "")...)}, restrict, refused},
		"deadline has passed": {objects: []string{deploymentYAML("web", sandbox.Hang) + "  progressDeadlineSeconds: 1\n"}, cause: "Progress deadline exceeded"},
		"accepted, then gone": {[]string{deploymentYAML("web", sandbox.Hang)}, func(h *harness) {
			h.onlyPodOf("web")
			h.remove("Deployment", "web")
		}, "/web: missing"},
		"invalid image name": {[]string{withPodSpec(workloadYAML("StatefulSet", "web", sandbox.Succeed), "nodeName: elsewhere")}, func(h *harness) {
			h.playKubelet("web-0", "containerStatuses: [{name: main, image: 'App:', ready: false, restartCount: 0, state: {waiting: {reason: InvalidImageName}}}]")
		}, "pod web-0 has container main whose image name App: is invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			wanted := h.rolloutOf("1.0.0", row.objects...)
			wanted.timeout = "2m"
			apply := h.tool("skeg").startDeploy(wanted)
			if row.meanwhile != nil {
				row.meanwhile(h)
			}
			assert.NotContains(t, apply.wait().fails("the install failed", row.cause).output(), "timed out")
			assert.Equal(t, []string{"failed"}, h.statuses(releaseName))
		})
	}
}

func TestHealthWaitsForWhatMayHeal(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg := h.tool("skeg")
	web, db := deploymentYAML("web", sandbox.CrashLoop), deploymentYAML("db", sandbox.ImagePullFailure)
	apply := skeg.startDeploy(h.rolloutOf("1.0.0", web, db))
	apply.waitForOutput("in CrashLoopBackOff")
	apply.waitForOutput("image example.com/app:1 cannot be pulled")
	pod := h.onlyPodOf("web").GetName()
	h.setOutcome(pod, sandbox.Succeed)
	h.waitForField("Deployment", "web", "1", "status", "availableReplicas")
	h.setOutcome(h.onlyPodOf("db").GetName(), sandbox.Succeed)
	apply.wait().ok()

	// An upgrade cures a pod that has crashed for long, without replacing it.
	h.setOutcome(pod, sandbox.CrashLoop)
	h.waitForField("Deployment", "web", "1", "status", "unavailableReplicas")
	h.awaitNextSecond()
	apply = skeg.startDeploy(h.rolloutOf("2.0.0", web, db, configMapYAML("cure", "a: b")))
	apply.waitForOutput("in CrashLoopBackOff")
	h.setOutcome(pod, sandbox.Succeed)
	apply.wait().ok()

	// Another replaces it.
	h.setOutcome(pod, sandbox.CrashLoop)
	skeg.deploy(h.rolloutOf("3.0.0", deploymentYAML("web", sandbox.Succeed), db)).ok()

	// A loop in the new pods is hopeless, though the old ones work.
	failed := skeg.deploy(h.rolloutOf("4.0.0", deploymentYAML("web", sandbox.Fail), db)).fails("exit code 42")
	assert.NotContains(t, failed.output(), "timed out")
}

func TestHealthChecksFromTheCLI(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(h.widgetCRDYAML("state"))
	wanted := h.rolloutOf("1.0.0", h.widgetYAML("gadget", "state: ruined"))
	check := func(failed string) result {
		wanted.spec = []string{fmt.Sprintf(`healthChecks: [{apiVersion: %s/v1, kind: Widget, ready: status.up, failed: '%s'}]`, h.widgetGroup(), failed)}
		return h.tool("skeg").deploy(wanted)
	}
	check("spec.state ==").fails("spec.healthChecks[0].failed: line 1, column 14")
	require.Empty(t, h.statuses(releaseName))
	assert.NotContains(t, check(`spec.state == "ruined"`).fails("gadget: spec.healthChecks[0].failed is true").output(), "timed out")
}
