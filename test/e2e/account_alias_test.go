package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/sandbox"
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
}
