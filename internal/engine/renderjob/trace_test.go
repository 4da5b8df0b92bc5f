package renderjob

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

const tracedPassword = `#Qz7 tw'ig&"Lm4$x!`

// tracedChart is one ConfigMap, rendered with a Secret's values and some that are public.
type tracedChart struct {
	data, notes, secret, public string
}

type tracedRender struct {
	result *Result
	err    error
	// secrets knows only the trace, so that no test passes because a secret is recognised by its text.
	secrets *redact.Redactor
}

func (c tracedChart) render(t *testing.T) tracedRender {
	t.Helper()
	layers, err := values.Resolve(t.Context(), values.Request{Release: &v1.HelmRelease{}, Documents: []values.Document{
		{Source: "public", Data: []byte("level: verbose\n" + c.public)}, {Source: "secret", Data: []byte(c.secret), Secret: true},
	}})
	require.NoError(t, err)
	job := Job{Layers: layers.Portable(), Input: render.Input{
		Release:      render.Release{Name: "shop", Namespace: "apps", Revision: 1},
		Capabilities: render.Capabilities{KubeVersion: "v1.34.0", Major: "1", Minor: "34"},
		Files: []*archive.BufferedFile{
			{Name: "Chart.yaml", Data: []byte("apiVersion: v2\nname: traced\nversion: 1.0.0")},
			{Name: "templates/NOTES.txt", Data: []byte(c.notes)},
			{Name: "templates/map.yaml", Data: []byte("{{ $p := .Values.p }}apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n" +
				"  open: {{ .Values.level }}-{{ .Release.Name }}\n  " + c.data + "\n")},
		},
	}}
	result, err := Task()(context.WithoutCancel(t.Context()), job, func(question Question) (Answer, error) {
		if question.Name != "found" {
			return Answer{Object: map[string]any{}}, nil
		}
		return Answer{Object: map[string]any{"data": map[string]any{"k": base64.StdEncoding.EncodeToString([]byte(tracedPassword))}}}, nil
	})
	secrets := &redact.Redactor{}
	secrets.Learn("new", result.Trace)
	return tracedRender{result, err, secrets}
}

// shown returns the ConfigMap's data as it is, and as a plan shows it.
func (r tracedRender) shown(t *testing.T) (actual map[string]any, shown map[string]any) {
	t.Helper()
	require.NoError(t, r.err)
	parser := manifest.Parser{ClusterWide: func(schema.GroupKind) bool { return false }}
	objects, err := parser.Parse("", r.result.Text.Manifest)
	require.NoError(t, err)
	actual, _ = objects[0].Object["data"].(map[string]any)
	shown = map[string]any{}
	empty := &unstructured.Unstructured{Object: map[string]any{}}
	for _, field := range (diff.Presenter{Secrets: r.secrets}).Show(diff.Compare(empty, objects[0].Unstructured)) {
		shown[field.Path] = field.After
	}
	assert.Equal(t, "verbose-shop", shown[".data.open"], "what no secret reaches")
	assert.Equal(t, "ConfigMap", shown[".kind"])
	return actual, shown
}

func (r tracedRender) requireHidden(t *testing.T, why string) {
	t.Helper()
	actual, shown := r.shown(t)
	require.Equal(t, plan.Hidden, shown[".data.out"], "%s: %q", why, actual["out"])
	if text := strings.TrimSpace(fmt.Sprint(actual["out"])); len(text) >= 3 {
		require.NotContains(t, r.secrets.Text("refused "+text+" here"), text, why)
		require.Contains(t, r.secrets.Text(fmt.Sprintf("Invalid value: %q: too long", text)), "too long", why)
	}
}

func reshapings() []string {
	return []string{
		"quote", "squote", "toYaml", "toJson", "b64enc", "b32enc", "upper", "lower", "swapcase", "html", "js", "urlquery", "sha256sum",
		"adler32sum", "trunc 9", "trunc -5", "substr 1 7", `printf "%x"`, `printf "a=%s;"`, `replace "'" "''"`, `replace "" "-"`,
		`splitList "" | reverse | join ""`, `dict "k" | toYaml`, "list | toJson", "repeat 2", "nospace", "indent 2",
	}
}

func TestEveryReshapingOfASecretIsTraced(t *testing.T) {
	sources := map[string]tracedChart{
		"a Secret's values": {secret: "p: " + strconv.Quote(tracedPassword), data: "$p"},
		"an inline value":   {public: "dbPassword: " + strconv.Quote(tracedPassword), data: ".Values.dbPassword"},
		"a lookup":          {data: `(lookup "v1" "Secret" "apps" "found").data.k | b64dec`},
		"a generated value": {data: "randAlphaNum 20"},
	}
	random := rand.New(rand.NewPCG(7, 7))
	pipes := reshapings()
	for range 100 {
		pipes = append(pipes, reshapings()[random.IntN(len(reshapings()))]+" | "+reshapings()[random.IntN(len(reshapings()))])
	}
	for name, source := range sources {
		for _, pipe := range pipes {
			chart := source
			chart.data = "out: {{ " + source.data + " | " + pipe + " | quote }}"
			rendered := chart.render(t)
			// Some pipes cut the secret away and leave only their own padding.
			if actual, _ := rendered.shown(t); strings.Trim(fmt.Sprint(actual["out"]), "\"'=- ;") != "" {
				rendered.requireHidden(t, name+" | "+pipe)
			}
		}
	}
}

func TestStructuredAndShortSecretsAreTraced(t *testing.T) {
	const insists = `{{ if ne .Values.mode "cluster" }}{{ fail "unknown mode" }}{{ end }}`
	const rigid = `{{ if ne (sha1sum $p | trunc 4) (sha1sum ("UXo3bG00" | b64dec) | trunc 4) }}{{ fail "wrong" }}{{ end }}`
	for why, chart := range map[string]tracedChart{
		"one character":        {secret: "p: Qz7lm4", data: `out: "x-{{ trunc 1 $p }}"`},
		"a short secret":       {secret: "p: ab", data: `out: "pin={{ $p }}"`},
		"a number":             {secret: "p: 4711", data: `out: "{{ add $p 1 }}"`},
		"only punctuation":     {secret: `p: "!?%&"`, data: `out: "x{{ trunc 3 $p }}"`},
		"a word of the chart":  {secret: "p: verbose", data: `out: "db://app:{{ $p }}@db"`},
		"not ASCII":            {secret: "p: пароль-é", data: `out: "{{ upper $p }}"`},
		"a URL's login":        {secret: "p: db://app:Qz7lm4@db/x", data: "out: {{ (urlParse $p).userinfo | quote }}"},
		"JSON":                 {secret: `p: '{"token":"Qz7lm4"}'`, data: "out: {{ (fromJson $p).token | quote }}"},
		"JSON that must parse": {secret: `p: '{"token":"a\nQz7"}'`, data: `out: {{ (mustFromJson $p).token | quote }}`},
		"YAML":                 {secret: "p: 'login: {word: Qz7lm4}'", data: `{{ with (fromYaml $p).login }}out: {{ .word }}{{ end }}`},
		"base64":               {secret: "p: UXo3bG00eHl6", data: "out: {{ b64dec $p | trunc 4 }}"},
		"a bcrypt hash":        {secret: "p: Qz7lm4", data: "out: {{ bcrypt $p }}"},
		"a line of a file":     {secret: "p: \"@Qz7'x\"", data: "out: |\n    level: {{ .Values.level }}\n    {{ dict `p` $p | toYaml }}"},
		"another branch":       {secret: "{p: Qz7lm4, mode: cluster}", data: `{{ if eq .Values.mode "cluster" }}out: {{ b32enc $p }}{{ end }}`},
		"stand-ins that fail":  {secret: "{p: Qz7lm4, mode: cluster}", data: insists + "out: {{ trunc 2 $p }}"},
		"a kept word":          {secret: "mode: cluster", data: insists + "out: {{ b32enc .Values.mode }}"},
		"no stand-in works":    {secret: "p: Qz7lm4", data: rigid + `out: {{ splitList "" $p | reverse | join "." }}`},
	} {
		t.Run(why, func(t *testing.T) { chart.render(t).requireHidden(t, why) })
	}
}

func TestASecretInAKeyIsTraced(t *testing.T) {
	_, shown := tracedChart{secret: "p: Qz7lm4", data: "{{ lower $p | trunc 5 }}: fixed"}.render(t).shown(t)
	assert.Equal(t, "fixed", shown[".data[(hidden)]"])
	assert.NotContains(t, fmt.Sprint(shown), "qz7lm")
}

func TestWhatASecretOnlySteersStillShows(t *testing.T) {
	_, shown := tracedChart{secret: "{p: Qz7lm4, mode: cluster, tls: true}", data: `sum: {{ sha256sum .Values.level }}
  choice: {{ eq .Values.mode "cluster" | ternary "several" "single" }}
  {{ if eq .Values.mode "cluster" }}peers: discover{{ end }}
  {{ if .Values.tls }}port: "8443"{{ end }}
  host: db{{ if eq .Values.mode "cluster" }}-primary{{ end }}
  year: {{ now | date "2006" | quote }}`}.render(t).shown(t)
	assert.NotContains(t, fmt.Sprint(shown), plan.Hidden)
	assert.Len(t, shown, 10)
}

func TestNotesLoseOnlyTheirSecrets(t *testing.T) {
	rendered := tracedChart{secret: "p: Qz7lm4", notes: "Welcome.\nLog in with {{ b32enc .Values.p }} now.\nHint: {{ trunc 1 .Values.p }}"}.render(t)
	require.NoError(t, rendered.err)
	assert.Equal(t, "Welcome.\nLog in with (hidden)====== now.\n(hidden)", rendered.secrets.Text(rendered.result.Output.Notes))
}

func TestErrorsLoseOnlyTheirSecrets(t *testing.T) {
	for _, row := range []struct{ data, secret, kept string }{
		{`{{ fail (printf "too weak: %s" (trunc 3 $p)) }}`, "qzv", "too weak: (hidden)"},
		{`{{ required (print "no host for " (b32enc $p)) .Values.host }}`, "OF5HM", "no host for (hidden)"},
		{`{{ if hasPrefix "q" $p }}{{ fail (print "bad start: " (splitList "" $p | reverse | join "")) }}{{ end }}`, "vzq", "bad start: (hidden)"},
		{`{{ fail (print "drawn " (randAlpha 30 | lower | printf "x%s")) }}`, "drawn x", "drawn (hidden)"},
		{`{{ fail (print "read " ((lookup "v1" "Secret" "apps" "found").data.k | b64dec | trunc 4)) }}`, "Qz7", "read (hidden)"},
		{`out: *{{ trunc 7 $p }}`, "qzv", "unknown anchor"},
		{`out: !!int {{ upper $p }}`, "QZV", "map.yaml"},
		{`{{ mustToDate "2006" (trunc 7 $p) }}`, "qzv", "map.yaml:6"},
		{`{{ .Values.absent.field }}`, "qzv", "<.Values.absent.field>:\n    nil pointer evaluating interface {}.field"},
		{`{{ fail (print "level " (sha1sum .Values.level | trunc 8)) }}`, "(hidden)", "level "},
	} {
		rendered := tracedChart{secret: "p: qzvwkjhx", data: row.data}.render(t)
		require.Error(t, rendered.err, row.data)
		shown := rendered.secrets.Text(rendered.err.Error())
		assert.NotContains(t, shown, row.secret, row.data)
		assert.Contains(t, shown, row.kept, row.data)
		assert.Contains(t, shown, "traced/templates/map.yaml", row.data)
	}
}

func TestARenderWithoutSecretsIsNotRepeated(t *testing.T) {
	merged, err := (values.Portable{}).Merge([]*archive.BufferedFile{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: a, version: 1.0.0}")}})
	require.NoError(t, err)
	// The job has no chart, so a second render would fail, and the guess that follows would find a word with no source.
	result := &Result{Output: render.Output{Notes: "Qz7lm4"}}
	assert.Zero(t, (&tracing{job: &Job{}, values: merged, lookups: &lookupLog{}}).run(t.Context(), result, nil))

	result.Output.Secrets = []string{"drawn"}
	assert.NotZero(t, (&tracing{job: &Job{}, values: merged, lookups: &lookupLog{}}).run(t.Context(), result, nil))
}

func TestBooleansAndSmallNumbersAreHiddenOnlyWhereTheyFlow(t *testing.T) {
	for _, value := range []string{"true", "false", "0", "3", `"true"`, "ab"} {
		rendered := tracedChart{
			secret: "p: " + value, public: "twin: " + value, data: "out: {{ $p | quote }}\n  twin: {{ .Values.twin | quote }}",
		}.render(t)
		rendered.secrets.Add(strings.Trim(value, `"`))
		actual, shown := rendered.shown(t)
		assert.Equal(t, plan.Hidden, shown[".data.out"], value)
		assert.Equal(t, actual["twin"], shown[".data.twin"], value)
	}
}

func TestAPublicWordOutOfASecretIsHiddenInItsField(t *testing.T) {
	_, shown := tracedChart{secret: "p: 'login: {word: verbose}'", data: `{{ with (fromYaml $p).login }}out: {{ .word }}{{ end }}`}.render(t).shown(t)
	assert.Equal(t, plan.Hidden, shown[".data.out"])
}
