package values_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

func TestGlobalKeysThatASchemaForbids(t *testing.T) {
	strict := func(properties string) string {
		return `{"additionalProperties": false, "properties": {` + properties + `}}`
	}
	top := func(schema string) map[string]string { return map[string]string{"values.schema.json": schema} }
	withSubchart := func(enabled bool) map[string]string {
		return map[string]string{
			"Chart.yaml":                    chartFile("top") + "dependencies: [{name: sub, version: 1.0.0, alias: db, condition: useDB}]",
			"values.yaml":                   fmt.Sprintf("useDB: %v", enabled),
			"charts/sub/Chart.yaml":         chartFile("sub"),
			"charts/sub/values.schema.json": strict(`"global": ` + strict(`"region": {}`)),
		}
	}
	const global = "{global: {cluster: MARKER, region: eu}, size: 1}"
	tests := []struct {
		reason, inline string
		chart          map[string]string
		want, leftOut  string
	}{
		{"no schema", "", nil, global, ""},
		{"a top-level key", "", top(strict(`"size": {}`)), "size: 1", ": global"},
		{"a nested key", "", top(strict(`"global": ` + strict(`"region": {}`))), "global: {region: eu}", ": global.cluster, size"},
		{"an emptied map goes too", "", top(`{"properties": {"global": ` + strict("") + `}}`), "size: 1", ": global.cluster, global.region"},
		{"the release's own keys stay", "{size: 2, mine: 1}", top(strict(`"global": {}`)), "{global: {cluster: MARKER, region: eu}, size: 2, mine: 1}", ": size"},
		{"a wrong value stays, to fail the render", "", top(`{"properties": {"size": {"type": "string"}}}`), global, ""},
		{"unevaluatedProperties", "", top(`{"allOf": [{"properties": {"size": {}}}], "unevaluatedProperties": false}`), "size: 1", ": global"},
		{"propertyNames", "", top(`{"propertyNames": {"enum": ["size"]}}`), "size: 1", ": global"},
		{"the branch that loses least", "", top(`{"anyOf": [{"type": "null"}, ` + strict("") + `, ` + strict(`"size": {}`) + `]}`), "size: 1", ": global"},
		{"a $ref inside the chart", "", map[string]string{"values.schema.json": `{"$ref": "s/a.json"}`, "s/a.json": strict(`"size": {}`)}, "size: 1", ": global"},
		{"a subchart's schema", "", withSubchart(true), "{global: {region: eu}, size: 1}", "chart db forbids these global values, so this release does not get them: global.cluster"},
		{"a disabled subchart has no say", "", withSubchart(false), global, ""},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			layers := scene{global: global, spec: "values: " + tt.inline, chart: tt.chart}.resolve(t)
			for range 2 { // Merging must leave the layers as they were.
				merged, err := layers.Merge()
				require.NoError(t, err)
				assert.Equal(t, parse(t, tt.want), merged.Values)
				if tt.leftOut == "" {
					assert.Empty(t, merged.Findings)
					continue
				}
				require.Len(t, merged.Findings, 1)
				assert.Equal(t, finding.GlobalValueLeftOut, merged.Findings[0].Code)
				assert.True(t, strings.HasSuffix(merged.Findings[0].Message, tt.leftOut), merged.Findings[0].Message)
			}
		})
	}
}

func TestSchemaReferencesOutsideTheChartAreNotFollowed(t *testing.T) {
	const strict = `{"additionalProperties": false}`
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("fetched a schema") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(file, []byte(strict), 0o600))
	for _, ref := range []string{server.URL, "file://" + file} {
		merged := scene{global: "a: 1", chart: map[string]string{"values.schema.json": `{"$ref": "` + ref + `"}`}}.merge(t)
		assert.Equal(t, parse(t, "a: 1"), merged.Values)
	}
}

func TestMisspellings(t *testing.T) {
	chart := map[string]string{
		"Chart.yaml":             chartFile("top") + "dependencies: [{name: sub, version: 1.0.0, alias: cache, condition: cache.enabled}]",
		"values.yaml":            "replicaCount: 1\nimage: {tag: a}\ningress:\n  enabled: false\n  host: a\n  # hosts: []\nenv: {LOG_A: 1, node1: a}\nport: 1\nlabels: {}\nuseDB: false",
		"templates/a.yaml":       "{{ .Values.ports }} {{ .Values.other.enable }}",
		"charts/sub/Chart.yaml":  chartFile("sub"),
		"charts/sub/values.yaml": "auth: {password: ''}\nglobal: {registry: ''}",
	}
	for inline, want := range map[string]string{
		"{replicacount: 2}":             "spec.values: the chart has no value replicacount; did you mean replicaCount?",
		"{replica_counts: 2}":           "did you mean replicaCount?",
		"{imgae: {tag: b}}":             "did you mean image?",
		"{ingress: {enable: true}}":     "did you mean ingress.enabled?",
		"{image.tag: b}":                `no value image\.tag; did you mean image.tag?`,
		"{cahce: {}}":                   "did you mean cache?",
		"{cache: {auth: {pasword: x}}}": "did you mean cache.auth.password?",
		"{global: {registr: x}}":        "did you mean global.registry?",

		"{ports: [], ingress: {hosts: []}, cache: {enabled: false}}":  "",
		"{env: {LOG_B: 1, node2: a}, labels: {a.b/c: d}, unknown: 1}": "",
		"{image: {tag: a, tags: b}}":                                  "",
	} {
		findings := scene{spec: "values: " + inline, chart: chart, global: "replicacount: 1"}.merge(t).Findings
		if want == "" {
			assert.Empty(t, findings, inline)
		} else if assert.Len(t, findings, 1, inline) {
			assert.Equal(t, finding.MisspeltValue, findings[0].Code)
			assert.Contains(t, findings[0].Message, want)
		}
	}
	findings := scene{spec: secretAt("cache.auth.passwrod"), secret: document("MARKER"), chart: chart}.merge(t).Findings
	require.Len(t, findings, 1)
	assert.Equal(t, "secret/s:values.yaml: the chart has no value cache.auth.passwrod; did you mean cache.auth.password?", findings[0].Message)
}

func TestRealCharts(t *testing.T) {
	archives, err := filepath.Glob(filepath.Join(testenv.Shared(t, "charts"), "*.tgz"))
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, name := range archives {
		t.Run(filepath.Base(name), func(t *testing.T) {
			data, err := os.ReadFile(name)
			require.NoError(t, err)
			req := scene{
				spec:   "valuesFrom: [{fileRef: {path: " + strings.TrimSuffix(name, ".tgz") + ".values.yaml}, optional: true}]",
				global: "global: {fleetName: MARKER}",
			}.request(t)
			req.Dir = "."
			req.ChartFiles = func() ([]*archive.BufferedFile, error) { return archive.LoadArchiveFiles(bytes.NewReader(data)) }
			layers, err := values.Resolve(t.Context(), req)
			require.NoError(t, err)
			merged, err := layers.Merge()
			require.NoError(t, err)
			for _, found := range merged.Findings {
				assert.NotEqual(t, finding.MisspeltValue, found.Code, found.Message)
			}
			explanations, err := merged.Explain("", false)
			require.NoError(t, err)
			for _, e := range explanations {
				assert.NotContains(t, fmt.Sprint(e), "MARKER")
				if e.Line == 0 && !strings.HasSuffix(e.Path, "global") {
					t.Errorf("no line explains %+v", e)
				}
			}
		})
	}
}

func explained() scene {
	return scene{
		spec: `
valuesFrom:
  - configMapKeyRef: {name: c}
  - {secretKeyRef: {name: s}, targetPath: "remote[0].password"}
values: {size: 3, probe: {http: null}, remote: [{user: a}]}`,
		secret:    document("MARKER-password"),
		configMap: document("# note\nsize: 2\ndb: {global: {cluster: ignored}}\n"),
		global:    "size: MARKER-size\nglobal:\n  cluster: MARKER-cluster\n",
		chart: map[string]string{
			"Chart.yaml":             chartFile("top") + "dependencies: [{name: sub, version: 1.0.0, alias: db, import-values: [{child: shared, parent: imported}]}]",
			"values.yaml":            "size: 1\nprobe:\n  http: {path: /}\ndb:\n  port: 2\n",
			"charts/sub/Chart.yaml":  chartFile("sub"),
			"charts/sub/values.yaml": "port: 1\nshared: {hosts: [a, b]}\n",
		},
	}
}

func TestExplain(t *testing.T) {
	req := explained().request(t)
	req.File, req.ValueLines = "web.yaml", map[string]int{"size": 11, "probe.http": 13}
	layers, err := values.Resolve(t.Context(), req)
	require.NoError(t, err)
	merged, err := layers.Merge()
	require.NoError(t, err)
	explanations, err := merged.Explain("", false)
	require.NoError(t, err)
	var got strings.Builder
	for _, e := range explanations {
		fmt.Fprintf(&got, "\n%s = %v (removed %v) %s", e.Path, e.Value, e.Removed, e.Place())
		for _, s := range e.Overrides {
			fmt.Fprintf(&got, "\n  over %v %s", s.Value, s.Place())
		}
	}
	assert.Equal(t, `
db.global.cluster = (hidden) (removed false) global secret/g:values.yaml:3
  over ignored configmap/c:values.yaml:3
db.port = 2 (removed false) chart:values.yaml:5
  over 1 chart:charts/sub/values.yaml:1
db.shared.hosts = [a b] (removed false) chart:charts/sub/values.yaml:2
global.cluster = (hidden) (removed false) global secret/g:values.yaml:3
imported.hosts = [a b] (removed false) chart:Chart.yaml
probe = map[] (removed false) spec.values
probe.http = <nil> (removed true) web.yaml:13
  over map[path:/] chart:values.yaml:3
remote[0].password = (hidden) (removed false) secret/s:values.yaml
remote[0].user = a (removed false) spec.values
size = 3 (removed false) web.yaml:11
  over 2 configmap/c:values.yaml:2
  over (hidden) global secret/g:values.yaml:1
  over 1 chart:values.yaml:1`, got.String())

	explanations, err = merged.Explain(".global", true)
	require.NoError(t, err)
	data, err := json.Marshal(explanations)
	require.NoError(t, err)
	assert.JSONEq(t, `[{"path": "global.cluster", "value": "MARKER-cluster", "layer": "Global", "source": "secret/g:values.yaml", "line": 3, "secret": true}]`, string(data))

	_, err = merged.Explain("db.prot", false)
	assert.EqualError(t, err, "there is no value at db.prot; did you mean db.port?")
}

func TestEffectiveHidesSecretsAtEveryDepth(t *testing.T) {
	merged := explained().merge(t)
	remote, err := merged.Effective("remote", false)
	require.NoError(t, err)
	assert.Equal(t, []any{map[string]any{"user": "a", "password": plan.Hidden}}, remote)
	password, err := merged.Effective("remote[0].password", true)
	require.NoError(t, err)
	assert.Equal(t, "MARKER-password", password)

	merged = scene{global: "global: {l: [{k: MARKER}]}", chart: explained().chart}.merge(t)
	for _, path := range []string{"", "db", "global.l", "global.l[0]", "db.global.l[0].k"} {
		value, err := merged.Effective(path, false)
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(value), plan.Hidden, path)
		assert.NotContains(t, fmt.Sprint(value), "MARKER", path)
	}
}

func TestHelmDoesNotSeeSecretsThatItWouldPrint(t *testing.T) {
	var logged bytes.Buffer
	previous := log.Writer()
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(previous) })
	s := scene{spec: fromSecret, secret: document("global: {a: {b: {c: 1}}}\ndb: {global: {a: {b: MARKER}}}"), chart: explained().chart}
	_, err := s.merge(t).Effective("", false)
	require.NoError(t, err)
	assert.Contains(t, logged.String(), "Ignoring non-table value")
	assert.NotContains(t, logged.String(), "MARKER")

	s.secret = document("db: MARKER")
	assert.EqualError(t, failure(t, s.request(t)), "secret/s:values.yaml:1: db holds the values of a subchart, so it must be a map")
}

func TestChanges(t *testing.T) {
	merged := scene{
		spec:   secretAt("l[0].p") + "values: {same: 1, size: 3, wasSecret: open, l: [{u: b}], grown: [1, 2], cleared: null, flat: 1, added: {a: 1}}",
		secret: document("MARKER-new"), global: "nowSecret: MARKER\nsameSecret: MARKER",
	}.merge(t)
	previous := parse(t, `{size: 2, wasSecret: MARKER, l: [{u: a, p: MARKER-old}], grown: [1], flat: {in: MARKER},
		nowSecret: open, sameSecret: MARKER, gone: {open: 1, closed: [MARKER]}}`)
	previous["same"] = json.Number("1")
	previousSecrets := []string{"wasSecret", "flat.in", "gone.closed"}
	assert.Equal(t, []plan.Value{
		{Path: "added.a", After: 1.0, Source: "spec.values"},
		{Path: "cleared", Source: "spec.values"},
		{Path: "flat", Before: plan.Hidden, After: plan.Hidden, Source: "spec.values"},
		{Path: "gone.closed", Before: plan.Hidden},
		{Path: "gone.open", Before: 1.0},
		{Path: "grown", Before: []any{1.0}, After: []any{1.0, 2.0}, Source: "spec.values"},
		{Path: "l[0].p", Before: plan.Hidden, After: plan.Hidden, Source: "secret/s:values.yaml"},
		{Path: "l[0].u", Before: "a", After: "b", Source: "spec.values"},
		{Path: "nowSecret", Before: plan.Hidden, After: plan.Hidden, Source: "global secret/g:values.yaml:1"},
		{Path: "size", Before: 2.0, After: 3.0, Source: "spec.values"},
		{Path: "wasSecret", Before: plan.Hidden, After: plan.Hidden, Source: "spec.values"},
	}, merged.Changes(previous, previousSecrets))
	assert.Empty(t, merged.Changes(merged.Values, nil))
	assert.Equal(t, []string{"MARKER", "MARKER-old"}, values.SecretsAt(previous, append(previousSecrets, "l[0].p", "absent")))
}
