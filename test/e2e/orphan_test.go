package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

// vaultChart has a claim and a generated password, and vaultState is what must outlast a deletion that does not mean them.
func (h *harness) vaultChart() string {
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0", claimYAML("vault"), passwordYAML))
	return repo.chart("app", "1.0.0")
}

func (h *harness) vaultState() []any {
	h.t.Helper()
	return []any{h.uid(pvc, "vault"), h.survives(pvc, "vault"), h.secretValue("login", "password")}
}

// TestOnlyADeletionThatMeansItUninstalls needs an operator for the whole cluster, and ends by deleting the CRD.
func TestOnlyADeletionThatMeansItUninstalls(t *testing.T) {
	t.Parallel()
	platform := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), platform.cluster))
	platform.old(fluxv1.V1)
	operator := platform.in("").startLegacyOperator("--shards", "4")
	chart := platform.vaultChart()
	platform.applyRelease("app", chart)

	t.Run("while the CRD stays", func(t *testing.T) {
		group := *platform
		group.t = t
		renamesHandOver(&group, chart)
		namespacesLeaveReleases(&group, operator, chart)
	})

	platform.waitForReady("app", 1)
	before := platform.vaultState()
	platform.remove("CustomResourceDefinition", shr)
	platform.waitUntilGone("CustomResourceDefinition", shr)
	operator.waitForOutput("went with its CRD")
	assert.Equal(t, before, platform.vaultState())
	assert.Equal(t, []string{"deployed"}, platform.statuses("app"))
}

func renamesHandOver(group *harness, chart string) {
	const named = "releaseName: app"
	// Each is given the installed resource old, and leaves the resource new in the namespace that it returns.
	for name, rename := range map[string]func(h *harness) *harness{
		"the successor waits": func(h *harness) *harness {
			h.applyRelease("new", chart, named)
			h.waitForCondition("new", skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonReleaseConflict)
			h.remove(shr, "old")
			return h
		},
		"the successor comes last": func(h *harness) *harness {
			h.remove(shr, "old")
			h.applyRelease("new", chart, named)
			return h
		},
		"the successor is suspended": func(h *harness) *harness {
			h.applyRelease("new", chart, named, "suspend: true")
			h.remove(shr, "old")
			h.waitUntilGone(shr, "old")
			h.applyRelease("new", chart, named)
			return h
		},
		"the successor is in another namespace": func(h *harness) *harness {
			other := h.in(h.newNamespace())
			h.grant(other.deployer(), `{apiGroups: [""], resources: ["*"], verbs: ["*"]}`)
			other.applyRelease("new", chart, named, "targetNamespace: "+h.namespace, "serviceAccountName: deployer")
			h.remove(shr, "old")
			return other
		},
	} {
		group.alongside(name, func(h *harness) {
			h = h.in(h.newNamespace())
			h.applyRelease("old", chart, named)
			h.waitForReady("old", 1)
			before := h.vaultState()
			rename(h).waitForReady("new", 1)
			assert.Contains(h.t, h.waitForEvent("old", "Orphaned"), "/new declares it too")
			assert.Equal(h.t, before, h.vaultState())
		})
	}
	for name, handsOver := range map[string]bool{"another release adopts the data": true, "another release gives the data up": false} {
		group.alongside(name, func(h *harness) {
			h = h.in(h.newNamespace())
			chart := h.servedChart(h.noteChart("1.0.0", claimYAML("vault"), passwordYAML,
				podYAML("{{ .Release.Name }}", "{{ .Values.outcome | default `succeed` }}", hook("pre-install", "")...)))
			h.applyRelease("old", chart)
			h.waitForReady("old", 1)
			before := h.vaultState()
			h.remove(shr, "old")
			h.applyRelease("new", chart)
			h.waitForObject(shr, "old", func(old *unstructured.Unstructured) bool {
				return strings.Contains(fmt.Sprint(old.Object["status"]), "the HelmRelease new declares "+pvc)
			})
			if !handsOver {
				h.remove(shr, "new")
				h.waitUntilGone(pvc, "vault")
				return
			}
			h.applyRelease("new", chart, "adopt: Any", "values: {outcome: hang}")
			h.waitForObject("Pod", "new", nil)
			h.waitForObject(shr, "new", func(next *unstructured.Unstructured) bool { return field(next, "status", "inventory", "0") != "" })
			h.releasePods(sandbox.Succeed)
			h.waitForReady("new", 1)
			h.waitUntilGone(shr, "old")
			assert.Equal(h.t, before, h.vaultState())
			assert.False(h.t, h.exists("ConfigMap", "old"))
		})
	}
	group.alongside("an outsider is no successor", func(h *harness) {
		h, outsider := h.in(h.newNamespace()), h.newTenant()
		h.applyRelease("app", chart)
		h.waitForReady("app", 1)
		outsider.applyRelease("app", chart, "targetNamespace: "+h.namespace, "serviceAccountName: deployer")
		h.remove(shr, "app")
		h.waitUntilGone(shr, "app")
		assert.False(h.t, h.exists("ConfigMap", "app"))
	})
	group.alongside("the successor has another kubeconfig for the same cluster", func(h *harness) {
		h, far := h.in(h.newNamespace()), h.in(h.newNamespace())
		h.applyRelease("old", chart, named, h.storeKubeconfig("first", far, nil))
		h.waitForReady("old", 1)
		before := far.vaultState()
		h.applyRelease("new", chart, named, h.storeKubeconfig("second", far, nil))
		h.remove(shr, "old")
		h.waitForReady("new", 1)
		assert.Equal(h.t, before, far.vaultState())
	})
	group.alongside("a legacy resource is renamed", func(h *harness) {
		h = h.in(h.newNamespace())
		old := h.old(fluxv1.V1)
		spec := []string{chart, named}
		old.put("old", spec...)
		old.released("old", 1)
		before := h.vaultState()
		h.remove(old.kind, "old")
		old.put("new", spec...)
		old.released("new", 1)
		assert.Equal(h.t, before, h.vaultState())
		assert.Equal(h.t, h.namespace+":helmrelease/new", old.antecedentOf("ConfigMap", "app"))
	})
}

func namespacesLeaveReleases(group *harness, operator *process, chart string) {
	// Each declares, in home, a release whose data lies in there.
	for name, declare := range map[string]func(home, there *harness){
		"the target is elsewhere": func(home, there *harness) {
			home.applyRelease("app", chart, "targetNamespace: "+there.namespace)
			home.waitForReady("app", 1)
		},
		"only the records are at home": func(home, there *harness) {
			home.applyRelease("app", chart, "targetNamespace: "+there.namespace, "storageNamespace: "+home.namespace)
			home.waitForReady("app", 1)
		},
		"the cluster is another": func(home, there *harness) {
			home.applyRelease("app", chart, home.storeKubeconfig("far", there, nil))
			home.waitForReady("app", 1)
		},
		"the chart names another namespace": func(home, there *harness) {
			password := strings.Replace(passwordYAML, "name: login", "name: login, namespace: "+there.namespace, 1)
			home.applyRelease("app", home.servedChart(home.noteChart("1.0.0", claimYAML("vault\n  namespace: "+there.namespace), password)))
			home.waitForReady("app", 1)
		},
		"the resource is a legacy one": func(home, there *harness) {
			home.old(fluxv1.V1).put("app", chart, "targetNamespace: "+there.namespace)
			home.old(fluxv1.V1).released("app", 1)
		},
	} {
		group.alongside(name, func(h *harness) {
			home, there := h.in(h.newNamespace()), h.in(h.newNamespace())
			declare(home, there)
			before := there.vaultState()
			h.remove("Namespace", home.namespace)
			// A namespace that is being deleted takes no Event.
			said := regexp.MustCompile(`went with its namespace.* release=` + home.namespace + "/app")
			h.waitFor("the release to be left", func() bool { return said.MatchString(operator.output()) })
			h.waitUntilGone("Namespace", home.namespace)
			assert.Equal(h.t, before, there.vaultState())
		})
	}
	group.alongside("a release at home leaves only its data", func(h *harness) {
		home := h.in(h.newNamespace())
		name := home.namespace
		h.removeAtEnd("PersistentVolume", name)
		const common = `accessModes: [ReadWriteOnce], storageClassName: ""`
		home.applyRelease("app", h.servedChart(h.noteChart("1.0.0", roleYAML("ClusterRole", name),
			metadataYAML("v1", "PersistentVolume", name, nil)+"spec: {"+common+", capacity: {storage: 1Gi}, csi: {driver: example.com, volumeHandle: a}}",
			metadataYAML("v1", pvc, "vault", nil)+"spec: {"+common+", volumeName: "+name+", resources: {requests: {storage: 1Gi}}}")))
		home.waitForReady("app", 1)
		h.remove("Namespace", name)
		home.waitUntilGone(shr, "app")
		assert.False(h.t, h.exists("ClusterRole", name))
		assert.True(h.t, h.survives("PersistentVolume", name))
	})
	for name, meant := range map[string]bool{"a cluster-wide custom resource outlives the namespace": false, "but not its HelmRelease": true} {
		group.alongside(name, func(h *harness) {
			home, target := h.in(h.newNamespace()), h.in(h.newNamespace())
			if !meant {
				target = home
			}
			name := home.namespace
			api := name + ".example.com"
			h.apply(strings.Replace(crdYAML(api, "Bucket", "{type: object}"), "scope: Namespaced", "scope: Cluster", 1))
			chart := h.noteChart("1.0.0", roleYAML("ClusterRole", name), metadataYAML(api+"/v1", "Bucket", "photos", nil))
			home.applyRelease("app", h.servedChart(chart), "targetNamespace: "+target.namespace)
			home.waitForReady("app", 1)
			if meant {
				home.patch(shr, "app", "spec: {suspend: true}")
			}
			h.remove("Namespace", target.namespace)
			if meant {
				home.remove(shr, "app")
			}
			home.waitUntilGone(shr, "app")
			assert.False(h.t, h.exists("ClusterRole", name))
			assert.Equal(h.t, !meant, h.exists("buckets."+api, "photos"))
		})
	}
}

func TestOperatorOfOneNamespaceSeesItsCRDsGo(t *testing.T) {
	t.Parallel()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), h.cluster))
	old, repo := h.old(fluxv1.V1), h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	chart := repo.chart("app", "1.0.0")
	h.grant("confined", `{apiGroups: ["", events.k8s.io], resources: ["*"], verbs: ["*"]}`,
		`{apiGroups: [skeg.dev, helm.fluxcd.io], resources: [helmreleases, helmreleases/status], verbs: [get, list, watch, update, patch]}`)
	h.as("confined").startLegacyOperator()
	for _, name := range []string{"goes", "stays"} {
		h.applyRelease(name, chart)
		old.put("old-"+name, chart, "releaseName: old-"+name)
	}
	for _, name := range []string{"goes", "stays"} {
		h.waitForReady(name, 1)
		old.released("old-"+name, 1)
	}
	h.remove(shr, "goes")
	h.remove(old.kind, "old-goes")
	h.waitUntilGone("ConfigMap", "goes")
	h.waitUntilGone("ConfigMap", "old-goes")

	h.remove("CustomResourceDefinition", shr)
	h.remove("CustomResourceDefinition", old.kind)
	for _, name := range []string{"stays", "old-stays"} {
		assert.Contains(t, h.waitForEvent(name, "Orphaned"), "went with its CRD")
		assert.Equal(t, []string{"deployed"}, h.statuses(name))
	}
}

func TestRenamedLegacyResourceKeepsTillersRelease(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old, repo := h.old(fluxv1.V1), h.newRepository()
	server := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace})
	folder, _ := h.helm2Chart("1.0.0", configMapYAML("app", ""))
	repo.add(folder)
	spec := []string{repo.chart("app", "1.0.0"), "releaseName: app"}
	h.startOperatorWithTiller(server)
	old.put("old", spec...)
	old.released("old", 1)
	h.waitFor("the antecedent", func() bool { return old.antecedentOf("ConfigMap", "app") != "" })
	before := h.uid("ConfigMap", "app")
	old.put("new", spec...)
	old.failed("new", "appears to be managed by")
	h.remove(old.kind, "old")
	old.released("new", 1)
	assert.Equal(t, before, h.uid("ConfigMap", "app"))
}
