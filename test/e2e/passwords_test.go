package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// passwordChart has a password, and a claim unless the values say otherwise. With twin, another Secret makes a rename unsure.
func (h *harness) passwordChart(version, file string, more ...string) string {
	secret := metadataYAML("v1", "Secret", `{{ .Values.secret | default "db" }}`, nil) +
		"stringData: {password: {{ randAlphaNum (int (.Values.length | default 20)) | quote }} }\n"
	return h.writeChart("app", version, files{"templates/" + file + ".yaml": joinYAML(append([]string{
		secret, configMapYAML("note", "text: {{ .Values.note | default `none` }}"),
		"{{ if .Values.twin }}\n" + passwordSecretYAML("twin", "password") + "{{ end }}",
		"{{ if not .Values.stateless }}\n" + claimYAML("data") + "{{ end }}",
	}, more...)...)})
}

const mayLoseDB = "allowDataLoss: [{kind: Secret, name: db}]"

func TestARenamedSecretKeepsItsPasswordThroughARollback(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.skeg("apply", "-f", h.writeRelease("app", localChart(h.passwordChart("1.0.0", "a")))).ok()
	password := h.secretValue("db", "password")
	file := h.writeRelease("app", localChart(h.passwordChart("2.0.0", "b")), "values: {secret: auth}")
	assert.NotContains(t, h.skeg("apply", "-f", file).ok().output(), password)
	assert.Equal(t, password, h.secretValue("auth", "password"))
	h.skeg("rollback", "-f", file).ok()
	assert.Equal(t, password, h.secretValue("db", "password"))
}

func TestAnUnsureRenameWaitsForARotation(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	chart := h.servedChart(h.passwordChart("1.0.0", "a"))
	h.applyRelease("app", chart, "values: {twin: true}")
	h.waitForReady("app", 1)
	password := h.secretValue("db", "password")

	h.applyRelease("app", chart, "values: {twin: true, secret: auth}")
	assert.Contains(t, h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonBlocked).Message, "PersistentVolumeClaim data")
	assert.Equal(t, password, h.secretValue("db", "password"))

	h.skeg("rotate", "app", "--object", "Secret/auth", "--key", "password").ok()
	h.waitForReady("app", 2)
	assert.NotEqual(t, password, h.secretValue("auth", "password"))
}

func TestAPasswordUnderAClaimChangesOnlyWithConsent(t *testing.T) {
	t.Parallel()
	for reason, values := range map[string]string{"an unsure rename": "secret: auth", "another length": "length: 32"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			chart := localChart(h.passwordChart("1.0.0", "a"))
			h.skeg("apply", "-f", h.writeRelease("app", chart, "values: {twin: true}")).ok()
			changed := "values: {twin: true, " + values + "}"
			h.skeg("apply", "-f", h.writeRelease("app", chart, changed), "--force").fails("skeg rotate", "allowDataLoss")
			assert.Equal(t, []string{"deployed"}, h.statuses("app"))
			h.skeg("apply", "-f", h.writeRelease("app", chart, changed, mayLoseDB)).ok()

			stateless := h.in(h.newNamespace())
			stateless.skeg("apply", "-f", stateless.writeRelease("app", chart, "values: {twin: true, stateless: true}")).ok()
			planned := stateless.planRelease(stateless.writeRelease("app", chart, "values: {twin: true, stateless: true, "+values+"}"))
			assert.Len(t, stateless.verdicts(planned, plan.SeverityWarning), 1)
			assert.False(t, planned.Blocked())
		})
	}
}

func TestARollbackPastARotationNeedsConsent(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := localChart(h.passwordChart("1.0.0", "a"))
	file := h.writeRelease("app", chart)
	h.skeg("apply", "-f", file).ok()
	first := h.secretValue("db", "password")
	h.skeg("rotate", "-f", file).ok()
	h.skeg("rollback", "-f", file).fails("GeneratedValueChanged", "allowDataLoss")
	assert.NotEqual(t, first, h.secretValue("db", "password"))
	h.skeg("rollback", "-f", h.writeRelease("app", chart, mayLoseDB)).ok()
	assert.Equal(t, first, h.secretValue("db", "password"))
}

func TestTheAutomaticRollbackTakesBackOnlyWhatFailed(t *testing.T) {
	t.Parallel()
	failing := podYAML("check", sandbox.Fail, hook("post-upgrade", "")...)
	t.Run("a rotation is undone", func(t *testing.T) {
		t.Parallel()
		h := newHarness(t)
		file := h.writeRelease("app", localChart(h.passwordChart("1.0.0", "a", failing)), "failurePolicy: Rollback")
		h.skeg("apply", "-f", file).ok()
		first := h.secretValue("db", "password")
		h.skeg("rotate", "-f", file).fails("exit code 42")
		h.skeg("apply", "-f", file).fails("rolled back")
		assert.Equal(t, first, h.secretValue("db", "password"))
	})
	t.Run("a password that only the cluster had stays", func(t *testing.T) {
		t.Parallel()
		h := newHarness(t)
		chart := h.passwordChart("1.0.0", "a", failing)
		h.helm("install", "app", chart).ok()
		h.patch("Secret", "db", "stringData: {password: set-by-hand}")
		h.skeg("apply", "-f", h.writeRelease("app", localChart(chart), "failurePolicy: Rollback")).fails()
		assert.Equal(t, "set-by-hand", h.secretValue("db", "password"))
	})
}

func TestTheHeldPasswordComesBackAfterAStrayHelmUpgrade(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	chart := h.passwordChart("1.0.0", "a")
	h.applyRelease("app", h.servedChart(chart))
	h.waitForReady("app", 1)
	h.skeg("rotate", "app").ok()
	h.waitForReady("app", 2)
	rotated := h.secretValue("db", "password")

	for i, stray := range [][]string{{"upgrade", "app", chart, "--set", "note=oops"}, {"upgrade", "app", chart, "--set", "secret=other"}, {"rollback", "app", "1"}} {
		h.helm(stray...).ok()
		h.waitForReady("app", 4+2*i)
		assert.Equal(t, rotated, h.secretValue("db", "password"), stray)
	}
}

func TestTheLivePasswordWinsATakeover(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.passwordChart("1.0.0", "a")
	h.helm("install", "app", chart).ok()
	const live = `short, "odd" & set by hand`
	h.patch("Secret", "db", "stringData: {password: '"+live+"'}")
	for _, note := range []string{"one", "two"} {
		output := h.skeg("apply", "-f", h.writeRelease("app", localChart(chart), "values: {note: "+note+"}")).ok().output()
		assert.Equal(t, live, h.secretValue("db", "password"))
		assert.NotContains(t, output, "odd")
	}
}
