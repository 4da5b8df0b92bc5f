package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func TestRetriedUninstallStillNeedsItsBackup(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	consent := "allowDataLoss: [{kind: CustomResourceDefinition, name: " + h.widgetCRD() + "}]"
	chart := localChart(h.noteChart("1.0.0", h.widgetCRDYAML("size"), podYAML("farewell", sandbox.Fail, hook("pre-delete", "")...)))
	h.skeg("apply", "-f", h.writeRelease("app", chart, consent)).ok()
	h.apply(h.widgetYAML("theirs", "size: s"))
	h.skeg("delete", "-f", "app.yaml").fails("pre-delete")
	h.writeRelease("app", chart, consent, "hooks: Skip")
	for range 2 {
		h.skeg("delete", "-f", "app.yaml", "--backup-dir", h.writeFile("not-a-folder", "")).fails()
		assert.True(t, h.survives(h.widgetCRD(), "theirs"))
	}
}

func TestRollbackLeavesWhatTheFailedUpgradeAdopted(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(configMapYAML("theirs", "key: value"))
	h.skeg("apply", "-f", h.writeRelease("app", localChart(h.noteChart("1.0.0")))).ok()
	failing := localChart(h.noteChart("2.0.0", configMapYAML("theirs", ""), podYAML("check", sandbox.Fail, hook("post-upgrade", "")...)))
	h.skeg("apply", "-f", h.writeRelease("app", failing, "adopt: Unowned", "failurePolicy: Stop")).fails("exit code 42")
	h.skeg("apply", "-f", h.writeRelease("app", failing, "adopt: Unowned", "failurePolicy: Rollback")).fails("it was rolled back", "exit code 42")
	assert.Equal(t, "value", field(h.get("ConfigMap", "theirs"), "data", "key"))
}

func TestNamespaceWithAnObjectOwnedFromOutsideIsKept(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	inner := h.in(h.uniqueName())
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", metadataYAML("v1", "Namespace", inner.namespace, nil), settingsYAML())).ok()
	inner.apply(metadataYAML("v1", "ConfigMap", "theirs", nil) +
		"  ownerReferences: [{apiVersion: v1, kind: Namespace, name: " + h.namespace + ", uid: " + h.uid("Namespace", h.namespace) + "}]")
	assert.Contains(t, h.tool("skeg").deploy(h.rolloutOf("2.0.0", settingsYAML())).ok().stdout, "1 other object would go with it")
}

func TestKindThatGoesDuringAPlanKeepsNoNamespace(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	inner := h.uniqueName()
	h.apply(h.widgetCRDYAML("size"))
	h.waitFor("widgets to be served", func() bool {
		_, err := h.resourceFor(h.widgetCRD(), "", h.namespace)
		return err == nil
	})
	var listing, gone atomic.Bool
	h.startOperatorBehind(func(_ http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, h.widgetGroup()+"/v1/namespaces/"+inner+"/widgets") {
			for listing.Store(true); !gone.Load() && request.Context().Err() == nil; {
				time.Sleep(pollInterval)
			}
		}
		return false
	})
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", metadataYAML("v1", "Namespace", inner, nil))))
	h.waitForReady("app", 1)
	h.applyRelease("app", h.servedChart(h.noteChart("2.0.0")))
	h.waitFor("the plan to look for widgets", listing.Load)
	h.remove("CustomResourceDefinition", h.widgetCRD())
	h.waitUntilGone("CustomResourceDefinition", h.widgetCRD())
	gone.Store(true)
	assert.NotContains(t, reportedCodes(h.waitForReady("app", 2)), "DataKept")
}

func TestCRDMovesToTheFolderAndBack(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	definition := h.widgetCRDYAML("size")
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", definition)).ok()
	h.apply(h.widgetYAML("theirs", "size: s"))
	uid := h.uid(h.widgetCRD(), "theirs")
	h.tool("skeg").deploy(rollout{chart: h.writeChart("app", "2.0.0", files{"crds/widget.yaml": definition})}).ok()
	h.skeg("rollback", releaseName).ok()
	assert.Equal(t, uid, h.uid(h.widgetCRD(), "theirs"))
}

func TestDeletingReleasesTogetherRemovesTheirCRD(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.writeFile("both.yaml", joinYAML(h.releaseYAML("defines", localChart(h.noteChart("1.0.0", h.widgetCRDYAML("size")))),
		h.releaseYAML("uses", localChart(h.noteChart("2.0.0", h.widgetYAML("one", "size: s"))), dependsOn("defines"))))
	h.skeg("apply", "-f", "both.yaml").ok()
	h.skeg("delete", "-f", "both.yaml").ok()
	assert.False(t, h.exists("CustomResourceDefinition", h.widgetCRD()))
}

func TestDeletingANamespaceRemovesTheChartsCRD(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", h.widgetCRDYAML("size"), h.widgetYAML("one", "size: s"))))
	h.waitForReady("app", 1)
	h.patch(h.widgetCRD(), "one", "metadata: {finalizers: [example.com/slow]}")
	h.remove("Namespace", h.namespace)
	h.waitUntilGone(shr, "app")
	assert.False(t, h.survives("CustomResourceDefinition", h.widgetCRD()))
	h.patch(h.widgetCRD(), "one", "metadata: {finalizers: null}")
}
