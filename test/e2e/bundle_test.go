package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// bundledYAML declares a release that leaves its namespace open.
func bundledYAML(name string, spec ...string) string {
	return fmt.Sprintf("apiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata: {name: %s}\nspec:\n  %s", name, strings.Join(spec, "\n  "))
}

// pack writes the documents to the folder platform, and makes a bundle file of it.
func (h *harness) pack(file string, documents ...string) result {
	h.t.Helper()
	h.writeFile("platform/all.yaml", joinYAML(documents...))
	return h.skeg("bundle", "-f", "platform", "--out", file).ok()
}

func (h *harness) readFile(name string) string {
	h.t.Helper()
	data, err := os.ReadFile(filepath.Join(h.dir, name))
	require.NoError(h.t, err)
	return string(data)
}

func TestBundleNeedsNoNetwork(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.writeChart("db", "1.2.0", templates(deploymentYAML("db", sandbox.Succeed)+
		`          args: ["--helper=example.com/helper:v2", "--taint=example.com/db:NoSchedule", "--url=https://example.com/db:1"]`)))
	repo.add(h.writeChart("exporter", "1.0.0", templates(strings.Replace(podYAML("exporter", sandbox.Succeed, "helm.sh/hook: test"),
		"app:1", "exporter-{{ .Values.flavour | default `plain` }}:{{ .Values.tag | default 1 }}", 1))))
	web := templates(configMapYAML("web", "size: {{ required `choose a size` .Values.size }}, key: {{ .Values.key | quote }}"))
	web["Chart.yaml"] = "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [{name: exporter, version: 1.x, tags: [metrics], repository: " + repo.URL + "}]}"
	h.pack("platform.json",
		bundledYAML("db", fmt.Sprintf("chart: {repository: %q, name: db, version: ^1.0.0}", strings.Replace(repo.URL, "://", "://reader:hunter2@", 1))),
		bundledYAML("web", localChart(h.writeChart("web", "1.0.0", web)), "dependsOn: [{name: db}]"), `
apiVersion: skeg.dev/v1
kind: Bundle
spec:
  secretInputs: [{name: key, targets: [{release: web, path: key}]}]
  profiles:
    small: {releases: {db: {omit: true}, web: {values: {size: small}, tags: {metrics: false}}}}
    large: {releases: {web: {values: {size: large, exporter: {flavour: large}}}}}
    next: {releases: {web: {values: {exporter: {tag: 2}}}}}`)
	h.skeg("bundle", "-f", "platform", "--out", "again.json", "-n", "elsewhere", "--cache-dir", "cold").ok()
	packed := h.readFile("platform.json")
	assert.Equal(t, packed, h.readFile("again.json"))
	assert.NotContains(t, packed, "hunter2")
	h.skeg("bundle", "-f", "platform", "--out", "platform/all.yaml").fails("is not a bundle file")
	h.skeg("apply", "-f", "platform").fails("this is the source of a bundle")
	require.NoError(t, os.RemoveAll(filepath.Join(h.dir, "web-1.0.0")))
	repo.Close()

	images := func(args ...string) (listed struct{ Images, Unrendered []string }) {
		require.NoError(t, json.Unmarshal([]byte(h.skeg(append([]string{"bundle", "-f", "platform.json", "-o", "json"}, args...)...).ok().stdout), &listed))
		return listed
	}
	all := images()
	assert.Equal(t, []string{"example.com/app:1", "example.com/exporter-large:1", "example.com/exporter-large:2", "example.com/helper:v2"}, all.Images)
	assert.Empty(t, all.Unrendered)
	assert.Empty(t, images("--profile", "small").Images)
	assert.Contains(t, strings.Join(images("--profile", "next").Unrendered, "\n"), "choose a size")

	const secret = "open-sesame-4711"
	h.writeFile("key", secret)
	run := func(command string, more ...string) result {
		t.Helper()
		done := h.skeg(append([]string{command, "-f", "platform.json", "--profile", "large", "--cache-dir", "unused"}, more...)...)
		assert.NotContains(t, done.output(), secret)
		return done
	}
	assert.Contains(t, run("render").ok().stdout, "size: large")
	assert.Contains(t, run("rbac").ok().stdout, "deployments")
	assert.Contains(t, run("plan").ok().stdout, "SecretInputMissing")
	run("apply").fails("a secret input is missing: key")
	run("apply", "--secret-input", "key="+secret).fails("NAME=@FILE")
	run("apply", "--profile", "tiny").fails(`platform.json: unknown profile "tiny"; the bundle has large, next, small`)
	assert.Empty(t, h.writes("skeg", time.Time{}))

	run("apply", "--secret-input", "key=@key").ok()
	assert.Equal(t, secret, field(h.get("ConfigMap", "web"), "data", "key"))
	run("plan", "--secret-input", "key=@key", "--detailed-exitcode").ok()
	h.writeFile("other", "another-secret")
	changed := run("plan", "--secret-input", "key=@other").ok().stdout
	assert.Contains(t, changed, plan.Hidden)
	assert.NotContains(t, changed, "another-secret")
	assert.NotContains(t, changed, base64.StdEncoding.EncodeToString([]byte(secret)))

	assert.Regexp(t, `(?s)/web: uninstalled.*/db: uninstalled`, run("delete").ok().stdout)
	assert.Empty(t, h.list("Secret", ""))
	assert.NoDirExists(t, filepath.Join(h.dir, "unused"))

	h.withStdin(packed[:len(packed)/2]).skeg("plan", "-f", "-").fails("the bundle file is damaged")
	h.withStdin(strings.Replace(packed, `"version": 1,`, `"version": 2,`, 1)).skeg("plan", "-f", "-").fails("made by a newer skeg")
	h.skeg("plan", "-f", "platform.json", "-f", h.writeRelease("other", localChart("x"))).fails("cannot be combined with another bundle")
	h.skeg("plan", "-f", "other.yaml", "--profile", "large").fails("go only with a bundle")
}

func TestBundleUpgrade(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	crd := h.widgetCRDYAML("colour")
	// base stays as it is, fresh is new in later versions, and app gets the further objects.
	pack := func(version string, more ...string) {
		releases := []string{
			bundledYAML("base", localChart(h.writeChart("base", "1.0.0", templates(crd)))),
			bundledYAML("db", localChart(h.writeChart("db", version, templates(configMapYAML("db", "version: v"+version)))), "dependsOn: [{name: base}]"),
			bundledYAML("app", localChart(h.writeChart("app", version, templates(append(more, h.widgetYAML("app", "colour: v"+version))...))),
				"failurePolicy: Rollback", "dependsOn: [{name: db}"+map[bool]string{true: ", {name: fresh}"}[version != "1.0.0"]+"]"),
		}
		if version != "1.0.0" {
			releases = append(releases, bundledYAML("fresh", localChart(h.writeChart("fresh", "1.0.0", templates(configMapYAML("fresh", ""))))))
		}
		h.pack(version+".json", releases...)
	}
	apply := func(version string, more ...string) result {
		return h.skeg(append([]string{"apply", "-f", version + ".json", "--backup-dir", "backups"}, more...)...)
	}
	pack("1.0.0")
	apply("1.0.0").ok()

	// What can be foreseen in the last release stops the first.
	h.apply(configMapYAML("taken", ""))
	pack("2.0.0", configMapYAML("taken", ""))
	since := time.Now()
	apply("2.0.0").fails("OwnershipConflict", "nothing was written")
	assert.Empty(t, h.writes("skeg", since))

	// So does a backup that cannot be written.
	pack("2.0.0", jobYAML("migrate", sandbox.Fail, "helm.sh/hook: post-upgrade"))
	apply("2.0.0", "--backup-dir", "2.0.0.json/below").fails("back up CustomResourceDefinition/" + h.widgetCRD())
	assert.Empty(t, h.writes("skeg", since))

	failed := apply("2.0.0").fails("app: the upgrade failed", "it was rolled back")
	assert.Contains(t, failed.stdout, "back up "+h.widgetCRD()+" and its objects")
	assert.Regexp(t, `(?s)/app: rollback complete.*/db: rollback complete`, failed.stdout)
	for _, row := range []string{"/base +unchanged +1 ", "/db +rolled-back +3 +db 1.0.0", "/app +rolled-back +3 +app 1.0.0", "/fresh +installed +1 ", "Backup: backups/" + h.widgetCRD()} {
		assert.Regexp(t, row, failed.stdout)
	}
	assert.Equal(t, "v1.0.0", field(h.get("ConfigMap", "db"), "data", "version"))
	assert.Equal(t, "v1.0.0", field(h.get(h.widgetCRD(), "app"), "spec", "colour"))

	// The same bundle is not tried again, and so upgrades no dependency in vain.
	apply("2.0.0").fails("RetriesExhausted")
	assert.Len(t, h.statuses("db"), 3)

	pack("2.0.1")
	apply("2.0.1").ok()
	since = time.Now()
	apply("1.0.0").fails("Downgrade", "older than the deployed 2.0.1", "--allow-downgrade")
	assert.Empty(t, h.writes("skeg", since))
	apply("1.0.0", "--allow-downgrade").ok()
	assert.Equal(t, "v1.0.0", field(h.get("ConfigMap", "db"), "data", "version"))
}

func TestOneReleaseOfABundleFindsItsDependency(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.pack("platform.json",
		bundledYAML("db", localChart(h.writeChart("db", "1.0.0", templates(configMapYAML("db", "")))), "releaseName: postgres"),
		bundledYAML("app", localChart(h.writeChart("app", "1.0.0", templates(configMapYAML("app", "")))), "dependsOn: [{name: db}]"))
	h.skeg("apply", "-f", "platform.json", "app").fails("/db is not Ready")
	h.skeg("apply", "-f", "platform.json", "db").ok()
	h.skeg("apply", "-f", "platform.json", "app").ok()
	assert.Equal(t, []string{"deployed"}, h.statuses("app"))
}

func TestASecretInputStaysHiddenOnceAChartDecodesIt(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.writeChart("app", "1.0.0", templates(
		configMapYAML("app", "key: {{ .Values.key | b64dec | quote }}"),
		"{{ if contains `bad` (b64dec .Values.key) }}{{ fail (printf `refused %s` (b64dec .Values.key)) }}{{ end }}"))
	h.pack("platform.json", bundledYAML("app", localChart(chart)),
		"{apiVersion: skeg.dev/v1, kind: Bundle, spec: {secretInputs: [{name: key, base64: true, targets: [{release: app, path: key}]}]}}")
	apply := func(secret string) result {
		h.writeFile("key", secret)
		done := h.skeg("apply", "-f", "platform.json", "--secret-input", "key=@key")
		assert.NotContains(t, done.output(), "sesame")
		return done
	}
	apply("first-sesame").ok()
	assert.Contains(t, apply("second-sesame").ok().stdout, plan.Hidden)
	assert.Equal(t, "second-sesame", field(h.get("ConfigMap", "app"), "data", "key"))
	apply("bad-sesame").fails("refused " + plan.Hidden)
}
