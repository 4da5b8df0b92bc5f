package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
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
				{"{limit: null, probe: {}}", `{"probe":{"path":"/"}}`},
				// To a client-side apply, the next two change nothing but its annotation.
				{"{limit: null, probe: {path: null}}", `{"probe":{}}`},
				{"{probe: {}}", `{"limit":5,"probe":{"path":"/"}}`},
			} {
				file := h.writeRelease(name, chart, "values: "+step.values)
				h.start("kubectl", kubectl, "apply", serverSide, "-f", file).wait().ok()
				h.waitForReady(name, i+1)
				assert.JSONEq(h.t, step.want, field(h.get("ConfigMap", name), "data", "values"), step.values)
				h.skeg("plan", "--detailed-exitcode", "-f", file).ok()
				h.skeg("plan", "--detailed-exitcode", name).ok()
			}
		})
	}
}
