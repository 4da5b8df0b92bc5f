package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/plan"
)

const (
	anyHelmReleases  = "apiGroups: [skeg.dev, helm.fluxcd.io, flux.weave.works], resources: [helmreleases]"
	unfetchedChart   = "chart: {repository: 'http://127.0.0.1:1', name: app, version: 1.0.0}"
	remoteKubeConfig = "kubeConfig: {secretRef: {name: remote}}"
)

// author tries writes of HelmReleases in one namespace as dry runs, with the rights of an editor of them and no others.
type author struct {
	*harness

	name     string
	resource schema.GroupVersionResource
}

func (h *harness) newAuthor() author {
	h.t.Helper()
	a := author{harness: h, name: h.uniqueName(), resource: skegv1.GroupVersion.WithResource("helmreleases")}
	h.grant(a.name, "{"+anyHelmReleases+", verbs: [create, get, patch, update]}")
	h.grant(a.name, "{apiGroups: [skeg.dev], resources: [helmreleases/status], verbs: [patch]}")
	return a
}

func (a author) of(api fluxv1.API) author {
	a.resource = api.Resource()
	return a
}

func (a author) releases() dynamic.ResourceInterface {
	config := a.box.Config()
	config.Impersonate.UserName = a.name
	return dynamic.NewForConfigOrDie(config).Resource(a.resource).Namespace(a.namespace)
}

func (a author) create(spec ...string) error {
	a.t.Helper()
	objects, err := parseObjects(a.releaseYAML("new", append(spec, unfetchedChart)...))
	require.NoError(a.t, err)
	objects[0].SetAPIVersion(a.resource.GroupVersion().String())
	_, err = a.releases().Create(a.t.Context(), objects[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (a author) edit(name, patch string, subresources ...string) error {
	a.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	require.NoError(a.t, err)
	_, err = a.releases().Patch(a.t.Context(), name, types.MergePatchType, data, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, subresources...)
	return err
}

func needsEscalate(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "spec.serviceAccountName") && strings.Contains(err.Error(), "verb escalate")
}

// isRefused and isAdmitted wait, because policies and roles reach the server's caches a moment after they are written.
func (a author) isRefused(spec ...string) {
	a.t.Helper()
	a.waitUntil(func() (bool, string) {
		err := a.create(spec...)
		return needsEscalate(err), fmt.Sprint("the refusal of ", spec, ": ", err)
	})
}

func (a author) isAdmitted(spec ...string) {
	a.t.Helper()
	a.waitUntil(func() (bool, string) {
		err := a.create(spec...)
		return err == nil, fmt.Sprint("the admission of ", spec, ": ", err)
	})
}

// TestEscalate has a sandbox of its own, since the policy covers the cluster. Its steps build on each other.
func TestEscalate(t *testing.T) {
	t.Parallel()
	root := newHarnessWithOwnSandbox(t, sandbox.Options{})
	root.skeg("install", "--crds-only").ok()
	for _, step := range []struct {
		name string
		run  func(*harness)
	}{
		{"what needs the verb", escalateGuardsDeclarations},
		{"an operator in one namespace", escalateFollowsNamespacedOperator},
		{"an operator outside the cluster", escalateFollowsOperator},
		{"the chart", escalateFollowsChart},
		{"legacy CRDs", escalateGuardsLegacyCRDs},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(harnessOn(t, root.cluster)) }) {
			return
		}
	}
}

func escalateGuardsDeclarations(h *harness) {
	dev := h.newAuthor()
	dev.isRefused()
	dev.isRefused("suspend: true")
	dev.isRefused(remoteKubeConfig)
	dev.isRefused(remoteKubeConfig, "serviceAccountName: deployer")
	dev.isAdmitted("serviceAccountName: deployer")
	dev.isAdmitted("serviceAccountName: skeg")
	h.apply(metadataYAML("v1", "Namespace", "skeg-system", nil))
	h.in("skeg-system").newAuthor().isRefused("serviceAccountName: skeg")

	h.applyRelease("admins", unfetchedChart, "values: {a: 1, gone: null}")
	h.applyRelease("paused", unfetchedChart, "suspend: true")
	h.applyRelease("own", unfetchedChart, "serviceAccountName: deployer")
	applied := "metadata: {annotations: {" + corev1.LastAppliedConfigAnnotation + ": '%s'}}"
	for _, row := range []struct {
		name, patch string
		refused     bool
	}{
		{"admins", "spec: {values: {a: 2}}", true},
		{"admins", "spec: {values: null}", true},
		{"admins", "spec: {targetNamespace: elsewhere}", true},
		{"admins", "spec: {suspend: true, chart: {name: other}}", true},
		{"admins", fmt.Sprintf(applied, `{"spec":{"values":{"securityContext":null}}}`), true},
		{"own", "spec: {serviceAccountName: null}", true},
		{"admins", "spec: {suspend: true}", false},
		{"paused", "spec: {suspend: null}", false},
		{"admins", "metadata: {finalizers: [example.com/wait], labels: {a: b}}", false},
		{"admins", "metadata: {annotations: {" + skegv1.SyncAnnotation + ": now}}", false},
		{"admins", fmt.Sprintf(applied, `{"spec":{"suspend":true}}`), false},
		{"admins", "spec: {serviceAccountName: deployer}", false},
		{"own", "spec: {values: {a: 2}}", false},
	} {
		if err := dev.edit(row.name, row.patch); row.refused {
			assert.True(h.t, needsEscalate(err), "%s: %v", row.patch, err)
		} else {
			assert.NoError(h.t, err, row.patch)
		}
	}

	redirect := func(name, release, target, storage string) error {
		return dev.edit(name, fmt.Sprintf("status: {releaseName: %q, targetNamespace: %q, storageNamespace: %q}", release, target, storage), "status")
	}
	assert.True(h.t, needsEscalate(redirect("admins", "other", h.namespace, h.namespace)))
	assert.True(h.t, needsEscalate(redirect("admins", "admins", "elsewhere", h.namespace)))
	assert.True(h.t, needsEscalate(redirect("admins", "admins", h.namespace, "elsewhere")))
	assert.NoError(h.t, redirect("admins", "admins", h.namespace, h.namespace), "an operator needs no verb for that")
	assert.NoError(h.t, redirect("admins", "", "", ""))
	assert.NoError(h.t, redirect("own", "other", "elsewhere", "elsewhere"))
	assert.NoError(h.t, dev.edit("admins", "status: {observedGeneration: 1}", "status"))

	h.grant(dev.name, "{"+anyHelmReleases+", verbs: [escalate], resourceNames: [admins]}")
	require.NoError(h.t, dev.edit("admins", "spec: {values: {a: 2}}"))
	dev.isRefused()
	h.grant(dev.name, "{"+anyHelmReleases+", verbs: [escalate]}")
	dev.isAdmitted()
	for _, name := range []string{"admins", "paused", "own"} {
		h.remove(shr, name)
	}
}

func escalateFollowsNamespacedOperator(h *harness) {
	served, other := h.in(h.newNamespace()), h.newAuthor()
	tenant := served.newAuthor()
	served.startOperator("--default-service-account", "deployer")
	tenant.isAdmitted()
	other.isRefused()
}

func escalateFollowsOperator(h *harness) {
	h.old(fluxv1.V1)
	platform, tenant := h.newAuthor(), h.in(h.newNamespace()).newAuthor()
	tenant.of(fluxv1.V1).isAdmitted()

	self := h.as("system:serviceaccount:"+h.namespace+":runner", sandbox.AdminGroup).in("")
	operator := self.startOperator("--legacy-apis", "--enabled-helm-versions", "v3", "--default-service-account", "deployer")
	tenant.isAdmitted()
	tenant.isAdmitted(remoteKubeConfig)
	tenant.isAdmitted("serviceAccountName: runner")
	tenant.of(fluxv1.V1).isAdmitted()
	platform.isRefused()
	platform.isRefused("serviceAccountName: runner")
	platform.isAdmitted("serviceAccountName: deployer")
	platform.of(fluxv1.V1).isRefused()
	operator.stop()

	operator = self.startOperator("--legacy-apis", "--enabled-helm-versions", "v3")
	tenant.isRefused()
	tenant.of(fluxv1.V1).isRefused()
	operator.stop()

	h.in("").startOperator()
	tenant.of(fluxv1.V1).isAdmitted()
}

func escalateFollowsChart(h *harness) {
	platform, tenant := h.newAuthor(), h.in(h.newNamespace()).newAuthor()
	install := func(values string) {
		h.skeg("install", "-n", h.namespace, "--image", "example.com/skeg:1", "--set", "replicas=1,rbac.clusterRole=view,"+values).ok()
	}
	install("flags.default-service-account=deployer,rbac.admitTenants=false")
	platform.isRefused("serviceAccountName: skeg")
	tenant.isRefused()

	install("rbac.admitTenants=true,flags.legacy-apis=true")
	tenant.isAdmitted()
	platform.isRefused()
	platform.of(fluxv1.V1).isRefused()
	role, err := h.client.RbacV1().ClusterRoles().Get(h.t.Context(), crd.AdmissionRoleName, metav1.GetOptions{})
	require.NoError(h.t, err)
	mode := crd.OperatorMode{Tenants: true, Namespace: h.namespace, Account: h.namespace + ":skeg", LegacyAPIs: true}
	assert.Equal(h.t, mode.Rules(), role.Rules, "the chart and the operator say the same")
	assert.True(h.t, tenant.may("system:serviceaccount:"+h.namespace+":skeg", "escalate", "skeg.dev", "helmreleases", ""))

	tenant.apply(bindingYAML("RoleBinding", "admins", "ClusterRole/admin", "{kind: User, name: admin}"))
	h.waitFor("admins to get HelmReleases", func() bool { return tenant.may("admin", "create", "skeg.dev", "helmreleases", "") })
	assert.False(h.t, tenant.may("admin", "escalate", "skeg.dev", "helmreleases", ""))
	assert.NotContains(h.t, h.skeg("install", "--crds-only").ok().stdout, "updated")
	assert.Contains(h.t, h.skeg("install", "-n", h.namespace).ok().stdout, "No changes")

	h.skeg("delete", "skeg").ok()
	tenant.isRefused()
}

func escalateGuardsLegacyCRDs(h *harness) {
	dev := h.newAuthor()
	h.skeg("install", "--crds-only", "--legacy-apis").ok()
	for _, api := range fluxv1.APIs() {
		dev.of(api).isRefused()
	}
	h.old(fluxv1.V1).put("admins", unfetchedChart)
	assert.True(h.t, needsEscalate(dev.of(fluxv1.V1).edit("admins", "metadata: {annotations: {"+fluxv1.MigrateAnnotation+": 'true'}}")))
	assert.NoError(h.t, dev.of(fluxv1.V1).edit("admins", "metadata: {labels: {a: b}}"))
}

// Anyone may write a release that names an account, also outside tenant mode.
func TestAnAccountGetsNothingOfTheOperators(t *testing.T) {
	t.Parallel()
	home := newHarness(t)
	registry := sourcetest.NewRegistry(t, sourcetest.RegistryOptions{Options: sourcetest.Options{Username: "ci", Password: "open-sesame"}})
	registry.Push(greeter("1.0.0", "hello"))
	logins := "DOCKER_CONFIG=" + filepath.Dir(home.writeFile("docker/config.json", string(registry.DockerConfig())))
	home.apply(home.documentYAML("Secret", "globals", "note: global-secret"))
	home.apply(home.documentYAML("ConfigMap", "defaults", "region: north"))
	team := home.newTenant()
	team.withEnv(logins).startOperator("--global-values", "configmap/defaults", "--global-values", "secret/globals")
	home.waitForObject("ConfigMap", "skeg-settings", nil)
	chart := team.servedChart(team.noteChart("1.0.0"))
	const account, noGlobals = "serviceAccountName: deployer", "globalValues: Ignore"

	team.alongside("a global Secret", func(h *harness) {
		spec := []string{chart, account, "preflight: {allow: [Forbidden]}"}
		h.applyRelease("app", spec...)
		h.waitForCause("app", skegv1.ConditionReady, skegv1.ReasonBlocked, "Set spec.globalValues to Ignore")
		standIn := h.writeFile("globals.yaml", home.documentYAML("Secret", "globals", "note: new"))
		for _, chosen := range [][]string{{"app"}, {"-f", h.writeRelease("app", spec...)}, {"app", "-f", standIn}} {
			planned := h.plan(append(chosen, "--operator-namespace", h.id)...).Releases[0]
			require.Len(h.t, findingsWith(planned, plan.SeverityError, "Forbidden"), 1, chosen)
			assert.Equal(h.t, reportedCodes(h.helmRelease("app"))["Forbidden"], planned.Findings[0].Message)
		}
		h.skeg("values", "app", "--show-secrets", "--operator-namespace", h.id).fails("may not get this Secret of global values")
		assert.Empty(h.t, h.records("app"))

		h.apply(h.skeg("rbac", "app", "--operator-namespace", h.id).ok().stdout)
		h.waitForReady("app", 1)
		assert.Equal(h.t, map[string]any{"note": "global-secret", "region": "north"}, h.records("app")[0].Values)
	})
	team.alongside("logins and cached charts", func(h *harness) {
		private := fmt.Sprintf("chart: {repository: %q, name: web, plainHTTP: true", registry.Repository)
		h.applyRelease("private", private+"}", noGlobals)
		digest := h.waitForGreeting("private", 1, "hello").Digest
		h.applyRelease("by-tag", private+"}", account, noGlobals)
		h.applyRelease("by-digest", private+", digest: '"+digest+"'}", account, noGlobals)
		h.waitForRefusal("by-tag", "access was refused")
		h.waitForRefusal("by-digest", "access was refused")
		h.withEnv(logins).skeg("plan", "by-tag").fails("access was refused")
		h.withEnv(logins).skeg("plan", "-f", h.writeRelease("mine", private+"}", account, noGlobals)).ok()
	})
	team.alongside("the SOPS keys of whoever plans it", func(h *harness) {
		h.apply(h.documentYAML("ConfigMap", "ciphertext", h.sopsFixture("values.sops.yaml")))
		spec := []string{chart, account, noGlobals, "valuesFrom: [{configMapKeyRef: {name: ciphertext}}]"}
		h.applyRelease("sealed", spec...)
		keyed := h.withEnv("SOPS_AGE_KEY_FILE=" + h.writeFile("keys.txt", h.sopsFixture("key.txt")))
		keyed.skeg("plan", "sealed").fails("encrypted with SOPS")
		keyed.skeg("plan", "-f", h.writeRelease("sealed", spec...)).ok()
	})
	team.alongside("Secrets and HelmReleases that the account may not read", func(h *harness) {
		h.apply(h.documentYAML("Secret", "login", "note: "+neighboursPassword))
		h.applyRelease("values", chart, "serviceAccountName: nobody", noGlobals, "valuesFrom: [{secretKeyRef: {name: login}}]")
		h.waitForCause("values", skegv1.ConditionReady, skegv1.ReasonValuesFailed, `"login" is forbidden`)
		h.applyRelease("dependent", chart, account, noGlobals, "dependsOn: [{name: db, namespace: "+h.id+"}]")
		h.waitForCause("dependent", skegv1.ConditionReady, skegv1.ReasonDependencyNotReady, "may not get the HelmRelease")
	})
}
