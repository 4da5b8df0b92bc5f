package e2e

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// TestInstall has a sandbox of its own, since a release owns the CRD and an operator serves the whole cluster.
// Its steps build on each other.
func TestInstall(t *testing.T) {
	t.Parallel()
	root := newHarnessWithOwnSandbox(t, sandbox.Options{})
	image := root.pushImage()
	for _, step := range []struct {
		name string
		run  func(h *harness, image string)
	}{
		{"image", checkImage},
		{"helm in one namespace", installWithHelm},
		{"skeg cluster-wide", installWithSkeg},
		{"legacy", installLegacy},
		{"openshift", installOnOpenShift},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(harnessOn(t, root.cluster), image) }) {
			return
		}
	}
}

func checkImage(h *harness, image string) {
	config := h.unpackImage(image, h.dir)
	assert.Equal(h.t, "65532:65532", config.User)
	roots, err := os.ReadFile(filepath.Join(h.dir, "etc/ssl/certs/ca-certificates.crt"))
	require.NoError(h.t, err)
	assert.True(h.t, x509.NewCertPool().AppendCertsFromPEM(roots))
	assert.Greater(h.t, strings.Count(string(roots), "BEGIN CERTIFICATE"), 50)
	assert.Contains(h.t, h.start("alias", filepath.Join(h.dir, "usr/local/bin/helm-operator"), "--help").wait().ok().stdout, "--allow-namespace")
}

func (h *harness) enforceRestricted() {
	h.t.Helper()
	h.patch("Namespace", h.namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
}

// readAsAnyone reads a ConfigMap as a user who is merely authenticated.
func (h *harness) readAsAnyone(configMap string) error {
	config := h.box.Config()
	config.Impersonate.UserName = "anyone"
	_, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(h.namespace).Get(h.t.Context(), configMap, metav1.GetOptions{})
	return err
}

// releaseThroughPod has the operator install a chart with a hook, a workload and a global value, and repair it.
func (h *harness) releaseThroughPod() {
	h.t.Helper()
	chart := h.writeChart("app", "1.0.0", templates(
		jobYAML("migrate", sandbox.Succeed, hook("pre-install", "hook-succeeded")...),
		deploymentYAML("web", sandbox.Succeed), configMapYAML("site", "region: {{ .Values.region }}")))
	h.applyRelease("web", h.servedChart(chart))
	h.waitForReady("web", 1)
	h.remove("ConfigMap", "site")
	h.waitForField("ConfigMap", "site", "north", "data", "region")
	h.waitForReady("web", 1)
	h.waitFor("an Event", func() bool {
		events, err := h.client.CoreV1().Events(h.namespace).List(h.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=HelmRelease"})
		return err == nil && len(events.Items) > 0
	})
}

func (h *harness) shortNames() string {
	return fmt.Sprint(h.get("CustomResourceDefinition", shr).Object["spec"].(map[string]any)["names"].(map[string]any)["shortNames"])
}

func installWithHelm(h *harness, image string) {
	t, apps := h.t, h.in(h.newNamespace())
	h.enforceRestricted()
	older := filepath.Join(h.dir, "older")
	require.NoError(t, os.CopyFS(older, os.DirFS(operatorChart(t))))
	definition, err := os.ReadFile(filepath.Join(older, "files/crd.yaml"))
	require.NoError(t, err)
	h.writeFile("older/files/crd.yaml", strings.Replace(string(definition), "- shr", "- older", 1))
	values := h.writeFile("values.yaml", fmt.Sprintf("{image: %q, globalValues: {region: north}, flags: {allow-namespace: %s}}", image, apps.namespace))

	h.helm3("install", "skeg", older, "-f", values).ok()
	require.Equal(t, "[older]", h.shortNames())
	h.helm("upgrade", "skeg", operatorChart(t), "-f", values, "--wait").ok()
	assert.Equal(t, "[shr]", h.shortNames(), "helm upgrades the CRD")
	h.waitForField("Deployment", "skeg", "2", "status", "readyReplicas")
	h.waitForField("PodDisruptionBudget", "skeg", "1", "status", "disruptionsAllowed")

	account := "system:serviceaccount:" + h.namespace + ":skeg"
	for _, binding := range h.list("ClusterRoleBinding", "") {
		assert.NotContains(t, fmt.Sprint(binding.Object["subjects"]), h.namespace)
	}
	assert.False(t, h.may(account, "get", "", "secrets", ""), "it has no business with the Secrets beside it")
	leader := h.startPod("skeg")
	apps.releaseThroughPod()
	standby := h.startPod("skeg")
	assert.NotEmpty(t, h.list("Lease", ""))
	for _, request := range h.audit(sandbox.Query{User: account}) {
		if request.Namespace != "" {
			assert.NotEqual(t, http.StatusForbidden, request.Code, "%s", request)
		}
	}
	standby.end()
	leader.end()

	h.helm("uninstall", "skeg", "--wait").ok()
	assert.False(t, h.exists("Deployment", "skeg"))
	apps.assertUntouchedByRemoval()

	second := h.in(h.newNamespace())
	second.skeg("install", "-n", second.namespace, "--image", image).fails("belongs to release "+h.namespace+"/skeg", "--set crds.install=false")
	second.skeg("install", "-n", second.namespace, "--image", image, "--set", "crds.install=false", "--dry-run").ok()
	assert.Empty(t, second.records("skeg"))

	apps.patch(shr, "web", "metadata: {finalizers: null}")
	h.remove("CustomResourceDefinition", shr)
	h.waitUntilGone("CustomResourceDefinition", shr)
}

func (h *harness) assertUntouchedByRemoval() {
	h.t.Helper()
	assert.Nil(h.t, h.get("CustomResourceDefinition", shr).GetDeletionTimestamp())
	assert.Nil(h.t, h.get(shr, "web").GetDeletionTimestamp())
	assert.True(h.t, h.exists("Deployment", "web"))
	assert.Equal(h.t, []string{"deployed"}, h.statuses("web"))
}

func installWithSkeg(h *harness, image string) {
	t, system := h.t, h.in("skeg-system")
	h.skeg("install").fails("--image", "make image")
	h.skeg("install", "--image", image, "--set", "flags.wrkers=2").fails("wrkers")
	h.skeg("install", "--image", image, "-f", "absent.yaml").fails("--values", "absent.yaml")
	h.skeg("install", "--crds-only", "--image", image).fails("crds-only")
	assert.Contains(t, h.skeg("install", "--image", image, "--dry-run").ok().stdout, "Deployment")
	assert.Empty(t, h.writes("skeg", time.Time{}))

	h.skeg("install", "--crds-only").ok()
	values := h.writeFile("values.yaml", "{globalValues: {region: north}, replicas: 1, podLabels: {a: b}, flags: {workers: 3}}")
	assert.Contains(t, h.skeg("install", "--image", image, "-f", values).ok().stdout, "serves all namespaces")
	assert.Contains(t, h.skeg("install", "--crds-only").ok().stdout, "up to date", "it leaves the CRD with the release")
	h.skeg("install").ok()
	assert.Equal(t, []string{"deployed"}, system.statuses("skeg"), "the same values make no revision")

	h.skeg("plan").ok()

	operator := system.startPod("skeg")
	h.releaseThroughPod()
	operator.end()
	// The next pod need not wait for it to expire.
	system.remove("Lease", "skeg-leader")
	h.waitFor("anyone to read the settings", func() bool { return system.readAsAnyone("skeg-settings") == nil })
	assert.ErrorContains(t, system.readAsAnyone("skeg-global-values"), "forbidden")

	tenant := h.in(h.newNamespace())
	tenant.apply(joinYAML(metadataYAML("v1", "ServiceAccount", "deployer", nil),
		bindingYAML("RoleBinding", "editors", "ClusterRole/edit", "{kind: User, name: tenant}, {kind: ServiceAccount, name: deployer}")))
	assert.False(t, tenant.may("tenant", "create", "skeg.dev", "helmreleases", ""), "outside tenant mode, that would give the operator's rights")

	h.patch("CustomResourceDefinition", shr, "spec: {names: {shortNames: [older]}}")
	h.skeg("install", "--set", "flags.default-service-account=deployer,flags.workers=null,rbac.clusterRole=view").ok()
	assert.Equal(t, "[shr]", h.shortNames())
	assert.Equal(t, []string{"superseded", "deployed"}, system.statuses("skeg"))
	for range 2 {
		h.skeg("install", "--set", "rbac.clusterRole=null,podLabels.a=null,replicas=null").ok()
	}
	assert.Len(t, system.records("skeg"), 3)
	assert.Equal(t, "2", field(system.get("Deployment", "skeg"), "spec", "replicas"), "null brings back the default")
	h.waitFor("editors to get HelmReleases", func() bool {
		return tenant.may("tenant", "create", "skeg.dev", "helmreleases", "") && tenant.may("tenant", "list", "skeg.dev", "helmreleases", "")
	})
	operator = system.startPod("skeg")
	assert.Contains(t, operator.spec.Containers[0].Args, "--default-service-account=deployer", "an upgrade keeps earlier values")
	assert.NotContains(t, fmt.Sprint(operator.spec.Containers[0].Args), "--workers")
	tenant.releaseThroughPod()
	assert.NotEmpty(t, h.audit(sandbox.Query{User: "system:serviceaccount:" + tenant.namespace + ":deployer", Resource: "deployments", Writes: true}))
	operator.end()

	h.skeg("install", "--set", "podLabels.c=d").ok()
	assert.Equal(t, "deployer", field(system.get("ConfigMap", "skeg-settings"), "data", "default-service-account"), "an upgrade leaves what the operator published")
	assert.Contains(t, h.skeg("install").ok().stdout, "No changes", "and that is no drift")

	h.skeg("install", "--reset-values").fails("--image")
	assert.Contains(t, h.skeg("install", "--reset-values", "--image", image, "--dry-run").ok().stdout, "default-service-account")

	system.skeg("delete", "skeg").ok()
	assert.False(t, system.exists("ConfigMap", "skeg-settings"), "it would keep the CLI in tenant mode")
	assert.False(t, system.exists("Deployment", "skeg"))
	assert.Empty(t, h.list("ClusterRoleBinding", "app.kubernetes.io/name=skeg"))
	h.assertUntouchedByRemoval()
}

func installOnOpenShift(h *harness, image string) {
	h.apply(sccAPIYAML())
	h.patch("Namespace", h.namespace, "metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000650000/10000}}")
	denied := func(values string) []plan.Finding {
		file := h.writeRelease("skeg", localChart(operatorChart(h.t)), "globalValues: Ignore",
			fmt.Sprintf("values: {image: %q, crds: {install: false}, flags: {allow-namespace: %s}, %s}", image, h.namespace, values))
		return findingsWith(h.planRelease(file), plan.SeverityError, "SCCDenied")
	}
	h.waitFor("restricted-v2 to admit the pods", func() bool { return len(denied("")) == 0 })
	assert.NotEmpty(h.t, denied("podSecurityContext: {runAsUser: 65532}"), "the check does judge these pods")
}
