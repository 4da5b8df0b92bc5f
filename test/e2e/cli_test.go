package e2e

import (
	"encoding/json"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// closedAddress returns a loopback address on which nothing listens.
func closedAddress(t *testing.T) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestPlanApplyAndDelete(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	secret := metadataYAML("v1", "Secret", "login", nil) + "stringData: {token: {{ .Values.note }}-s3cret}\n"
	first := h.writeRelease("app", localChart(h.noteChart("1.0.0", secret, configMapYAML("old", ""))))
	h.skeg("plan", "-f", first).ok()
	planned := h.skeg("plan", "-f", first, "--detailed-exitcode").exits(2)
	assert.Contains(t, planned.stdout, "Plan: 3 to create, 0 to update, 0 to delete.")
	assert.NotContains(t, planned.stdout, "\x1b", "no colour without a terminal")
	assert.Empty(t, planned.stderr)
	assert.Empty(t, h.writes("skeg", time.Time{}))

	applied := h.skeg("apply", "-f", first).ok()
	assert.Contains(t, applied.stderr, "created   ConfigMap/"+h.namespace+"/app")
	assert.Contains(t, applied.stdout, "revision 1 is deployed")
	since := time.Now()
	h.skeg("plan", "-f", first, "--detailed-exitcode").ok()
	assert.Contains(t, h.skeg("apply", "-f", first).ok().stdout, "No changes.")
	assert.Empty(t, h.writes("skeg", since))

	second := h.releaseYAML("app", localChart(h.noteChart("2.0.0", secret, configMapYAML("new", ""))), "values: {note: two}")
	upgrade := h.withStdin(second).plan("-f", "-").Releases[0]
	assert.Equal(t, plan.ActionUpgrade, upgrade.Action)
	assert.Equal(t, []string{"update Secret/login", "create ConfigMap/new", "update ConfigMap/app", "delete ConfigMap/old"}, changesOf(upgrade))
	assert.Equal(t, map[string]plan.Field{
		"ConfigMap/app .data.note": {Path: ".data.note", Before: "one", After: "two"},
		"Secret/login .data.token": {Path: ".data.token", Before: plan.Hidden, After: plan.Hidden},
	}, changedFields(upgrade))
	var printed plan.Plan
	require.NoError(t, json.Unmarshal([]byte(h.withStdin(second).skeg("apply", "-f", "-", "-o", "json").ok().stdout), &printed))
	assert.Equal(t, upgrade, printed.Releases[0])

	assert.Regexp(t, `(?s)1 .* superseded +app +1\.0\.0 .*2 .* deployed +app +2\.0\.0 +Upgrade complete`, h.skeg("history", "app").ok().stdout)
	assert.Contains(t, h.skeg("status", "app").ok().stdout, "revision 2 is deployed")
	require.NoError(t, os.RemoveAll(h.dir+"/app-1.0.0"))
	assert.Contains(t, h.skeg("delete", "-f", first).ok().stdout, "3 to delete", "deleting needs no chart")
	assert.Empty(t, h.list("Secret", ""))
	assert.Contains(t, h.skeg("delete", "app").ok().stdout, "not installed")
	h.skeg("history", "app").fails("no revisions")
}

func TestApplyExpectsTheReviewedPlan(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", passwordSecretYAML("drawn", "password"),
		metadataYAML("v1", "Secret", "given", nil)+"stringData: {token: {{ .Values.token | default 1 | quote }} }\n",
		jobYAML("run-{{ randAlpha 5 | lower }}", sandbox.Succeed, hook("post-install", "hook-succeeded")...)))
	file := h.writeRelease("app", chart)
	digest := h.plan("-f", file).Digest
	assert.Equal(t, digest, h.plan("-f", file).Digest, "values still to be generated are outside the digest")
	h.skeg("apply", "-f", file, "--expect", "").fails("--expect is empty")
	h.skeg("apply", "-f", h.writeRelease("app", chart, "values: {note: other}"), "--expect", digest).fails("not the expected")
	assert.Empty(t, h.writes("skeg", time.Time{}))
	h.skeg("apply", "-f", h.writeRelease("app", chart), "--expect", digest).ok()

	digest = h.plan("-f", h.writeRelease("app", chart, "values: {token: reviewed}")).Digest
	h.skeg("apply", "-f", h.writeRelease("app", chart, "values: {token: swapped}"), "--expect", digest).fails("not the expected")
	file = h.writeRelease("app", chart, "values: {token: reviewed}")
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: edited}")
	h.skeg("apply", "-f", file, "--expect", digest).fails("not the expected")
	h.editAs("kubectl-edit", "ConfigMap", "app", "data: {note: one}")
	h.skeg("apply", "-f", file, "--expect", digest).ok()
}

func TestBadInputWritesNothing(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	good := h.noteChart("1.0.0")
	repo.add(good)
	chartOf := func(version string, content files) string { return localChart(h.writeChart("bad", version, content)) }
	for _, row := range []struct {
		why, text string
		want      []string
	}{
		{"malformed YAML", h.releaseYAML("app", localChart(good), "values: {a: [}"), []string{"bad.yaml:8"}},
		{"a misspelt field", h.releaseYAML("app", localChart(good), "timeuot: 1m"), []string{"bad.yaml:8", "timeuot", "timeout"}},
		{"a wrong choice", h.releaseYAML("app", localChart(good), "wait: Yes please"), []string{"bad.yaml:8", "Ready"}},
		{"a code that cannot be allowed", h.releaseYAML("app", localChart(good), "preflight: {allow: [OwnershipConflict]}"), []string{"bad.yaml:1", "spec.preflight.allow[0]"}},
		{"an unknown chart", h.releaseYAML("app", repo.chart("apq", "")), []string{"bad.yaml:1", "apq", "app"}},
		{"an unknown version", h.releaseYAML("app", repo.chart("app", "2.x")), []string{"2.x", "1.0.0"}},
		{"a dead repository", h.releaseYAML("app", "chart: {name: app, repository: 'http://"+closedAddress(t)+"'}"), []string{"refused"}},
		{"a broken archive", h.releaseYAML("app", localChart(h.writeFile("broken.tgz", "not gzip"))), []string{"broken.tgz"}},
		{"a broken template", h.releaseYAML("app", chartOf("1.0.0", files{"templates/a.yaml": "\n\n{{ if }}"})), []string{"templates/a.yaml:3"}},
		{"a template that prints bad YAML", h.releaseYAML("app", chartOf("2.0.0", files{"templates/a.yaml": "kind: A\nb: [\n"})), []string{"templates/a.yaml", "line 2"}},
		{"an object with no kind", h.releaseYAML("app", chartOf("3.0.0", files{"templates/a.yaml": "metadata: {name: a}"})), []string{"templates/a.yaml", "kind"}},
		{"an unknown field in an object", h.releaseYAML("app", chartOf("4.0.0", templates(configMapYAML("a", ""), configMapYAML("b", "")+"dtaa: {}"))), []string{"InvalidObject", "dtaa"}},
		{
			"the same in a namespace still to come",
			h.releaseYAML("app", chartOf("5.0.0", templates(configMapYAML("b", "")+"dtaa: {}")), "createNamespace: true", "targetNamespace: "+h.uniqueName()), []string{"InvalidObject", "dtaa"},
		},
		{"a good release beside a bad one", h.releaseYAML("good", localChart(good)) + "---\n" + h.releaseYAML("app", repo.chart("app", "2.x")), []string{"bad.yaml:9"}},
		{"one release declared twice", h.releaseYAML("a", localChart(good), "releaseName: b") + "---\n" + h.releaseYAML("b", localChart(good)), []string{"the same release"}},
		{"no release", configMapYAML("a", ""), []string{"no HelmRelease"}},
	} {
		h.writeFile("bad.yaml", row.text)
		run := h.skeg("apply", "-f", "bad.yaml").fails()
		for _, text := range row.want {
			assert.Contains(t, run.output(), text, row.why)
		}
		assert.Equal(t, 1, strings.Count(run.stderr, "error:"), "%s: %s", row.why, run)
	}
	assert.Empty(t, h.writes("skeg", time.Time{}))

	dead := h.writeFile("dead", "{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: 'http://"+closedAddress(t)+"'}}]}")
	file := h.writeRelease("app", localChart(good))
	for _, command := range []string{"plan", "apply", "delete", "status", "history"} {
		assert.Equal(t, 1, strings.Count(h.skeg(command, "-f", file, "--kubeconfig", dead).fails("cannot reach the cluster").stderr, "\n"), command)
	}
	h.skeg("plan", "-f", file, "--context", "nowhere").fails("nowhere")
	h.skeg("plan", "-f", file, "-o", "xml").fails("text, json, markdown")
	h.skeg("apply", "-f", file, "--as", "nobody", "--no-global-values").fails("secrets")
}

func TestRenderNeedsNoCluster(t *testing.T) {
	t.Parallel()
	h := newHarness(t).withEnv("KUBECONFIG=/nonexistent")
	plain := h.noteChart("1.0.0", configMapYAML("seen", `version: {{ .Capabilities.KubeVersion }}, extra: "{{ .Capabilities.APIVersions.Has "example.com/v1" }}"`),
		jobYAML("migrate", sandbox.Succeed, hook("pre-install", "")...))
	flags := []string{"--kube-version", "1.30.2", "--api-versions", "example.com/v1"}
	rendered := h.skeg(append([]string{"render", "-f", h.writeRelease("app", localChart(plain))}, flags...)...).ok()
	assert.Contains(t, rendered.stdout, `version: v1.30.2, extra: "true"`)
	assert.Equal(t, strings.Fields(h.helm(append([]string{"template", "app", plain}, flags...)...).ok().stdout), strings.Fields(rendered.stdout))
	assert.Empty(t, rendered.stderr)

	unsure := h.noteChart("2.0.0", passwordSecretYAML("app", "password"), `{{ $_ := lookup "v1" "Secret" "a" "b" }}`)
	warnings := h.skeg("render", "-f", h.writeRelease("app", localChart(unsure))).ok().stderr
	assert.Contains(t, warnings, "LookupEmpty")
	assert.Contains(t, warnings, "GeneratedValueNotHeld")
	assert.Contains(t, h.skeg("version").ok().stdout, "Helm v4.")
	assert.Contains(t, h.skeg("completion", "bash").ok().stdout, "__skeg")
}

func TestPlanSeesTheRealCluster(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(configMapYAML("outside", "colour: red"))
	content := templates(configMapYAML("seen", `colour: {{ (lookup "v1" "ConfigMap" .Release.Namespace "outside").data.colour }}, `+
		`version: {{ .Capabilities.KubeVersion }}, own: "{{ .Capabilities.APIVersions.Has "`+h.widgetGroup()+`/v1/Widget" }}", `+
		`widgets: "{{ len (lookup "`+h.widgetGroup()+`/v1" "Widget" .Release.Namespace "none") }}"`))
	content["crds/widget.yaml"], content["templates/NOTES.txt"] = h.widgetCRDYAML("size"), "Welcome to {{ .Release.Name }}"
	file := h.writeRelease("app", localChart(h.writeChart("app", "1.0.0", content)))
	assert.Contains(t, h.skeg("apply", "-f", file).ok().stdout, "Welcome to app")
	version, err := h.client.Discovery().ServerVersion()
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"colour": "red", "version": version.GitVersion, "own": "true", "widgets": "0"}, h.get("ConfigMap", "seen").Object["data"])

	h.patch("ConfigMap", "outside", "data: {colour: blue}")
	assert.Equal(t, plan.ActionNone, h.planRelease(file).Action, "a lookup alone makes no revision")
}

func TestNewAPIMakesARevisionOnlyIfTheOutputChanges(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	served := `.Capabilities.APIVersions.Has "` + h.widgetGroup() + `/v1"`
	h.applyRelease("uses", h.servedChart(h.noteChart("1.0.0", "{{ if "+served+" }}\n"+h.widgetYAML("one", "size: s")+"{{ end }}")), "interval: 1h")
	h.applyRelease("ignores", h.servedChart(h.noteChart("2.0.0", passwordSecretYAML("ignores", "password"), "{{ $_ := "+served+" }}")), "interval: 1s")
	h.waitForReady("uses", 1)
	h.waitForReady("ignores", 1)

	// This chart would drop its CRD on seeing it, and then bring it again.
	h.applyRelease("brings", h.servedChart(h.noteChart("3.0.0", "{{ if not ("+served+") }}\n"+h.widgetCRDYAML("size")+"{{ end }}")), "interval: 1s")
	h.waitForReady("uses", 2)
	h.get(h.widgetCRD(), "one")
	for _, name := range []string{"ignores", "brings"} {
		h.waitForPasses(name, 2)
		assert.Len(t, h.records(name), 1, name)
	}
}

func TestInstallCRDsOnly(t *testing.T) {
	t.Parallel()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	h.startOperator().wait().fails("skeg install --crds-only")
	file := h.writeRelease("app", localChart(h.noteChart("1.0.0")))
	h.skeg("apply", "-f", file).ok()
	assert.Contains(t, h.skeg("status", "-A").ok().stdout, "app", "the CLI needs no CRD")

	h.skeg("install").fails("--crds-only")
	assert.Contains(t, h.skeg("install", "--crds-only").ok().stdout, "created")
	assert.Contains(t, h.skeg("install", "--crds-only").ok().stdout, "up to date")
	assert.Equal(t, "shr", field(h.get("CustomResourceDefinition", shr), "spec", "names", "shortNames", "0"))

	// The operator takes over from the CLI with no revision, and from then on the release is its own.
	h.startOperator()
	h.applyRelease("app", h.servedChart(h.dir+"/app-1.0.0"))
	h.waitForReady("app", 1)
	h.skeg("delete", "-f", file).fails("an operator manages")
}
