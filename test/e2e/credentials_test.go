package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// savedCopies returns the names that `skeg backup --list` shows, oldest first.
func (h *harness) savedCopies() (names []string) {
	var listed struct{ Backups []struct{ Name string } }
	require.NoError(h.t, json.Unmarshal([]byte(h.skeg("backup", "--list", "-o", "json").ok().stdout), &listed))
	for _, info := range listed.Backups {
		names = append(names, info.Name)
	}
	return names
}

func TestAKeyThatTheChartReadsBackIsNotDrift(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", lookedUpSecretYAML("db", "password")))
	file := h.writeRelease("app", chart)
	h.skeg("apply", "-f", file).ok()

	h.editAs("kubectl-patch", "Secret", "db", "stringData: {password: first change}")
	assert.Equal(t, plan.ActionNone, h.planRelease(file).Action)
	h.editAs("kubectl-patch", "Secret", "db", "stringData: {host: elsewhere}")
	h.skeg("apply", "-f", file).ok()
	assert.Equal(t, "primary", h.secretValue("db", "host"), "a key from the values is still repaired")
	assert.Equal(t, "first change", h.secretValue("db", "password"))

	h.skeg("apply", "-f", h.writeRelease("app", chart, "values: {host: replica}")).ok()
	assert.Equal(t, "first change", h.secretValue("db", "password"), "through an upgrade")
	h.skeg("rollback", "app").ok()
	assert.Equal(t, "first change", h.secretValue("db", "password"), "through a rollback to before the change")
	assert.Equal(t, "primary", h.secretValue("db", "host"))

	h.editAs("kubectl-patch", "Secret", "db", "stringData: {password: second change}")
	h.skeg("rollback", "app", "2").ok()
	assert.Equal(t, "second change", h.secretValue("db", "password"), "through a rollback that no render came before")
}

func TestAFilledPlaceholderStays(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0",
		metadataYAML("v1", "Secret", "tls", nil)+`stringData: {key: "", token: "{{ .Values.token }}"}`,
		metadataYAML("v1", "Secret", "hooked", hook("pre-install,pre-upgrade", ""))+`stringData: {key: "", note: "{{ .Values.note }}"}`,
		configMapYAML("trust", `ca: "", flags: ""`)))
	file := h.writeRelease("app", chart, "values: {token: from-the-values}")
	h.skeg("apply", "-f", file).ok()
	h.editAs("rotator", "Secret", "tls", "stringData: {key: the only copy}")
	h.editAs("rotator", "Secret", "hooked", "stringData: {key: the hook's only copy}")
	h.editAs("rotator", "ConfigMap", "trust", "data: {ca: injected}")
	assert.Equal(t, plan.ActionNone, h.planRelease(file).Action)

	h.editAs("kubectl-edit", "ConfigMap", "trust", "data: {flags: by hand}")
	for _, command := range [][]string{
		{"apply", "-f", file},
		{"apply", "-f", h.writeFile("next.yaml", h.releaseYAML("app", chart, `values: {token: "", note: two}`))},
	} {
		h.skeg(command...).ok()
		assert.Equal(t, "the only copy", h.secretValue("tls", "key"))
		assert.Equal(t, "the hook's only copy", h.secretValue("hooked", "key"))
		assert.Equal(t, map[string]string{"ca": "injected", "flags": ""}, flatten(h.get("ConfigMap", "trust").Object["data"]))
	}
	assert.Empty(t, h.secretValue("tls", "token"), "the chart may empty what it wrote")
	assert.Equal(t, "two", h.secretValue("hooked", "note"))
	h.skeg("rollback", "app").ok()
	assert.Equal(t, "the only copy", h.secretValue("tls", "key"))
	assert.Empty(t, h.savedCopies(), "nothing was overwritten")
}

func TestTheOperatorSavesWhatItOverwritesAndLeavesWhatIsRestored(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0", lookedUpSecretYAML("db", "password")))
	operator := h.startOperator()
	h.applyRelease("app", repo.chart("app", "1.0.0"))
	h.waitForReady("app", 1)

	h.editAs("kubectl-patch", "Secret", "db", "stringData: {host: the-only-copy, password: read-back}")
	message := h.waitForEvent("app", "SecretSaved")
	h.waitFor("the repair", func() bool { return h.secretValue("db", "host") == "primary" })
	assert.Equal(t, "read-back", h.secretValue("db", "password"))

	name := regexp.MustCompile(`skeg restore (\S+)`).FindStringSubmatch(message)[1]
	assert.Equal(t, []string{name}, h.savedCopies())
	output := h.skeg("restore", name).ok().output()
	h.waitForCondition("app", "Drifted", "True", "")
	h.applyRelease("app", repo.chart("app", "1.0.0"), "values: {note: two}")
	h.waitForReady("app", 2)
	assert.Equal(t, "the-only-copy", h.secretValue("db", "host"))
	assert.NotContains(t, output+message+operator.output(), "the-only-copy")

	h.applyRelease("app", repo.chart("app", "1.0.0"), "values: {host: replica}")
	h.waitForReady("app", 3)
	assert.Equal(t, "replica", h.secretValue("db", "host"), "a new value of the chart's wins")
}

func TestSecretDataIsSavedOnEveryWayThatItGoes(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	secret := func(name string, annotations ...string) string {
		return metadataYAML("v1", "Secret", name, annotations) + "stringData: {token: declared-{{ .Values.note }}, user: ann}"
	}
	stays := []string{secret("updated"), secret("hooked", hook("pre-install,pre-upgrade", "")...), secret("late"), secret("untouched")}
	h.skeg("apply", "-f", h.writeRelease("app", localChart(h.noteChart("1.0.0", append(stays, secret("dropped"))...)))).ok()
	for _, name := range []string{"updated", "hooked", "dropped"} {
		h.editAs("kubectl-patch", "Secret", name, "stringData: {token: only-in-"+name+"}")
	}

	next := h.noteChart("2.0.0", append(stays, jobYAML("migrate", sandbox.Hang, "helm.sh/hook: pre-upgrade"))...)
	file := h.writeRelease("app", localChart(next), "values: {note: two}")
	reasons := map[string]string{}
	for _, change := range h.planRelease(file).Changes {
		if change.Reason != "" {
			reasons[change.Name] = change.Reason
		}
	}
	const announced = "the live token is in no record, and is saved first"
	assert.Equal(t, map[string]string{"updated": announced, "dropped": announced}, reasons)
	upgrade := h.startSkeg("apply", "-f", file)
	h.waitForField("Job", "migrate", "1", "status", "active")
	h.editAs("migration", "Secret", "late", "stringData: {token: only-in-late}")
	h.releasePods(sandbox.Succeed)
	assert.NotContains(t, upgrade.wait().ok().output(), "only-in")

	copies := h.savedCopies()
	require.Len(t, copies, 4)
	h.skeg(append([]string{"restore"}, copies...)...).ok()
	for _, name := range []string{"updated", "hooked", "dropped", "late"} {
		assert.Equal(t, []string{"only-in-" + name, "ann"}, []string{h.secretValue(name, "token"), h.secretValue(name, "user")})
	}
}

func TestSavedSecretDataIsBoundedAndNeverSkipped(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.noteChart("1.0.0", passwordSecretYAML("db", "password")))
	file := h.writeRelease("app", chart)
	h.skeg("apply", "-f", file).ok()
	password := h.secretValue("db", "password")
	for i := range 8 {
		h.editAs("kubectl-patch", "Secret", "db", fmt.Sprintf("stringData: {password: edit-%d}", i))
		h.skeg("apply", "-f", file).ok()
	}
	var saved []string
	for _, name := range h.savedCopies() {
		saved = append(saved, h.secretValue("skeg.saved.v1."+name, "password"))
	}
	assert.Equal(t, []string{"edit-0", "edit-3", "edit-4", "edit-5", "edit-6", "edit-7"}, saved)

	h.apply(metadataYAML("v1", "ResourceQuota", "full", nil) + `spec: {hard: {secrets: "1"}}`)
	h.waitForField("ResourceQuota", "full", "1", "status", "hard", "secrets")
	h.editAs("kubectl-patch", "Secret", "db", "stringData: {password: no-room}")
	h.skeg("apply", "-f", file).fails("could not be saved", "exceeded quota")
	assert.Equal(t, "no-room", h.secretValue("db", "password"))
	h.skeg("apply", "-f", h.writeRelease("app", chart, "preflight: {allow: [BackupFailed]}")).ok()
	assert.Equal(t, password, h.secretValue("db", "password"))
}
