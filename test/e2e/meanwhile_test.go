package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/release"
)

// These tests change something between a plan and its apply, or in the middle of an operation.

func TestApplyThatLosesItsLockStops(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	apply := h.tool("skeg").startDeploy(h.rolloutOf("1.0.0", podYAML("first", sandbox.Hang, hook("pre-install", "")...), settingsYAML()))
	apply.waitForOutput("waiting")
	h.patch("Secret", stateSecret, "metadata: {annotations: {skeg.dev/lock-holder: another}}")
	h.releasePods(sandbox.Succeed)
	apply.wait().fails("lost the release's lock")
	assert.False(t, h.exists("ConfigMap", "settings"))
	assert.Equal(t, "another", h.get("Secret", stateSecret).GetAnnotations()["skeg.dev/lock-holder"])
}

func TestPlanIsStaleOnceHelmChangesAStatus(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	client := h.libraryClient(h.box.Config(), release.Options{})
	h.helm("install", "app", h.noteChart("1.0.0")).ok()
	upgrade, err := client.Plan(t.Context(), h.libraryRelease("app", "2.0.0", settingsYAML()))
	require.NoError(t, err)
	h.helm("uninstall", "app", "--keep-history").ok()
	require.ErrorIs(t, client.Apply(t.Context(), upgrade), release.ErrStale)
	assert.Equal(t, []string{"uninstalled"}, h.statuses("app"))
}

func TestDigestCoversTheValueThatIsOverwritten(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0"))
	h.skeg("apply", "-f", h.writeRelease("app", chart)).ok()
	file := h.writeRelease("app", chart, "values: {note: two}")
	digest := h.plan("-f", file).Digest
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: hotfix}")
	began := time.Now()
	h.skeg("apply", "-f", file, "--expect", digest).fails("not the expected")
	assert.Empty(t, h.writes("skeg", began))
}

func TestPruneSparesWhatANamesakeTookAfterThePlan(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML(), configMapYAML("taken", ""), configMapYAML("pruned", ""))).ok()
	client := h.libraryClient(h.box.Config(), release.Options{})
	upgrade, err := client.Plan(t.Context(), h.libraryRelease(releaseName, "2.0.0", settingsYAML()))
	require.NoError(t, err)
	require.Contains(t, changesOf(upgrade.Release), "delete ConfigMap/taken")
	h.patch("ConfigMap", "taken", "metadata: {annotations: {meta.helm.sh/release-namespace: elsewhere}}")
	require.NoError(t, client.Apply(t.Context(), upgrade))
	assert.True(t, h.exists("ConfigMap", "taken"))
	assert.False(t, h.exists("ConfigMap", "pruned"))
}

func TestObjectThatGoesDuringTheWaitFailsIt(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	apply := h.tool("skeg").startDeploy(h.rolloutOf("1.0.0", settingsYAML(), deploymentYAML("web", sandbox.Hang)))
	apply.waitForOutput("waiting   Deployment")
	h.remove("ConfigMap", "settings")
	h.releasePods(sandbox.Succeed)
	apply.wait().fails("settings: missing")
}

func TestNamespaceThatCannotBeSearchedIsKept(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	inner, user := h.uniqueName(), "deployer-"+h.id
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML(), metadataYAML("v1", "Namespace", inner, nil))).ok()
	h.apply(joinYAML(
		roleYAML("ClusterRole", h.id, `{apiGroups: [""], resources: [namespaces], resourceNames: [`+inner+`], verbs: [get, delete]}`),
		bindingYAML("ClusterRoleBinding", h.id, "ClusterRole/"+h.id, "{kind: User, name: "+user+"}")))
	h.grant(user, `{apiGroups: [""], resources: [secrets, configmaps], verbs: ["*"]}`)
	output := h.as(user).skeg("apply", "-f", h.declare(h.rolloutOf("2.0.0", settingsYAML())), "--no-global-values").ok().output()
	assert.Contains(t, output, finding.DataKept)
	assert.Contains(t, output, "cannot tell whether other objects would go with it")
	assert.True(t, h.survives("Namespace", inner))
}
