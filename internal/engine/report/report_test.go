package report_test

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/engine/report"
	"github.com/skeg-dev/skeg/plan"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// testdata/plan.json is also the frozen sample of the JSON form: every field must keep decoding.
func sample(t *testing.T) plan.Plan {
	t.Helper()
	text, err := os.ReadFile("testdata/plan.json")
	require.NoError(t, err)
	var p plan.Plan
	require.NoError(t, json.Unmarshal(text, &p))
	again, err := json.Marshal(p)
	require.NoError(t, err)
	require.JSONEq(t, string(text), string(again))
	return p
}

func TestGoldenPlans(t *testing.T) {
	for file, got := range map[string]string{"testdata/plan.txt": report.Text(sample(t), false), "testdata/plan.md": report.Markdown(sample(t))} {
		if *update {
			require.NoError(t, os.WriteFile(file, []byte(got), 0o600))
		}
		want, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, string(want), got)
	}
}

func TestChartTextStaysText(t *testing.T) {
	const hostile = "x\n`````\n<img src=x>\r# @all\x1b[2J\u202e"
	p := plan.Plan{Digest: "sha256:00", Releases: []plan.Release{{
		Name: hostile, Action: plan.ActionUpgrade, Chart: hostile, Reason: hostile,
		Values:   []plan.Value{{Path: hostile, After: hostile, Source: hostile}},
		Changes:  []plan.Change{{Op: plan.OpUpdate, Kind: hostile, Name: hostile, Fields: []plan.Field{{Path: hostile, Before: "a", After: hostile, Manager: hostile}}}},
		Hooks:    []plan.Hook{{Event: "pre-upgrade", Name: hostile}},
		Findings: []plan.Finding{{Severity: plan.SeverityWarning, Object: hostile, Message: hostile, Remedy: hostile}},
	}}}
	parts := strings.Split(report.Markdown(p), "\n``````")
	require.Len(t, parts, 3)
	for _, text := range []string{"<img", "@all", "``"} {
		assert.NotContains(t, parts[0]+parts[2], text)
	}
	assert.False(t, strings.ContainsAny(report.Markdown(p)+report.Text(p, false), "\r\x1b\u202e"))
}

func TestMarkdownFitsInAComment(t *testing.T) {
	release := plan.Release{Name: "a", Action: plan.ActionInstall}
	for range 2000 {
		release.Changes = append(release.Changes, plan.Change{Op: plan.OpCreate, Kind: "ConfigMap", Name: strings.Repeat("n", 50)})
	}
	text := report.Markdown(plan.Plan{Releases: []plan.Release{release, release}})
	assert.Less(t, len(text), 65536)
	assert.Contains(t, text, "4000 to create")
	assert.Contains(t, text, "Not shown for lack of room: 1 release.")
}
