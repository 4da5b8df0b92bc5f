package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/plan"
)

func TestTheOperatorGetsTheValuesThatKubectlApplied(t *testing.T) {
	t.Parallel()
	kubectl, err := exec.LookPath("kubectl")
	if err != nil {
		skipAloud(t, "kubectl is not on the PATH")
	}
	h := newHarness(t)
	h.startOperator("--charts-sync-interval", "1h")
	content := templates(configMapYAML("{{ .Release.Name }}", "values: {{ toJson .Values | quote }}"))
	content["values.yaml"] = "{limit: 5, probe: {path: /}}"
	chart := h.servedChart(h.writeChart("app", "1.0.0", content))

	for name, serverSide := range map[string]string{"client": "--server-side=false", "server": "--server-side=true"} {
		h.alongside(name, func(h *harness) {
			for i, step := range []struct{ values, want string }{
				{"{limit: null, hosts: [{name: a, port: null}]}", `{"hosts":[{"name":"a","port":null}],"probe":{"path":"/"}}`},
				{"{limit: 7, probe: {port: 80}}", `{"limit":7,"probe":{"path":"/","port":80}}`},
				{"{limit: null, probe: {port: 81}}", `{"probe":{"path":"/","port":81}}`},
				// To a client-side apply, the next two change nothing but its annotation.
				{"{limit: null, probe: {path: null, port: 81}}", `{"probe":{"port":81}}`},
				{"{probe: {port: 81}}", `{"limit":5,"probe":{"path":"/","port":81}}`},
			} {
				file := h.writeRelease(name, chart, "values: "+step.values)
				h.start("kubectl", kubectl, "apply", serverSide, "-f", file).wait().ok()
				h.waitForReady(name, i+1)
				assert.JSONEq(h.t, step.want, field(h.get("ConfigMap", name), "data", "values"), step.values)
				h.skeg("plan", "--detailed-exitcode", "-f", file).ok()
				h.skeg("plan", "--detailed-exitcode", name).ok()
			}

			// Only a server-side apply stores null for a map that it empties.
			file := h.writeRelease(name, chart, "values: {probe: {}, new: {}}")
			warnings := findingsWith(h.plan("-f", file).Releases[0], plan.SeverityWarning, "EmptiedMap")
			h.start("kubectl", kubectl, "apply", serverSide, "-f", file).wait().ok()
			h.waitForReady(name, 6)
			if deployed := field(h.get("ConfigMap", name), "data", "values"); name == "client" {
				assert.Empty(h.t, warnings)
				assert.JSONEq(h.t, `{"limit":5,"new":{},"probe":{"path":"/"}}`, deployed)
			} else if assert.Len(h.t, warnings, 1) {
				assert.Contains(h.t, warnings[0].Message, "probe")
				assert.JSONEq(h.t, `{"limit":5,"new":{}}`, deployed)
			}
		})
	}
	h.alongside("two field managers share the values", func(h *harness) {
		for _, key := range []string{"one", "two"} {
			file := h.writeRelease("shared", chart, "suspend: true", "values: {"+key+": 1}")
			h.start("kubectl", kubectl, "apply", "--server-side", "--field-manager", key, "-f", file).wait().ok()
		}
		assert.JSONEq(h.t, `{"one":1,"two":1}`, string(h.helmRelease("shared").Spec.Values.Raw))
	})
}
