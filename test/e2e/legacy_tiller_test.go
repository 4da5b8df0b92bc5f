package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

func (h *harness) startOperatorWithTiller(server *tillertest.Server, args ...string) *process {
	h.t.Helper()
	return h.startOperator(append([]string{"--legacy-apis", "--tiller-namespace", h.namespace, "--tiller-ip", server.IP, "--tiller-port", server.Port}, args...)...)
}

// tillerCodes returns the status of each of a release's revisions, newest first.
func (h *harness) tillerCodes(server *tillertest.Server, release string) []string {
	h.t.Helper()
	revisions, err := server.Client().History(h.t.Context(), release, 20)
	if !errors.Is(err, tiller.ErrNotFound) {
		require.NoError(h.t, err)
	}
	return codesOf(revisions)
}

// The set-up is the one that the old operator's guide describes: a CA, a server certificate
// for tiller-deploy.kube-system, a client certificate, and Tiller's records in Secrets.
func TestLegacyReleaseThroughTillerOverMutualTLS(t *testing.T) {
	t.Parallel()
	const password = "correct-horse-battery"
	h := newHarness(t)
	v1, beta, repo, certificates := h.old(fluxv1.V1), h.old(fluxv1.Beta), h.newRepository(), tillertest.NewCertificates(t)
	server := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace, Secrets: true, TLS: &certificates})
	folder, _ := h.helm2Chart("1.0.0",
		`{{ if .Values.refuse }}{{ fail .Values.password }}{{ end }}`,
		configMapYAML("{{ .Release.Name }}", `note: "{{ .Values.note }}", service: {{ .Release.Service }}`),
		podYAML("{{ .Release.Name }}-test", `{{ .Values.test | default "succeed" }}`, "helm.sh/hook: test-success"))
	repo.add(folder)
	chart := repo.chart("app", "1.0.0")
	h.apply(valuesSecretYAML("db", "password: "+password))
	v1.put("web", chart, "releaseName: web", "values: {note: one}", "valueFileSecrets: [{name: db}]", "test: {enable: true}", "rollback: {enable: true}", "maxHistory: 3")
	beta.put("b", chart, "releaseName: b")
	start := func(hostname string) *process {
		return h.startOperatorWithTiller(server, "--tiller-tls-enable=true", "--tiller-tls-verify=true", "--tiller-tls-hostname="+hostname,
			"--tiller-tls-key-path="+certificates.ClientKey, "--tiller-tls-cert-path="+certificates.ClientCert, "--tiller-tls-ca-cert-path="+certificates.CA)
	}
	operator := start("tiller-deploy.elsewhere")
	v1.failed("web", "--tiller-tls-hostname")
	operator.stop().ok()

	operator = start(tillertest.Hostname)
	assert.True(t, v1.released("web", 1).Is(fluxv1.ConditionTested))
	assert.Equal(t, map[string]any{"note": "one", "service": "Tiller"}, h.get("ConfigMap", "web").Object["data"])
	assert.Equal(t, h.namespace+":helmrelease/web", v1.antecedentOf("ConfigMap", "web"))
	assert.Empty(t, h.records("web"))
	assert.Contains(t, h.waitForEvent("web", "FieldNotHonoured"), "--history-max")
	assert.Equal(t, "DEPLOYED", beta.released("b", 1).ReleaseStatus)

	h.patch(v1.kind, "web", "spec: {values: {note: two}}")
	v1.released("web", 2)
	h.patch(v1.kind, "web", "spec: {values: {note: three, test: fail}}")
	status := v1.condition("web", fluxv1.ConditionRolledBack, metav1.ConditionTrue, "of revision 2")
	assert.Contains(t, status.Condition(fluxv1.ConditionTested).Message, "web-test")
	assert.Equal(t, "two", field(h.get("ConfigMap", "web"), "data", "note"))

	operator.stop().ok()
	restarted := time.Now()
	operator = start(tillertest.Hostname)
	operator.resync("web")
	assert.Equal(t, []string{"DEPLOYED", "SUPERSEDED", "SUPERSEDED", "SUPERSEDED"}, h.tillerCodes(server, "web"), "what was rolled back is not tried again")
	assert.Equal(t, []string{"DEPLOYED"}, h.tillerCodes(server, "b"), "a start makes no revision")
	assert.Zero(t, v1.statusWrites("web", restarted)+beta.statusWrites("b", restarted))

	h.patch(v1.kind, "web", "spec: {values: {refuse: true}}")
	assert.NotContains(t, fmt.Sprint(v1.failed("web", "(hidden)"))+operator.output(), password)
	h.remove(v1.kind, "web")
	h.waitForEvent("web", "Uninstalled")
	assert.Empty(t, h.tillerCodes(server, "web"))
	assert.False(t, h.exists("ConfigMap", "web"))
}

func TestTillerHoldsUpOnlyItsOwnReleases(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, repo := h.old(fluxv1.V1), h.newRepository()
	server := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace})
	folder, _ := h.helm2Chart("1.0.0", configMapYAML("{{ .Release.Name }}", `note: "{{ .Values.note }}"`),
		"{{ if .Values.hook }}\n"+podYAML("{{ .Release.Name }}-{{ .Release.Revision }}", "{{ .Values.hook }}", "helm.sh/hook: post-install,post-upgrade")+"{{ end }}")
	repo.add(folder)
	put := func(name string, spec ...string) {
		v1.put(name, append(spec, repo.chart("app", "1.0.0"), "releaseName: "+name)...)
	}
	server.Stop()
	put("slow", "values: {hook: hang}")
	put("new", "helmVersion: v3")
	operator := h.startOperatorWithTiller(server, "--workers", "1")
	v1.failed("slow", "cannot reach Tiller")
	v1.released("new", 1)

	server.Restart()
	operator.push()
	h.waitForObject("Pod", "slow-1", nil)
	h.apply(configMapYAML("taken", "note: mine"))
	put("taken")
	put("fails", "values: {hook: fail}")
	put("quick", "rollback: {enable: true}")
	put("new")
	v1.released("quick", 1)
	v1.failed("taken", "ConfigMap/"+h.namespace+"/taken exists")
	v1.failed("new", "has records of Helm 3")
	h.waitForEvent("fails", "Uninstalled")
	put("fails")
	v1.released("fails", 1)
	put("quick", "rollback: {enable: true}", "values: {note: two, hook: fail}")
	v1.condition("quick", fluxv1.ConditionRolledBack, metav1.ConditionTrue, "of revision 1")
	assert.Empty(t, field(h.get("ConfigMap", "quick"), "data", "note"))

	operator.stop().ok()
	h.releasePods(sandbox.Succeed)
	h.startOperatorWithTiller(server)
	v1.released("slow", 1)
	assert.Equal(t, "mine", field(h.get("ConfigMap", "taken"), "data", "note"))
}

func TestLegacyAnnotationMigratesFromTiller(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, repo := h.old(fluxv1.V1), h.newRepository()
	server := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace})
	folder, _ := h.helm2Chart("1.0.0", deploymentYAML("web", sandbox.Succeed), configMapYAML("web", `note: "{{ .Values.note }}"`))
	repo.add(folder)
	v1.put("web", repo.chart("app", "1.0.0"), "releaseName: web", "values: {note: one}")
	h.startOperatorWithTiller(server)
	v1.released("web", 1)
	server.Stop()
	deployment := h.get("Deployment", "web")

	h.patch(v1.kind, "web", "spec: {helmVersion: v3}")
	v1.failed("web", fluxv1.MigrateAnnotation+"=true")
	h.patch(v1.kind, "web", "metadata: {annotations: {"+fluxv1.MigrateAnnotation+": try}}")
	h.waitForEvent("web", "MigrationPlanned")
	assert.Empty(t, h.records("web"))
	h.patch(v1.kind, "web", "metadata: {annotations: {"+fluxv1.MigrateAnnotation+": 'true'}}")
	v1.released("web", 1)
	assert.Equal(t, []string{"deployed"}, h.statuses("web"))
	assert.True(t, h.exists("ConfigMap", "web.v1"), "Tiller's record is kept")

	h.patch(v1.kind, "web", "spec: {values: {note: two}}")
	v1.released("web", 2)
	assert.Equal(t, "two", field(h.get("ConfigMap", "web"), "data", "note"))
	assert.Equal(t, deployment.Object["spec"], h.get("Deployment", "web").Object["spec"])
	assert.Equal(t, deployment.GetUID(), h.get("Deployment", "web").GetUID())
	h.remove(v1.kind, "web")
	h.waitUntilGone("Deployment", "web")
}

func TestLegacyResourcesKeepOffWhatIsNotTheirs(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, beta, repo := h.old(fluxv1.V1), h.old(fluxv1.Beta), h.newRepository()
	server := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace})
	folder, files := h.helm2Chart("1.0.0", configMapYAML("{{ .Release.Name }}", `note: "{{ .Values.note }}"`),
		"{{ if .Values.hook }}\n"+podYAML("{{ .Release.Name }}", "fail", "helm.sh/hook: post-install")+"{{ end }}")
	repo.add(folder)
	chart := repo.chart("app", "1.0.0")
	beta.put("both", chart, "releaseName: both", "values: {note: beta}")
	v1.put("both", chart, "releaseName: both", "values: {note: v1}")

	// The install of "earlier" was cut off, and the resource now names a release whose first revision failed but runs.
	_, err := server.Client().Install(t.Context(), tiller.Install{Name: "running", Namespace: h.namespace, Chart: files, Values: map[string]any{"hook": true}, Timeout: time.Minute})
	require.Error(t, err)
	running := h.get("ConfigMap", "running").GetUID()
	v1.put("renamed", chart, "releaseName: running")
	cutOff := `{"status": {"releaseName": "earlier", "conditions": [{"type": "Deployed", "status": "Unknown", "reason": "Installing"}]}}`
	_, err = h.resource(v1.kind).Patch(t.Context(), "renamed", types.MergePatchType, []byte(cutOff), metav1.PatchOptions{}, "status")
	require.NoError(t, err)

	// Helm 3 has this release, and Tiller's records of its name cannot be converted.
	h.helm("install", "moved", folder).ok()
	for _, kind := range []string{"ConfigMap", "Secret"} {
		h.apply("apiVersion: v1\nkind: " + kind + "\nmetadata: {name: moved.v1, labels: {OWNER: TILLER, NAME: moved, VERSION: '1'}}")
	}
	v1.put("moved", chart, "releaseName: moved", "helmVersion: v3")
	h.patch(v1.kind, "moved", "metadata: {annotations: {"+fluxv1.MigrateAnnotation+": 'true'}}")

	operator := h.startOperatorWithTiller(server)
	v1.released("moved", 1)
	v1.failed("renamed", "")
	assert.Equal(t, running, h.get("ConfigMap", "running").GetUID())
	v1.released("both", 1)
	beta.failed("both", "belongs to the helm.fluxcd.io/v1 HelmRelease")
	operator.resync("both")
	assert.Equal(t, []string{"DEPLOYED"}, h.tillerCodes(server, "both"))
	assert.Equal(t, "v1", field(h.get("ConfigMap", "both"), "data", "note"))
}
