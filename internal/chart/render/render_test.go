package render_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/finding"
)

func configMapOf(name string, lines ...string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  " + strings.Join(lines, "\n  ") + "\n"
}

func subchart(dir, name string) []string {
	return []string{
		dir + "/Chart.yaml", "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n",
		dir + "/values.yaml", "size: 1\nexports: {shared: {exported: " + name + "}}\nports: {http: 80}\n",
		dir + "/crds/" + name + ".yaml", "# " + name + "\n",
		dir + "/templates/NOTES.txt", "notes of " + name,
		dir + "/templates/cm.yaml", configMapOf("{{ .Chart.Name }}", `size: "{{ .Values.size }}"`, `zone: "{{ .Values.global.zone }}"`, "file: {{ .Template.Name }}"),
	}
}

const dependencies = `dependencies:
  - {name: db, version: 1.x, condition: db.enabled, import-values: [shared, {child: ports, parent: dbPorts}]}
  - {name: db, version: 1.x, alias: replica, tags: [ha]}
  - {name: cache, version: 1.x, condition: cache.enabled}
`

// umbrella uses every way in which Helm combines charts. The call of uuidv4 has it instrumented.
func umbrella(head ...string) files {
	pairs := append(head,
		"values.yaml", "tags: {ha: false}\ncache: {enabled: false}\ngreeting: 'hello {{ include \"demo.name\" . }}'\nglobal: {zone: a}\ndropped: 1\n",
		"files/motd", "welcome",
		"crds/own.yaml", "# own\n",
		"templates/NOTES.txt", "installed {{ .Release.Name }}",
		"templates/_helpers.tpl", `{{/* a comment with }} and {{ end }} in it */}}
{{- define "demo.name" -}}
   {{ include "demo.inner" "}} {{ end }}" }}
{{- end -}}
{{ define "demo.inner" }} {{ if . }}{{ len . }}{{ else if keys dict }}no{{ end }} {{ end }}
{{ define "demo.kept" }}{{ include "demo.inner" "ab" | trim }}{{ end }}
{{ define "demo.unused" }}{{ uuidv4 }}{{ end }}`,
		"templates/_a.tpl", `{{ define "demo.kept" }} {{/* empty, so it replaces nothing */}} {{ end }}`,
		"templates/cm.yaml", configMapOf("top",
			"greeting: {{ tpl .Values.greeting . | quote }}",
			`kept: "{{ template "demo.kept" }}{{ block "demo.block" . }} {{ include "demo.inner" `+"`a\n}}`"+` -}} {{ end }}"`,
			"imported: {{ list .Values.exported .Values.dbPorts .Values.dropped | toJson | quote }}",
			`file: {{ .Files.Get "files/motd" | sha256sum }}`,
			"release: {{ toJson .Release | quote }}",
			`cluster: "{{ .Capabilities.KubeVersion }} {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "apps/v1" }}"`,
			`lookup: "{{ lookup "v1" "Secret" "a" "b" | len }}"`,
			`dates: "{{ toDate "2006-01-02" "2020-02-03" | date "Jan 2 15:04" }} {{ htmlDate 86400 }} {{ durationRound "49h" }}"`,
			`complaints: "{{ genPrivateKey "x" }} {{ htpasswd "a:b" "c" }} {{ bcrypt (repeat 73 "x") }} {{ randAlpha 0 }}{{ encryptAES "k" "" }}"`))
	return chartOf(append(append(pairs, subchart("charts/db", "db")...), subchart("charts/cache", "cache")...)...)
}

func umbrellaV2() files {
	return umbrella("Chart.yaml", "apiVersion: v2\nname: demo\nversion: 1.0.0\nkubeVersion: '>=1.30'\n"+dependencies)
}

func TestRenderEqualsHelmTemplate(t *testing.T) {
	v1 := umbrella("Chart.yaml", "apiVersion: v1\nname: demo\nversion: 1.0.0\n", "requirements.yaml", dependencies)
	for _, tc := range []struct {
		reason, values string
		chart          files
		objects        int
	}{
		{"defaults", "", umbrellaV2(), 2},
		{"tags, aliases, globals and null", "{tags: {ha: true}, replica: {size: 3}, cache: {enabled: true}, global: {zone: b}, dropped: null}", umbrellaV2(), 4},
		{"a condition turns a subchart off", "db: {enabled: false}", umbrellaV2(), 1},
		{"a v1 chart", "tags: {ha: true}", v1, 3},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			in := inputOf(t, tc.chart, tc.values)
			before, err := json.Marshal(in)
			require.NoError(t, err)

			out, err := render.Render(t.Context(), in, nil)
			require.NoError(t, err)

			objects := objectsOf(t, manifestOf(out.Files))
			assert.Len(t, objects, tc.objects)
			assert.Equal(t, objectsOf(t, helmTemplate(t, tc.chart, tc.values)), objects)
			assert.Equal(t, "installed rel", out.Notes)
			assert.Len(t, out.Files, tc.objects, "no notes among the files")
			assert.True(t, out.UsedLookup)
			assert.False(t, out.MadeUpValues)
			assert.Nil(t, out.Alternate)
			assert.True(t, out.Held.IsZero())
			for _, file := range out.Chart.Templates {
				assert.NotContains(t, string(file.Data), "skeg")
			}
			after, err := json.Marshal(in)
			require.NoError(t, err)
			assert.Equal(t, before, after, "the input is not changed")
		})
	}
}

func TestCRDs(t *testing.T) {
	for range 10 {
		crds, err := render.CRDs(chartOf(append(subchart("charts/z", "z"), append(subchart("charts/a", "a"), "crds/own.yaml", "")...)...), nil)
		require.NoError(t, err)
		assert.Equal(t, []render.File{
			{Name: "demo/crds/own.yaml", Data: []byte{}},
			{Name: "demo/charts/a/crds/a.yaml", Data: []byte("# a\n")},
			{Name: "demo/charts/z/crds/z.yaml", Data: []byte("# z\n")},
		}, crds)
	}
	crds, err := render.CRDs(umbrellaV2(), valuesOf(t, "db: {enabled: false}"))
	require.NoError(t, err)
	assert.Len(t, crds, 1, "disabled subcharts bring none")
}

func TestDefaultCapabilities(t *testing.T) {
	capabilities, err := render.DefaultCapabilities("1.31.2-gke.1", []string{"example.com/v1/Widget"})
	require.NoError(t, err)
	assert.Equal(t, []string{"v1.31.2-gke.1", "1", "31"}, []string{capabilities.KubeVersion, capabilities.Major, capabilities.Minor})
	assert.Subset(t, capabilities.APIVersions, []string{"v1", "apps/v1", "example.com/v1/Widget"})

	_, err = render.DefaultCapabilities("latest", nil)
	require.ErrorContains(t, err, `"latest"`)
}

func TestBadInput(t *testing.T) {
	const head = "apiVersion: v2\nname: demo\nversion: 1.0.0\n"
	schema := func(text string, more ...string) files { return chartOf(append(more, "values.schema.json", text)...) }
	for _, tc := range []struct {
		reason       string
		chart        files
		values, want string
	}{
		{"library", chartOf("Chart.yaml", head+"type: library"), "", "is a library chart"},
		{"future chart format", chartOf("Chart.yaml", "apiVersion: v3\nname: demo\nversion: 1.0.0"), "", "only v1 and v2"},
		{"missing dependency", chartOf("Chart.yaml", head+"dependencies: [{name: db, version: 1.0.0}]"), "", "missing from charts/: db"},
		{"kubeVersion", chartOf("Chart.yaml", head+"kubeVersion: <1.20"), "", "requires kubeVersion <1.20, which excludes Kubernetes v1.34.0"},
		{"malformed values.yaml", chartOf("values.yaml", "a: b\n c: ["), "", "values.yaml"},
		{"a scalar for a subchart", umbrellaV2(), "db: hunter2", "db holds the values of a subchart"},
		{"pattern", schema(`{"properties":{"a":{"items":{"pattern":"^x"}}}}`), "a: [x, hunter2]", "a.1: must match ^x"},
		{"enum", schema(`{"properties":{"a":{"enum":["x"]}}}`), "a: hunter2", "a: must be one of [x]"},
		{"format", schema(`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"a":{"format":"ipv4"}}}`), "a: hunter2", "a: must have the format ipv4"},
		{"alternatives", schema(`{"properties":{"a":{"anyOf":[{"type":"integer"},{"maxLength":2}]}}}`), "a: hunter2", "a: is string, must be integer; or a: must have at most 2"},
		{"misspelt key", schema(`{"additionalProperties":false}`), "pasword: hunter2", "does not know: pasword"},
		{"subchart's schema", chartOf(append(subchart("charts/db", "db"), "charts/db/values.schema.json", `{"properties":{"size":{"minimum":1}}}`)...), "db: {size: 0}", "db.size: must be at least 1"},
		{"$ref within the chart", schema(`{"$ref":"schemas/a.json"}`, "schemas/a.json", `{"$ref":"../b.json"}`, "b.json", `{"required":["name"]}`), "", "lacks name"},
		{"$ref to a missing file", schema(`{"$ref":"a.json"}`), "", "a.json, which is not in the chart"},
		{"$ref to the parent folder", schema(`{"$ref":"../a.json"}`, "a.json", "{}"), "", "leaves the chart"},
		{"$ref to an absolute path", schema(`{"$ref":"file:///a.json"}`, "a.json", "{}"), "", "leaves the chart"},
		{"$ref to a URL", schema(`{"$ref":"https://schemas.invalid/a.json"}`), "", "leaves the chart"},
		{"malformed schema", schema(`{`), "", "values.schema.json"},
		{"unclosed action", secretChart("a: {{ uuidv4 }}", "b: {{ print"), "", "demo/templates/secret.yaml:"},
		{"unknown function", secretChart("a: {{ uuidv4 }}", "b: {{ nothing }}"), "", "demo/templates/secret.yaml:7"},
		{"column on the first line", chartOf("templates/a.yaml", `{{ uuidv4 }}{{ fail "no" }}`), "", "(demo/templates/a.yaml:1:15): no"},
		{"line within a helper", chartOf("templates/a.yaml", `{{ include "h" . }}`, "templates/_h.tpl", "\n"+`{{- define "h" -}}{{ uuidv4 }}{{ .Values.a.b }}{{ end }}`), "", "demo/templates/_h.tpl:2:40"},
		{"empty range", secretChart("a: {{ randInt 3 3 }}"), "", "must be greater"},
		{"bad address", secretChart(`a: {{ genSelfSignedCert "a" (list "hunter2x") nil 1 }}`), "", "no IP address"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			_, err := render.Render(t.Context(), inputOf(t, tc.chart, tc.values), nil)
			require.ErrorContains(t, err, tc.want)
			assert.NotRegexp(t, `hunter2\b|skeg[EL]`, err.Error())
		})
	}
}

func TestErrorsHoldNoSecret(t *testing.T) {
	chart := secretChart(`a: {{ $a := randAlphaNum 20 }}{{ $a }}`,
		`{{ $b := (lookup "v1" "Secret" "apps" "other").data }}`,
		`{{ if .Values.fail }}{{ fail (printf "<%s %s %s>" $a (b64enc $a) (b64dec $b.key)) }}{{ end }}`)
	r := newRelease(t)
	r.objects = objectsOf(t, secretOf("other", "key: looked-up", "user: secret"))
	in := r.input(chart, "fail: true")

	_, err := render.Render(t.Context(), in, r.lookup)
	require.ErrorContains(t, err, "<(hidden) (hidden) (hidden)>")
	require.ErrorContains(t, err, "demo/templates/secret.yaml:8")

	out := r.apply(chart, "")
	assert.Subset(t, out.Secrets, []string{r.secret("a"), "looked-up", base64.StdEncoding.EncodeToString([]byte("looked-up"))})
}

func TestLookupIsAskedOnceAndCannotBeChanged(t *testing.T) {
	chart := secretChart(`a: {{ randAlpha 12 }}`, `{{ $o := lookup "v1" "ConfigMap" "apps" "c" }}`, `b: {{ $o.data.key }}{{ $_ := set $o.data "key" "changed" }}`)
	r := newRelease(t)
	r.objects = objectsOf(t, configMapOf("c", "key: original"))

	out := r.apply(chart, "")

	assert.Equal(t, []string{"ConfigMap/c", "Secret/s"}, r.lookups, "the second looks for a value that stands")
	assert.Equal(t, "original", r.secret("b"))
	assert.Contains(t, manifestOf(out.Alternate), "b: original")
}

func TestLookupFailure(t *testing.T) {
	denied := errors.New("forbidden")
	failing := func(context.Context, string, string, string, string) (map[string]any, error) { return nil, denied }

	_, err := render.Render(t.Context(), inputOf(t, secretChart(`a: {{ lookup "v1" "Secret" "apps" "x" }}`), ""), failing)
	require.ErrorIs(t, err, denied)
	require.ErrorContains(t, err, "secret.yaml:6")

	out, err := render.Render(t.Context(), inputOf(t, secretChart(`a: {{ uuidv4 }}`), ""), failing)
	require.NoError(t, err, "recovery may fail")
	assert.Equal(t, []string{finding.GeneratedValueNotRecovered}, codes(out.Findings))
	assert.False(t, out.UsedLookup)
}

func TestCancellationDuringRecoveryFailsTheRender(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := render.Render(ctx, inputOf(t, secretChart(`a: {{ uuidv4 }}`), ""), func(context.Context, string, string, string, string) (map[string]any, error) {
		cancel()
		return nil, ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
}

func TestSame(t *testing.T) {
	chart := chartOf(
		"templates/NOTES.txt", "{{ .Values.notes }}",
		"templates/secret.yaml", "# {{ .Values.comment }}\n"+secretOf("s",
			`{{ if .Values.extraCall }}{{ $_ := randAlphaNum 8 }}{{ end }}`,
			`a: x{{ randAlphaNum (.Values.length | default 8 | int) }}`,
			`coin: "{{ randInt 0 2 }}"`,
			`hash: {{ bcrypt (.Values.password | default "a") }}`,
			`at: {{ now | quote }}`,
			`cert: {{ (genSelfSignedCert (.Values.host | default "a") nil nil 1).Cert | quote }}`,
			`widgets: "{{ .Capabilities.APIVersions.Has "example.com/v1" }}"`),
		"templates/web.yaml", deploymentOf("roll: {{ randAlpha 5 | quote }}"))
	installed := newRelease(t)
	installed.apply(chart, "")
	for name, r := range map[string]*release{"held": installed, "not held": newRelease(t)} {
		for _, tc := range []struct {
			values, api string
			want        bool
		}{
			{"", "", true},
			{"{unused: 1, comment: x, notes: y}", "other.com/v1", true},
			{"extraCall: true", "", true},
			{"", "example.com/v1", false},
			{"length: 9", "", false},
			{"password: b", "", false},
			{"host: b", "", false},
			{"replicas: 2", "", false},
		} {
			for range 5 {
				a, b := r.input(chart, ""), r.input(chart, tc.values)
				b.Capabilities.APIVersions, b.Now = append(b.Capabilities.APIVersions, tc.api), b.Now.Add(day)
				same, err := render.Same(t.Context(), a, b, r.lookup)
				require.NoError(t, err)
				require.Equal(t, tc.want, same, "%s: %s %s", name, tc.values, tc.api)
			}
		}
	}
}
