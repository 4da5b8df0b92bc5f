package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// databaseYAML is a StatefulSet whose pod has the claim data-NAME-0, and gets its password from a key of a Secret.
func databaseYAML(name, secret, key, whenDeleted string) string {
	return metadataYAML("apps/v1", "StatefulSet", name, nil) + fmt.Sprintf(`spec:
  serviceName: db
  persistentVolumeClaimRetentionPolicy: {whenDeleted: %[4]s}
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: db
          image: db:1
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: %[2]s, key: %[3]s}}}]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`, name, secret, key, whenDeleted)
}

// lookedUpSecretYAML keeps a random value under key through lookup. Its key host comes from the values.
func lookedUpSecretYAML(name, key string) string {
	return fmt.Sprintf(`{{- $old := (lookup "v1" "Secret" .Release.Namespace %q).data | default dict }}`, name) + "\n" +
		metadataYAML("v1", "Secret", name, nil) + fmt.Sprintf(`data:
  %[1]s: {{ index $old %[1]q | default (randAlphaNum 20 | b64enc) }}
  host: {{ .Values.host | default "primary" | b64enc }}
`, key)
}

func TestAPasswordLivesAsLongAsItsClaims(t *testing.T) {
	t.Parallel()
	const kept = "skeg.kept.v1.db"
	for name, c := range map[string]struct {
		secret string
		byHelm bool
		// changedTo is what an administrator makes the password.
		changedTo string
	}{
		"held":                         {secret: passwordSecretYAML("db", "password")},
		"held, installed by helm":      {secret: passwordSecretYAML("db", "password"), byHelm: true},
		"looked up and changed":        {secret: lookedUpSecretYAML("db", "password"), changedTo: "set by hand!"},
		"looked up, installed by helm": {secret: lookedUpSecretYAML("db", "password"), byHelm: true},
		"made only while it is missing": {
			secret: `{{- if not (lookup "v1" "Secret" .Release.Namespace "db") }}` + "\n" + passwordSecretYAML("db", "password") + "{{- end }}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			chart := h.writeChart("db", "1.0.0", files{"templates/secret.yaml": c.secret, "templates/db.yaml": databaseYAML("db", "db", "password", "Retain")})
			file := h.writeRelease("db", localChart(chart))
			if c.byHelm {
				h.helm("install", "db", chart, "--wait").ok()
			} else {
				h.skeg("apply", "-f", file).ok()
			}
			if c.changedTo != "" {
				h.editAs("kubectl-patch", "Secret", "db", "stringData: {password: "+c.changedTo+"}")
			}
			password := h.secretValue("db", "password")

			output := h.skeg("delete", "-f", file).ok().output()
			assert.Contains(t, output, "because these claims stay: data-db-0")
			assert.False(t, h.exists("Secret", "db"))
			assert.Empty(t, h.records("db"))

			output += h.skeg("apply", "-f", file).ok().output()
			assert.Contains(t, output, "the install takes back")
			assert.Equal(t, password, h.secretValue("db", "password"))
			assert.False(t, h.exists("Secret", kept), "the release has them again")
			assert.NotContains(t, output, password)

			h.skeg("delete", "-f", file).ok()
			require.True(t, h.exists("Secret", kept))
			h.remove("PersistentVolumeClaim", "data-db-0")
			h.waitFor("all Secrets to go with the claim", func() bool { return len(h.list("Secret", "")) == 0 })
			assert.NotContains(t, h.skeg("apply", "-f", file).ok().output(), "takes back")
			assert.NotEqual(t, password, h.secretValue("db", "password"))
		})
	}
}

func TestTheOperatorKeepsAPasswordInAnotherStorageNamespace(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	storage := h.in(h.newNamespace())
	repo := h.newRepository()
	repo.add(h.writeChart("db", "1.0.0", templates(passwordSecretYAML("db", "password"), databaseYAML("db", "db", "password", "Retain"))))
	h.startOperator()
	install := func() string {
		h.applyRelease("db", repo.chart("db", "1.0.0"), "storageNamespace: "+storage.namespace)
		h.waitForCondition("db", "Ready", metav1.ConditionTrue, "")
		password := h.secretValue("db", "password")
		h.remove(shr, "db")
		h.waitUntilGone(shr, "db")
		return password
	}
	assert.Equal(t, install(), install())
	require.True(t, storage.exists("Secret", "skeg.kept.v1.db"))
	h.remove("PersistentVolumeClaim", "data-db-0")
	storage.waitUntilGone("Secret", "skeg.kept.v1.db")
}

func TestAnUninstallKeepsNothingWithoutNeed(t *testing.T) {
	t.Parallel()
	for name, documents := range map[string][]string{
		"its claim goes too":   {passwordSecretYAML("db", "password"), claimYAML("uploads")},
		"nothing is generated": {metadataYAML("v1", "Secret", "db", nil) + "stringData: {password: given}", databaseYAML("db", "db", "password", "Retain")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			file := h.writeRelease("db", localChart(h.writeChart("db", "1.0.0", templates(documents...))))
			h.skeg("apply", "-f", file).ok()
			assert.NotContains(t, h.skeg("delete", "-f", file).ok().output(), "claims stay")
			assert.Empty(t, h.list("Secret", ""))
		})
	}
}

func TestALookedUpPasswordReturnsWithItsDatabase(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	on := h.writeChart("db", "1.0.0", templates(lookedUpSecretYAML("db", "password"), databaseYAML("db", "db", "password", "Retain")))
	h.skeg("apply", "-f", h.writeRelease("db", localChart(on))).ok()
	h.editAs("kubectl-patch", "Secret", "db", "stringData: {password: set by hand!}")

	off := h.writeRelease("db", localChart(h.writeChart("db", "2.0.0", templates(configMapYAML("other", "")))))
	for _, verb := range []string{"apply", "delete", "apply"} {
		h.skeg(verb, "-f", off).ok()
		require.False(t, h.exists("Secret", "db"))
	}
	h.skeg("apply", "-f", h.writeRelease("db", localChart(on))).ok()
	assert.Equal(t, "set by hand!", h.secretValue("db", "password"))
}

func TestARollbackPastARotationIsBlockedAfterOneThatUndidARename(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	declare := func(secret string) string {
		chart := h.writeChart("db", "1.0.0", templates(passwordSecretYAML(secret, "password"), databaseYAML("db", secret, "password", "Retain")))
		return h.writeRelease("db", localChart(chart))
	}
	h.skeg("apply", "-f", declare("old")).ok()
	h.skeg("rotate", "-f", declare("old")).ok()
	rotated := h.secretValue("old", "password")
	h.skeg("apply", "-f", declare("new")).ok()
	h.skeg("rollback", "db", "2").ok()

	h.skeg("rollback", "db", "1").fails("GeneratedValueChanged")
	assert.Equal(t, rotated, h.secretValue("old", "password"))
}
