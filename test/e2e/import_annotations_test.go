package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/plan"
)

func TestHandOverNamesWhatOnlyArgoCDHonours(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := sourcetest.Files{"Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n"}
	for name, annotations := range map[string]string{
		"plain":    "",
		"wipe":     "argocd.argoproj.io/hook: 'SyncFail, PostDelete'",
		"migrate":  "argocd.argoproj.io/hook: PreSync",
		"both":     "argocd.argoproj.io/hook: PostDelete, helm.sh/hook: post-delete",
		"unwanted": "argocd.argoproj.io/hook: Skip, helm.sh/hook: pre-install",
		"notify":   "argocd.argoproj.io/hook: 'PostSync,SyncFail', helm.sh/hook: post-install",
		"precious": "argocd.argoproj.io/sync-options: 'Replace=true, Prune=false'",
	} {
		chart["templates/"+name+".yaml"] = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", annotations: {" + annotations + "}}\n"
	}
	declare := func(spec ...string) string {
		return h.writeRelease("shop", append(spec, "adopt: Any", localChart(chart.Write(t, t.TempDir())))...)
	}
	file := declare("preflight: {allow: [AnnotationIgnored]}")
	ignored := func() map[string]string {
		messages := map[string]string{}
		for _, found := range h.planRelease(file).Findings {
			if found.Code == "AnnotationIgnored" && found.Severity == plan.SeverityWarning {
				messages[found.Object] = found.Message
			}
		}
		return messages
	}
	assert.Empty(t, ignored(), "a chart that was never Argo CD's means what it means to helm")

	h.apply(metadataYAML("v1", "ConfigMap", "plain", nil) + "  labels: {argocd.argoproj.io/instance: " + h.namespace + "}\n")
	messages := ignored()
	assert.Len(t, messages, 3)
	for name, want := range map[string]string{
		"wipe": "SyncFail and PostDelete hook, but skeg applies it", "unwanted": "Skip hook, but skeg goes by its helm.sh/hook",
		"migrate": "PreSync hook",
	} {
		assert.Contains(t, messages["ConfigMap/"+h.namespace+"/"+name], want, messages)
	}
	h.skeg("apply", "-f", declare()).fails("SyncFail and PostDelete hook")
	assert.False(t, h.exists("ConfigMap", "wipe"))
	h.skeg("apply", "-f", declare("preflight: {allow: [AnnotationIgnored]}")).ok()
	assert.Empty(t, ignored(), "the warnings end with the hand-over")
}

func TestArgoCDsHooksDoNotBlockAnUninstall(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.writeChart("app", "1.0.0", templates(metadataYAML("v1", "ConfigMap", "wipe", []string{"argocd.argoproj.io/hook: PostDelete"})))
	h.helm("install", "shop", chart).ok()
	h.patch("ConfigMap", "wipe", "metadata: {labels: {argocd.argoproj.io/instance: "+h.namespace+"}}")
	h.skeg("delete", "-f", h.writeRelease("shop", localChart(chart))).ok()
	assert.False(t, h.exists("ConfigMap", "wipe"))
}
