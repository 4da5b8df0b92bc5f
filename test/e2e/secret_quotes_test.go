package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// namingWord is what the secret in this file becomes in names.
const namingWord = "trout7"

// namingChart makes the names of its objects from the value `word`.
func namingChart(outcome sandbox.Outcome, more ...string) files {
	const word = `{{ .Values.word | lower | substr 1 7 }}`
	return templates(append(more, deploymentYAML("web-"+word, outcome), configMapYAML("map-"+word, "level: quiet"))...)
}

func TestNamesMadeFromASecretStayOutOfTheCLI(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.setFlowingSecret("one")
	hook := jobYAML(`job-{{ .Values.word | lower | substr 1 7 }}`, sandbox.Succeed, `helm.sh/hook: "post-install,pre-delete"`)
	healthy := h.writeChart("app", "1.0.0", namingChart(sandbox.Succeed, hook))
	broken := h.writeChart("app", "2.0.0", namingChart(sandbox.CrashLoop, hook))
	shows := func(run result, want string) {
		t.Helper()
		assert.Contains(t, run.output(), want)
		assert.NotContains(t, run.output(), namingWord)
	}
	shows(h.skeg("apply", "-f", h.writeRelease("app", localChart(healthy), flowingSource)).ok(), "job-(hidden)")
	h.get("Deployment", "web-"+namingWord)
	shows(h.skeg("status", "app", "-o", "json").ok(), "Pod/"+h.namespace+"/web-(hidden)-")
	shows(h.skeg("apply", "-f", h.writeRelease("app", localChart(broken), flowingSource)).fails("CrashLoopBackOff"), "pod web-(hidden)-")
	shows(h.skeg("status", "app"), "web-(hidden)")
	shows(h.skeg("history", "app").ok(), "web-(hidden)")
	shows(h.skeg("delete", "app", "--yes").ok(), "map-(hidden)")
}

func TestNamesMadeFromASecretStayOutOfConditionsAndEvents(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repository := h.newRepository()
	repository.add(h.writeChart("app", "1.0.0", namingChart(sandbox.Succeed)))
	h.setFlowingSecret("one")
	operator := h.startOperator("--log-release-diffs")
	h.applyRelease("app", repository.chart("app", "1.0.0"), flowingSource, "drift: {mode: Report}")
	h.waitForReady("app", 1)
	h.remove("Deployment", "web-"+namingWord)
	h.waitForCause("app", skegv1.ConditionHealthy, "", "web-(hidden)")
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionDrifted, metav1.ConditionTrue, skegv1.ReasonObjectsChanged).Message, "web-(hidden)")

	status, _ := h.get(shr, "app").Object["status"].(map[string]any)
	delete(status, "inventory")
	events, err := h.client.CoreV1().Events(h.namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=HelmRelease"})
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(status, events.Items, operator.output()), namingWord)
}

func TestAnotherProcessHidesTheSameWhenItResumes(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.setFlowingSecret("one")
	content := reshapingChart()
	content["templates/hook.yaml"] = jobYAML("migrate", sandbox.Hang, "helm.sh/hook: pre-install")
	release := h.writeRelease("app", localChart(h.writeChart("app", "1.0.0", content)), flowingSource, "values: {stage: pod}", "timeout: 5s")
	first := h.startSkeg("apply", "-f", release)
	h.waitForField("Job", "migrate", "1", "status", "active")
	first.interrupt()
	h.releasePods(sandbox.Succeed)
	h.waitForField("Job", "migrate", "1", "status", "succeeded")

	resumed := h.skegHidingFlows("apply", "-f", release).fails("example.com/app:(hidden)")
	assert.Contains(t, resumed.output(), "unfinished")
}

func TestWhatAFailedHelmUpgradeLeftLiveIsHidden(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	content := reshapingChart()
	content["templates/hook.yaml"] = `{{ if eq .Values.stage "hook" }}` + "\n" + jobYAML("check", sandbox.Fail, "helm.sh/hook: pre-upgrade") + "\n{{ end }}"
	chart := h.writeChart("app", "1.0.0", content)
	h.helm("install", "app", chart).ok()
	h.helm("upgrade", "app", chart, "--set", "stage=server,word=@"+flowing+"ci").fails("Invalid value")
	h.helm("upgrade", "app", chart, "--set", "stage=hook").fails("pre-upgrade")
	require.Contains(t, field(h.get("ConfigMap", "app"), "data", "cut"), flowing)

	planned := h.skegHidingFlows("plan", "-f", h.writeRelease("app", localChart(chart)))
	assert.Contains(t, planned.stdout, `.data.cut: (hidden) -> "unset"`)
	assert.Contains(t, h.skegHidingFlows("rollback", "app", "1").ok().output(), ".data.cut: (hidden)")
}

func TestAPolicyThatQuotesAPieceOfASecretShowsNone(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.setFlowingSecret("and-a-long-tail")
	for _, action := range []string{"Deny", "Warn"} {
		name := h.namespace + "-" + strings.ToLower(action)
		h.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {
  matchConstraints: {
    objectSelector: {matchLabels: {policy: %[1]s}},
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]},
  validations: [{expression: "false", messageExpression: "'too weak: ' + string(object.data.word).substring(0, 14) + '...'"}]}}`, name))
		h.apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s},
  spec: {policyName: %[1]s, validationActions: [%s]}}`, name, action))
		chart := h.writeChart(strings.ToLower(action), "1.0.0", templates(
			metadataYAML("v1", "Secret", "app", nil)+"  labels: {policy: "+name+"}\nstringData: {word: {{ quote .Values.word }} }"))
		release := h.writeRelease("app", localChart(chart), flowingSource)
		var output string
		h.waitFor("the policy to take effect", func() bool {
			output = h.skeg("plan", "-f", release).output()
			return strings.Contains(output, "too weak")
		})
		assert.Contains(t, output, "too weak: (hidden)...")
		assert.NotContains(t, output, base64.StdEncoding.EncodeToString([]byte("@" + flowing))[:8])
	}
}
