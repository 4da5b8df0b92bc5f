package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func TestFailedUninstallMakesNoRevisionASuccess(t *testing.T) {
	t.Parallel()
	const seen = `upgrade: "{{ .Release.IsUpgrade }}"`
	for name, row := range map[string]struct {
		installed bool
		upgrade   string
		statuses  []string
	}{
		"failed install": {false, "false", []string{"failed", "deployed"}},
		"failed upgrade": {true, "true", []string{"superseded", "failed", "deployed"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			skeg := newHarness(t).tool("skeg")
			if row.installed {
				skeg.deploy(skeg.rolloutOf("1.0.0", configMapYAML("settings", seen))).ok()
			}
			broken := skeg.rolloutOf("2.0.0", podYAML("check", sandbox.Fail, hook("pre-install,pre-upgrade,pre-delete", "")...))
			skeg.deploy(broken).fails("hook")
			skeg.uninstall(broken).fails("pre-delete")
			skeg.uninstall(broken).fails("pre-delete")
			skeg.deploy(skeg.rolloutOf("3.0.0", configMapYAML("settings", seen))).ok()
			assert.Equal(t, row.upgrade, field(skeg.get("ConfigMap", "settings"), "data", "upgrade"))
			assert.Equal(t, row.statuses, skeg.statuses(releaseName))
		})
	}
}

func TestRollbackBringsBackHelmsLabels(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.noteChart("1.0.0")
	h.helm("install", "app", chart, "--labels", "team=first").ok()
	h.helm("upgrade", "app", chart, "--labels", "team=second,added=later").ok()
	h.skeg("rollback", "app").ok()
	labels := h.get("Secret", recordPrefix+"app.v3").GetLabels()
	assert.Equal(t, "first", labels["team"])
	assert.NotContains(t, labels, "added")
}

func TestSweepSparesWhatAFailedInstallAdopted(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	doomed := h.in(h.newNamespace())
	outside := func(name string) string { return configMapYAML(name+"\n  namespace: "+h.namespace, "") }
	h.apply(outside("theirs"))
	operator := doomed.startOperator()
	chart := h.noteChart("1.0.0", outside("theirs"), outside("ours"), podYAML("check", sandbox.Fail, hook("post-install", "")...))
	doomed.applyRelease("app", h.servedChart(chart), "adopt: Unowned", "failurePolicy: Stop")
	doomed.waitForCondition("app", skegv1.ConditionStalled, metav1.ConditionTrue, "")
	assert.Equal(t, "app", h.get("ConfigMap", "theirs").GetAnnotations()["meta.helm.sh/release-name"])

	operator.stop().ok()
	h.remove("Namespace", doomed.namespace)
	h.waitFor("the records to go", func() bool { return len(doomed.list("Secret", "")) == 0 })
	doomed.startOperator()
	doomed.waitUntilGone(shr, "app")
	assert.False(t, h.exists("ConfigMap", "ours"))
	assert.True(t, h.exists("ConfigMap", "theirs"))
}

func TestDeletionFinishesAMoveOfRecords(t *testing.T) {
	t.Parallel()
	// The move stops at the deletion of this Secret from the old namespace.
	for name, secret := range map[string]string{"records in both": recordPrefix + "app.v1", "records in the new one": "skeg.state.v1.app"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			there := h.in(h.newNamespace())
			var stopped, deleted atomic.Bool
			h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
				cut := request.Method == http.MethodDelete && strings.HasSuffix(request.URL.Path, h.namespace+"/secrets/"+secret) && !deleted.Load()
				if cut {
					http.Error(w, "cut", http.StatusBadGateway)
					stopped.Store(true)
				}
				return cut
			})
			h.applyRelease("app", h.servedChart(h.noteChart("1.0.0")))
			h.waitForReady("app", 1)
			h.patch(shr, "app", "spec: {storageNamespace: "+there.namespace+"}")
			h.waitFor("the move to be cut", stopped.Load)
			h.remove(shr, "app")
			deleted.Store(true)
			h.waitFor("the resource to go", func() bool {
				h.expireLock("app")
				return !h.exists(shr, "app")
			})
			assert.False(t, h.exists("ConfigMap", "app"))
			assert.Empty(t, h.list("Secret", ""))
			assert.Empty(t, there.list("Secret", ""))
		})
	}
}

// expireLock stands in for the 15 s after which a lock counts as dead, if the release has no records here any more.
func (h *harness) expireLock(release string) {
	if len(h.list("Secret", "owner=helm")) == 0 {
		_, _ = h.resource("Secret").Patch(h.t.Context(), "skeg.state.v1."+release, "application/merge-patch+json",
			[]byte(`{"metadata": {"annotations": {"skeg.dev/lock-holder": null}}}`), metav1.PatchOptions{})
	}
}
