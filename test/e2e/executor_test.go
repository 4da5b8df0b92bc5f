package e2e

import (
	"context"
	"crypto/rand"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
	"github.com/skeg-dev/skeg/release"
)

func TestInterruptedApplyIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*process){
		"Ctrl-C":  func(p *process) { p.interrupt().fails("run the command again to finish the install") },
		"kill -9": (*process).kill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			file := h.writeRelease("app", localChart(h.noteChart("1.0.0", passwordSecretYAML("app", "password"), deploymentYAML("web", sandbox.Hang),
				jobYAML("before", sandbox.Succeed, hook("pre-install", "")...), configMapYAML("after", "", hook("post-install", "")...))))
			first := h.startSkeg("apply", "-f", file)
			first.waitForOutput("waiting   Deployment")
			password, job := h.secretValue("app", "password"), h.get("Job", "before").GetUID()
			stop(first)
			assert.Equal(t, []string{map[string]string{"Ctrl-C": "failed", "kill -9": "pending-install"}[name]}, h.statuses("app"))
			assert.False(t, h.exists("ConfigMap", "after"))

			rest := h.planRelease(file)
			assert.Equal(t, plan.ActionInstall, rest.Action)
			assert.Empty(t, rest.Changes)
			require.Len(t, rest.Hooks, 1)
			h.releasePods(sandbox.Succeed)
			h.skeg("apply", "-f", file).ok()
			assert.Equal(t, []string{"deployed"}, h.statuses("app"))
			assert.True(t, h.exists("ConfigMap", "after"))
			assert.Equal(t, job, h.get("Job", "before").GetUID(), "a finished hook does not run again")
			assert.Equal(t, password, h.secretValue("app", "password"))
		})
	}
}

func TestSecondApplyWaitsForTheLock(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", deploymentYAML("web", sandbox.Hang)))
	first := h.startSkeg("apply", "-f", h.writeRelease("app", chart))
	first.waitForOutput("waiting   Deployment")
	second := h.withStdin(h.releaseYAML("app", chart, "values: {note: two}")).startSkeg("apply", "-f", "-")
	second.waitForOutput("holds the lock")
	assert.Equal(t, "one", field(h.get("ConfigMap", "app"), "data", "note"))
	h.releasePods(sandbox.Succeed)
	first.wait().ok()
	second.wait().ok()
	assert.Equal(t, []string{"superseded", "deployed"}, h.statuses("app"))
}

func TestRunningHelmIsGivenTime(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	helm := h.tool("helm")
	app := rollout{chart: h.noteChart("1.0.0", deploymentYAML("web", sandbox.Hang))}
	running := helm.startDeploy(app)
	h.waitForObject("Deployment", "web", nil)
	h.tool("skeg").deploy(app).fails("ReleaseBusy", "pending-install")
	assert.Empty(t, h.writes("skeg", time.Time{}))
	h.releasePods(sandbox.Succeed)
	running.wait().ok()
}

func TestObjectMovesToAnotherRelease(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	moving := configMapYAML("moving", "of: {{ .Release.Name }}")
	h.skeg("apply", "-f", h.writeRelease("a", localChart(h.noteChart("1.0.0", moving)))).ok()
	uid := h.get("ConfigMap", "moving").GetUID()
	b := localChart(h.noteChart("2.0.0", moving))
	h.skeg("apply", "-f", h.writeRelease("b", b)).fails("OwnershipConflict", "release "+h.namespace+"/a")
	h.skeg("apply", "-f", h.writeRelease("b", b, "adopt: Unowned")).fails("OwnershipConflict")
	assert.Contains(t, h.skeg("apply", "-f", h.writeRelease("b", b, "adopt: Any")).ok().stdout, "adopt ConfigMap/"+h.namespace+"/moving")

	assert.Equal(t, plan.ActionNone, h.planRelease(h.dir+"/a.yaml").Action, "the old release does not fight for it")
	assert.Contains(t, h.skeg("delete", "a").ok().stdout, "keep ConfigMap/"+h.namespace+"/moving")
	live := h.get("ConfigMap", "moving")
	assert.Equal(t, []string{string(uid), "b"}, []string{string(live.GetUID()), field(live, "data", "of")})
}

func TestAdoptionIsExplicit(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(joinYAML(configMapYAML("app", "note: mine, extra: stays"), configMapYAML("hook", ""),
		configMapYAML("argo", "", "argocd.argoproj.io/tracking-id: shop:/ConfigMap:x/argo")))
	uid := h.get("ConfigMap", "app").GetUID()
	chart := localChart(h.noteChart("1.0.0", configMapYAML("argo", ""), configMapYAML("hook", "", hook("pre-install", "")...)))
	conflicts := func(spec ...string) (objects []string) {
		for _, found := range h.planRelease(h.writeRelease("app", append(spec, chart)...)).Findings {
			objects = append(objects, found.Object[len("ConfigMap/"+h.namespace+"/"):]+": "+found.Message)
		}
		return objects
	}
	const argo = "argo: it exists and belongs to Argo CD Application shop"
	assert.Equal(t, []string{argo, "app: it exists and belongs to no release", "hook: it exists and belongs to no release"}, conflicts())
	assert.Equal(t, []string{argo}, conflicts("adopt: Unowned"))
	h.skeg("apply", "-f", h.writeRelease("app", chart, "adopt: Any")).ok()
	live := h.get("ConfigMap", "app")
	assert.Equal(t, uid, live.GetUID())
	assert.Equal(t, map[string]any{"note": "one", "extra": "stays"}, live.Object["data"])
}

func TestRepeatedKeysInstallWithAWarning(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	h.applyRelease("app", h.servedChart(h.writeChart("app", "1.0.0", files{
		"templates/labels.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n  labels:\n    tier: first\n    tier: second\n",
		"templates/web.yaml":    deploymentYAML("web", sandbox.Succeed) + "          env: [{name: MODE, value: first}, {name: MODE, value: second}]\n",
	})), "interval: 1s")
	h.waitForReady("app", 1)
	since := time.Now()
	h.waitForPasses("app", 2)
	assert.Equal(t, "second", h.get("ConfigMap", "settings").GetLabels()["tier"])
	assert.Equal(t, "second", field(h.get("Deployment", "web"), "spec", "template", "spec", "containers", "0", "env", "0", "value"))
	assert.Empty(t, h.objectWrites("operator", "deployments", "web", since))
	findings := h.helmRelease("app").Status.Findings
	require.Len(t, findings, 2)
	assert.Contains(t, findings[0].Message, `app/templates/labels.yaml sets the key "tier" twice`)
	assert.Contains(t, findings[1].Message, "app/templates/web.yaml lists env MODE twice")
}

func TestCRDsFolder(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := func(version string, fields ...string) string {
		return localChart(h.writeChart("app", version, files{"crds/widget.yaml": h.widgetCRDYAML(fields...)}))
	}
	has := func(name string) bool {
		return field(h.get("CustomResourceDefinition", h.widgetCRD()), "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties", name, "type") != ""
	}
	h.skeg("apply", "-f", h.writeRelease("a", chart("1.0.0", "size"), "crds: Skip")).ok()
	assert.False(t, h.exists("CustomResourceDefinition", h.widgetCRD()))
	h.skeg("apply", "-f", h.writeRelease("a", chart("1.1.0", "size"), "crds: Create")).ok()
	h.skeg("apply", "-f", h.writeRelease("a", chart("1.2.0", "size", "colour"), "crds: Create")).ok()
	assert.False(t, has("colour"))
	h.skeg("apply", "-f", h.writeRelease("a", chart("2.0.0", "size", "colour"))).ok()
	assert.True(t, has("colour"))

	since := time.Now()
	h.skeg("apply", "-f", h.writeRelease("a", chart("2.1.0", "size", "colour"))).ok()
	assert.Contains(t, h.skeg("apply", "-f", h.writeRelease("a", chart("1.0.0", "size"))).ok().stdout, "version 2.0.0 of the chart wrote it")
	assert.Contains(t, h.skeg("apply", "-f", h.writeRelease("b", chart("3.0.0", "size", "shape"))).ok().stdout, "release "+h.namespace+"/a wrote it last")
	h.skeg("rollback", "a", "2").ok()
	h.skeg("delete", "a", "b").ok()
	assert.Empty(t, h.objectWrites("skeg", "customresourcedefinitions", h.widgetCRD(), since))
}

func TestDroppedSecretKeyGoes(t *testing.T) {
	t.Parallel()
	for _, installer := range []string{"skeg", "helm", "helm3"} {
		t.Run(installer, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			secret := metadataYAML("v1", "Secret", "login", nil) + "stringData: "
			h.tool(installer).deploy(h.rolloutOf("1.0.0", secret+"{stays: a, goes: b}")).ok()
			h.editAs("controller", "Secret", "login", "stringData: {theirs: c}")
			next := h.rolloutOf("2.0.0", secret+"{stays: a}")
			assert.Equal(t, map[string]plan.Field{"Secret/login .data.goes": {Path: ".data.goes", Before: plan.Hidden}}, changedFields(h.planRelease(h.declare(next))))
			h.tool("skeg").deploy(next).ok()
			assert.Equal(t, map[string]any{"stays": "YQ==", "theirs": "Yw=="}, h.get("Secret", "login").Object["data"])
		})
	}
}

func TestRecordOfALargeChartFits(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.noteChart("1.0.0", `{{ if .Values.large }}`+"\n"+configMapYAML("large", `blob: {{ .Files.Get "unused.bin" | trunc 900000 | b64enc }}`)+"{{ end }}")
	noise := make([]byte, 900<<10)
	_, _ = rand.Read(noise)
	require.NoError(t, os.WriteFile(chart+"/unused.bin", noise, 0o600))
	h.skeg("apply", "-f", h.writeRelease("app", localChart(chart), "values: {large: true}")).fails("RecordTooLarge", "1 MiB")
	assert.Empty(t, h.writes("skeg", time.Time{}))
	h.skeg("apply", "-f", h.writeRelease("app", localChart(chart))).ok()
	assert.Contains(t, h.helm3("get", "manifest", "app").ok().stdout, "kind: ConfigMap")
}

// The library keeps a plan in hand, so the cluster can be changed between planning and applying.
func TestApplyGoesByThePlan(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	ctx := t.Context()
	client, err := release.New(h.box.Config(), release.Options{CacheDir: t.TempDir()})
	require.NoError(t, err)
	planOf := func(chart string) (*release.Plan, *skegv1.HelmRelease) {
		declared := &skegv1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "app", Namespace: h.namespace}}
		declared.Spec.Chart.Path = chart
		planned, err := client.Plan(ctx, declared)
		require.NoError(t, err)
		return planned, declared
	}

	first := h.noteChart("1.0.0", configMapYAML("replaced", ""), configMapYAML("pruned", ""))
	install, declared := planOf(first)
	twin, _ := planOf(first)
	h.noteChart("1.0.0", "{{ fail `applying never renders` }}")
	require.NoError(t, client.Apply(ctx, install))
	require.ErrorIs(t, client.Apply(ctx, twin), release.ErrStale)

	upgrade, _ := planOf(h.noteChart("2.0.0"))
	assert.ElementsMatch(t, []string{"delete ConfigMap/replaced", "delete ConfigMap/pruned"}, changesOf(upgrade.Release))
	marks := []string{"meta.helm.sh/release-name: app", "meta.helm.sh/release-namespace: " + h.namespace}
	h.remove("ConfigMap", "replaced")
	h.apply(configMapYAML("replaced", "", marks...))
	require.NoError(t, client.Apply(ctx, upgrade))
	assert.True(t, h.exists("ConfigMap", "replaced"), "deletes go by UID")
	assert.False(t, h.exists("ConfigMap", "pruned"))

	upgrade, _ = planOf(h.noteChart("3.0.0", configMapYAML("late", "of: chart")))
	h.apply(configMapYAML("late", "of: someone"))
	require.ErrorContains(t, client.Apply(ctx, upgrade), "or its owner changed, after planning")
	assert.Equal(t, "someone", field(h.get("ConfigMap", "late"), "data", "of"))
	blocked, _ := planOf(h.dir + "/app-3.0.0")
	require.ErrorIs(t, client.Apply(ctx, blocked), release.ErrBlocked)

	h.remove("ConfigMap", "replaced")
	rollback, err := client.PlanRollback(ctx, declared, 1)
	require.NoError(t, err)
	assert.Equal(t, []string{"create ConfigMap/replaced", "create ConfigMap/pruned", "keep ConfigMap/late"}, changesOf(rollback.Release))
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, client.Apply(cancelled, rollback), context.Canceled)
	require.NoError(t, client.Apply(ctx, rollback))
	assert.Equal(t, []string{"superseded", "superseded", "failed", "deployed"}, h.statuses("app"))

	uninstall, err := client.PlanDelete(ctx, declared)
	require.NoError(t, err)
	require.NoError(t, client.Apply(ctx, uninstall))
	assert.Empty(t, h.records("app"))
	assert.True(t, h.exists("ConfigMap", "late"))
}
