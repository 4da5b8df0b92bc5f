package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// noteChart has one ConfigMap, named after the release, whose data.note is the value note.
func (h *harness) noteChart(version string, more ...string) string {
	h.t.Helper()
	content := templates(append(more, configMapYAML("{{ .Release.Name }}", "note: {{ .Values.note | quote }}"))...)
	content["values.yaml"] = "note: one\n"
	return h.writeChart("app", version, content)
}

// servedChart publishes a chart folder as app, and returns the chart field for its newest version.
func (h *harness) servedChart(folder string) string {
	h.t.Helper()
	repo := h.newRepository()
	repo.add(folder)
	return repo.chart("app", "")
}

func (h *harness) kstatus(name string) status.Status {
	h.t.Helper()
	result, err := status.Compute(h.get(shr, name))
	require.NoError(h.t, err)
	return result.Status
}

func TestOperatorInstallsUpgradesAndUninstalls(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	web := deploymentYAML("web", sandbox.Hang)
	repo.add(h.noteChart("1.0.0", web))
	repo.add(h.noteChart("2.0.0", web))
	h.applyRelease("app", repo.chart("app", "^1.0.0"), "interval: 1s", "maxHistory: 2")
	assert.Equal(t, status.InProgressStatus, h.kstatus("app"), "before any operator has seen it")
	operator := h.startOperator("--log-format", "json")

	h.waitForRelease("app", func(release *skegv1.HelmRelease) bool {
		return strings.Contains(readyMessage(release), "waiting for Deployment/")
	})
	assert.Equal(t, status.InProgressStatus, h.kstatus("app"))
	h.releasePods(sandbox.Succeed)
	release := h.waitForReady("app", 1)
	assert.Equal(t, status.CurrentStatus, h.kstatus("app"))
	assert.Equal(t, []string{"app", h.namespace, h.namespace}, []string{release.Status.ReleaseName, release.Status.TargetNamespace, release.Status.StorageNamespace})
	assert.Equal(t, "1.0.0", release.Status.Chart.Version)
	assert.Regexp(t, `^sha256:[0-9a-f]{64}$`, release.Status.Chart.Digest)
	conditions := map[string]metav1.ConditionStatus{}
	for _, condition := range release.Status.Conditions {
		conditions[condition.Type] = condition.Status
		assert.Equal(t, release.Generation, condition.ObservedGeneration, condition.Type)
	}
	assert.Equal(t, map[string]metav1.ConditionStatus{"Ready": "True", "Healthy": "True", "SourceReady": "True", "Drifted": "False"}, conditions)
	assert.Contains(t, h.waitForEvent("app", "Installed"), "app 1.0.0")

	repo.add(h.noteChart("1.1.0", web))
	assert.Equal(t, "1.1.0", h.waitForReady("app", 2).Status.Chart.Version, "the range follows the repository")
	h.patch(shr, "app", "spec: {values: {note: two}}")
	release = h.waitForReady("app", 3)
	assert.Equal(t, "two", field(h.get("ConfigMap", "app"), "data", "note"))
	assert.Equal(t, []string{"superseded", "deployed"}, h.statuses("app"), "maxHistory")
	require.Len(t, release.Status.History, 2)
	assert.Equal(t, []string{"deployed", "superseded"}, []string{release.Status.History[0].Status, release.Status.History[1].Status})

	h.remove(shr, "app")
	h.waitUntilGone(shr, "app")
	assert.False(t, h.exists("ConfigMap", "app"))
	assert.Empty(t, h.list("Secret", ""), "no record and no state is left")
	stopped := operator.stop().ok()
	for line := range strings.Lines(stopped.stderr) {
		var entry struct{ Level string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		// The shared sandbox has the CRD without its admission policy, of which the operator warns.
		if !strings.Contains(line, "skeg install --crds-only") {
			assert.Equal(t, "INFO", entry.Level, line)
		}
	}
}

func readyMessage(release *skegv1.HelmRelease) string {
	for _, condition := range release.Status.Conditions {
		if condition.Type == skegv1.ConditionReady {
			return condition.Message
		}
	}
	return ""
}

func TestSettledReleasesCauseNoWriteAndNoRender(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	// Each render shows in the audit log as this lookup.
	repo.add(h.noteChart("1.0.0", `{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace "render-probe" }}`))
	for i := range 5 {
		h.applyRelease(fmt.Sprint("app", i), repo.chart("app", "1.0.0"))
	}
	operator := h.startOperator("--charts-sync-interval", "1h")
	for i := range 5 {
		h.waitForReady(fmt.Sprint("app", i), 1)
	}
	assert.Equal(t, 1, repo.Requests("index.yaml"))
	assert.Equal(t, 1, repo.Requests("app-1.0.0.tgz"))
	require.NotEmpty(t, h.audit(sandbox.Query{User: h.user("operator"), Name: "render-probe"}))
	operator.stop().ok()

	since := time.Now()
	h.startOperator("--charts-sync-interval", "1s")
	for i := range 5 {
		h.waitForPasses(fmt.Sprint("app", i), 2)
	}
	assert.Empty(t, h.writes("operator", since))
	assert.Empty(t, h.audit(sandbox.Query{User: h.user("operator"), DryRuns: true, Since: since}))
	assert.Empty(t, h.audit(sandbox.Query{User: h.user("operator"), Name: "render-probe", Since: since}))
}

func TestWaitingReleasesHoldNoWorker(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--workers", "1")
	stuck := h.servedChart(h.writeChart("app", "1.0.0", templates(deploymentYAML("{{ .Release.Name }}", sandbox.Hang))))
	hooked := h.servedChart(h.noteChart("2.0.0", jobYAML("migrate", sandbox.Hang, hook("pre-install", "")...)))
	h.applyRelease("stuck", stuck, "timeout: 1h")
	h.applyRelease("hooked", hooked, "timeout: 1h")
	h.applyRelease("hasty", stuck, "timeout: 1s")
	for name, awaited := range map[string]string{"stuck": "Deployment/" + h.namespace + "/stuck", "hooked": "pre-install hook Job/" + h.namespace + "/migrate"} {
		h.waitForRelease(name, func(release *skegv1.HelmRelease) bool { return strings.Contains(readyMessage(release), awaited) })
	}
	h.applyRelease("healthy", h.servedChart(h.noteChart("3.0.0")))
	h.waitForReady("healthy", 1)

	failed := h.waitForCondition("hasty", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonInstallFailed)
	assert.Contains(t, failed.Message, "timed out after 1s waiting for Deployment/"+h.namespace+"/hasty")
	h.patch(shr, "hasty", "spec: {timeout: 1h}")
	h.releasePods(sandbox.Succeed)
	h.waitForCondition("hasty", skegv1.ConditionReady, metav1.ConditionTrue, "")
	assert.Equal(t, "Install complete", h.helmRelease("hasty").Status.History[0].Description, "a retried install is an install")
	h.waitForReady("stuck", 1)
	h.waitForReady("hooked", 1)
}

func TestRefusedReleaseGoesOnByItself(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--operator-namespace", "absent")
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.applyRelease("old", chart)
	h.waitForReady("old", 1)
	policy := h.applyPolicy("Validating", "configmaps", `validations: [{expression: "false", message: frozen for now}]`)
	h.waitFor("the policy", func() bool { return h.tryApply(configMapYAML(h.uniqueName(), "")) != nil })

	h.applyRelease("new", chart)
	h.patch(shr, "old", "spec: {values: {note: two}}")
	for _, name := range []string{"new", "old"} {
		release := h.waitForRelease(name, func(release *skegv1.HelmRelease) bool {
			return release.Status.Retry != nil && release.Status.Retry.Failures >= 2
		})
		assert.Contains(t, readyMessage(release), "frozen for now")
		assert.Contains(t, readyMessage(release), "next attempt at "+release.Status.Retry.NextAttempt.UTC().Format(time.RFC3339))
		assert.Equal(t, "AdmissionDenied", release.Status.Findings[0].Code)
	}
	assert.Empty(t, h.records("new"))

	h.remove("ValidatingAdmissionPolicyBinding", policy)
	assert.Nil(t, h.waitForReady("new", 1).Status.Retry)
	assert.Empty(t, h.waitForReady("old", 2).Status.Findings)
}

func TestSecondDeclarationOfOneReleaseIsRefused(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	folder := h.noteChart("1.0.0")
	chart := h.servedChart(folder)
	h.applyRelease("a", chart, "releaseName: same", "values: {note: a}")
	h.waitForReady("a", 1)
	h.applyRelease("b", chart, "releaseName: same", "values: {note: b}")
	assert.Contains(t, h.waitForCondition("b", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonReleaseConflict).Message, h.namespace+"/a")
	assert.Equal(t, status.FailedStatus, h.kstatus("b"))

	h.skeg("apply", "-f", h.writeRelease("c", localChart(folder), "releaseName: same")).fails("ReleaseConflict", h.namespace+"/a")
	mine := h.writeRelease("a", localChart(folder), "releaseName: same", "values: {note: by hand}")
	h.skeg("plan", "-f", mine, "--detailed-exitcode").exits(2)
	h.skeg("apply", "-f", mine).fails("an operator manages the release", "skeg suspend a")
	h.skeg("delete", "a").fails("an operator manages the release")

	h.remove(shr, "b")
	h.waitUntilGone(shr, "b")
	assert.Equal(t, []string{"deployed"}, h.statuses("same"))
	assert.Equal(t, "a", field(h.get("ConfigMap", "same"), "data", "note"))

	// Orphan is the way to hand a release over.
	h.applyRelease("b", chart, "releaseName: same", "values: {note: b}")
	h.patch(shr, "a", "spec: {deletionPolicy: Orphan}")
	uid := h.get("ConfigMap", "same").GetUID()
	h.remove(shr, "a")
	h.waitForReady("b", 2)
	assert.Equal(t, uid, h.get("ConfigMap", "same").GetUID())
}

func TestSuspendSyncAndRollback(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	h.applyRelease("app", repo.chart("app", ""), "interval: 1h")
	h.waitForReady("app", 1)

	h.skeg("sync", "app").ok()
	assert.Len(t, h.records("app"), 1)
	repo.add(h.noteChart("1.1.0"))
	assert.Contains(t, h.skeg("sync", "app").ok().stdout, "revision 2 is deployed", "sync refreshes the source")
	assert.Contains(t, h.skeg("sync", "app", "--force").ok().stdout, "revision 3 is deployed")

	h.skeg("suspend", "app").ok()
	h.patch(shr, "app", "spec: {values: {note: two}}")
	h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionUnknown, skegv1.ReasonSuspended)
	assert.Len(t, h.records("app"), 3)
	h.skeg("sync", "app").fails("skeg resume")
	h.skeg("resume", "app").ok()
	h.waitForReady("app", 4)

	h.skeg("rollback", "app", "9").fails("no revision 9")
	assert.Contains(t, h.skeg("rollback", "app").ok().stdout, `"two" -> "one"`)
	assert.True(t, h.helmRelease("app").Spec.Suspend, "or the operator would undo it")
	assert.Equal(t, "Rollback to 3", h.records("app")[4].Info.Description)
	h.skeg("resume", "app").ok()
	h.waitForReady("app", 6)
	assert.Equal(t, "two", field(h.get("ConfigMap", "app"), "data", "note"))
}

func TestNamespacesOfARelease(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	chart, target := h.servedChart(h.noteChart("1.0.0")), h.uniqueName()
	h.applyRelease("app", chart, "targetNamespace: "+target, "storageNamespace: "+h.namespace)
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonBlocked).Message, "namespace "+target+" does not exist")

	h.patch(shr, "app", "spec: {createNamespace: true, namespaceMetadata: {labels: {team: a}, annotations: {note: b}}}")
	h.waitForReady("app", 1)
	namespace := h.get("Namespace", target)
	assert.Equal(t, []string{"a", "b"}, []string{namespace.GetLabels()["team"], namespace.GetAnnotations()["note"]})
	assert.Len(t, h.records("app"), 1)
	assert.Empty(t, h.in(target).records("app"))

	bystander := h.in(h.newNamespace())
	bystander.apply(configMapYAML("app", "note: not yours"))
	h.patch(shr, "app", "spec: {targetNamespace: "+bystander.namespace+"}")
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonIdentityChanged).Message, target)
	assert.True(t, h.in(target).exists("ConfigMap", "app"))

	h.remove(shr, "app")
	h.waitUntilGone(shr, "app")
	assert.False(t, h.in(target).exists("ConfigMap", "app"), "the uninstall goes by what was installed")
	assert.True(t, bystander.exists("ConfigMap", "app"))
	assert.True(t, h.exists("Namespace", target))
}

func TestOperatorReportsBadDeclarations(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	repo := h.newRepository()
	folder := h.noteChart("1.0.0")
	repo.add(folder)
	repo.add(h.noteChart("2.0.0", "{{ .Values.no.such }}"))
	h.helm("install", "broken", folder).ok()
	for name, row := range map[string]struct{ chart, reason, message string }{
		"local":   {localChart(folder), skegv1.ReasonInvalidSpec, "path"},
		"unknown": {repo.chart("app", "9.9.9"), skegv1.ReasonFetchFailed, "9.9.9"},
		"broken":  {repo.chart("app", "2.0.0"), skegv1.ReasonRenderFailed, "templates/objects.yaml:1"},
	} {
		h.applyRelease(name, row.chart)
		assert.Contains(t, h.waitForCondition(name, skegv1.ConditionReady, metav1.ConditionFalse, row.reason).Message, row.message)
		h.waitForEvent(name, row.reason)
		h.remove(shr, name)
		h.waitUntilGone(shr, name)
	}
	assert.Equal(t, []string{"deployed"}, h.statuses("broken"), "a resource that never acted uninstalls nothing")
}

func TestOperatorFinishesAfterACrash(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator()
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0",
		passwordSecretYAML("app", "password"), jobYAML("seed", sandbox.Hang, hook("post-install", "")...))))
	job := h.waitForObject("Job", "seed", nil)
	password := h.secretValue("app", "password")
	operator.kill()
	h.releasePods(sandbox.Succeed)

	h.startOperator()
	h.waitForReady("app", 1)
	assert.Equal(t, job.GetUID(), h.get("Job", "seed").GetUID(), "the hook ran once")
	assert.Equal(t, password, h.secretValue("app", "password"))
}

func TestNewInputEndsAWaitButNotAHook(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	h.applyRelease("waits", h.servedChart(h.noteChart("1.0.0", `{{ if eq .Values.note "one" }}`+"\n"+deploymentYAML("web", sandbox.Hang)+"{{ end }}")), "timeout: 1h")
	h.waitForObject("Deployment", "web", nil)
	h.patch(shr, "waits", "spec: {values: {note: two}}")
	h.waitForReady("waits", 2)
	assert.Equal(t, []string{"failed", "deployed"}, h.statuses("waits"))
	assert.False(t, h.exists("Deployment", "web"))

	h.applyRelease("hooked", h.servedChart(h.noteChart("2.0.0", jobYAML("migrate", sandbox.Hang, hook("pre-install", "")...))), "timeout: 1h")
	job := h.waitForObject("Job", "migrate", nil)
	h.patch(shr, "hooked", "spec: {values: {note: two}}")
	h.waitForRelease("hooked", func(release *skegv1.HelmRelease) bool {
		return strings.Contains(readyMessage(release), "a hook of the previous revision")
	})
	assert.Equal(t, job.GetUID(), h.get("Job", "migrate").GetUID())
	h.releasePods(sandbox.Succeed)
	h.waitForReady("hooked", 2)
}

func TestDeletionSaysWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	h.applyRelease("app", repo.chart("app", ""))
	h.waitForReady("app", 1)
	repo.Close()
	h.patch("ConfigMap", "app", "metadata: {finalizers: [example.com/hold]}")
	h.remove(shr, "app")
	h.waitForRelease("app", func(release *skegv1.HelmRelease) bool {
		return strings.Contains(readyMessage(release), "example.com/hold")
	})
	h.patch("ConfigMap", "app", "metadata: {finalizers: null}")
	h.waitUntilGone(shr, "app")
}

func TestOperatorFlags(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--log-format", "xml").wait().fails("fmt or json")
	h.startOperator("--workers", "0").wait().fails("--workers")
	h.startOperator("--listen", "127.0.0.1:99999").wait().fails("--listen")
	h.startOperator("--master", "https://"+closedAddress(t)).wait().fails("cannot reach the cluster")

	chart, outside := h.servedChart(h.noteChart("1.0.0")), h.in(h.newNamespace())
	outside.applyRelease("app", chart)
	h.applyRelease("app", chart)
	h.startOperator()
	h.waitForReady("app", 1)
	assert.Empty(t, outside.helmRelease("app").Finalizers, "--allow-namespace")
	assert.DirExists(t, h.dir+"/.operator-cache", "--cache-dir")
}
