package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

const (
	spinTemplate  = `{{ $n := until 10000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}`
	floodTemplate = `{{ range until 10000 }}{{ range until 1000 }}{{ repeat 1000 "x" }}{{ end }}{{ end }}`

	littleMemory = "--render-memory=64Mi"
	outOfMemory  = "was stopped at 64 MiB of memory, which is the limit"
	outOfTime    = "was stopped after 1s, which is the limit"
)

// aliasBomb expands to 2 GB in so few nodes that the parsers' own guards let it pass.
func aliasBomb() string {
	return "text: &text " + strings.Repeat("x", 100_000) + "\nbomb: [" + strings.Repeat("*text,", 20_000) + "]\n"
}

// laughs is the classic, which the parsers stop themselves.
func laughs() string {
	text := "a0: &a0 [x, x]\n"
	for i := range 40 {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return text
}

// doublingSchema takes 2^60 steps for any value.
func doublingSchema() string {
	levels := []string{`"60": {"type": "object"}`}
	for i := range 60 {
		levels = append(levels, fmt.Sprintf(`"%d": {"allOf": [{"$ref": "#/definitions/%d"}, {"$ref": "#/definitions/%[2]d"}]}`, i, i+1))
	}
	return `{"$ref": "#/definitions/0", "definitions": {` + strings.Join(levels, ",") + `}}`
}

// multiplyingSubcharts has ten aliases of a subchart at each of twelve levels.
func multiplyingSubcharts() files {
	content, folder := files{}, ""
	for range 12 {
		metadata := "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n"
		for alias := range 10 {
			metadata += fmt.Sprintf("- {name: app, version: 1.0.0, alias: a%d}\n", alias)
		}
		content[folder+"Chart.yaml"] = metadata
		folder += "charts/app/"
	}
	content[folder+"Chart.yaml"] = "apiVersion: v2\nname: app\nversion: 1.0.0\n"
	return content
}

func TestLimitsStopARender(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	quoted := func(text string) string {
		data, err := json.Marshal(text)
		require.NoError(t, err)
		return string(data)
	}
	object := metadataYAML("v1", "ConfigMap", "app", nil)
	for _, row := range []struct {
		reason, spec, flag, want string
		chart                    files
	}{
		{reason: "an endless loop", chart: templates(spinTemplate), flag: "--render-timeout=1s", want: outOfTime + "; look for an endless or very long loop, or raise --render-timeout"},
		{reason: "a shorter timeout of the release", chart: templates(spinTemplate), spec: "timeout: 1s", want: "raise spec.timeout"},
		{reason: "endless output", chart: templates(floodTemplate), want: "the render of chart app " + outOfMemory},
		{reason: "one huge text", chart: templates(`{{ repeat 100000000000 "x" }}`), want: outOfMemory},
		{reason: "a map inside itself", chart: templates(`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`), want: outOfMemory},
		{reason: "more output than a release holds", chart: templates(`# {{ repeat 34000000 "x" }}`), flag: "--render-memory=512Mi", want: "print more than 32 MiB, which is the limit, and app/templates/objects.yaml"},
		{reason: "aliases in the chart's values", chart: files{"values.yaml": aliasBomb()}, want: outOfMemory},
		{reason: "aliases in a layer of values", chart: files{"more.yaml": aliasBomb()}, spec: "valuesFrom: [{chartFileRef: {path: more.yaml}}]", want: "chart:more.yaml:1: the YAML is too large or its aliases expand too far"},
		{reason: "aliases in Chart.yaml", chart: files{"Chart.yaml": "name: app\nversion: 1.0.0\n" + aliasBomb()}, want: "read Chart.yaml: the YAML is too large"},
		{reason: "aliases in the output", chart: templates(object + aliasBomb()), want: "objects.yaml: the YAML is too large"},
		{reason: "aliases of aliases", chart: files{"values.yaml": laughs()}, want: "the limit of the YAML parser"},
		{reason: "aliases in a patch", chart: templates(object), spec: "patches: [{target: {kind: ConfigMap}, patch: " + quoted(aliasBomb()) + "}]", want: "spec.patches[0]: line 1: the YAML is too large"},
		{reason: "deep output", chart: templates(object + `deep: {{ repeat 300 "[" }}{{ repeat 300 "]" }}`), want: "objects.yaml: the document nests too deeply: the limit is 200 levels"},
		{reason: "too many objects", chart: templates(`{apiVersion: v1, kind: List, items: [{{ range until 10001 }}{apiVersion: v1, kind: A, metadata: {name: a{{ . }} } },{{ end }}]}`), flag: "--render-memory=512Mi", want: "more than 10000 objects"},
		{reason: "a costly values schema", chart: files{"values.schema.json": doublingSchema()}, spec: "timeout: 1s", flag: "--render-memory=512Mi", want: outOfTime},
		{reason: "subcharts that multiply", chart: multiplyingSubcharts(), want: outOfMemory},
		{reason: "a size without a unit", flag: "--render-memory=512", want: `--render-memory "512" is not a size from 64Mi`},
		{reason: "no time", flag: "--render-timeout=0", want: "--render-timeout must be above zero"},
	} {
		args := []string{"render", littleMemory, "-f", h.writeRelease("app", localChart(h.writeChart("app", "1.0.0", row.chart)), row.spec)}
		run := h.skeg(append(args, strings.Fields(row.flag)...)...)
		assert.Equal(t, 1, run.code, row.reason)
		assert.Contains(t, run.stderr[:min(len(run.stderr), 1000)], row.want, row.reason)
	}
	h.skeg("values", littleMemory, "-f", h.writeRelease("app", localChart(h.writeChart("app", "1.0.0", multiplyingSubcharts())))).fails(outOfMemory)
}

func TestLimitsLeaveRealChartsRoom(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	// The two that need the most, at a quarter of the default.
	for _, chart := range []string{"kube-prometheus-stack-88.5.3.tgz", "argo-cd-10.1.1.tgz"} {
		h.skeg("render", "--render-memory=128Mi", "-f", h.writeRelease("app", localChart(testenv.Shared(t, "charts", chart)))).ok()
	}
}

func TestLimitsStopWhatFollowsARender(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	plain := localChart(h.noteChart("1.0.0"))
	withRule := func(rule string) string {
		return h.writeRelease("app", plain, fmt.Sprintf("healthChecks: [{apiVersion: v1, kind: ConfigMap, ready: %q}]", rule))
	}
	h.skeg("plan", "--render-timeout=1s", "-f", withRule("[1]"+strings.Repeat(".map(x, {x: x})", 40)+".size() > 0")).
		fails("spec.healthChecks[0].ready: the rule " + outOfTime)

	// The last step makes 10 GB before CEL counts its cost.
	apply := h.startSkeg("apply", littleMemory, "-f", withRule(`["`+strings.Repeat("x", 316)+`"].map(a, a.replace("x", a)).all(a, a.replace("x", a) != "")`))
	apply.waitForOutput("spec.healthChecks[0].ready cannot be evaluated: the rule " + outOfMemory)
	apply.interrupt()

	defaults := "{type: string}"
	for range 12 {
		defaults = "{type: array, default: [" + strings.Repeat("{},", 10) + "], items: {type: object, properties: {next: " + defaults + "}}}"
	}
	chart := h.writeChart("widgets", "1.0.0", files{
		"crds/widget.yaml":      crdYAML(h.widgetGroup(), "Widget", "{type: object, properties: {next: "+defaults+"}}"),
		"templates/widget.yaml": h.widgetYAML("one", ""),
	})
	h.skeg("plan", littleMemory, "-f", h.writeRelease("widgets", localChart(chart))).fails("checking them against the chart's CRDs " + outOfMemory)
}

func TestLimitsHoldForAStoredRecord(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0"))
	manifest, err := json.Marshal(metadataYAML("v1", "ConfigMap", "app", nil) + aliasBomb())
	require.NoError(t, err)
	for name, rest := range map[string]string{
		"aliases": `"manifest": ` + string(manifest),
		"hooks":   `"hooks": [` + strings.Repeat("{},", 2_000_000) + "{}]",
	} {
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		fmt.Fprintf(zipped, `{"name": %q, "namespace": %q, "version": 1, "info": {"status": "deployed"}, "chart": {"metadata": {}}, %s}`, name, h.namespace, rest)
		require.NoError(t, zipped.Close())
		_, err := h.client.CoreV1().Secrets(h.namespace).Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name: "sh.helm.release.v1." + name + ".v1", Labels: map[string]string{"owner": "helm", "name": name, "version": "1", "status": "deployed"},
			},
			Type: "helm.sh/release.v1", Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		h.skeg("plan", "-f", h.writeRelease(name, chart)).fails("the limit")
	}
}

func TestLimitsOnAListThatATemplateLooksUp(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	create := func(name, text string) {
		_, err := h.client.CoreV1().Secrets(h.namespace).Create(t.Context(),
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"key": text}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for i := range 251 {
		create(fmt.Sprint("small-", i), "")
	}
	file := h.writeRelease("app", localChart(h.writeChart("app", "1.0.0",
		templates(configMapYAML(`found-{{ len (lookup "v1" "Secret" .Release.Namespace "").items }}`, "")))))
	assert.Contains(t, h.skeg("plan", littleMemory, "-f", file).ok().stdout, "found-251", "every page")

	for i := range 26 {
		create(fmt.Sprint("large-", i), strings.Repeat("x", 1_000_000))
	}
	h.skeg("plan", littleMemory, "-f", file).fails("look up Secret: the list is too large", "half of --render-memory")
}

// The linker says nothing when the variable that it should set is gone.
func TestTheDefaultRenderTimeoutSuitsTheBuild(t *testing.T) {
	t.Parallel()
	if os.Getenv(skegBinEnv) != "" {
		t.Skip(skegBinEnv + " names a binary that was built elsewhere")
	}
	assert.Regexp(t, `--render-timeout .*\(default `+renderTimeout+`\)`, newHarness(t).skeg("plan", "--help").ok().stdout)
}
