package e2e

import (
	"encoding/base32"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// flowing starts every secret in this file.
const flowing = "Trout7"

const flowingSource = "valuesFrom: [{secretKeyRef: {name: login}, targetPath: word}]"

// reshapingChart puts forms of the value `word` outside Secrets, and fails as the value `stage` says.
func reshapingChart() files {
	const reversed = `{{ splitList "" .Values.word | reverse | join "" | nospace | replace "'" "" | replace "@" "" }}`
	content := templates(
		configMapYAML("{{ .Release.Name }}", `level: "{{ .Values.level }}", cut: {{ trunc 8 .Values.word | quote }}, `+
			`encoded: {{ b32enc .Values.word | quote }}, "`+reversed+`": key, file: {{ toYaml .Values | quote }}`),
		`{{ if eq .Values.stage "template" }}{{ fail (print "too weak: " (b32enc .Values.word)) }}{{ end }}`,
		`{{ if eq .Values.stage "server" }}`+"\n"+metadataYAML("v1", "ConfigMap", "x"+reversed, nil)+`  labels: {key: "`+reversed+` !"}`+"\n{{ end }}",
		`{{ if eq .Values.stage "pod" }}`+"\n"+
			strings.Replace(deploymentYAML("web", sandbox.ImagePullFailure), "example.com/app:1", "example.com/app:"+reversed, 1)+"\n{{ end }}",
	)
	content["values.yaml"] = "{stage: none, level: quiet, word: unset}"
	content["templates/NOTES.txt"] = "Log in with " + reversed + " today."
	return content
}

func assertNothingFlows(t *testing.T, text string) {
	t.Helper()
	reversed := []byte(flowing)
	slices.Reverse(reversed)
	for _, form := range []string{flowing, string(reversed), base32.StdEncoding.EncodeToString([]byte("@" + flowing))[:8]} {
		assert.NotContains(t, text, form)
	}
}

func (h *harness) skegHidingFlows(args ...string) result {
	h.t.Helper()
	run := h.skeg(args...)
	assertNothingFlows(h.t, run.output())
	return run
}

func (h *harness) setFlowingSecret(suffix string) {
	h.apply(h.documentYAML("Secret", "login", "@"+flowing+"'"+suffix))
}

func TestReshapedSecretsStayHiddenInEveryKindOfPlan(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.writeChart("app", "1.0.0", reshapingChart()))
	h.setFlowingSecret("one")
	assert.Contains(t, h.skegHidingFlows("apply", "-f", h.writeRelease("app", chart, flowingSource)).ok().output(), "Log in with (hidden) today.")
	require.Equal(t, "@"+flowing+"'", field(h.get("ConfigMap", "app"), "data", "cut"))

	h.patch("ConfigMap", "app", "data: {cut: null, encoded: edited, level: edited}")
	repair := h.skegHidingFlows("plan", "-f", h.writeRelease("app", chart, flowingSource)).stdout
	assert.Contains(t, repair, ".data.cut: (hidden)")
	assert.Contains(t, repair, `.data.level: "edited" -> "quiet"`)

	h.setFlowingSecret("two")
	upgrade := h.writeRelease("app", chart, flowingSource, "values: {level: loud}")
	h.skegHidingFlows("plan", "-f", upgrade, "-o", "json")
	assert.Contains(t, h.skegHidingFlows("plan", "-f", upgrade, "-o", "markdown").stdout, ".data.file: (hidden) -> (hidden)")
	assert.Contains(t, h.skegHidingFlows("apply", "-f", upgrade).ok().output(), `-> "loud"`)

	h.skegHidingFlows("apply", "-f", h.writeRelease("app", chart)).ok()
	h.skegHidingFlows("apply", "-f", h.writeRelease("app", chart, "values: {level: last}")).ok()
	assert.Contains(t, h.skegHidingFlows("rollback", "app", "1").ok().output(), `.data.level: "last" -> "quiet"`)
	h.skegHidingFlows("plan", "-f", h.writeRelease("app", chart))

	// Without the state, nothing says any more where the values came from.
	h.remove("Secret", "skeg.state.v1.app")
	assert.Contains(t, h.skegHidingFlows("plan", "-f", h.writeRelease("app", chart)).stdout, ".data.encoded: (hidden)")
}

func TestReshapedSecretsStayOutOfTheOperatorsMessages(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repository := h.newRepository()
	repository.add(h.writeChart("app", "1.0.0", reshapingChart()))
	h.setFlowingSecret("one")
	operator := h.startOperator("--log-release-diffs")
	causes := map[string]string{"template": "too weak: (hidden)", "server": "Invalid value", "pod": "example.com/app:(hidden)"}
	for stage := range causes {
		h.applyRelease(stage, repository.chart("app", "1.0.0"), flowingSource, "values: {stage: "+stage+"}")
	}
	for stage, cause := range causes {
		h.waitForCause(stage, skegv1.ConditionReady, "", cause)
		assertNothingFlows(t, fmt.Sprint(h.get(shr, stage).Object))
		h.skegHidingFlows("status", stage)
		h.skegHidingFlows("history", stage)
	}
	events, err := h.client.CoreV1().Events(h.namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=HelmRelease"})
	require.NoError(t, err)
	require.NotEmpty(t, events.Items)
	assertNothingFlows(t, fmt.Sprint(events.Items))
	assertNothingFlows(t, operator.output())
}

func TestHelmsValuesAreSecretUntilDeclared(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.writeChart("app", "1.0.0", reshapingChart())
	given := h.writeFile("given.yaml", fmt.Sprintf("{word: %q, level: loud}", "@"+flowing+"'ci"))
	h.helm("install", "app", chart, "-f", given).ok()
	h.helm("upgrade", "app", chart, "-f", given, "--set", "stage=server").fails("Invalid value")
	assert.Contains(t, h.skegHidingFlows("history", "app").ok().stdout, "Invalid value")
	h.helm("rollback", "app", "1").ok()

	takeover := h.writeRelease("app", localChart(chart), "values: {other: loud, word: open}")
	h.skegHidingFlows("plan", "-f", takeover, "-o", "markdown")
	planned := h.planRelease(takeover)
	assert.Contains(t, planned.Values, plan.Value{Path: "level", Before: "loud"})
	fields := changedFields(planned)
	assert.Equal(t, plan.Field{Path: ".data.cut", Before: plan.Hidden, After: "open"}, fields["ConfigMap/app .data.cut"])
	assert.Equal(t, plan.Field{Path: ".data.level", Before: "loud", After: "quiet"}, fields["ConfigMap/app .data.level"])

	h.skegHidingFlows("apply", "-f", takeover).ok()
	h.skegHidingFlows("rollback", "app", "1").ok()
	h.skegHidingFlows("plan", "-f", takeover)
}

func TestInlinePasswordsAreHidden(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.writeChart("app", "1.0.0", templates(
		configMapYAML("app", `login: "{{ .Values.db.user }}", proof: "{{ .Values.db.password | upper | lower | title }}", env: {{ toJson .Values.env | quote }}`))))
	declare := func(version string) string {
		return h.writeRelease("app", chart, fmt.Sprintf("values: {db: {user: user%s, password: %s}, env: [{name: API_TOKEN, value: %[2]s}]}", version, flowing+version))
	}
	h.skegHidingFlows("apply", "-f", declare("1")).ok()
	planned := h.skegHidingFlows("plan", "-f", declare("2")).stdout
	assert.Contains(t, planned, "db.password: (hidden) -> (hidden)")
	assert.Contains(t, planned, `.data.login: "user1" -> "user2"`)
	assert.Contains(t, h.skegHidingFlows("values", "-f", declare("2"), "--explain").ok().stdout, "API_TOKEN")
	assert.Contains(t, h.skeg("values", "-f", declare("2"), "--show-secrets").ok().stdout, flowing)
}
