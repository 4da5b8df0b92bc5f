package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

func TestResumeWritesAgainWhatWasChanged(t *testing.T) {
	t.Parallel()
	for name, waitsFor := range map[string]string{
		"before the writes": podYAML("task", sandbox.Hang, hook("pre-upgrade", "")...),
		"in the wait":       deploymentYAML("task", sandbox.Hang),
		"in a post hook":    podYAML("task", sandbox.Hang, hook("post-upgrade", "")...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			skeg := h.tool("skeg")
			same := joinYAML(configMapYAML("edited", "level: a"), configMapYAML("deleted", ""),
				metadataYAML("v1", "Secret", "filled", nil)+`stringData: {token: ""}`)
			skeg.deploy(h.rolloutOf("1.0.0", settingsYAML(), same, configMapYAML("dropped", ""))).ok()
			next := h.rolloutOf("2.0.0", settingsYAML(), same, waitsFor)
			first := skeg.startDeploy(next)
			first.waitForOutput("waiting")
			first.interrupt().fails("run the command again")
			pod := h.find("Pod", "task")

			h.editAs("kubectl-edit", "ConfigMap", "settings", "data: {version: undone}")
			h.editAs("kubectl-edit", "ConfigMap", "edited", "data: {level: b}")
			h.editAs("filler", "Secret", "filled", "stringData: {token: issued}")
			h.remove("ConfigMap", "deleted")
			assert.Subset(t, changesOf(h.planRelease(h.declare(next))),
				[]string{"update ConfigMap/settings", "update ConfigMap/edited", "create ConfigMap/deleted"})
			h.releasePods(sandbox.Succeed)
			skeg.deploy(next).ok()

			assert.Equal(t, []string{"superseded", "deployed"}, h.statuses(releaseName))
			assert.Empty(t, changesOf(h.planRelease(h.declare(next))))
			assert.Equal(t, "issued", h.secretValue("filled", "token"))
			assert.False(t, h.exists("ConfigMap", "dropped"))
			if pod != nil {
				assert.Equal(t, pod.GetUID(), h.get("Pod", "task").GetUID(), "the hook runs once")
			}
		})
	}
}

func TestResumedRollbackWritesAgainWhatWasChanged(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML(), podYAML("task", sandbox.Hang, hook("post-rollback", "")...))).ok()
	h.tool("skeg").deploy(h.rolloutOf("2.0.0", settingsYAML())).ok()
	first := h.startSkeg("rollback", releaseName, "1")
	first.waitForOutput("waiting")
	first.interrupt().fails("run the command again")
	h.editAs("kubectl-edit", "ConfigMap", "settings", "data: {version: edited}")
	h.releasePods(sandbox.Succeed)
	h.skeg("rollback", releaseName, "1").ok()
	assert.Equal(t, "1.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
	assert.Len(t, h.statuses(releaseName), 3)
}

func TestResumeMakesNoEmptyClaim(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	skeg, wanted := h.tool("skeg"), h.rolloutOf("1.0.0", claimYAML("data"), deploymentYAML("web", sandbox.Hang))
	first := skeg.startDeploy(wanted)
	first.waitForOutput("waiting")
	first.interrupt().fails("run the command again")
	h.remove("PersistentVolumeClaim", "data")
	h.waitUntilGone("PersistentVolumeClaim", "data")
	h.releasePods(sandbox.Succeed)
	skeg.deploy(wanted).fails("cannot be finished", "--force")
	assert.False(t, h.exists("PersistentVolumeClaim", "data"))
	h.skeg("apply", "--force", "-f", h.declare(wanted)).ok()
}

func TestAHookThatHelmDisplacedMayEnd(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"running", "interrupted"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			skeg := h.tool("skeg")
			skeg.deploy(h.rolloutOf("1.0.0", settingsYAML())).ok()
			next := h.rolloutOf("2.0.0", settingsYAML(), jobYAML("migrate", sandbox.Hang, hook("pre-upgrade", "")...))
			first := skeg.startDeploy(next)
			first.waitForOutput("waiting")
			job := h.uid("Job", "migrate")
			if name == "interrupted" {
				first.interrupt()
			}
			h.helm("rollback", releaseName, "1").ok()
			first.wait().fails()

			second := skeg.startDeploy(next)
			second.waitForOutput("waiting")
			assert.Contains(t, second.output(), "a hook of the previous revision")
			assert.Equal(t, job, h.uid("Job", "migrate"))
			h.releasePods(sandbox.Succeed)
			second.wait().ok()
			assert.NotEqual(t, job, h.uid("Job", "migrate"), "helm's revision came between, so the hook runs anew")
		})
	}
}

func TestSuspensionLetsAHookEndAndARollbackGoOn(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	chart := h.servedChart(h.noteChart("1.0.0",
		podYAML("{{ .Release.Name }}-check", "{{ .Values.check }}", hook("pre-upgrade", "")...),
		podYAML("{{ .Release.Name }}-undo", sandbox.Hang, hook("pre-rollback", "")...)))
	for name, outcome := range map[string]string{"back": "fail", "forth": "hang"} {
		h.applyRelease(name, chart, "failurePolicy: Rollback", "values: {check: succeed}")
		h.waitForReady(name, 1)
		h.patch(shr, name, "spec: {values: {check: "+outcome+"}}")
	}
	undo, check := h.waitForObject("Pod", "back-undo", nil), h.waitForObject("Pod", "forth-check", nil)
	for _, name := range []string{"back", "forth"} {
		h.patch(shr, name, "spec: {suspend: true}")
		h.waitForCondition(name, skegv1.ConditionReady, metav1.ConditionUnknown, skegv1.ReasonSuspended)
	}
	assert.Equal(t, []string{"deployed", "failed", "failed"}, h.statuses("back"))

	h.patch(shr, "back", "spec: {suspend: false}")
	h.patch(shr, "forth", "spec: {suspend: false, values: {check: succeed}}")
	h.waitFor("the rollback to go on", func() bool { return h.statuses("back")[2] == "pending-rollback" })
	h.waitForRelease("forth", func(release *skegv1.HelmRelease) bool { return release.Status.Revision == 3 })
	assert.Equal(t, check.GetUID(), h.get("Pod", "forth-check").GetUID())
	h.releasePods(sandbox.Succeed)
	h.waitForReady("forth", 3)
	h.waitForCondition("back", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonRetriesExhausted)
	assert.Equal(t, []string{"superseded", "failed", "deployed"}, h.statuses("back"))
	assert.Equal(t, undo.GetUID(), h.get("Pod", "back-undo").GetUID())
}

func TestOperatorRestartsAreNoFailure(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.old(fluxv1.V1)
	operator := h.startLegacyOperator()
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0", podYAML("{{ .Release.Name }}", sandbox.Hang, hook("post-upgrade", "")...)))
	h.applyRelease("new", repo.chart("app", "1.0.0"), "failurePolicy: Rollback")
	old.put("old", repo.chart("app", "1.0.0"), "releaseName: old", "rollback: {enable: true}")
	h.waitForReady("new", 1)
	old.released("old", 1)
	h.patch(shr, "new", "spec: {values: {note: two}}")
	h.patch(old.kind, "old", "spec: {values: {note: two}}")
	h.waitForObject("Pod", "new", nil)
	old.await("old", func(r *fluxv1.HelmRelease) bool { return r.Status.ReleaseStatus == "pending-upgrade" })
	news, olds := h.watchStatuses(shr, "new"), h.watchStatuses(old.kind, "old")

	for range 2 {
		operator.stop().ok()
		assert.NotRegexp(t, `(WARN|ERROR).*release=`, operator.output())
		assert.Equal(t, []string{"deployed", "failed"}, h.statuses("new"))
		assert.Equal(t, []string{"deployed", "failed"}, h.statuses("old"))
		h.editAs("kubectl-edit", "ConfigMap", "new", "data: {note: edited}")
		operator = h.startLegacyOperator()
		h.waitFor("the upgrades to go on", func() bool {
			return h.statuses("new")[1] == "pending-upgrade" && h.statuses("old")[1] == "pending-upgrade"
		})
	}
	h.releasePods(sandbox.Succeed)
	h.waitForReady("new", 2)
	old.released("old", 2)
	assert.Equal(t, "two", field(h.get("ConfigMap", "new"), "data", "note"))
	assert.NotRegexp(t, `(?i)fail|retry|rollback`, news()+olds())
}

// watchStatuses returns a function that gives every status that a resource has had since.
func (h *harness) watchStatuses(kind, name string) func() string {
	watcher, err := h.resource(kind).Watch(h.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	require.NoError(h.t, err)
	var seen lockedBuffer
	go func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok {
				_, _ = fmt.Fprintln(&seen, object.Object["status"])
			}
		}
	}()
	h.t.Cleanup(watcher.Stop)
	return seen.String
}
