package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// alongside runs a parallel subtest that shares the namespace, and so the operator.
func (h *harness) alongside(name string, test func(*harness)) {
	h.t.Run(name, func(t *testing.T) {
		t.Parallel()
		own := *h
		own.t, own.dir = t, t.TempDir()
		test(&own)
	})
}

// entriesYAML declares a Secret or ConfigMap in h.namespace.
func (h *harness) entriesYAML(kind, name string, entries map[string][]byte) string {
	h.t.Helper()
	key := map[string]string{"Secret": "data", "ConfigMap": "binaryData"}[kind]
	data, err := json.Marshal(entries)
	require.NoError(h.t, err)
	return metadataYAML("v1", kind, name, nil) + "  namespace: " + h.namespace + "\n" + key + ": " + string(data) + "\n"
}

// documentYAML declares a Secret or ConfigMap with the one key values.yaml.
func (h *harness) documentYAML(kind, name, values string) string {
	h.t.Helper()
	if kind == "ConfigMap" {
		text, err := json.Marshal(values)
		require.NoError(h.t, err)
		return metadataYAML("v1", kind, name, nil) + "  namespace: " + h.namespace + "\ndata: {values.yaml: " + string(text) + "}\n"
	}
	return h.entriesYAML(kind, name, map[string][]byte{"values.yaml": []byte(values)})
}

// sopsFixture returns a file that the real sops program made.
func (h *harness) sopsFixture(name string) string {
	h.t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.Root(h.t), "internal", "chart", "values", "testdata", "sops", name))
	require.NoError(h.t, err)
	return string(data)
}

// lookAfresh returns once the operator has read the releases' sources again, and has nothing left to do for them.
// Only then does the absence of a revision mean anything.
func (h *harness) lookAfresh(names ...string) {
	h.t.Helper()
	token := rand.String(8)
	for _, name := range names {
		h.patch(shr, name, "metadata: {annotations: {"+skegv1.SyncAnnotation+": '"+token+"'}}")
	}
	for _, name := range names {
		h.waitForRelease(name, func(release *skegv1.HelmRelease) bool {
			return release.Status.LastHandledSync == token && meta.IsStatusConditionTrue(release.Status.Conditions, skegv1.ConditionReady)
		})
	}
}

// waitForCause waits until a condition is false, with the reason unless that is empty, and with the text in its message.
func (h *harness) waitForCause(name, conditionType, reason, text string) (message string) {
	h.t.Helper()
	h.waitForRelease(name, func(release *skegv1.HelmRelease) bool {
		found := meta.FindStatusCondition(release.Status.Conditions, conditionType)
		if found == nil || found.Status != metav1.ConditionFalse || (reason != "" && found.Reason != reason) {
			return false
		}
		message = found.Message
		return strings.Contains(message, text)
	})
	return message
}

// reportedCodes maps the codes in status.findings to their messages.
func reportedCodes(release *skegv1.HelmRelease) map[string]string {
	messages := map[string]string{}
	for _, found := range release.Status.Findings {
		messages[found.Code] += found.Message
	}
	return messages
}
