package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func dependsOn(name string) string { return "dependsOn: [{name: " + name + "}]" }

// writeOrder lists the ConfigMaps in h.namespace in the order in which a program wrote or deleted them.
func (h *harness) writeOrder(program string, since time.Time) (names []string, times []time.Time) {
	for _, request := range h.writes(program, since) {
		if request.Resource == "configmaps" && request.Namespace == h.namespace && request.Name != "skeg-settings" && request.Name != "" {
			names, times = append(names, request.Name), append(times, request.Time)
		}
	}
	return names, times
}

func TestDependenciesGoFirst(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--charts-sync-interval", "1h")
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.apply(configMapYAML("common", `values.yaml: "note: one"`))
	const common = "valuesFrom: [{configMapKeyRef: {name: common}}]"
	chain := []string{"a", "b", "c", "d", "e"}
	for i := len(chain) - 1; i > 0; i-- {
		h.applyRelease(chain[i], chart, common, dependsOn(chain[i-1]))
	}
	assert.Contains(t, h.waitForCondition("b", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonDependencyNotReady).Message, "/a, which does not exist")
	h.applyRelease("a", chart, common)
	h.waitForReady("e", 1)
	names, times := h.writeOrder("operator", time.Time{})
	require.Equal(t, chain, names)
	t.Log("each link took", times[4].Sub(times[0])/4)

	since := time.Now()
	h.patch("ConfigMap", "common", `data: {values.yaml: "note: two"}`)
	for _, name := range chain {
		h.waitForReady(name, 2)
	}
	names, _ = h.writeOrder("operator", since)
	assert.Equal(t, chain, names, "although each was Ready for its generation all along")

	h.apply(joinYAML(h.releaseYAML("x", chart, dependsOn("z")), h.releaseYAML("z", chart, dependsOn("x"))))
	for _, name := range []string{"x", "z"} {
		cycle := h.waitForCondition(name, skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonDependencyCycle).Message
		assert.Contains(t, cycle, "/x -> "+h.namespace+"/z")
	}
	h.patch(shr, "x", "spec: {dependsOn: null}")
	h.waitForReady("z", 1)
	h.patch(shr, "x", "spec: {"+dependsOn("z")+"}")
	h.remove(shr, "x")
	h.remove(shr, "z")
	h.waitUntilGone(shr, "x")
	h.waitUntilGone(shr, "z")
}

func TestDependentsGoFirst(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--charts-sync-interval", "1h")
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.apply(joinYAML(h.releaseYAML("base", chart), h.releaseYAML("controller", chart, dependsOn("base")), h.releaseYAML("app", chart, dependsOn("controller"))))
	h.waitForReady("app", 1)
	h.patch("ConfigMap", "app", "metadata: {finalizers: [example.com/clean-up]}")
	h.remove(shr, "app")
	h.remove(shr, "controller")
	h.waitForRelease("controller", func(release *skegv1.HelmRelease) bool {
		return strings.Contains(readyMessage(release), "dependents are gone: "+h.namespace+"/app")
	})
	h.waitForRelease("app", func(release *skegv1.HelmRelease) bool {
		return strings.Contains(readyMessage(release), "example.com/clean-up")
	})
	assert.True(t, h.exists("ConfigMap", "controller"))
	h.patch("ConfigMap", "app", "metadata: {finalizers: null}")
	h.waitUntilGone(shr, "controller")

	h.applyRelease("stays", chart, dependsOn("base"))
	h.waitForReady("stays", 1)
	h.remove(shr, "base")
	h.waitUntilGone(shr, "base")
	assert.True(t, h.exists("ConfigMap", "stays"), "a dependent that is not deleted holds nothing up, and stays")
}

func TestFolderIsAppliedAsAGraph(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	target := h.uniqueName()
	brings := templates(passwordSecretYAML("db", "password"), configMapYAML("base", ""), deploymentYAML("slow", sandbox.Hang), metadataYAML("v1", "Namespace", target, nil))
	brings["crds/widget.yaml"] = h.widgetCRDYAML("size")
	uses := h.noteChart("1.0.0", h.widgetYAML("one", "size: s"),
		metadataYAML("v1", "Secret", "copy", nil)+`data: {password: {{ dig "data" "password" "" (lookup "v1" "Secret" "`+h.namespace+`" "db") | quote }} }`)
	h.writeFile("all/1.yaml", h.releaseYAML("uses", localChart(uses), dependsOn("base"), "targetNamespace: "+target))
	h.skeg("apply", "-f", "all").fails("base is not Ready")
	h.writeFile("all/2.yaml", h.releaseYAML("base", localChart(h.writeChart("base", "1.0.0", brings))))
	h.writeFile("all/3.yaml", h.releaseYAML("aside", localChart(h.noteChart("2.0.0"))))
	assert.Len(t, h.plan("-f", "all").Releases, 3)
	h.skeg("plan", "-f", "all").ok()

	apply := h.startSkeg("apply", "-f", "all")
	apply.waitForOutput("/aside: install complete")
	apply.waitForOutput("waiting   Deployment")
	assert.False(t, h.in(target).exists("ConfigMap", "uses"))
	h.releasePods(sandbox.Succeed)
	apply.wait().ok()
	assert.Equal(t, h.secretValue("db", "password"), h.in(target).secretValue("copy", "password"), "it is planned again once its dependency is there")

	h.skeg("apply", "-f", h.writeRelease("late", localChart(h.noteChart("2.0.0")), dependsOn("absent"))).fails("absent is not Ready")
	h.withStdin(joinYAML(h.releaseYAML("x", localChart(uses), dependsOn("z")), h.releaseYAML("z", localChart(uses), dependsOn("x")))).
		skeg("plan", "-f", "-").fails("/x -> " + h.namespace + "/z -> ")

	since := time.Now()
	h.skeg("delete", "-f", "all").ok()
	var deleted []string
	for _, request := range h.writes("skeg", since) {
		if request.Resource == "configmaps" && request.Name != "aside" {
			deleted = append(deleted, request.Name)
		}
	}
	assert.Equal(t, []string{"uses", "base"}, deleted)
}

func TestDeletingANamespaceLeaksNothing(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.servedChart(h.noteChart("1.0.0", metadataYAML("rbac.authorization.k8s.io/v1", "ClusterRole", "{{ .Release.Namespace }}-{{ .Release.Name }}", nil)))
	doomed := h.in(h.newNamespace())
	operator := doomed.startOperator()
	var names []string
	for i := range 10 {
		names = append(names, fmt.Sprint("app", i))
		doomed.applyRelease(names[i], chart)
	}
	for _, name := range names {
		doomed.waitForReady(name, 1)
	}
	// With the operator away, the records are sure to go first.
	operator.stop().ok()
	h.remove("Namespace", doomed.namespace)
	h.waitFor("the records to go", func() bool { return len(doomed.list("Secret", "")) == 0 })
	doomed.startOperator()
	h.waitUntilGone("Namespace", doomed.namespace)
	assert.False(t, slices.ContainsFunc(names, func(name string) bool { return h.exists("ClusterRole", doomed.namespace+"-"+name) }))
}

func TestDeletionWithoutRights(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator()
	h.apply(joinYAML(metadataYAML("v1", "ServiceAccount", "deployer", nil), metadataYAML("rbac.authorization.k8s.io/v1", "RoleBinding", "deployer", nil)+
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}\nsubjects: [{kind: ServiceAccount, name: deployer}]"))
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0")), "serviceAccountName: deployer")
	h.waitForReady("app", 1)
	h.remove("RoleBinding", "deployer")
	h.waitFor("the rights to go", func() bool { return h.skeg("history", "app").code == 1 })
	h.remove(shr, "app")
	message := h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonUninstallFailed).Message
	assert.Contains(t, message, "secrets")
	assert.Contains(t, message, "these may remain: ConfigMap/"+h.namespace+"/app")
	assert.True(t, h.exists("ConfigMap", "app"), "the operator does not fall back on its own rights")

	h.remove("Namespace", h.namespace)
	h.waitUntilGone("Namespace", h.namespace)
	assert.NotContains(t, operator.output(), "level=ERROR")
}
