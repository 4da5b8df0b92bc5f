package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// statusPatchWith returns the body of a write of a status that contains the text, or nil. The request stays readable.
func statusPatchWith(request *http.Request, text string) []byte {
	if request.Method != http.MethodPatch || !strings.HasSuffix(request.URL.Path, "/status") {
		return nil
	}
	body, _ := io.ReadAll(request.Body)
	if request.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte(text)) {
		return nil
	}
	return body
}

func TestARefusedStatusWriteIsMadeGood(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	var refused atomic.Bool
	h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
		if statusPatchWith(request, "is deployed") == nil || refused.Swap(true) {
			return false
		}
		w.WriteHeader(http.StatusInternalServerError)
		return true
	})
	h.applyRelease("app", h.servedChart(h.writeChart("app", "1.0.0", templates(deploymentYAML("web", sandbox.Hang)))))
	h.waitForRelease("app", func(release *skegv1.HelmRelease) bool { return len(release.Status.History) > 0 })
	h.releasePods(sandbox.Succeed)
	assert.Equal(t, "deployed", h.waitForReady("app", 1).Status.History[0].Status)
	assert.True(t, refused.Load())
}

func TestAStatusWriteWhoseAnswerIsLostIsPutRight(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	held, healed := make(chan []byte, 1), make(chan struct{})
	var lost atomic.Bool
	h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
		body := statusPatchWith(request, skegv1.ReasonUnhealthy)
		if body == nil || lost.Swap(true) {
			return false
		}
		held <- body
		select {
		case <-healed:
		case <-request.Context().Done():
		}
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	})
	h.applyRelease("app", h.servedChart(h.writeChart("app", "1.0.0", templates(deploymentYAML("app", sandbox.Succeed)))))
	h.waitForReady("app", 1)
	pod := h.onlyPodOf("app").GetName()
	h.setOutcome(pod, sandbox.CrashLoop)
	h.waitFor("the report of ill health", func() bool { return len(held) > 0 })
	_, err := h.resource(shr).Patch(t.Context(), "app", types.JSONPatchType, <-held, metav1.PatchOptions{}, "status")
	assert.NoError(t, err)
	h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonUnhealthy)

	h.setOutcome(pod, sandbox.Succeed)
	h.waitForField("Deployment", "app", "1", "status", "availableReplicas")
	close(healed)
	h.waitForReady("app", 1)
}
