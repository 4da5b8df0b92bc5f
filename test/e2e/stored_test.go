package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/plan"
)

// The folder is frozen: cluster.yaml is what the first skeg left in a cluster, and the rest is what its user declared.
// Records name their namespace, so that is fixed, and the test only reads.
func TestWhatVersion1StoredStillOpens(t *testing.T) {
	t.Parallel()
	folder, err := filepath.Abs("testdata/stored-v1")
	require.NoError(t, err)
	objects, err := os.ReadFile(filepath.Join(folder, "cluster.yaml"))
	require.NoError(t, err)
	h := newHarness(t).in("stored-v1")
	documents, err := parseObjects(string(objects))
	require.NoError(t, err)
	for _, object := range documents {
		// Unlike h.apply, this leaves the namespace for the next run.
		_, err := h.applyObject(t.Context(), object, h.namespace)
		require.NoError(t, err)
	}

	web := filepath.Join(folder, "web.yaml")
	settled := h.planRelease(web)
	assert.Equal(t, plan.ActionNone, settled.Action, "a new skeg makes no revision of a release that an old one made: %s", settled.Reason)
	assert.Empty(t, settled.Findings)
	assert.Empty(t, h.plan("-f", web, "--force").Releases[0].Changes, "the password and the certificate are held")
	assert.Regexp(t, `Secret/stored-v1/web password +random value`, h.skeg("status", "web").ok().stdout)

	converted := changedFields(h.planRelease(filepath.Join(folder, "converted.yaml")))
	require.Len(t, converted, 1)
	for _, changed := range converted {
		assert.Equal(t, "1500000000", changed.After, "the chart sees the time that the labels of a converted record give")
	}

	saved := h.listBackups()
	require.Len(t, saved, 1)
	assert.Contains(t, h.skeg("restore", saved[0].Name, "--dry-run").ok().stdout, "create    Relic/stored-v1/one")
}
