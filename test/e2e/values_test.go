package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/plan"
)

// echoChart writes all of its values, as JSON, to a ConfigMap named after the release.
func echoChart(defaults string) files {
	return files{
		"values.yaml":         defaults,
		"templates/echo.yaml": configMapYAML("{{ .Release.Name }}", "values: {{ toJson .Values | quote }}"),
	}
}

// echoed returns the values that a release of echoChart has deployed, by dotted path.
func (h *harness) echoed(name string) map[string]string {
	h.t.Helper()
	var values map[string]any
	require.NoError(h.t, json.Unmarshal([]byte(field(h.get("ConfigMap", name), "data", "values")), &values))
	return flatten(values)
}

// setTo gives each of the one-letter keys the same value, one to a line.
func setTo(value, keys string) string {
	var text strings.Builder
	for _, key := range keys {
		fmt.Fprintf(&text, "%c: %s\n", key, value)
	}
	return text.String()
}

// withGlobals is an operator with two sources of global values, which live apart from the releases.
type withGlobals struct {
	*harness

	home     *harness
	operator *process
	repo     repository
}

func startWithGlobals(t *testing.T) withGlobals {
	t.Helper()
	h := newHarness(t)
	g := withGlobals{harness: h, home: h.in(h.newNamespace()), repo: h.newRepository()}
	h.apply(g.home.documentYAML("ConfigMap", "defaults", setTo("defaults", "bcdefgh")))
	h.apply(g.clusterYAML(setTo("cluster-one", "cdefgh")))
	chart := echoChart(setTo("chart", "abcdefgh"))
	chart["prod.yaml"] = setTo("prod", "fgh")
	g.repo.add(h.writeChart("echo", "1.0.0", chart))
	g.operator = h.startOperator("--operator-namespace", g.home.namespace, "--charts-sync-interval", "1h",
		"--global-values", "configmap/defaults", "--global-values", "secret/cluster:prod.yaml", "--log-release-diffs", "--log-format", "json")
	g.home.waitForObject("ConfigMap", "skeg-settings", nil)
	return g
}

func (g withGlobals) clusterYAML(values string) string {
	return g.home.entriesYAML("Secret", "cluster", map[string][]byte{"prod.yaml": []byte(values)})
}

// at adds the flag that leads the CLI to this operator's settings.
func (g withGlobals) at(args ...string) []string {
	return append(args, "--operator-namespace", g.home.namespace)
}

func TestValueLayers(t *testing.T) {
	t.Parallel()
	g := startWithGlobals(t)
	g.apply(joinYAML(
		g.documentYAML("ConfigMap", "common", setTo("common", "defgh")),
		g.documentYAML("Secret", "private", setTo("private-text", "efgh")),
		g.entriesYAML("Secret", "single", map[string][]byte{"h": []byte("single-text")}),
	))
	g.applyRelease("web", g.repo.chart("echo", "1.0.0"), "values: {g: inline, h: inline}", `valuesFrom:
  - {secretKeyRef: {name: single, key: h}, targetPath: h}
  - configMapKeyRef: {name: common}
  - secretKeyRef: {name: private}
  - {secretKeyRef: {name: later}, optional: true}
  - chartFileRef: {path: prod.yaml}`)

	release := g.waitForReady("web", 1)
	assert.Equal(t, map[string]string{
		"a": "chart", "b": "defaults", "c": "cluster-one", "d": "common", "e": "private-text", "f": "prod", "g": "inline", "h": "single-text",
	}, g.echoed("web"))
	assert.Equal(t, []skegv1.ValuesSource{
		{Layer: "Chart", Source: "chart:values.yaml"},
		{Layer: "Global", Source: "configmap/defaults:values.yaml"},
		{Layer: "Global", Source: "secret/cluster:prod.yaml"},
		{Layer: "ValuesFrom", Source: "configmap/common:values.yaml"},
		{Layer: "ValuesFrom", Source: "secret/private:values.yaml"},
		{Layer: "ValuesFrom", Source: "secret/later:values.yaml", Absent: true},
		{Layer: "ValuesFrom", Source: "chart:prod.yaml"},
		{Layer: "Inline", Source: "spec.values"},
		{Layer: "TargetPath", Source: "secret/single:h", TargetPath: "h"},
	}, release.Status.ValuesSources)

	assert.Equal(t, "a: chart\nb: defaults\nc: (hidden)\nd: common\ne: (hidden)\nf: prod\ng: inline\nh: (hidden)\n", g.skeg(g.at("values", "web")...).ok().stdout)
	assert.Equal(t, `d: "common"
    set by configmap/common:values.yaml:1
    overrides (hidden) from global secret/cluster:prod.yaml:2
    overrides "defaults" from global configmap/defaults:values.yaml:3
    overrides "chart" from chart:values.yaml:4
`, g.skeg(g.at("values", "web", "--explain", "--path", "d")...).ok().stdout)
	assert.Contains(t, g.skeg(g.at("values", "web", "--explain", "--show-secrets")...).ok().stdout, "h: \"single-text\"\n    set by secret/single:h\n")

	// What the CLI foresees for an edit is what the operator then does.
	assert.Equal(t, plan.ActionNone, g.plan(g.at("web")...).Releases[0].Action)
	edit := g.home.documentYAML("ConfigMap", "defaults", "# edited\n"+setTo("edited", "bc"))
	file := g.writeFile("new-globals.yaml", edit)
	assert.Equal(t, []plan.Value{{Path: "b", Before: "defaults", After: "edited", Source: "global configmap/defaults:values.yaml:2"}},
		g.plan(g.at("web", "-f", file)...).Releases[0].Values)
	foreseen := g.skeg(g.at("plan", "web", "-f", file)...).ok()
	assert.Empty(t, foreseen.stderr)
	misplaced := g.writeFile("misplaced.yaml", g.documentYAML("ConfigMap", "defaults", "b: edited"))
	assert.Contains(t, g.skeg(g.at("plan", "web", "-f", misplaced)...).ok().stderr, "UnreadInput ConfigMap/"+g.namespace+"/defaults")
	g.apply(edit)
	g.waitForReady("web", 2)
	logged := loggedPlans(t, g.operator)
	require.Len(t, logged, 2)
	assert.Contains(t, logged[1], "global configmap/defaults:values.yaml:2")
	assert.Contains(t, foreseen.stdout, logged[1])
}

// loggedPlans returns the plans in the log of an operator with --log-release-diffs and --log-format json.
func loggedPlans(t *testing.T, operator *process) []string {
	t.Helper()
	var plans []string
	for line := range strings.Lines(operator.output()) {
		var entry struct{ Diff string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		if entry.Diff != "" {
			plans = append(plans, entry.Diff)
		}
	}
	return plans
}

func TestGlobalValues(t *testing.T) {
	t.Parallel()
	g := startWithGlobals(t)
	strict := echoChart("b: chart\n")
	strict["values.schema.json"] = `{"properties": {"b": {"type": "string"}}, "additionalProperties": false}`
	g.repo.add(g.writeChart("strict", "1.0.0", strict))
	g.repo.add(g.writeChart("deaf", "1.0.0", templates(configMapYAML("deaf", "b: {{ .Values.b }}"))))
	g.applyRelease("web", g.repo.chart("echo", "1.0.0"))
	g.applyRelease("apart", g.repo.chart("echo", "1.0.0"), "globalValues: Ignore")
	g.applyRelease("strict", g.repo.chart("strict", "1.0.0"))
	g.applyRelease("deaf", g.repo.chart("deaf", "1.0.0"))
	g.waitForReady("web", 1)
	g.waitForReady("deaf", 1)
	assert.Len(t, g.waitForReady("apart", 1).Status.ValuesSources, 1)
	assert.Equal(t, "chart", g.echoed("apart")["c"])
	assert.Contains(t, reportedCodes(g.waitForReady("strict", 1))["GlobalValueLeftOut"], "c, d, e, f, g, h")
	assert.Equal(t, map[string]string{"b": "defaults"}, g.echoed("strict"))

	g.apply(g.clusterYAML(setTo("cluster-two", "cdefgh")))
	g.waitForReady("web", 2)
	assert.Equal(t, "cluster-two", g.echoed("web")["c"])

	g.home.remove("Secret", "cluster")
	g.waitForCause("web", skegv1.ConditionReady, skegv1.ReasonValuesFailed, "global values: secret/cluster not found in namespace "+g.home.namespace)
	g.applyRelease("web", g.repo.chart("echo", "1.0.0"), "values: {a: waiting}")
	g.applyRelease("apart", g.repo.chart("echo", "1.0.0"), "globalValues: Ignore", "values: {a: free}")
	g.waitForReady("apart", 2)
	g.apply(g.clusterYAML("c: fine\n\td: tabbed\n"))
	assert.Contains(t, g.waitForCause("web", skegv1.ConditionReady, skegv1.ReasonValuesFailed, "global values: secret/cluster:prod.yaml:2"), "tab")
	g.skeg(g.at("plan", "web")...).fails("global values: secret/cluster:prod.yaml:2")
	assert.Len(t, g.records("web"), 2)

	g.apply(g.clusterYAML(setTo("cluster-two", "cdefgh")))
	g.waitForReady("web", 3)
	assert.Subset(t, g.echoed("web"), map[string]string{"a": "waiting", "c": "cluster-two"})
	g.lookAfresh("strict", "deaf")
	assert.Len(t, g.records("strict"), 1, "the edits were to keys that it does not get")
	assert.Len(t, g.records("deaf"), 1, "the edits were to keys that it does not use")

	planWithoutRights(g)
}

func planWithoutRights(g withGlobals) {
	user := "developer-" + g.id
	grant := func(in *harness, rule string) {
		in.apply(joinYAML(
			metadataYAML("rbac.authorization.k8s.io/v1", "Role", user, nil)+"rules: ["+rule+"]",
			metadataYAML("rbac.authorization.k8s.io/v1", "RoleBinding", user, nil)+
				"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "+user+"}\nsubjects: [{kind: User, name: "+user+"}]",
		))
	}
	grant(g.harness, "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}")
	developer, file := g.as(user), g.writeRelease("new", g.repo.chart("echo", "1.0.0"))
	developer.skeg(g.at("plan", "-f", file)...).fails("skeg-settings", "forbidden", "--no-global-values")
	grant(g.home, "{apiGroups: [''], resources: [configmaps], verbs: [get]}")
	g.waitFor("the right to read the settings", func() bool {
		return strings.Contains(developer.skeg(g.at("plan", "-f", file)...).fails("forbidden", "--no-global-values").stderr, "secret/cluster")
	})
	assert.Equal(g.t, "chart\n", developer.skeg(g.at("values", "-f", file, "--path", "c", "--no-global-values")...).ok().stdout)
	developer.skeg(g.at("plan", "-f", file, "--no-global-values")...).ok()
	developer.skeg(g.at("plan", "apart")...).ok()
}

func TestValuesFrom(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.writeChart("echo", "1.0.0", echoChart("replicaCount: 1\nremote: [{host: one}, {host: two}]\n")))
	repo.add(h.writeChart("bytes", "1.0.0", templates(
		metadataYAML("v1", "Secret", "{{ .Release.Name }}", nil)+"data: {store: {{ .Values.store | b64enc }} }")))
	h.startOperator("--charts-sync-interval", "1h")
	echo := repo.chart("echo", "1.0.0")

	h.alongside("edits land by watch", func(h *harness) { editsLandByWatch(h, echo) })
	h.alongside("targetPath delivers bytes", func(h *harness) { targetPathDeliversBytes(h, echo) })
	h.alongside("SOPS in the operator", func(h *harness) { operatorDecrypts(h, repo.chart("bytes", "1.0.0")) })
	h.alongside("surprises are reported", func(h *harness) {
		h.apply(h.documentYAML("ConfigMap", "quirks", "country: no\nsize: 1000000\ntwice: 1\ntwice: 2\n"))
		h.applyRelease("odd", echo, "valuesFrom: [{configMapKeyRef: {name: quirks}}]", "values: {replicaCuont: 2}")
		found := reportedCodes(h.waitForReady("odd", 1))
		assert.Contains(h.t, found["YAMLBoolean"], "configmap/quirks:values.yaml:1")
		assert.Contains(h.t, found["YAMLNumber"], "1e+06")
		assert.Contains(h.t, found["YAMLDuplicateKey"], "twice")
		assert.Contains(h.t, found["MisspeltValue"], "did you mean replicaCount?")
		assert.Contains(h.t, h.skeg("plan", "odd", "--force").ok().stdout, "did you mean replicaCount?")
	})
	h.alongside("the operator reads no file of its own", func(h *harness) {
		file := h.writeFile("values.yaml", "a: b\n")
		h.applyRelease("file", echo, fmt.Sprintf("valuesFrom: [{fileRef: {path: %q}, optional: true}]", file))
		h.waitForCause("file", skegv1.ConditionReady, skegv1.ReasonInvalidSpec, "fileRef")
	})
}

func editsLandByWatch(h *harness, chart string) {
	h.applyRelease("watched", chart, "valuesFrom: [{secretKeyRef: {name: needed}}, {configMapKeyRef: {name: spare}, optional: true}]")
	h.waitForCause("watched", skegv1.ConditionReady, skegv1.ReasonValuesFailed, "spec.valuesFrom[0]: secret/needed not found")
	for revision, step := range []struct{ kind, name, value string }{
		{"Secret", "needed", "created"}, {"Secret", "needed", "edited"}, {"ConfigMap", "spare", "appeared"}, {"ConfigMap", "spare", "changed"},
	} {
		h.apply(h.documentYAML(step.kind, step.name, "word: "+step.value))
		h.waitForReady("watched", revision+1)
		assert.Equal(h.t, step.value, h.echoed("watched")["word"])
	}
	h.apply(h.documentYAML("ConfigMap", "spare", "# Only the layout differs.\n{word: 'changed'}"))
	h.lookAfresh("watched")
	h.apply(h.documentYAML("ConfigMap", "spare", "word: [unclosed"))
	h.waitForCause("watched", skegv1.ConditionReady, skegv1.ReasonValuesFailed, "spec.valuesFrom[1]: configmap/spare:values.yaml")
	assert.Len(h.t, h.records("watched"), 4, "neither a new layout nor a broken optional source makes a revision")
	h.remove("ConfigMap", "spare")
	h.waitForReady("watched", 5)
	assert.Equal(h.t, "edited", h.echoed("watched")["word"])
}

func targetPathDeliversBytes(h *harness, chart string) {
	const awkward = " a,b={c}[0]\\ \"d\" 'e' #f: é\r\n\tnull\n"
	h.apply(h.entriesYAML("Secret", "raw", map[string][]byte{"awkward": []byte(awkward), "digits": []byte("007"), "empty": {}}))
	h.applyRelease("raw", chart, `valuesFrom:
  - {secretKeyRef: {name: raw, key: awkward}, targetPath: 'remote[1].password'}
  - {secretKeyRef: {name: raw, key: digits}, targetPath: 'conf.app\.yml'}
  - {secretKeyRef: {name: raw, key: empty}, targetPath: blank}`)
	h.waitForReady("raw", 1)
	want, err := json.Marshal(map[string]any{
		"replicaCount": 1, "blank": "", "conf": map[string]string{"app.yml": "007"},
		"remote": []map[string]string{{"host": "one"}, {"host": "two", "password": awkward}},
	})
	require.NoError(h.t, err)
	assert.JSONEq(h.t, string(want), field(h.get("ConfigMap", "raw"), "data", "values"))
}

func operatorDecrypts(h *harness, chart string) {
	keys := func(file string) string {
		return h.entriesYAML("Secret", "age-keys", map[string][]byte{"keys.txt": []byte(h.sopsFixture(file))})
	}
	h.apply(h.documentYAML("ConfigMap", "sealed", h.sopsFixture("values.sops.yaml")))
	h.apply(h.documentYAML("Secret", "sealed-bytes", h.sopsFixture("bytes.sops")))
	from := "valuesFrom: [{configMapKeyRef: {name: sealed}, optional: true}, {secretKeyRef: {name: sealed-bytes}, targetPath: store}]"
	h.applyRelease("sealed", chart, from)
	h.waitForCause("sealed", skegv1.ConditionReady, skegv1.ReasonValuesFailed, "encrypted with SOPS")
	h.apply(keys("other-key.txt"))
	h.applyRelease("sealed", chart, from, "decryption: {secretRef: {name: age-keys}}")
	h.waitForCause("sealed", skegv1.ConditionReady, skegv1.ReasonValuesFailed, "encrypted with SOPS for age1")
	assert.Empty(h.t, h.records("sealed"))

	h.apply(keys("key.txt"))
	h.waitForReady("sealed", 1)
	assert.Equal(h.t, "MARKER\x00\xff,a=b\r\n", h.secretValue("sealed", "store"))
	assert.Equal(h.t, "MARKER-password", flatten(h.records("sealed")[0].Values)["auth.password"])
	assert.Equal(h.t, plan.ActionNone, h.plan("sealed").Releases[0].Action, "the CLI uses spec.decryption too")
}

func TestValuesFromFiles(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.writeFile("releases/secrets.sops.yaml", h.sopsFixture("values.sops.yaml"))
	h.writeFile("releases/windows.txt", "\ufeffword: saved\r\n")
	chart := h.writeChart("echo", "1.0.0", echoChart("image: {tag: old}\n"))
	h.writeFile("releases/web.yaml", h.releaseYAML("web", localChart(chart), "values:\n  image:\n    tag: new",
		"valuesFrom: [{fileRef: {path: secrets.sops.yaml}}, {fileRef: {path: windows.txt}}, {secretKeyRef: {name: db, key: password}, targetPath: db}]"))
	h.writeFile("releases/db.yaml", metadataYAML("v1", "Secret", "db", nil)+"data: {password: "+base64.StdEncoding.EncodeToString([]byte("unmerged"))+"}\n")

	h.skeg("apply", "-f", "releases").fails("releases/web.yaml:1", "secrets.sops.yaml", "encrypted with SOPS")
	keyed := h.withEnv("SOPS_AGE_KEY_FILE=" + h.writeFile("keys.txt", h.sopsFixture("key.txt")))
	keyed.skeg("apply", "-f", "releases").ok()
	assert.Subset(t, h.echoed("web"), map[string]string{"auth.password": "MARKER-password", "word": "saved", "db": "unmerged", "image.tag": "new"})

	keyed.skeg("render", "-f", "releases/web.yaml").fails("secret/db", "no cluster is read", "-f")

	explained := keyed.skeg("values", "-f", "releases", "--explain").ok().stdout
	assert.Contains(t, explained, "image.tag: \"new\"\n    set by releases/web.yaml:10\n    overrides \"old\" from chart:values.yaml:1\n")
	assert.Contains(t, explained, "auth.password: (hidden)\n    set by releases/secrets.sops.yaml:")
	assert.NotContains(t, explained, "MARKER")
}
