package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// renamableDatabase has a StatefulSet and its password, in the Secret that the value secret names.
func (h *harness) renamableDatabase(more ...string) string {
	const name = `{{ .Values.secret | default "db" }}`
	return h.writeChart("db", "1.0.0", templates(append(more,
		passwordSecretYAML(name, "password"), databaseYAML("db", name, "password", "Retain"))...))
}

func TestThePasswordInUseSurvivesARenameAndAReinstall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		byHelm, restored, uninstalled bool
		secret                        string
	}{
		"renamed at the reinstall":            {uninstalled: true, secret: "auth"},
		"renamed at the reinstall after helm": {byHelm: true, uninstalled: true, secret: "auth"},
		"restored, then reinstalled":          {restored: true, uninstalled: true, secret: "db"},
		"restored, then renamed":              {restored: true, secret: "auth"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			chart := h.renamableDatabase()
			file := h.writeRelease("db", localChart(chart))
			if c.byHelm {
				h.helm("install", "db", chart, "--wait").ok()
			} else {
				h.skeg("apply", "-f", file).ok()
			}
			if c.restored {
				h.editAs("kubectl-patch", "Secret", "db", "stringData: {password: set by hand!}")
				h.skeg("apply", "-f", file).ok()
				h.skeg("restore", h.savedCopies()[0]).ok()
			}
			password := h.secretValue("db", "password")
			if c.uninstalled {
				h.skeg("delete", "-f", file).ok()
			}
			output := h.skeg("apply", "-f", h.writeRelease("db", localChart(chart), "values: {secret: "+c.secret+"}")).ok().output()
			assert.Equal(t, password, h.secretValue(c.secret, "password"))
			assert.NotContains(t, output, password)
		})
	}
}

func TestHelmsStrayPasswordIsNeverAdopted(t *testing.T) {
	t.Parallel()
	failing := "{{ if .Values.fail }}\n" + podYAML("check", sandbox.Fail, hook("pre-upgrade", "")...) + "{{ end }}"
	for name, then := range map[string]func(h *harness, chart string){
		"helm prunes skeg's revision": func(h *harness, chart string) {
			for range 2 {
				h.helm("upgrade", "db", chart, "--history-max", "2").ok()
			}
		},
		"the release is uninstalled": func(h *harness, chart string) {
			h.skeg("delete", "-f", h.writeRelease("db", localChart(chart))).ok()
		},
		"the way back fails before it writes": func(h *harness, chart string) {
			h.skeg("apply", "-f", h.writeRelease("db", localChart(chart), "values: {fail: true}", "failurePolicy: Rollback")).fails("exit code 42")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			chart := h.renamableDatabase(failing)
			h.skeg("apply", "-f", h.writeRelease("db", localChart(chart))).ok()
			held := h.secretValue("db", "password")
			h.helm("upgrade", "db", chart).ok()
			then(h, chart)
			assert.Regexp(t, "puts back|takes back", h.skeg("apply", "-f", h.writeRelease("db", localChart(chart))).ok().output())
			assert.Equal(t, held, h.secretValue("db", "password"))
		})
	}
}

func TestUndoingATakeoverThatWroteNothingLeavesTheLivePassword(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.renamableDatabase(podYAML("check", sandbox.Fail, hook("pre-upgrade", "")...))
	h.helm("install", "db", chart, "--wait").ok()
	h.patch("Secret", "db", "stringData: {password: set-by-hand}")
	h.skeg("apply", "-f", h.writeRelease("db", localChart(chart), "failurePolicy: Rollback")).fails("exit code 42")
	assert.Equal(t, "set-by-hand", h.secretValue("db", "password"))
}

func TestAFilledKeyComesBackWithItsSecret(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.writeChart("db", "1.0.0", templates(configMapYAML("other", ""), "{{ if not .Values.disabled }}\n"+joinYAML(
		metadataYAML("v1", "Secret", "db", nil)+`stringData: {password: "", token: "{{ .Values.token }}"}`+"\n",
		databaseYAML("db", "db", "password", "Retain"))+"\n{{ end }}")))
	for _, away := range []string{"delete", "apply"} {
		h.skeg("apply", "-f", h.writeRelease("db", chart, "values: {token: from-the-values}")).ok()
		h.editAs("bootstrap", "Secret", "db", "stringData: {password: filled before "+away+"}")
		h.skeg(away, "-f", h.writeRelease("db", chart, "values: {disabled: true}")).ok()
		assert.False(t, h.exists("Secret", "db"))

		file := h.writeRelease("db", chart, `values: {token: ""}`)
		output := h.skeg("apply", "-f", file).ok().output()
		assert.Contains(t, output, "with the password that it had")
		assert.NotContains(t, output, "filled before")
		assert.Equal(t, "filled before "+away, h.secretValue("db", "password"))
		assert.Empty(t, h.secretValue("db", "token"), "what the chart wrote is the chart's to empty")
		assert.Equal(t, plan.ActionNone, h.planRelease(file).Action)
	}
}
