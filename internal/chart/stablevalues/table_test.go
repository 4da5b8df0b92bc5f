package stablevalues_test

import (
	"encoding/json"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

func readSample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/version1/" + name)
	require.NoError(t, err)
	return string(text)
}

// The sample stands for the tables in users' clusters: never regenerate it. Its keys protect nothing.
func TestVersion1StillGivesItsValues(t *testing.T) {
	job := jobOf(readSample(t, "template.txt"), new(int))
	require.NoError(t, json.Unmarshal([]byte(readSample(t, "table.json")), &job.Held))
	job.Now = job.Now.Add(time.Hour)

	result, err := stablevalues.Resolve(job)

	require.NoError(t, err)
	assert.Equal(t, readSample(t, "output.txt"), result.Files["file"])
	assert.Nil(t, result.Alternate)
	stored, err := json.Marshal(result.Held)
	require.NoError(t, err)
	laterFields := regexp.MustCompile(`,"(owner|item|trail|under|first|last)":"[0-9a-f]{12}"`)
	assert.JSONEq(t, readSample(t, "table.json"), laterFields.ReplaceAllString(string(stored), ""))
}

func TestEntriesTellNoContent(t *testing.T) {
	var table stablevalues.Table
	require.NoError(t, json.Unmarshal([]byte(readSample(t, "table.json")), &table))
	created := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

	assert.Contains(t, table.Entries(), stablevalues.Entry{
		Type: stablevalues.TypeCA, State: stablevalues.StateInUse,
		Destinations: []stablevalues.Destination{{Kind: "Secret", Namespace: "apps", Name: "s", Key: "ca.crt"}},
		Created:      created, Expires: created.AddDate(0, 0, 90), RenewAt: created.AddDate(0, 0, 60),
	})
	assert.Equal(t, created.AddDate(0, 0, 20), table.RenewAt(), "the leaf is due first")
	described, err := json.Marshal(table.Entries())
	require.NoError(t, err)
	require.NotEmpty(t, table.Secrets())
	for _, secret := range table.Secrets() {
		assert.NotContains(t, string(described)+table.String(), secret)
	}
}

func TestUnreadableTables(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":2,"values":"hunter2"}`:               "upgrade skeg",
		`{"version":1,"values":[{"created":"hunter2"}]}`: "damaged",
		`{}`: "damaged",
	} {
		var table stablevalues.Table
		err := json.Unmarshal([]byte(text), &table)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
