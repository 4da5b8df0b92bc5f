package e2e

import (
	"testing"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// announceRender makes each render show in the audit log, for rendersOf.
const announceRender = `{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace (print "render-of-" .Release.Name) }}`

func (h *harness) rendersOf(release string) int {
	h.t.Helper()
	return len(h.audit(sandbox.Query{Namespace: h.namespace, Verb: "get", Name: "render-of-" + release}))
}

func (h *harness) waitForLimit(release, message string) {
	h.t.Helper()
	assert.Contains(h.t, h.waitForCondition(release, skegv1.ConditionStalled, metav1.ConditionTrue, skegv1.ReasonLimitExceeded).Message, message)
	assert.Equal(h.t, status.FailedStatus, h.kstatus(release))
}

// No render here would end by its time limit before the test does, so nothing can have waited for one.
func TestLimitsLeaveNeighboursToGoOnBesideMoreRunawaysThanWorkers(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0"))
	repo.add(h.writeChart("spin", "1.0.0", templates(announceRender+spinTemplate)))
	healthy, spin := repo.chart("app", "1.0.0"), repo.chart("spin", "1.0.0")
	runaways := []string{"cured", "deleted", "stopped"}
	for _, name := range runaways {
		h.applyRelease(name, spin, "timeout: 1h")
	}
	h.startOperator("--workers=1", "--render-timeout=1h")
	for _, name := range runaways {
		h.waitFor("the render of "+name, func() bool { return h.rendersOf(name) > 0 })
	}

	h.applyRelease("neighbour", healthy)
	h.waitForReady("neighbour", 1)
	h.applyRelease("cured", healthy)
	h.remove(shr, "deleted")
	h.applyRelease("stopped", spin, "timeout: 1s")
	h.waitForReady("cured", 1)
	h.waitUntilGone(shr, "deleted")
	h.waitForLimit("stopped", outOfTime)
}

func TestLimitsStallAReleaseUntilItsInputChanges(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0", deploymentYAML("web", sandbox.Hang)))
	repo.add(h.writeChart("flood", "1.0.0", templates(announceRender+"{{ if .Values.flood }}"+floodTemplate+"{{ end }}", configMapYAML("calm", ""))))
	h.apply(joinYAML(configMapYAML("switch", `values.yaml: "flood: true"`), configMapYAML("bomb", `values.yaml: "a: &a [*a]"`)))
	h.applyRelease("bystander", repo.chart("app", "1.0.0"))
	h.applyRelease("flood", repo.chart("flood", ""), "interval: 1s", "valuesFrom: [{configMapKeyRef: {name: switch}}]")
	h.applyRelease("aliases", repo.chart("flood", "1.0.0"), "valuesFrom: [{configMapKeyRef: {name: bomb}}]")
	operator := h.startOperator(littleMemory)
	h.waitForLimit("flood", outOfMemory)
	h.waitForLimit("aliases", "configmap/bomb")
	waitForIntervals := func() {
		seen := repo.Requests("index.yaml")
		h.waitFor("more intervals", func() bool { return repo.Requests("index.yaml") >= seen+3 })
	}
	renders := h.rendersOf("flood")
	waitForIntervals()
	assert.Equal(t, renders, h.rendersOf("flood"), "intervals do not render")

	operator.stop().ok()
	operator = h.startOperator(littleMemory)
	h.releasePods(sandbox.Succeed)
	h.waitForReady("bystander", 1)
	h.waitFor("one more try", func() bool { return h.rendersOf("flood") > renders })
	h.waitForLimit("flood", outOfMemory)

	h.apply(configMapYAML("switch", `values.yaml: "flood: false"`))
	h.waitForReady("flood", 1)
	assert.True(t, operator.running())
}

func TestLimitsStallAReleaseWithACostlyRule(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.servedChart(h.noteChart("1.0.0"))
	rule := "true"
	for range 7 {
		rule = "[0,1,2,3,4,5,6,7,8,9].all(x, " + rule + ")"
	}
	h.applyRelease("app", chart, `healthChecks: [{apiVersion: v1, kind: ConfigMap, ready: "`+rule+`"}]`)
	h.startOperator()
	h.waitForLimit("app", "spec.healthChecks[0].ready: the rule costs more than 1000000")

	h.applyRelease("app", chart)
	h.waitForReady("app", 1)
}
