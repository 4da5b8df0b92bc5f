package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func isOfConfigMaps(request *http.Request) bool {
	return strings.HasSuffix(request.URL.Path, "/configmaps")
}

func isWatch(request *http.Request) bool { return request.URL.Query().Has("watch") }

func isCensus(request *http.Request) bool {
	return isOfConfigMaps(request) && !isWatch(request) && request.URL.Query().Has("labelSelector")
}

func TestAtRestVersionsAreComparedAndNoWatchIsTrusted(t *testing.T) {
	t.Parallel()
	// In the shared sandbox, other tests' CRDs would wake the release.
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), h.cluster))
	var censuses, reads atomic.Int32
	var refused atomic.Bool
	h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
		switch {
		case (isOfConfigMaps(request) || strings.HasSuffix(request.URL.Path, "/secrets")) && isWatch(request):
			w.Header().Set("Content-Type", "application/json")
			_ = http.NewResponseController(w).Flush()
			<-request.Context().Done()
			return true
		case isCensus(request) && refused.Load():
			w.WriteHeader(http.StatusForbidden)
			return true
		case isCensus(request):
			censuses.Add(1)
		case request.Method == http.MethodGet && (strings.HasSuffix(request.URL.Path, "/configmaps/app") || strings.Contains(request.URL.Path, "/secrets/")):
			reads.Add(1)
		}
		return false
	}, "--charts-sync-interval", "300ms")
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.applyRelease("app", chart, "values: {note: ours}")
	h.waitForReady("app", 1)

	comesToRest := func() {
		since, read := censuses.Load(), reads.Load()
		h.waitFor("five intervals without a read", func() bool {
			if now := reads.Load(); now != read {
				since, read = censuses.Load(), now
			}
			return censuses.Load() >= since+5
		})
	}
	isRepaired := func() {
		h.waitFor("the repair", func() bool {
			live := h.find("ConfigMap", "app")
			return live != nil && field(live, "data", "note") == "ours"
		})
	}
	comesToRest()
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: edited}")
	isRepaired()
	comesToRest()
	h.remove("ConfigMap", "app")
	isRepaired()

	h.applyRelease("app", chart, "values: {note: ours, other: value}")
	h.waitForReady("app", 2)
	comesToRest()
	h.remove("Secret", "sh.helm.release.v1.app.v2")
	h.waitFor("a deployed revision in place of the deleted one", func() bool { return slices.Contains(h.statuses("app"), "deployed") })

	comesToRest()
	refused.Store(true)
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: edited}")
	isRepaired()
}

// The StatefulSet's own version does not change, so no list of versions shows the fault.
func TestAFaultOfAPodThatNobodyWaitsForEndsTheRest(t *testing.T) {
	t.Parallel()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), h.cluster))
	h.startOperator("--charts-sync-interval", "300ms")
	db := workloadYAML("StatefulSet", "db", sandbox.Hang) + "  updateStrategy: {type: OnDelete}\n"
	h.applyRelease("app", h.servedChart(h.writeChart("app", "1.0.0", templates(db))))
	h.waitForReady("app", 1)
	h.waitForField("Pod", "db-0", "Running", "status", "phase")
	h.waitForPasses("app", 8)
	h.setOutcome("db-0", sandbox.CrashLoop)
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionFalse, "").Message, "CrashLoopBackOff")
}

// The dry run makes the pass read the object again, after its health was judged. That read must not answer the watch's report.
func TestAChangeOfHealthDuringADryRunIsNoticed(t *testing.T) {
	t.Parallel()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), h.cluster))
	h.apply(h.widgetCRDYAML("size", "fault"))
	h.waitFor("the kind to be served", func() bool {
		_, err := h.resourceFor(h.widgetCRD(), "", h.namespace)
		return err == nil
	})
	jam := h.patcher(h.widgetCRD(), "gadget", "spec: {fault: jammed}")
	var armed atomic.Bool
	h.startOperatorBehind(func(_ http.ResponseWriter, request *http.Request) bool {
		if request.URL.Query().Has("dryRun") && strings.HasSuffix(request.URL.Path, "/widgets/gadget") && armed.Swap(false) {
			jam()
		}
		return false
	}, "--charts-sync-interval", "1h")
	h.applyRelease("app", h.servedChart(h.writeChart("app", "1.0.0", templates(h.widgetYAML("gadget", "size: large")))), "drift: {mode: Report}",
		fmt.Sprintf(`healthChecks: [{apiVersion: %s/v1, kind: Widget, ready: '!has(spec.fault)'}]`, h.widgetGroup()))
	h.waitForReady("app", 1)

	armed.Store(true)
	h.editAs("kubectl-edit", h.widgetCRD(), "gadget", "spec: {size: small}")
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionHealthy, metav1.ConditionFalse, "").Message, "gadget: spec.healthChecks[0].ready")
}

func TestWatchBeginsAnewWhenItsVersionIsUnusable(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]string{
		"expired":  `"code": 410, "reason": "Expired"`,
		"restored": `"code": 504, "reason": "Timeout", "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			var relists atomic.Int32
			edited := make(chan struct{})
			h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
				if !isOfConfigMaps(request) || (!isWatch(request) && relists.Add(1) > 0) || relists.Load() > 1 {
					return false
				}
				w.Header().Set("Content-Type", "application/json")
				_ = http.NewResponseController(w).Flush()
				select {
				case <-edited:
					_, _ = io.WriteString(w, `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", `+status+`}}`)
				case <-request.Context().Done():
				}
				return true
			}, "--charts-sync-interval", "1h")
			h.applyRelease("app", h.servedChart(h.noteChart("1.0.0")), "values: {note: ours}")
			h.waitForReady("app", 1)
			h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: edited}")
			close(edited)
			h.waitFor("the repair", func() bool { return relists.Load() > 1 && field(h.get("ConfigMap", "app"), "data", "note") == "ours" })
			assert.EqualValues(t, 2, relists.Load())
		})
	}
}
