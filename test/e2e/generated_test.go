package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// passwordSecretYAML has a random value under each key.
func passwordSecretYAML(name string, keys ...string) string {
	text := metadataYAML("v1", "Secret", name, nil) + "data:\n"
	for _, key := range keys {
		text += "  " + key + ": {{ randAlphaNum 20 | b64enc }}\n"
	}
	return text
}

func TestGeneratedValuesAreHeld(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	inConfigMap := configMapYAML("settings", `conf: "level={{ .Values.note }} key={{ randAlphaNum 24 }}"`)
	first := localChart(h.noteChart("1.0.0", passwordSecretYAML("db", "user", "admin"), inConfigMap))
	h.skeg("apply", "-f", h.writeRelease("app", first)).ok()
	held := func() []string {
		_, key, _ := strings.Cut(field(h.get("ConfigMap", "settings"), "data", "conf"), "key=")
		return []string{h.secretValue("db", "user"), h.secretValue("db", "admin"), key}
	}
	original := held()

	file := h.writeRelease("app", localChart(h.noteChart("2.0.0", inConfigMap, passwordSecretYAML("db", "replica", "admin", "user"))), "values: {note: two}")
	fields := changedFields(h.planRelease(file))
	assert.Equal(t, plan.Field{Path: ".data.replica", After: plan.KnownAfterApply}, fields["Secret/db .data.replica"])
	assert.Equal(t, plan.Field{Path: ".data.conf", Before: plan.Hidden, After: plan.Hidden}, fields["ConfigMap/settings .data.conf"])
	assert.Len(t, fields, 3)
	output := h.skeg("apply", "-f", file).ok().output()
	assert.Equal(t, original, held(), "through a new chart version that reorders its calls")
	replica := h.secretValue("db", "replica")
	assert.NotContains(t, original, replica)

	output += h.skeg("rollback", "app").ok().output()
	output += h.skeg("apply", "-f", file).ok().output()
	assert.Equal(t, append(original, replica), append(held(), h.secretValue("db", "replica")), "through a rollback")

	h.remove("Secret", "skeg.state.v1.app")
	output += h.skeg("apply", "-f", file).ok().output()
	assert.Equal(t, original, held(), "after the state was lost")

	status := h.skeg("status", "app").ok().stdout
	assert.Contains(t, status, "Secret/"+h.namespace+"/db admin")
	for _, secret := range original {
		assert.NotContains(t, output+status, secret)
		assert.NotContains(t, output+status, base64.StdEncoding.EncodeToString([]byte(secret)))
	}

	h.skeg("apply", "-f", h.writeRelease("app", first, "generatedValues: Regenerate")).ok()
	regenerated := held()
	assert.NotContains(t, original, regenerated[0])
	h.skeg("apply", "-f", h.writeRelease("app", first, "values: {note: three}")).ok()
	assert.Equal(t, regenerated, held(), "holding begins with what stands")
}

func TestValuesAreRecoveredFromLiveObjects(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const password = "AppliedByAnotherTool"
	h.apply(metadataYAML("v1", "Secret", "db", nil) + "stringData: {password: " + password + "}")
	h.skeg("apply", "-f", h.writeRelease("app", localChart(h.noteChart("1.0.0", passwordSecretYAML("db", "password"))), "adopt: Unowned")).ok()
	assert.Equal(t, password, h.secretValue("db", "password"))
}

func TestRotate(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	const usesDB = "          envFrom: [{secretRef: {name: db}}]\n"
	lookedUp := metadataYAML("v1", "Secret", "kept", nil) +
		`data: {token: {{ dig "data" "token" (randAlphaNum 20 | b64enc) (lookup "v1" "Secret" .Release.Namespace "kept") }} }`
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", passwordSecretYAML("db", "user", "admin"), lookedUp, deploymentYAML("web", sandbox.Succeed)+usesDB)), "interval: 1s")
	h.apply(replicatedYAML("neighbour", "0") + usesDB)
	h.waitForReady("app", 1)
	values := func() []string {
		return []string{h.secretValue("db", "user"), h.secretValue("db", "admin"), h.secretValue("kept", "token")}
	}
	before := values()

	h.skeg("rotate", "app", "--object", "Secret/nothing").fails("db")
	one := h.skeg("rotate", "app", "--object", "Secret/db", "--key", "admin").ok().stdout
	assert.Contains(t, one, ".data.admin: (hidden) -> (known after apply)")
	assert.Contains(t, one, "Deployment/"+h.namespace+"/web: it uses Secret db, and this plan does not restart its pods")
	assert.Contains(t, one, "Deployment/"+h.namespace+"/neighbour")
	after := values()
	assert.Equal(t, []bool{true, false, true}, []bool{before[0] == after[0], before[1] == after[1], before[2] == after[2]})
	h.waitForReady("app", 2)
	h.waitForPasses("app", 2)
	assert.Equal(t, after, values(), "the operator does not undo it")

	assert.Contains(t, h.skeg("rotate", "app").ok().stdout, "GeneratedValueKeptByChart")
	last := values()
	assert.Equal(t, []bool{false, false, true}, []bool{last[0] == after[0], last[1] == after[1], last[2] == after[2]})
	h.waitForReady("app", 3)
}

func TestRotationThatReplacesNothingIsRefused(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	kept := metadataYAML("v1", "Secret", "kept", nil) +
		`data: {token: {{ dig "data" "token" (randAlphaNum 20 | b64enc) (lookup "v1" "Secret" .Release.Namespace "kept") }} }`
	file := h.writeRelease("app", localChart(h.noteChart("1.0.0", kept)))
	h.skeg("apply", "-f", file).ok()
	h.skeg("rotate", "-f", file).fails("GeneratedValueKeptByChart", "valuesFrom")
	assert.Equal(t, []string{"deployed"}, h.statuses("app"))
}
