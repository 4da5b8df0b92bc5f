package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

func TestDroppedServiceAccountLeavesThePods(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const path = "spec.template.spec.serviceAccountName"
	h.apply(metadataYAML("v1", "ServiceAccount", "own", nil))
	without := deploymentYAML("web", sandbox.Succeed)
	with := strings.Replace(without, "      restartPolicy:", "      serviceAccountName: own\n      restartPolicy:", 1)
	file := h.writeRelease("web", localChart(h.writeChart("app", "1.0.0", templates(with))))
	h.skeg("apply", "-f", file).ok()
	assert.Equal(t, "own", field(h.get("Deployment", "web"), path))

	h.writeChart("app", "1.0.0", templates(without))
	assert.Contains(t, slices.Collect(maps.Keys(changedFields(h.planRelease(file)))), "Deployment/web ."+path)
	h.skeg("apply", "-f", file).ok()
	assert.Empty(t, field(h.get("Deployment", "web"), path))
	h.skeg("plan", "-f", file, "--detailed-exitcode").ok()

	h.writeChart("app", "1.0.0", templates(with))
	h.skeg("apply", "-f", file).ok()
	before := h.get("Deployment", "web").GetGeneration()
	// While the hook runs, someone takes the name of an object that is written before the Deployment.
	changed := without + "  minReadySeconds: 1\n"
	h.writeChart("app", "1.0.0", templates(changed, configMapYAML("settings", ""), podYAML("gate", sandbox.Hang, "helm.sh/hook: pre-upgrade")))
	apply := h.startSkeg("apply", "-f", file)
	h.waitForField("Pod", "gate", "Running", "status", "phase")
	h.apply(configMapYAML("settings", ""))
	h.setOutcome("gate", sandbox.Succeed)
	apply.wait().fails("or its owner changed, after planning")

	h.writeChart("app", "1.0.0", templates(changed))
	h.skeg("apply", "-f", file).ok()
	assert.Empty(t, field(h.get("Deployment", "web"), path), "the failed revision had dropped it too")
	assert.Equal(t, before+1, h.get("Deployment", "web").GetGeneration(), "one write makes both changes")
}

func TestAPolicyThatNeedsTheDroppedAccountBlocksThePlan(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(metadataYAML("v1", "ServiceAccount", "own", nil))
	without := deploymentYAML("web", sandbox.Succeed)
	file := h.writeRelease("web", localChart(h.writeChart("app", "1.0.0", templates(withPodSpec(without, "serviceAccountName: own")))))
	h.skeg("apply", "-f", file).ok()
	h.applyPolicy("Validating", "deployments", `validations: [{expression: "has(object.spec.template.spec.serviceAccountName)", message: name an account}]`)
	h.waitFor("the policy", func() bool { return h.tryApply(deploymentYAML(h.uniqueName(), sandbox.Succeed)) != nil })

	h.writeChart("app", "1.0.0", templates(without))
	h.skeg("apply", "-f", file).fails("name an account")
	assert.Equal(t, []string{"deployed"}, h.statuses("web"))
}
