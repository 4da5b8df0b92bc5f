package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

func TestLegacyResourcesLiveOnTheEngine(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, beta, repo, target := h.old(fluxv1.V1), h.old(fluxv1.Beta), h.newRepository(), h.in(h.newNamespace())
	repo.add(h.noteChart("1.0.0", deploymentYAML("{{ .Release.Name }}", sandbox.Hang)))
	chart := repo.chart("app", "1.0.0")
	v1.put("a", chart, "targetNamespace: "+target.namespace, "rollback: {recreate: true}", "disableOpenAPIValidation: true")
	v1.put("waits", chart, "releaseName: waits", "wait: true")
	v1.put("old", chart, "helmVersion: v2")
	beta.put("b", chart, "rollback: {enable: true}")
	operator := h.startLegacyOperator("--workers", "1")
	a, b := h.namespace+"-"+target.namespace+"-a", h.namespace+"-b"

	v1.await("waits", func(r *fluxv1.HelmRelease) bool { return r.Status.Phase == fluxv1.Installing })
	status := v1.released("a", 1)
	assert.Equal(t, []string{a, "deployed", "1.0.0", "1.0.0", "Succeeded"},
		[]string{status.ReleaseName, status.ReleaseStatus, status.Revision, status.LastAttemptedRevision, string(status.Phase)})
	assert.Equal(t, []string{"deployed"}, target.statuses(a), "the records are in the target namespace")
	assert.Equal(t, h.namespace+":helmrelease/a", target.old(fluxv1.V1).antecedentOf("Deployment", a))
	assert.NotContains(t, target.records(a)[0].Manifest, "antecedent")
	assert.Empty(t, h.get(v1.kind, "a").GetFinalizers())
	h.waitForEvent("a", "FieldNotHonoured")
	operator.waitForOutput("spec.rollback.recreate: ")
	operator.waitForOutput("spec.disableOpenAPIValidation: ")
	v1.failed("old", "--enabled-helm-versions lacks")

	status = beta.released("b", 1)
	assert.Equal(t, []string{b, "DEPLOYED", "HelmSuccess", "RepoChartInCache"},
		[]string{status.ReleaseName, status.ReleaseStatus, status.Condition("Released").Reason, status.Condition("ChartFetched").Reason},
		"a v1beta1 install never waits, and the one worker is not held by the other wait")
	assert.Len(t, status.ValuesChecksum, 64)
	assert.Equal(t, h.namespace+":helmrelease/b", beta.antecedentOf("ConfigMap", b))
	beta.put("b", chart, "rollback: {enable: true}", "values: {note: two}")
	h.waitForField(beta.kind, "b", "PENDING_UPGRADE", "status", "releaseStatus")
	h.releasePods(sandbox.Succeed)
	beta.released("b", 2)
	v1.released("waits", 1)
	assert.Equal(t, h.namespace+":helmrelease/b", beta.antecedentOf("ConfigMap", b))

	beta.put("b", chart, "rollback: {enable: true}")
	beta.released("b", 2)
	h.patch("ConfigMap", "waits", "data: {note: edited}")
	settled := time.Now()
	operator.resync("waits")
	assert.Equal(t, "edited", field(h.get("ConfigMap", "waits"), "data", "note"), "drift is not repaired")
	assert.Zero(t, v1.statusWrites("waits", settled))
	assert.NotZero(t, v1.statusWrites("waits", time.Time{}))
	assert.Equal(t, "two", field(h.get("ConfigMap", b), "data", "note"), "v1beta1 keeps the values when none are declared")

	_, health := operator.route("/healthz")
	assert.Equal(t, "OK", health)
	_, metrics := operator.route("/metrics")
	for _, line := range []string{
		"count 4\n", "queue_length_count ",
		fmt.Sprintf(`condition_info{condition="Released",release_name="waits",target_namespace=%q} 1`, h.namespace),
		fmt.Sprintf(`condition_info{condition="Released",release_name="%s-old",target_namespace="%[1]s"} -1`, h.namespace),
		fmt.Sprintf(`action_duration_seconds_count{action="install",release_name="waits",success="true",target_namespace=%q} 1`, h.namespace),
		fmt.Sprintf(`phase_duration_seconds_bucket{action="upgrade",namespace=%q,release_name=%q,success="true",le="1800"} 1`, h.namespace, b),
	} {
		assert.Contains(t, metrics, "\nflux_helm_operator_release_"+line)
	}

	h.remove(v1.kind, "a")
	h.waitFor("the purge", func() bool { return len(target.list("Secret", "")) == 0 })
	assert.False(t, target.exists("Deployment", a))
}

func TestLegacyFirstStartMakesNoRevision(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, repo := h.old(fluxv1.V1), h.newRepository()
	folder := h.writeChart("app", "1.0.0", files{
		"Chart.yaml":             "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0, alias: other}]\n",
		"values.yaml":            "note: one\nsize: 3\nunset: null\n",
		"templates/objects.yaml": configMapYAML("{{ .Release.Name }}", `note: {{ .Values.note | quote }}, random: "{{ randAlpha 12 }}"`),
		"charts/sub/Chart.yaml":  "apiVersion: v2\nname: sub\nversion: 1.0.0\n",
		"charts/sub/values.yaml": "inner: true\n",
	})
	repo.add(folder)
	chart, values := repo.chart("app", "1.0.0"), h.writeFile("values.yaml", "{note: two, size: 10000000}")
	for _, name := range []string{"same", "stale", "theirs", "undone"} {
		h.helm3("install", name, folder, "-f", values).ok()
	}
	h.helm3("upgrade", "undone", folder, "--set", "note=bad").ok()
	h.helm3("rollback", "undone").ok()
	h.patch("ConfigMap", "theirs", "metadata: {annotations: {helm.fluxcd.io/antecedent: 'other:helmrelease/theirs'}}")
	v1.put("same", chart, "releaseName: same", "values: {note: two, size: 10000000}")
	v1.put("stale", chart, "releaseName: stale", "values: {note: three}")
	v1.put("theirs", chart, "releaseName: theirs")
	v1.put("undone", chart, "releaseName: undone", "values: {note: bad}", "rollback: {enable: true}")
	h.patch(v1.kind, "undone", `status: {observedGeneration: 1, phase: RolledBack, rollbackCount: 1, releaseName: undone,
		conditions: [{type: Released, status: "False"}, {type: RolledBack, status: "True"}]}`, "status")
	before := h.get("ConfigMap", "same").Object["data"]
	operator := h.startLegacyOperator()

	v1.released("same", 1)
	v1.released("stale", 2)
	v1.failed("theirs", "appears to be managed by other:helmrelease/theirs")
	assert.Equal(t, h.namespace+":helmrelease/same", v1.antecedentOf("ConfigMap", "same"))
	h.remove(v1.kind, "theirs")
	operator.waitForOutput("no release of the deleted resource's own")
	operator.resync("undone")
	assert.Len(t, h.records("undone"), 3, "an upgrade that the old operator rolled back is not tried again")
	assert.Equal(t, []string{"deployed"}, h.statuses("theirs"))

	operator.stop().ok()
	restarted := time.Now()
	operator = h.startLegacyOperator()
	operator.resync("same")
	assert.Zero(t, v1.statusWrites("same", restarted))
	assert.Equal(t, []string{"deployed"}, h.statuses("same"))
	assert.Equal(t, before, h.get("ConfigMap", "same").Object["data"])

	h.helm3("upgrade", "same", folder, "--set", "note=by-hand").ok()
	operator.push()
	v1.released("same", 3)
	assert.Equal(t, "two", field(h.get("ConfigMap", "same"), "data", "note"), "an upgrade by hand is undone")

	operator.stop().ok()
	operator = h.startLegacyOperator("--status-update-interval", "100ms", "--charts-sync-interval", "1h")
	h.waitFor("the first sync", func() bool { return operator.syncs("stale") > 0 })
	h.helm3("uninstall", "stale", "--keep-history").ok()
	h.waitForField(v1.kind, "stale", "uninstalled", "status", "releaseStatus")
}

func TestLegacyRollbacksAndTests(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, repo := h.old(fluxv1.V1), h.newRepository()
	const outcome = `{{ .Values.test | default "succeed" }}`
	repo.add(h.noteChart("1.0.0",
		podYAML("{{ .Release.Name }}-test", outcome, "helm.sh/hook: test"),
		configMapYAML("{{ .Release.Name }}-rolled", "", "helm.sh/hook: pre-rollback"),
		"{{ if .Values.broken }}\n"+podYAML("{{ .Release.Name }}-hook", sandbox.Fail, "helm.sh/hook: post-upgrade")+"{{ end }}"))
	chart := repo.chart("app", "1.0.0")
	v1.put("back", chart, "releaseName: back", "test: {enable: true}", "rollback: {enable: true, retry: true, maxRetries: 1, disableHooks: true}")
	v1.put("lax", chart, "releaseName: lax", "test: {enable: true, ignoreFailures: true}", "values: {test: fail}")
	v1.put("stops", chart, "releaseName: stops")
	v1.put("slow", chart, "releaseName: slow", "test: {enable: true, timeout: 1}", "values: {test: hang}")
	operator := h.startLegacyOperator("--charts-sync-interval", "1s")

	assert.True(t, v1.released("back", 1).Is(fluxv1.ConditionTested))
	assert.Equal(t, metav1.ConditionFalse, v1.released("lax", 1).Condition(fluxv1.ConditionTested).Status)
	v1.failed("slow", "timed out after 1s")
	h.remove(v1.kind, "slow")
	v1.released("stops", 1)
	h.patch(v1.kind, "back", "spec: {values: {test: fail, note: two}}")
	h.patch(v1.kind, "stops", "spec: {values: {broken: true}}")
	assert.Equal(t, fluxv1.DeployFailed, v1.failed("stops", "stops-hook").Phase)
	v1.await("back", func(r *fluxv1.HelmRelease) bool { return r.Status.RollbackCount == 2 })
	operator.resync("back")
	status := v1.failed("back", "back-test")
	assert.Equal(t, fluxv1.RolledBack, status.Phase)
	assert.Equal(t, []string{"superseded", "failed", "superseded", "failed", "deployed"}, h.statuses("back"), "one retry, and no more")
	assert.Equal(t, "one", field(h.get("ConfigMap", "back"), "data", "note"))
	assert.False(t, h.exists("ConfigMap", "back-rolled"), "rollback.disableHooks")
	assert.Equal(t, []string{"deployed", "failed"}, h.statuses("stops"), "without a rollback, a failed upgrade is not tried again")

	h.patch(v1.kind, "back", "spec: {values: {test: succeed}}")
	status = v1.released("back", 6)
	assert.Zero(t, status.RollbackCount)
	assert.Zero(t, status.Condition(fluxv1.ConditionRolledBack))
}

func TestLegacyHandOverDeletesNothing(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, beta, repo := h.old(fluxv1.V1), h.old(fluxv1.Beta), h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	chart := repo.chart("app", "1.0.0")
	v1.put("web", chart, "releaseName: web")
	v1.put("hasty", chart, "releaseName: hasty")
	beta.put("oldest", chart, "releaseName: oldest")
	operator := h.startLegacyOperator()
	v1.released("web", 1)
	v1.released("hasty", 1)
	beta.released("oldest", 1)
	began := time.Now()

	h.applyRelease("web", chart, "values: {note: new}")
	h.applyRelease("hasty", chart)
	v1.put("oldest", chart, "releaseName: oldest")
	assert.Equal(t, skegv1.ReasonReleaseConflict, h.waitForCondition("web", skegv1.ConditionStalled, metav1.ConditionTrue, "").Reason)
	v1.failed("oldest", "belongs to the flux.weave.works/v1beta1 HelmRelease")
	h.skeg("apply", "-f", h.writeRelease("web", chart, "values: {note: cli}")).fails(fluxv1.HandOverAnnotation + "=true")
	assert.Len(t, h.records("web"), 1)

	h.patch(v1.kind, "web", "metadata: {annotations: {"+fluxv1.HandOverAnnotation+": 'true'}}")
	h.remove(v1.kind, "hasty")
	h.remove(beta.kind, "oldest")
	assert.Contains(t, h.waitForEvent("hasty", "Orphaned"), "declares it too")
	h.waitForEvent("oldest", "Orphaned")
	operator.push()
	h.waitForReady("web", 2)
	h.waitForReady("hasty", 1)
	v1.released("oldest", 1)

	// The way back. While the new resource exists, the old one keeps its hands off.
	h.patch(v1.kind, "web", "metadata: {annotations: null}")
	v1.failed("web", "belongs to the HelmRelease")
	h.patch(shr, "web", "spec: {deletionPolicy: Orphan}")
	h.remove(shr, "web")
	h.waitUntilGone(shr, "web")
	operator.push()
	v1.released("web", 3)

	h.patch(v1.kind, "web", "metadata: {annotations: {"+fluxv1.HandOverAnnotation+": 'true'}}")
	h.remove(v1.kind, "web")
	assert.Contains(t, h.waitForEvent("web", "Orphaned"), "handed over")
	assert.Empty(t, h.audit(sandbox.Query{User: h.user("operator"), Verb: "delete", Since: began}))
}

// The arguments are those that the old operator's chart wrote.
func TestAnOldDeploymentStartsSkeg(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1 := h.old(fluxv1.V1)
	program := filepath.Join(h.dir, "helm-operator")
	require.NoError(t, os.Symlink(h.skegPath(), program))
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	v1.put("web", repo.chart("app", "1.0.0"))
	old := func(args ...string) *process {
		return h.start("operator", program, append([]string{"-l", "127.0.0.1:0", "--tiller-ip=127.0.0.1", "--tiller-port=1", "--allow-namespace=" + h.namespace}, args...)...)
	}
	operator := old(
		"--enabled-helm-versions=v3", "--kubeconfig="+h.kubeconfig("operator"), "--master=", "--log-format=fmt", "--git-timeout=20s", "--git-poll-interval=5m",
		"--git-default-ref=main", "--charts-sync-interval=3m", "--status-update-interval=30s", "--update-chart-deps=true", "--log-release-diffs=true",
		"--workers=4", "--tiller-namespace="+h.namespace, "--convert-tiller-out-cluster=false", "--convert-release-storage=secrets",
		"--tiller-tls-enable=false", "--tiller-tls-verify=false", "--tiller-tls-key-path=/etc/fluxd/helm/tls.key", "--tiller-tls-cert-path=/etc/fluxd/helm/tls.crt",
		"--tiller-tls-ca-cert-path=", "--tiller-tls-hostname=", "--helm-repository-import=v3:"+h.writeFile("repositories.yaml", "repositories: []"),
	)
	v1.released("web", 1)
	assert.Contains(t, operator.stop().ok().stderr, "msg=plan")

	assert.Contains(t, old("--version").wait().ok().stdout, "skeg version")
	old("--enabled-helm-versions=v4").wait().fails("use v2, v3 or both")
	old("--helm-repository-import=repositories.yaml").wait().fails("v2:PATH or v3:PATH")
	old("--helm-repository-import=v3:missing.yaml").wait().fails("missing.yaml", "mount the file")
	h.startOperator("--git-default-ref", "main").wait().fails("add --legacy-apis")
}

func TestLegacyCRDsMayComeAndGo(t *testing.T) {
	t.Parallel()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	operator := h.startLegacyOperator("--leader-elect")
	operator.waitForOutput("operator started")

	v1 := h.old(fluxv1.V1)
	for _, name := range []string{"goes", "stays"} {
		v1.put(name, repo.chart("app", "1.0.0"), "releaseName: "+name)
		v1.released(name, 1)
	}
	h.remove(v1.kind, "goes")
	h.waitUntilGone("ConfigMap", "goes")
	h.remove("CustomResourceDefinition", v1.kind)
	assert.Contains(t, h.waitForEvent("stays", "Orphaned"), "went with its CRD")
	assert.Equal(t, []string{"deployed"}, h.statuses("stays"))
}
