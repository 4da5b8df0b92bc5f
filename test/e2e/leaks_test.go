package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// planted starts every secret in this file, and those in the SOPS fixtures.
const planted = "MARKER"

// revealed returns the lines that hold a planted secret: as it is, in lower case, or in base64 at any offset.
func revealed(text string) []string {
	forms := []string{planted, strings.ToLower(planted)}
	for offset, skip := range []int{0, 2, 3} {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", offset) + planted + "-"))
		forms = append(forms, encoded[skip:len(encoded)-1])
	}
	var lines []string
	for line := range strings.Lines(text) {
		for _, form := range forms {
			if strings.Contains(line, form) {
				lines = append(lines, line)
				break
			}
		}
	}
	return lines
}

// carelessChart puts every secret wherever it can, and fails at the stage that the value `stage` names.
// Its Secret holds another text than the rest, so that hiding a Secret's data cannot stand in for knowing each source.
func carelessChart() sourcetest.Files {
	const name, all = "{{ .Release.Name }}", `{{ include "all" . }}`
	only := func(stage, text string) string {
		return `{{ if eq .Values.stage "` + stage + `" }}` + "\n" + text + "\n{{ end }}"
	}
	inImage := func(workload string) string {
		return strings.Replace(workload, "example.com/app:1", "example.com/app:"+all, 1)
	}
	data := "all: " + all + `, encoded: "{{ include "all" . | b64enc }}", inner: "{{ print "x" .Values.document | b64enc }}"` +
		`{{ range $i, $one := include "all" . | splitList "_" }}, only{{ $i }}: {{ $one }}{{ end }}`
	return sourcetest.Files{
		"Chart.yaml":  "apiVersion: v2\nname: careless\nversion: 1.0.0\n",
		"values.yaml": "stage: none\ndocument: plain\ntarget: plain\na: plain\n",
		"values.schema.json": `{"if": {"properties": {"stage": {"const": "schema"}}}, "then": {"properties": {
			"everywhere": {"pattern": "^[0-9]+$"}, "document": {"enum": ["x"]}, "target": {"format": "ipv4", "maxLength": 2}, "a": {"const": "x"}}}}`,
		"templates/_all.tpl": `{{ define "all" }}{{ $found := lookup "v1" "Secret" .Release.Namespace "found" }}` +
			`{{ list .Values.everywhere .Values.document .Values.target .Values.a (index $found.data "values.yaml" | b64dec) | join "_" }}{{ end }}`,
		"templates/NOTES.txt":      "Log in with " + all,
		"templates/configmap.yaml": configMapYAML(name, data),
		"templates/secret.yaml":    metadataYAML("v1", "Secret", name+"-made", nil) + `stringData: {all: "{{ include "all" . | replace "_" "+" }}"}`,
		"templates/template.yaml":  only("template", `{{ fail (printf "bad: %s %s" (include "all" .) (include "all" . | b64enc)) }}`),
		"templates/yaml.yaml":      only("yaml", configMapYAML(name+"-yaml", "key: *"+all)),
		"templates/dry-run.yaml":   only("dry-run", metadataYAML("v1", "ConfigMap", name+"-label", nil)+`  labels: {key: "`+all+` !"}`),
		"templates/apply.yaml":     only("apply", configMapYAML(name+"-refused", "refuse: "+all)),
		"templates/hook.yaml":      only("hook", configMapYAML(name+"-refused", "refuse: "+all, hook("pre-install", "")...)),
		"templates/job.yaml":       only("job", inImage(jobYAML(name, sandbox.ImagePullFailure, hook("pre-install", "")...))),
		"templates/workload.yaml":  only("workload", inImage(deploymentYAML(name, sandbox.ImagePullFailure))),
	}
}

// leakHunt runs releases of carelessChart, and searches all that skeg says of them.
type leakHunt struct {
	*harness

	url string
}

func (l leakHunt) plant(version string) string {
	return joinYAML(
		l.documentYAML("Secret", "global", "everywhere: "+planted+"-global"+version),
		l.documentYAML("Secret", "document", "document: "+planted+"-document"+version),
		l.documentYAML("Secret", "target", planted+"-target"+version),
		l.documentYAML("Secret", "found", planted+"-lookup"+version),
	)
}

const plantedSources = `valuesFrom:
  - secretKeyRef: {name: document}
  - configMapKeyRef: {name: sealed}
  - {secretKeyRef: {name: target}, targetPath: target}`

func (l leakHunt) spec(stage, login string, more ...string) []string {
	return append([]string{
		fmt.Sprintf("chart: {repository: %q, name: careless, secretRef: {name: %s}}", l.url, login),
		"decryption: {secretRef: {name: age-keys}}", "values: {stage: " + stage + "}",
	}, more...)
}

// run runs the CLI, searches its output and returns it.
func (l leakHunt) run(args ...string) result {
	l.t.Helper()
	run := l.skeg(args...)
	assert.Empty(l.t, revealed(run.output()), run.line)
	assert.NotContains(l.t, run.stderr, "unknown flag")
	return run
}

func (l leakHunt) declared(args ...string) result {
	l.t.Helper()
	return l.run(append(args, "--operator-namespace", l.id)...)
}

// plans searches a plan in each format, and returns it as text.
func (l leakHunt) plans(args ...string) result {
	l.t.Helper()
	text := l.declared(append([]string{"plan"}, args...)...)
	if text.stdout != "" {
		l.declared(append([]string{"plan", "-o", "json"}, args...)...)
		l.declared(append([]string{"plan", "-o", "markdown"}, args...)...)
	}
	return text
}

// inspect searches a release's resource, status and history.
func (l leakHunt) inspect(name string) {
	l.t.Helper()
	resource, err := yaml.Marshal(l.get(shr, name).Object)
	require.NoError(l.t, err)
	assert.Empty(l.t, revealed(string(resource)), "the resource")
	assert.Contains(l.t, l.run("status", name).stdout, name)
	if len(l.records(name)) > 0 {
		assert.Contains(l.t, l.run("status", name, "-o", "json").stdout, name)
		assert.Contains(l.t, l.run("history", name).ok().stdout, "careless")
		l.run("history", name, "-o", "json").ok()
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := sourcetest.NewRepository(t, sourcetest.Options{Username: "ci", Password: planted + "-login"}, carelessChart())
	l := leakHunt{harness: h, url: repo.URL}
	h.applyPolicy("Validating", "configmaps",
		`validations: [{expression: "request.dryRun || !has(object.data) || !('refuse' in object.data)", messageExpression: "'will not store ' + object.data.refuse"}]`)
	h.apply(joinYAML(
		l.plant("1"),
		h.documentYAML("ConfigMap", "sealed", h.sopsFixture("whole-values.sops")),
		h.documentYAML("Secret", "age-keys", h.sopsFixture("key.txt")),
		h.entriesYAML("Secret", "login", repo.Credentials()),
		h.entriesYAML("Secret", "wrong-login", map[string][]byte{"username": []byte("ci"), "password": []byte(planted + "-wrong")}),
		h.entriesYAML("Secret", "broken", map[string][]byte{
			"alias": []byte("a: *" + planted + "-alias"), "tag": []byte("a: !!int " + planted + "-tag"),
			"scalar": []byte(planted + "-scalar"), "quote": []byte(`a: "` + planted + `-quote`),
		}),
	))
	operator := h.startOperator("--global-values", "secret/global", "--log-release-diffs")
	h.waitForObject("ConfigMap", "skeg-settings", nil)
	t.Cleanup(func() {
		assert.Contains(t, operator.output(), plan.Hidden)
		assert.Empty(t, revealed(operator.output()), "the operator's log")
	})

	l.changeSecrets()
	h.waitFor("the policy to take effect", func() bool { return h.tryApply(configMapYAML("probe", "refuse: "+h.uniqueName())) != nil })
	for _, failure := range plantedFailures() {
		h.alongside(failure.name, func(h *harness) { leakHunt{harness: h, url: repo.URL}.fail(failure) })
	}
}

// plantedFailure is one way to fail with secrets at hand.
type plantedFailure struct {
	name, stage, login string
	spec               []string
	// condition turns false with want in its message. Where the cause quotes a secret, so does want.
	condition, want string
}

func plantedFailures() []plantedFailure {
	const ready, quoted = skegv1.ConditionReady, plan.Hidden + "_" + plan.Hidden
	var broken strings.Builder
	for _, key := range []string{"alias", "tag", "scalar", "quote"} {
		broken.WriteString("  - secretKeyRef: {name: broken, key: " + key + "}\n")
	}
	return []plantedFailure{
		{"login", "none", "wrong-login", nil, skegv1.ConditionSourceReady, "401"},
		{"parse", "none", "login", []string{broken.String()}, ready, "secret/broken:quote"},
		{"schema", "schema", "login", nil, ready, "everywhere: must match"},
		{"template", "template", "login", nil, ready, "bad: " + quoted},
		{"yaml", "yaml", "login", nil, ready, "yaml.yaml"},
		{"patch", "none", "login", []string{`patches: [{target: {kind: ConfigMap}, patch: "[{op: test, path: /data/all, value: x}]"}]`}, ready, "/data/all"},
		{"dry-run", "dry-run", "login", nil, ready, quoted},
		{"apply", "apply", "login", nil, ready, "will not store " + quoted},
		{"hook", "hook", "login", nil, ready, "will not store " + quoted},
		{"job", "job", "login", nil, ready, "example.com/app:" + quoted},
		{"rollout", "workload", "login", nil, ready, "example.com/app:" + quoted},
		{"unhealthy", "workload", "login", []string{"wait: None"}, skegv1.ConditionHealthy, "example.com/app:" + quoted},
	}
}

func (l leakHunt) fail(failure plantedFailure) {
	spec := l.spec(failure.stage, failure.login, append([]string{plantedSources}, failure.spec...)...)
	l.applyRelease(failure.name, spec...)
	l.waitForCause(failure.name, failure.condition, "", failure.want)
	l.inspect(failure.name)

	file := l.writeRelease(failure.name+"-cli", append(spec, "timeout: 3s")...)
	l.plans("-f", file)
	if applied := l.declared("apply", "-f", file); failure.stage != "workload" && failure.stage != "job" {
		applied.fails(failure.want)
	}
	if len(l.records(failure.name+"-cli")) > 0 {
		l.run("history", "-f", file).ok()
	}
	l.searchEvents(failure.name)
	l.remove(shr, failure.name)
}

func (l leakHunt) searchEvents(name string) {
	l.t.Helper()
	l.waitFor("an Event of "+name, func() bool {
		events, err := l.client.CoreV1().Events(l.namespace).List(l.t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.kind=HelmRelease,involvedObject.name=" + name})
		require.NoError(l.t, err)
		for _, event := range events.Items {
			assert.Empty(l.t, revealed(event.Message), "an Event")
		}
		return len(events.Items) > 0
	})
}

// changeSecrets takes a working release through drift, new secrets, the removal of their sources, and a rollback.
func (l leakHunt) changeSecrets() {
	const name = "life"
	l.applyRelease(name, l.spec("none", "login", plantedSources, "drift: {mode: Report}")...)
	l.waitForReady(name, 1)
	deployed := l.get("ConfigMap", name)
	assert.Equal(l.t, "MARKER-global1_MARKER-document1_MARKER-target1_MARKER-whole_MARKER-lookup1", field(deployed, "data", "all"))
	for _, key := range []string{"all", "encoded", "inner"} {
		require.NotEmpty(l.t, revealed(field(deployed, "data", key)), "the search finds what is there")
	}
	l.declared("values", name, "--explain").ok()
	l.declared("values", name, "-o", "json").ok()

	l.patch("ConfigMap", name, "data: {all: edited, encoded: null, inner: edited, only0: edited, only3: edited, only4: edited}")
	l.patch("Secret", name+"-made", "stringData: {all: "+planted+"-edited}")
	l.waitForCondition(name, skegv1.ConditionDrifted, metav1.ConditionTrue, "")
	l.inspect(name)
	assert.Contains(l.t, l.plans("-f", l.writeRelease(name, l.spec("none", "login", plantedSources)...)).stdout, plan.Hidden)
	l.applyRelease(name, l.spec("none", "login", plantedSources)...)
	l.waitForField("ConfigMap", name, field(deployed, "data", "all"), "data", "all")

	assert.Contains(l.t, l.plans(name, "-f", l.writeFile("new.yaml", l.plant("2"))).stdout, "secret/document:values.yaml:1")
	l.apply(l.plant("2"))
	l.lookAfresh(name)
	assert.Contains(l.t, field(l.get("ConfigMap", name), "data", "all"), "MARKER-target2")

	l.applyRelease(name, l.spec("none", "login", "globalValues: Ignore")...)
	l.waitForCondition(name, skegv1.ConditionReady, metav1.ConditionTrue, "")
	l.run("suspend", name).ok()
	assert.Contains(l.t, l.run("rollback", name, "1").ok().output(), plan.Hidden)
	assert.Equal(l.t, field(deployed, "data", "all"), field(l.get("ConfigMap", name), "data", "all"))
	assert.Contains(l.t, l.plans(name).stdout, plan.Hidden)
	l.inspect(name)
	l.searchEvents(name)
}
