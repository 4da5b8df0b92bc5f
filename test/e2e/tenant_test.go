package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

const (
	ownNamespaceRights = `{apiGroups: ["", apps], resources: [secrets, configmaps, deployments], verbs: ["*"]}`
	neighboursPassword = "neighbours-own-password"
)

// newTenant returns a new namespace whose account deployer may do as it likes there, and nothing elsewhere.
func (h *harness) newTenant() *harness {
	h.t.Helper()
	tenant := h.in(h.newNamespace())
	tenant.grant(tenant.deployer(), ownNamespaceRights)
	return tenant
}

// told returns all that a tenant can read about its release: the status and the Events.
func (h *harness) told(name string) string {
	h.t.Helper()
	return fmt.Sprint(h.helmRelease(name).Status, h.list("events.events.k8s.io", ""))
}

// TestTenants holds the claims of docs/security.md that need an operator for the whole cluster.
func TestTenants(t *testing.T) {
	t.Parallel()
	platform := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), platform.cluster))
	registry := sourcetest.NewRegistry(t, sourcetest.RegistryOptions{Options: sourcetest.Options{Username: "ci", Password: "open-sesame"}})
	registry.Push(greeter("1.0.0", "hello"))
	mounted := filepath.Dir(platform.writeFile("docker/config.json", string(registry.DockerConfig())))
	platform.apply(platform.entriesYAML("ConfigMap", "globals", map[string][]byte{"values.yaml": []byte("note: global")}))
	platform.withEnv("DOCKER_CONFIG="+mounted).in("").startOperator("--default-service-account", "deployer", "--global-values", "configmap/globals")
	neighbour := platform.newTenant()
	neighbour.apply(neighbour.entriesYAML("Secret", "login", map[string][]byte{"password": []byte(neighboursPassword)}))
	chart := platform.servedChart(platform.noteChart("1.0.0"))

	platform.alongside("a tenant acts as its account, and the platform as the operator", func(h *harness) {
		tenant := h.newTenant()
		tenant.applyRelease("app", chart)
		h.applyRelease("app", chart)
		tenant.waitForReady("app", 1)
		h.waitForReady("app", 1)
		assert.Equal(h.t, "global", field(tenant.get("ConfigMap", "app"), "data", "note"))
		for _, request := range h.audit(sandbox.Query{User: h.user("operator"), Namespace: tenant.namespace}) {
			if request.Resource == "secrets" || request.Resource == "configmaps" {
				assert.Equal(h.t, tenant.deployer(), request.As, request.String())
			}
		}
		assert.Empty(h.t, h.audit(sandbox.Query{User: h.deployer()}))

		// The CLI reads the operator's settings, so even an administrator's plan is the tenant's.
		file := tenant.writeRelease("wide", chart, "targetNamespace: "+neighbour.namespace)
		tenant.skeg("plan", "-f", file, "--operator-namespace", h.id).fails("Forbidden", "ServiceAccount "+tenant.namespace+"/deployer")
		tenant.skeg("plan", "-f", file, "--operator-namespace", h.id, "--default-service-account", "").ok()
	})
	platform.alongside("an administrator's commands act as the account too", func(h *harness) {
		tenant := h.newTenant()
		elsewhere := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-a-record, namespace: " + neighbour.namespace + "}"
		tenant.helm("install", "app", h.noteChart("1.1.0", elsewhere)).ok()
		tenant.skeg("delete", "app", "--operator-namespace", h.id).fails("ServiceAccount " + tenant.namespace + "/deployer")
		tenant.helm("upgrade", "app", h.noteChart("1.2.0")).ok()
		tenant.skeg("rollback", "app", "1", "--operator-namespace", h.id).fails("ServiceAccount " + tenant.namespace + "/deployer")
		assert.False(h.t, neighbour.exists("ConfigMap", "from-a-record"))
	})
	platform.alongside("skeg rbac prints all that a tenant's account needs", func(h *harness) {
		tenant := h.in(h.newNamespace())
		tenant.apply(configMapYAML("settings", "values.yaml: 'note: mine'"))
		tenant.applyRelease("app", chart, "valuesFrom: [{configMapKeyRef: {name: settings}}]")
		tenant.apply(tenant.skeg("rbac", "app", "--operator-namespace", h.id).ok().stdout)
		tenant.waitForReady("app", 1)
	})
	platform.alongside("objects, records and lookups stay within its rights", func(h *harness) {
		tenant := h.newTenant()
		elsewhere := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: planted, namespace: " + neighbour.namespace + "}"
		peek := configMapYAML("loot", `all: {{ lookup "v1" "Secret" "`+neighbour.namespace+`" "login" | toJson | quote }}`)
		for name, spec := range map[string][]string{
			"object":  {h.servedChart(h.noteChart("1.0.1", elsewhere))},
			"cluster": {h.servedChart(h.noteChart("1.0.2", bindingYAML("ClusterRoleBinding", "mine", "ClusterRole/cluster-admin", "{kind: User, name: me}")))},
			"lookup":  {h.servedChart(h.noteChart("1.0.3", peek))},
			"target":  {chart, "targetNamespace: " + neighbour.namespace, "storageNamespace: " + tenant.namespace},
			"storage": {chart, "storageNamespace: " + neighbour.namespace},
		} {
			tenant.applyRelease(name, spec...)
			tenant.waitForCondition(name, skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonBlocked)
			assert.Contains(h.t, reportedCodes(tenant.helmRelease(name)), "Forbidden", name)
		}
		assert.Empty(h.t, h.audit(sandbox.Query{User: tenant.deployer(), Writes: true}))
		for _, request := range h.audit(sandbox.Query{User: h.user("operator"), Namespace: neighbour.namespace, Name: "login"}) {
			assert.Equal(h.t, http.StatusForbidden, request.Code, request.String())
		}
	})
	platform.alongside("it is not told which namespaces exist", func(h *harness) {
		tenant := h.newTenant()
		answers := map[string]string{}
		for name, namespace := range map[string]string{"there": neighbour.namespace, "absent": "no-such-namespace"} {
			tenant.applyRelease(name, chart, "releaseName: probe", "createNamespace: true", "targetNamespace: "+namespace)
			tenant.waitForCondition(name, skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonBlocked)
			answers[name] = strings.ReplaceAll(fmt.Sprint(tenant.helmRelease(name).Status.Findings), namespace, "NAMESPACE")
		}
		assert.Equal(h.t, answers["there"], answers["absent"])
	})
	platform.alongside("its Secrets are read as its account", func(h *harness) {
		tenant := h.in(h.newNamespace())
		tenant.apply(tenant.entriesYAML("Secret", "login", map[string][]byte{"password": []byte(neighboursPassword)}))
		for name, spec := range map[string][]string{
			"values":     {chart, "valuesFrom: [{secretKeyRef: {name: login, key: password}, targetPath: note, optional: true}]"},
			"chart":      {strings.Replace(chart, "}", ", secretRef: {name: login}}", 1)},
			"kubeconfig": {chart, "kubeConfig: {secretRef: {name: login, key: password}}"},
		} {
			tenant.applyRelease(name, spec...)
			tenant.waitForCause(name, skegv1.ConditionReady, "", `"login" is forbidden`)
			assert.NotContains(h.t, tenant.told(name), neighboursPassword)
		}
	})
	platform.alongside("it gets no login and no cached chart of others", func(h *harness) {
		private := fmt.Sprintf("chart: {repository: %q, name: web, plainHTTP: true", registry.Repository)
		h.applyRelease("private", private+"}")
		digest := h.waitForGreeting("private", 1, "hello").Digest
		tenant := h.newTenant()
		tenant.applyRelease("by-tag", private+"}")
		tenant.applyRelease("by-digest", private+", digest: '"+digest+"'}")
		tenant.waitForRefusal("by-tag", "access was refused")
		tenant.waitForRefusal("by-digest", "access was refused")
	})
	platform.alongside("it reads no local file", func(h *harness) {
		tenant, folder := h.newTenant(), h.noteChart("1.0.0")
		for name, spec := range map[string][]string{
			"path":       {localChart(folder)},
			"repository": {"chart: {repository: 'file://" + folder + "', name: app}"},
			"git":        {"chart: {git: 'file://" + folder + "'}"},
			"git-path":   {"chart: {git: '" + folder + "'}"},
			"values":     {chart, "valuesFrom: [{fileRef: {path: '" + folder + "/values.yaml'}}]"},
		} {
			if tenant.tryApply(tenant.releaseYAML(name, spec...)) == nil {
				tenant.waitForCondition(name, skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonInvalidSpec)
			}
			assert.Empty(h.t, tenant.records(name), name)
		}
	})
	platform.alongside("dependsOn tells nothing of others", func(h *harness) { dependsOnAcrossTenants(h, chart) })
	platform.alongside("a backup holds nothing that the account may not read", backupAcrossTenants)
}

func dependsOnAcrossTenants(h *harness, chart string) {
	tenant, other := h.newTenant(), h.newTenant()
	other.applyRelease("db", chart)
	other.waitForReady("db", 1)
	for _, name := range []string{"db", "absent"} {
		tenant.applyRelease("on-"+name, chart, "dependsOn: [{name: "+name+", namespace: "+other.namespace+"}]")
		tenant.waitForCause("on-"+name, skegv1.ConditionReady, skegv1.ReasonDependencyNotReady, "may not get the HelmRelease "+other.namespace+"/"+name)
	}
	other.grant(tenant.deployer(), "{apiGroups: [skeg.dev], resources: [helmreleases], verbs: [get], resourceNames: [db]}")
	tenant.waitForReady("on-db", 1)

	// The dependent cannot be uninstalled, so the dependency waits for it. It does not learn for whom.
	tenant.applyRelease("on-db", chart, "dependsOn: [{name: db, namespace: "+other.namespace+"}]", "serviceAccountName: nobody")
	other.grant("system:serviceaccount:"+tenant.namespace+":nobody", "{apiGroups: [skeg.dev], resources: [helmreleases], verbs: [get]}")
	tenant.remove(shr, "on-db")
	tenant.waitForCondition("on-db", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonUninstallFailed)
	other.remove(shr, "db")
	other.waitForCause("db", skegv1.ConditionReady, skegv1.ReasonUninstalling, "one in another namespace")
	assert.NotContains(h.t, other.told("db"), tenant.namespace)
}

func backupAcrossTenants(h *harness) {
	tenant, other := h.newTenant(), h.newTenant()
	h.apply(joinYAML(
		roleYAML("ClusterRole", "crds", "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: ['*']}"),
		bindingYAML("ClusterRoleBinding", "crds", "ClusterRole/crds", "{kind: User, name: '"+tenant.deployer()+"'}"),
	))
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0", h.widgetCRDYAML("size")))
	repo.add(h.noteChart("2.0.0", h.widgetCRDYAML("size", "colour")))
	tenant.applyRelease("app", repo.chart("app", "1.0.0"))
	tenant.waitForReady("app", 1)
	other.apply(other.widgetYAML("theirs", "size: "+neighboursPassword))

	tenant.applyRelease("app", repo.chart("app", "2.0.0"))
	tenant.waitForCause("app", skegv1.ConditionReady, skegv1.ReasonBlocked, "cannot be backed up")
	tenant.applyRelease("app", repo.chart("app", "2.0.0"), "preflight: {allow: [BackupFailed]}")
	tenant.waitForReady("app", 2)
	assert.NotContains(h.t, tenant.told("app"), "theirs")
	for _, request := range h.audit(sandbox.Query{User: h.user("operator"), Resource: "widgets"}) {
		assert.Equal(h.t, http.StatusForbidden, request.Code, request.String())
	}
}

func TestAllowedSources(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	allowed, other := sourcetest.NewRepository(t, sourcetest.Options{}, greeter("1.0.0", "hello")), sourcetest.NewRepository(t, sourcetest.Options{}, greeter("1.0.0", "hello"))
	git := sourcetest.NewGit(t)
	gitServer, dependency := git.HTTP(sourcetest.Options{}), "{name: web, version: 1.x, repository: %q}"
	git.Init("team").Commit(sourcetest.Chart("top", "1.0.0", fmt.Sprintf(dependency, allowed.URL)).Under("good"),
		sourcetest.Chart("top", "1.0.0", fmt.Sprintf(dependency, other.URL)).Under("bad"))
	commit := git.Init("team-b").Commit(greeter("1.0.0", "hello"))
	linked := git.Init("linked")
	linked.Submodule("web", gitServer.URL+"/team-b", commit)
	linked.Commit()
	pointing := sourcetest.NewRepository(t, sourcetest.Options{})
	pointing.Put("index.yaml", []byte("apiVersion: v1\nentries:\n  web:\n  - name: web\n    version: 1.0.0\n    urls: ["+other.URL+"/web-1.0.0.tgz]\n"))

	h.startOperator("--allow-source", "charts.example.com").wait().fails("--allow-source")
	h.startOperator("--allow-source", allowed.URL, "--allow-source", pointing.URL, "--allow-source", gitServer.URL+"/team", "--allow-source", gitServer.URL+"/linked")
	h.applyRelease("repository", fmt.Sprintf("chart: {repository: %q, name: web}", allowed.URL))
	h.applyRelease("git", fmt.Sprintf("chart: {git: %q, path: good}", gitServer.URL+"/team"))
	h.waitForReady("repository", 1)
	h.waitForReady("git", 1)
	for name, chart := range map[string]string{
		"other":      fmt.Sprintf("{repository: %q, name: web}", other.URL),
		"longer":     fmt.Sprintf("{git: %q}", gitServer.URL+"/team-b"),
		"upwards":    fmt.Sprintf("{git: %q}", gitServer.URL+"/team/../team-b"),
		"dependency": fmt.Sprintf("{git: %q, path: bad}", gitServer.URL+"/team"),
		"submodule":  fmt.Sprintf("{git: %q, path: web}", gitServer.URL+"/linked"),
		"archive":    fmt.Sprintf("{repository: %q, name: web}", pointing.URL),
	} {
		h.applyRelease(name, "chart: "+chart)
		h.waitForCause(name, skegv1.ConditionReady, "", "is not an allowed source")
	}
	h.waitForObject("ConfigMap", "skeg-settings", nil)
	h.skeg("plan", "other", "--operator-namespace", h.id).fails("is not an allowed source")
	assert.Empty(t, other.Requests(""))
	assert.Empty(t, gitServer.Requests("team-b"))
}
