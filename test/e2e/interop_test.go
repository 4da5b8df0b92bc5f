package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// interopChart has fields of several shapes that exist only while the value extra is set.
func (h *harness) interopChart(version, values string) rollout {
	h.t.Helper()
	const ifExtra, end = "{{- if .Values.extra }}\n", "{{- end }}\n"
	content := templates(
		metadataYAML("v1", "ConfigMap", "settings", nil)+ifExtra+"  labels: {extra: label}\n"+end+
			"data:\n  version: {{ .Chart.Version }}\n"+ifExtra+"  extra: key\n"+end,
		deploymentYAML("web", sandbox.Succeed)+"          env:\n            - {name: ALWAYS, value: here}\n"+
			ifExtra+"            - {name: EXTRA, value: item}\n          workingDir: /extra\n"+end,
		passwordYAML,
		configMapYAML("goodbye", "version: {{ .Chart.Version }}", hook("pre-delete", "")...),
	)
	content["templates/NOTES.txt"] = "Welcome to {{ .Chart.Version }}.\n"
	content["values.yaml"] = "extra: false\n"
	return rollout{chart: h.writeChart("app", version, content), values: values}
}

// assertInteropState checks the live version, and that the extra fields are all there or all gone.
func (h *harness) assertInteropState(version string, extra bool) {
	h.t.Helper()
	settings, web := h.get("ConfigMap", "settings"), h.get("Deployment", "web")
	const container = "spec.template.spec.containers.0"
	want := []string{version, "ALWAYS", "", "", "", ""}
	if extra {
		want = []string{version, "ALWAYS", "label", "key", "EXTRA", "/extra"}
	}
	assert.Equal(h.t, want, []string{
		field(settings, "data.version"), field(web, container, "env.0.name"),
		field(settings, "metadata.labels.extra"), field(settings, "data.extra"),
		field(web, container, "env.1.name"), field(web, container, "workingDir"),
	})
}

func (h *harness) interopUIDs() []string {
	h.t.Helper()
	return []string{h.uid("ConfigMap", "settings"), h.uid("Deployment", "web"), h.uid("Secret", "login")}
}

// withEachHelm runs test in a namespace of its own for helm 4 and for helm 3.
func withEachHelm(t *testing.T, test func(t *testing.T, helm, skeg tool)) {
	t.Helper()
	t.Parallel()
	for _, name := range []string{"helm", "helm3"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			test(t, h.tool(name), h.tool("skeg"))
		})
	}
}

func TestHelmReadsWhatSkegInstalled(t *testing.T) {
	withEachHelm(t, func(t *testing.T, helm, skeg tool) {
		skeg.deploy(skeg.interopChart("1.0.0", "")).ok()
		skeg.deploy(skeg.interopChart("2.0.0", "extra: true")).ok()
		read := func(args ...string) string { return helm.runHelm(args...).ok().stdout }

		type row struct{ Name, Namespace, Status, Chart string }
		var listed, history []row
		require.NoError(t, json.Unmarshal([]byte(read("list", "-o", "json")), &listed))
		assert.Equal(t, []row{{releaseName, helm.namespace, "deployed", "app-2.0.0"}}, listed)
		require.NoError(t, json.Unmarshal([]byte(read("history", releaseName, "-o", "json")), &history))
		assert.Equal(t, []row{{Status: "superseded", Chart: "app-1.0.0"}, {Status: "deployed", Chart: "app-2.0.0"}}, history)

		assert.Regexp(t, `(?s)STATUS: deployed\nREVISION: 2.*Welcome to 2\.0\.0`, read("status", releaseName))
		assert.JSONEq(t, `{"extra": true}`, read("get", "values", releaseName, "-o", "json"))
		assert.JSONEq(t, `{"extra": false}`, read("get", "values", releaseName, "--all", "--revision", "1", "-o", "json"))
		assert.Regexp(t, `(?s)# Source: app/templates/objects.yaml.*name: EXTRA`, read("get", "manifest", releaseName))
		assert.Contains(t, read("get", "hooks", releaseName), "name: goodbye")
	})
}

func TestHelmManagesWhatSkegInstalled(t *testing.T) {
	withEachHelm(t, func(t *testing.T, helm, skeg tool) {
		skeg.deploy(skeg.interopChart("1.0.0", "extra: true")).ok()
		uids, password := skeg.interopUIDs(), skeg.secretValue("login", "password")

		helm.deploy(helm.interopChart("2.0.0", "extra: false")).ok()
		helm.assertInteropState("2.0.0", false)

		helm.runHelm("rollback", releaseName, "1", "--wait").ok()
		helm.assertInteropState("1.0.0", true)
		assert.Equal(t, password, helm.secretValue("login", "password"), "skeg's record holds the password that it applied")

		last := skeg.interopChart("3.0.0", "extra: false")
		skeg.deploy(last).ok()
		skeg.assertInteropState("3.0.0", false)
		assert.Equal(t, []string{"superseded", "superseded", "superseded", "deployed"}, skeg.statuses(releaseName))
		assert.Equal(t, uids, skeg.interopUIDs())

		helm.uninstall(last).ok()
		assert.Empty(t, helm.records(releaseName))
		assert.False(t, helm.exists("ConfigMap", "settings") || helm.exists("Deployment", "web") || helm.exists("Secret", "login"))
		assert.Equal(t, "3.0.0", field(helm.get("ConfigMap", "goodbye"), "data.version"), "helm ran the hook that skeg stored")

		// helm does not know skeg's state Secret, so it is still there. It must not get in the way.
		skeg.deploy(last).ok()
		assert.Equal(t, []string{"deployed"}, skeg.statuses(releaseName))
	})
}

func TestSkegTakesOverFromHelm(t *testing.T) {
	withEachHelm(t, func(t *testing.T, helm, skeg tool) {
		same := helm.interopChart("1.0.0", "extra: true")
		helm.deploy(same).ok()
		uids, password := helm.interopUIDs(), helm.secretValue("login", "password")

		skeg.deploy(same).ok()
		skeg.assertInteropState("1.0.0", true)
		assert.Len(t, skeg.list("ReplicaSet", ""), 1, "no pod restarts")

		dropped := skeg.interopChart("2.0.0", "extra: false")
		skeg.deploy(dropped).ok()
		skeg.assertInteropState("2.0.0", false)
		assert.Equal(t, uids, skeg.interopUIDs())
		assert.Equal(t, password, skeg.secretValue("login", "password"))

		skeg.uninstall(dropped).ok()
		assert.Empty(t, skeg.list("Secret", ""))
		assert.False(t, skeg.exists("Deployment", "web"))
	})
}

func TestFieldDroppedInTheTakeoverGoes(t *testing.T) {
	withEachHelm(t, func(t *testing.T, helm, skeg tool) {
		helm.deploy(helm.interopChart("1.0.0", "extra: true")).ok()
		helm.patch("ConfigMap", "settings", "data: {theirs: stays}")
		uids := helm.interopUIDs()
		dropped := skeg.interopChart("2.0.0", "extra: false")

		var removed []any
		for _, change := range skeg.planRelease(skeg.declare(dropped)).Changes {
			assert.Equal(t, plan.OpUpdate, change.Op, change.Name)
			for _, changed := range change.Fields {
				if changed.After == nil {
					removed = append(removed, changed.Before)
				}
			}
		}
		assert.Subset(t, removed, []any{"key", "/extra"}, "the plan shows what goes")

		skeg.deploy(dropped).ok()
		skeg.assertInteropState("2.0.0", false)
		assert.Equal(t, "stays", field(skeg.get("ConfigMap", "settings"), "data.theirs"))
		assert.Equal(t, uids, skeg.interopUIDs())
		assert.Equal(t, plan.ActionNone, skeg.planRelease(skeg.declare(dropped)).Action)
	})
}

func TestOperatorTakesOverFromHelmAndHandsBack(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo, first := h.newRepository(), h.interopChart("1.0.0", "extra: true")
	repo.add(h.interopChart("2.0.0", "").chart)
	h.tool("helm3").deploy(first).ok()
	uids := h.interopUIDs()

	operator := h.startOperator()
	h.applyRelease(releaseName, repo.chart("app", "2.0.0"))
	h.waitForReady(releaseName, 2)
	h.assertInteropState("2.0.0", false)
	assert.Equal(t, 1, repo.Requests("app-2.0.0.tgz"))

	h.applyRelease(releaseName, repo.chart("app", "2.0.0"), "deletionPolicy: Orphan")
	h.waitForCondition(releaseName, skegv1.ConditionReady, metav1.ConditionTrue, skegv1.ReasonDeployed)
	h.remove(shr, releaseName)
	h.waitUntilGone(shr, releaseName)
	operator.stop().ok()

	h.helm3("rollback", releaseName, "1", "--wait").ok()
	h.assertInteropState("1.0.0", true)
	assert.Equal(t, uids, h.interopUIDs())
}

func TestHelmReadsAnInterruptedInstall(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.rolloutOf("1.0.0", jobYAML("prepare", sandbox.Hang, hook("pre-install", "")...), settingsYAML()).chart
	piped := h.withStdin(h.releaseYAML(releaseName, localChart(chart)))

	install := piped.startSkeg("apply", "-f", "-")
	h.waitForField("Job", "prepare", "1", "status", "active")
	assert.NotZero(t, install.interrupt().code)
	assert.Contains(t, h.helm("status", releaseName).ok().stdout, "STATUS: failed")

	h.releasePods(sandbox.Succeed)
	piped.skeg("apply", "-f", "-").ok()
	assert.Contains(t, h.helm("status", releaseName).ok().stdout, "STATUS: deployed\nREVISION: 1")
}
