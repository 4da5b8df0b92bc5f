package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// fragileChart has a hook of the given events that fails when the note is "bad".
func (h *harness) fragileChart(version, events string) string {
	const outcome = sandbox.Outcome(`{{ eq .Values.note "bad" | ternary "fail" "succeed" }}`)
	return h.noteChart(version, passwordSecretYAML("{{ .Release.Name }}", "password"),
		strings.Replace(podYAML("{{ .Release.Name }}-check", outcome, hook(events, "")...), "}}}", "}} }", 1))
}

func TestFailurePolicies(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator("--charts-sync-interval", "1s")
	chart := h.servedChart(h.fragileChart("1.0.0", "post-install,post-upgrade"))
	rows := map[string]struct {
		spec, note string
		statuses   []string
	}{
		"rollback": {"failurePolicy: Rollback", "one", []string{"superseded", "failed", "deployed"}},
		"twice":    {"failurePolicy: Rollback\nmaxRetries: 1", "one", []string{"superseded", "failed", "superseded", "failed", "deployed"}},
		"stop":     {"failurePolicy: Stop", "bad", []string{"deployed", "failed"}},
		"limited":  {"maxRetries: 1\nmaxHistory: 2", "bad", []string{"deployed", "failed"}},
	}
	passwords := map[string]string{}
	for name, row := range rows {
		h.applyRelease(name, chart, row.spec)
	}
	h.applyRelease("fresh", chart, "failurePolicy: Rollback", "values: {note: bad}")
	for name := range rows {
		h.waitForReady(name, 1)
		passwords[name] = h.secretValue(name, "password")
		h.patch(shr, name, "spec: {values: {note: bad}}")
	}
	for name, row := range rows {
		stalled := h.waitForCondition(name, skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonRetriesExhausted)
		assert.Contains(t, stalled.Message, "exit code 42", "the first cause stays")
		assert.Equal(t, row.statuses, h.statuses(name), name)
		assert.Equal(t, row.note, field(h.get("ConfigMap", name), "data", "note"), name)
		assert.Equal(t, passwords[name], h.secretValue(name, "password"), name)
	}
	assert.Equal(t, 3, h.records("limited")[1].Revision, "pruning spares the last good revision")
	h.waitForCondition("fresh", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonRetriesExhausted)
	assert.True(t, h.exists("ConfigMap", "fresh"), "a failed install is not uninstalled")

	operator.stop().ok()
	h.startOperator("--charts-sync-interval", "1s")
	h.waitForPasses("rollback", 4)
	assert.Len(t, h.records("rollback"), 3, "a restart is no reason to try again")
	h.patch(shr, "rollback", "spec: {values: {note: two}}")
	h.waitForReady("rollback", 4)
	h.skeg("sync", "stop", "--force").fails("exit code 42")
	assert.Len(t, h.records("stop"), 3)
}

func TestChartTests(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.fragileChart("1.0.0", "test"))
	h.skeg("apply", "-f", h.writeRelease("app", chart)).ok()
	assert.False(t, h.exists("Pod", "app-check"))
	assert.Contains(t, h.skeg("apply", "-f", h.writeRelease("app", chart, "test: {enable: true}", "values: {note: two}")).ok().stdout, "test hook Pod/")
	assert.Equal(t, "Succeeded", h.records("app")[1].Hooks[0].LastRun.Phase)

	bad := h.writeRelease("app", chart, "test: {enable: true}", "failurePolicy: Rollback", "values: {note: bad}")
	h.skeg("apply", "-f", bad).fails("test hook Pod/", "it was rolled back")
	assert.Equal(t, "two", field(h.get("ConfigMap", "app"), "data", "note"))
	h.skeg("apply", "-f", bad).fails("RetriesExhausted", "--force")
	assert.Equal(t, []string{"superseded", "superseded", "failed", "deployed"}, h.statuses("app"))

	h.skeg("apply", "-f", h.writeRelease("app", chart, "test: {enable: true, ignoreFailures: true}", "values: {note: bad}")).ok()
	last := h.records("app")[4]
	assert.Equal(t, []string{"deployed", "Failed"}, []string{last.Info.Status, last.Hooks[0].LastRun.Phase})
}

func TestRecreate(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := func(version, selector, size, class string) string {
		return localChart(h.noteChart(version, strings.ReplaceAll(deploymentYAML("web", sandbox.Succeed), "app: web", "app: "+selector),
			workloadYAML("StatefulSet", "db", sandbox.Succeed)+"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}}}]\n"+
				"  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n",
			strings.Replace(claimYAML("files"), "ReadWriteOnce", class, 1)))
	}
	h.skeg("apply", "-f", h.writeRelease("app", chart("1.0.0", "one", "1Gi", "ReadWriteOnce"))).ok()
	uids := func() []string {
		return []string{h.uid("Pod", "db-0"), h.uid("PersistentVolumeClaim", "data-db-0"), h.uid("PersistentVolumeClaim", "files")}
	}
	before, since := uids(), time.Now()

	second := chart("2.0.0", "two", "2Gi", "ReadWriteOnce")
	h.skeg("apply", "-f", h.writeRelease("app", second, "values: {note: two}")).fails("ImmutableField", "spec.selector", "spec.recreate")
	assert.Empty(t, h.writes("skeg", since))
	file := h.writeRelease("app", second, "recreate: [{kind: Deployment}, {kind: StatefulSet, name: db}]")
	assert.Equal(t, []string{"recreate Deployment/web", "recreate StatefulSet/db"}, changesOf(h.planRelease(file)))
	h.skeg("apply", "-f", file).ok()
	assert.Equal(t, "two", field(h.get("Deployment", "web"), "spec.selector.matchLabels.app"))
	assert.Equal(t, "2Gi", field(h.get("StatefulSet", "db"), "spec.volumeClaimTemplates.0.spec.resources.requests.storage"))
	assert.Equal(t, before, uids(), "a StatefulSet's pods and claims stay")

	third := []string{chart("3.0.0", "two", "2Gi", "ReadWriteMany"), "recreate: [{kind: PersistentVolumeClaim}]"}
	h.skeg("apply", "-f", h.writeRelease("app", third...)).fails("DataKept", "allowDataLoss")
	h.skeg("apply", "-f", h.writeRelease("app", append(third, "allowDataLoss: [{kind: PersistentVolumeClaim, name: files}]")...)).ok()
	assert.NotEqual(t, before[2], uids()[2])
}

func TestRemovedAPIBlocksNothing(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	definition := h.widgetCRDYAML("size")
	withBeta := func(served string) string {
		return definition + "    - {name: v1beta1, served: " + served + ", storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n"
	}
	h.apply(withBeta("true"))
	widget := h.widgetYAML("{{ .Release.Name }}", "size: s")
	old := localChart(h.noteChart("1.0.0", strings.Replace(widget, "/v1\n", "/v1beta1\n", 1)))
	h.waitFor("v1beta1", func() bool { return !h.planRelease(h.writeRelease("a", old)).Blocked() })
	h.withStdin(joinYAML(h.releaseYAML("a", old), h.releaseYAML("b", old))).skeg("apply", "-f", "-").ok()
	uid := h.uid(h.widgetCRD(), "a")
	h.apply(withBeta("false"))
	h.waitFor("v1beta1 to go", func() bool { return h.planRelease(h.writeRelease("c", old)).Blocked() })

	h.skeg("apply", "-f", h.writeRelease("a", localChart(h.noteChart("2.0.0", widget)))).ok()
	assert.Equal(t, uid, h.uid(h.widgetCRD(), "a"))
	h.skeg("delete", "b").ok()
	assert.False(t, h.exists(h.widgetCRD(), "b"))
}

func TestFailedInstallSparesWhatWasThere(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	service := metadataYAML("v1", "Service", "shared", nil) + "spec: {ports: [{port: 80}]}"
	h.apply(service)
	uid := h.uid("Service", "shared")
	invalid := localChart(h.noteChart("1.0.0", service, strings.Replace(deploymentYAML("web", sandbox.Succeed), "{app: web}}", "{app: other}}", 1)))
	h.skeg("apply", "-f", h.writeRelease("app", invalid)).fails("OwnershipConflict", "InvalidObject")
	h.skeg("apply", "-f", h.writeRelease("app", invalid, "adopt: Unowned")).fails("InvalidObject")
	assert.Empty(t, h.writes("skeg", time.Time{}))

	failing := localChart(h.noteChart("2.0.0", service, podYAML("check", sandbox.Fail, hook("post-install", "")...)))
	h.skeg("apply", "-f", h.writeRelease("app", failing, "adopt: Unowned", "failurePolicy: Rollback")).fails("exit code 42")
	assert.Contains(t, h.skeg("delete", "app").ok().stdout, "keep Service/")
	assert.Equal(t, uid, h.uid("Service", "shared"))
	assert.False(t, h.exists("ConfigMap", "app"))
}

func TestDeadHelmIsCleared(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	app := rollout{chart: h.noteChart("1.0.0", deploymentYAML("web", sandbox.Hang))}
	running := h.tool("helm").startDeploy(app)
	h.waitForObject("Deployment", "web", nil)
	running.kill()
	h.releasePods(sandbox.Succeed)
	h.tool("skeg").deploy(app).fails("ReleaseBusy")
	h.startOperator()
	h.applyRelease("rel", h.servedChart(app.chart), "timeout: 30s")
	h.waitForReady("rel", 2)
	assert.Equal(t, []string{"failed", "deployed"}, h.statuses("rel"))
}

func TestHookLeftByAKilledUpgrade(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", jobYAML("migrate", sandbox.Hang, hook("pre-upgrade", "")...),
		metadataYAML("v1", "ServiceAccount", "migrate", hook("pre-upgrade", "hook-succeeded", `helm.sh/hook-weight: "-1"`))))
	h.skeg("apply", "-f", h.writeRelease("app", chart)).ok()
	file := h.writeRelease("app", chart, "values: {note: two}")
	upgrade := h.startSkeg("apply", "-f", file)
	job := h.waitForObject("Job", "migrate", nil)
	upgrade.kill()
	h.releasePods(sandbox.Succeed)
	h.skeg("apply", "-f", file).ok()
	assert.Equal(t, []string{"superseded", "deployed"}, h.statuses("app"))
	assert.Equal(t, job.GetUID(), h.get("Job", "migrate").GetUID())
	assert.False(t, h.exists("ServiceAccount", "migrate"))
}

func TestEditingTheIdentityDestroysNothing(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	repo := h.newRepository()
	for _, name := range []string{"app", "renamed"} {
		repo.add(h.writeChart(name, "1.0.0", templates(claimYAML("data"), passwordSecretYAML("db", "password"))))
	}
	h.applyRelease("app", repo.chart("app", ""))
	h.waitForReady("app", 1)
	uid, password := h.uid("PersistentVolumeClaim", "data"), h.secretValue("db", "password")

	h.patch(shr, "app", "spec: {chart: {name: renamed}}")
	h.waitForReady("app", 2)
	records := h.in(h.newNamespace())
	h.patch(shr, "app", "spec: {storageNamespace: "+records.namespace+", targetNamespace: "+h.namespace+"}")
	assert.Equal(t, records.namespace, h.waitForReady("app", 2).Status.StorageNamespace)
	assert.Equal(t, []string{"superseded", "deployed"}, records.statuses("app"))
	require.Len(t, h.list("Secret", ""), 1, "the records and the state have left")
	h.patch(shr, "app", "spec: {releaseName: other}")
	h.waitForCondition("app", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonIdentityChanged)
	h.patch(shr, "app", "spec: {releaseName: null}")
	h.waitForReady("app", 2)
	assert.Equal(t, plan.ActionNone, h.plan("app").Releases[0].Action)
	assert.Equal(t, []string{uid, password}, []string{h.uid("PersistentVolumeClaim", "data"), h.secretValue("db", "password")})
}
