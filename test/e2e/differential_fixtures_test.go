package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

const keepPolicy = "helm.sh/resource-policy: keep"

func TestFixturesMatchHelm(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string]func(*harness) []step{
		"every hook event":            everyHookEvent,
		"hook weights":                hookWeights,
		"hook delete policies":        hookDeletePolicies,
		"skipped hooks":               skippedHooks,
		"failing pre-install hook":    failingHook("pre-install", "failed"),
		"failing post-install hook":   failingHook("post-install", "failed"),
		"failing pre-upgrade hook":    failingHook("pre-upgrade", "deployed", "failed"),
		"failing post-upgrade hook":   failingHook("post-upgrade", "deployed", "failed"),
		"failing pre-delete hook":     failingHook("pre-delete", "superseded", "uninstalling"),
		"failing post-delete hook":    failingHook("post-delete"),
		"objects that never start":    unreadyObjects,
		"prune and keep":              pruneAndKeep,
		"other resource policies":     otherResourcePolicies,
		"install over kept history":   installOverKeptHistory,
		"crds folder":                 crdsFolder,
		"subcharts, notes and lookup": subchartsAndLookup,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			comparison{steps: steps(h)}.run(h)
		})
	}
}

func ordered(events ...string) func(tool, outcome) {
	return func(t tool, o outcome) {
		assert.Equal(t.t, events, o.order, "order of hooks with %s", t.name)
	}
}

// leaves expects exactly these objects, as Kind/name.
func leaves(objects ...string) func(tool, outcome) {
	return func(t tool, o outcome) {
		var live []string
		for key := range maps.Keys(o.objects) {
			parts := strings.Split(key, "/")
			live = append(live, parts[0]+"/"+parts[2])
		}
		assert.ElementsMatch(t.t, objects, live, "objects left by %s", t.name)
	}
}

func everyHookEvent(h *harness) []step {
	var hooks []string
	for _, event := range []string{"install", "upgrade", "rollback", "delete"} {
		hooks = append(hooks,
			jobYAML("pre-"+event, sandbox.Succeed, hook("pre-"+event, "")...),
			podYAML("post-"+event, sandbox.Succeed, hook("post-"+event, "")...))
	}
	hooks = append(hooks, podYAML("test", sandbox.Succeed, hook("test", "")...), configMapYAML("unknown", "a: b", hook("crd-install", "")...))
	first := h.rolloutOf("1.0.0", append(hooks, configMapYAML("first", "a: b"))...)
	second := h.rolloutOf("2.0.0", append(hooks, configMapYAML("second", "a: b"))...)
	around := func(event string) func(tool, outcome) {
		return ordered("create jobs/pre-"+event, ordinaryObjects, "create pods/post-"+event)
	}
	return []step{
		deployStep("install", first).then(around("install")),
		deployStep("upgrade", second).then(around("upgrade")),
		helmStep("test", releaseName).then(ordered("create pods/test")),
		helmStep("rollback", releaseName, "1", "--wait").then(around("rollback")),
		uninstallStep(first).then(around("delete")),
	}
}

func hookWeights(h *harness) []step {
	weighing := func(weight string) []string {
		return hook("pre-install", "", fmt.Sprintf("helm.sh/hook-weight: %q", weight))
	}
	chart := h.rolloutOf("1.0.0",
		configMapYAML("ten", "a: b", weighing("10")...),
		configMapYAML("two", "a: b", weighing("2")...),
		jobYAML("minus-five", sandbox.Succeed, weighing("-5")...),
		configMapYAML("b-default", "a: b", hook("pre-install", "")...),
		configMapYAML("c-no-number", "a: b", weighing("heavy")...),
		// Equal weights go by name, and equal names by kind.
		jobYAML("a-zero", sandbox.Succeed, weighing("0")...),
		configMapYAML("a-zero", "a: b", weighing("0")...),
		configMapYAML("settings", "a: b"),
	)
	return []step{deployStep("install", chart).then(ordered(
		"create jobs/minus-five", "create configmaps/a-zero", "create jobs/a-zero", "create configmaps/b-default",
		"create configmaps/c-no-number", "create configmaps/two", "create configmaps/ten", ordinaryObjects,
	))}
}

func hookDeletePolicies(h *harness) []step {
	const events = "pre-install,post-upgrade,pre-delete"
	documents := []string{
		jobYAML("a-default", sandbox.Succeed, hook(events, "")...),
		configMapYAML("b-before", "a: b", hook(events, "before-hook-creation")...),
		jobYAML("c-succeeded", sandbox.Succeed, hook(events, "hook-succeeded")...),
		configMapYAML("d-failed", "version: {{ .Chart.Version }}", hook(events, "hook-failed")...),
		podYAML("e-all", sandbox.Succeed, hook(events, "before-hook-creation, hook-succeeded, hook-failed")...),
		configMapYAML("settings", "version: {{ .Chart.Version }}"),
	}
	first, second := h.rolloutOf("1.0.0", documents...), h.rolloutOf("2.0.0", documents...)
	return []step{
		deployStep("install", first).then(leaves("Job/a-default", "ConfigMap/b-before", "ConfigMap/d-failed", "ConfigMap/settings")),
		deployStep("upgrade", second).then(ordered(
			"delete jobs/a-default", "create jobs/a-default", "delete configmaps/b-before", "create configmaps/b-before",
			"create jobs/c-succeeded", "create pods/e-all", "delete pods/e-all", "delete jobs/c-succeeded",
		)),
		uninstallStep(second).then(leaves("Job/a-default", "ConfigMap/b-before", "ConfigMap/d-failed")),
	}
}

func skippedHooks(h *harness) []step {
	never := jobYAML("never", sandbox.Fail, hook("pre-install,post-install,pre-upgrade,post-upgrade,pre-delete,post-delete", "")...)
	first, second := h.rolloutOf("1.0.0", never, configMapYAML("first", "a: b")), h.rolloutOf("2.0.0", never, configMapYAML("second", "a: b"))
	first.skipHooks, second.skipHooks = true, true
	return []step{
		deployStep("install", first).then(leaves("ConfigMap/first")),
		deployStep("upgrade", second).then(leaves("ConfigMap/second")),
		uninstallStep(second).then(leaves()),
	}
}

// failingHook stops at the event's step, and expects the records to have the given statuses then.
func failingHook(event string, statuses ...string) func(*harness) []step {
	return func(h *harness) []step {
		// One policy for a failing pre hook, and the other for a failing post hook.
		failing := jobYAML("c-fails", sandbox.Fail, hook(event, "hook-failed")...)
		if strings.HasPrefix(event, "post") {
			failing = podYAML("c-fails", sandbox.Fail, hook(event, "hook-succeeded")...)
		}
		documents := []string{
			configMapYAML("a-goes", "a: b", hook(event, "hook-succeeded")...),
			configMapYAML("b-stays", "a: b", hook(event, "hook-failed")...),
			failing,
			configMapYAML("d-never-runs", "a: b", hook(event, "")...),
			configMapYAML("settings", "version: {{ .Chart.Version }}"),
		}
		first, second := h.rolloutOf("1.0.0", documents...), h.rolloutOf("2.0.0", documents...)
		steps := []step{deployStep("install", first), deployStep("upgrade", second), uninstallStep(second)}
		_, action, _ := strings.Cut(event, "-")
		last := slices.Index([]string{"install", "upgrade", "delete"}, action)
		steps[last] = steps[last].failing().then(func(t tool, o outcome) {
			assert.Contains(t.t, o.result.output(), "c-fails", t.name)
			assert.Equal(t.t, statuses, t.statuses(releaseName), t.name)
		})
		if steps = steps[:last+1]; action != "delete" {
			steps = append(steps, uninstallStep(second))
		}
		return steps
	}
}

func unreadyObjects(h *harness) []step {
	after := configMapYAML("after", "a: b", hook("post-upgrade", "")...)
	working := h.rolloutOf("1.0.0", deploymentYAML("web", sandbox.Succeed), after)
	broken := h.rolloutOf("2.0.0", deploymentYAML("web", sandbox.Hang), after)
	broken.timeout = "2s"
	mended := h.rolloutOf("3.0.0", deploymentYAML("web", sandbox.Succeed), after)
	return []step{
		deployStep("install", working),
		deployStep("broken upgrade", broken).failing().then(leaves("Deployment/web")),
		deployStep("mended upgrade", mended).then(func(t tool, _ outcome) {
			assert.Equal(t.t, []string{"superseded", "failed", "deployed"}, t.statuses(releaseName), t.name)
		}),
	}
}

func pruneAndKeep(h *harness) []step {
	clusterRole := metadataYAML("rbac.authorization.k8s.io/v1", "ClusterRole", h.id, nil)
	elsewhere := configMapYAML("elsewhere\n  namespace: "+h.newNamespace(), "a: b")
	first := h.rolloutOf("1.0.0",
		configMapYAML("settings", "stays: here, goes: away", "example.com/goes: away"),
		configMapYAML("kept-at-uninstall", "a: b", keepPolicy),
		configMapYAML("kept-at-upgrade", "a: b", keepPolicy),
		configMapYAML("kept-by-hand", "a: b"),
		configMapYAML("pruned", "a: b"), deploymentYAML("pruned", sandbox.Succeed), clusterRole, elsewhere, claimYAML("data"),
	)
	second := h.rolloutOf("2.0.0", configMapYAML("settings", "stays: here"), configMapYAML("kept-at-uninstall", "a: b", keepPolicy), claimYAML("data"))
	kept := []string{"ConfigMap/kept-at-uninstall", "ConfigMap/kept-at-upgrade", "ConfigMap/kept-by-hand"}
	return []step{
		deployStep("install", first),
		{name: "upgrade", check: leaves(append(kept, "ConfigMap/settings", "PersistentVolumeClaim/data")...), do: func(t tool) result {
			t.patch("ConfigMap", "kept-by-hand", "metadata: {annotations: {"+keepPolicy+"}}")
			t.patch("ConfigMap", "settings", "data: {added: by-hand}")
			return t.deploy(second)
		}},
		uninstallStep(second).then(leaves(kept...)),
	}
}

func otherResourcePolicies(h *harness) []step {
	stay := []string{
		configMapYAML("settings", ""), claimYAML("misspelt", "helm.sh/resource-policy: retain"), configMapYAML("empty", "", `helm.sh/resource-policy: ""`),
	}
	first := h.rolloutOf("1.0.0", append(stay, configMapYAML("dropped", "", "helm.sh/resource-policy: retain"))...)
	second := h.rolloutOf("2.0.0", stay...)
	return []step{
		deployStep("install", first), deployStep("upgrade", second),
		uninstallStep(second).then(leaves("PersistentVolumeClaim/misspelt", "ConfigMap/empty")),
	}
}

func installOverKeptHistory(h *harness) []step {
	chart := h.rolloutOf("1.0.0", configMapYAML("settings", `install: "{{ .Release.IsInstall }}"`))
	return []step{
		deployStep("install", chart), helmStep("uninstall", releaseName, "--keep-history"),
		deployStep("install again", chart).then(func(t tool, _ outcome) {
			assert.Equal(t.t, []string{"superseded", "deployed"}, t.statuses(releaseName), t.name)
		}),
	}
}

func crdsFolder(h *harness) []step {
	chart := func(version string) rollout {
		content := templates(
			h.widgetYAML("ordinary", "colour: v{{ .Chart.Version }}"),
			h.widgetYAML("early", "colour: red", hook("pre-install", "")...),
			configMapYAML("settings", fmt.Sprintf(`served: "{{ .Capabilities.APIVersions.Has "%s/v1/Widget" }}"`, h.widgetGroup())),
		)
		content["crds/widget.yaml"] = h.widgetCRDYAML("colour")
		return rollout{chart: h.writeChart("app", version, content)}
	}
	return []step{
		deployStep("install", chart("1.0.0")).then(func(t tool, o outcome) {
			ordered(ordinaryObjects, "create widgets/early", ordinaryObjects)(t, o)
			assert.Equal(t.t, "true", field(t.get("ConfigMap", "settings"), "data", "served"), t.name)
		}),
		deployStep("upgrade", chart("2.0.0")),
		uninstallStep(chart("2.0.0")).then(leaves("CustomResourceDefinition/"+h.widgetCRD(), "Widget/early")),
	}
}

func subchartsAndLookup(h *harness) []step {
	h.apply(configMapYAML("existing", "answer: found"))
	chart := h.writeChart("app", "1.0.0", files{
		"Chart.yaml": `{apiVersion: v2, name: app, version: 1.0.0, dependencies: [
  {name: part, version: 1.0.0, alias: front, import-values: [{child: size, parent: imported}]},
  {name: part, version: 1.0.0, alias: back, condition: back.enabled}]}`,
		"values.yaml":            "{global: {zone: north}, back: {enabled: false}}",
		".helmignore":            "ignored.yaml\n",
		"templates/ignored.yaml": configMapYAML("ignored", "a: b"),
		"templates/NOTES.txt":    "Revision {{ .Release.Revision }} is in {{ .Release.Namespace }}.\n",
		"templates/settings.yaml": configMapYAML("settings", `answer: {{ (lookup "v1" "ConfigMap" .Release.Namespace "existing").data.answer }}, `+
			`kube: {{ .Capabilities.KubeVersion.Version }}, imported: {{ .Values.imported.name }}, upgrade: "{{ .Release.IsUpgrade }}"`),
		"charts/part/Chart.yaml":              "{apiVersion: v2, name: part, version: 1.0.0}",
		"charts/part/values.yaml":             "size: {name: small}",
		"charts/part/templates/settings.yaml": configMapYAML("{{ .Chart.Name }}", "zone: {{ .Values.global.zone }}"),
		"charts/part/templates/hook.yaml":     configMapYAML("{{ .Chart.Name }}-hook", "a: b", hook("post-install,post-upgrade", "hook-succeeded")...),
	})
	return []step{
		deployStep("install", rollout{chart: chart}).then(leaves("ConfigMap/settings", "ConfigMap/front")),
		deployStep("upgrade", rollout{chart: chart, values: "back: {enabled: true}\nglobal: {zone: south}"}).
			then(leaves("ConfigMap/settings", "ConfigMap/front", "ConfigMap/back")),
	}
}
