// Package layers_test keeps the packages' imports pointing the way that data flows.
package layers_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/skeg-dev/skeg/"

// layers lists the packages from the bottom up. One may import those of lower rows, and its own subpackages.
// A subpackage that is not listed counts as its parent.
func layers() []string {
	return []string{
		"api plan deploy internal/crd internal/chartschema internal/limit internal/phrase internal/metric internal/jsonshape",
		"internal/finding",
		"internal/redact internal/yamltext internal/isolate internal/legacy internal/report",
		"internal/source/chartfs",
		"internal/generated internal/source internal/values internal/patch internal/manifest deploy/cmd",
		"internal/input internal/render internal/cluster internal/tiller",
		"internal/diff internal/health internal/backup internal/preflight internal/rival",
		"internal/history",
		"internal/execute internal/importer",
		"internal/engine",
		"internal/rollout internal/operator internal/tiller/migrate",
		"bundle internal/legacy/controller",
		"release internal/images",
		"internal/cli",
		"cmd internal/surface",
	}
}

func place(pkg string) (listed string, row int) {
	for listed = pkg; listed != ""; listed = listed[:max(0, strings.LastIndex(listed, "/"))] {
		if row := slices.IndexFunc(layers(), func(row string) bool { return slices.Contains(strings.Fields(row), listed) }); row >= 0 {
			return listed, row
		}
	}
	return "", -1
}

func servesTests(pkg string) bool {
	return strings.HasSuffix(pkg, "test") || slices.ContainsFunc([]string{"test/", "bench", "internal/sandbox", "internal/testenv"},
		func(prefix string) bool { return strings.HasPrefix(pkg, prefix) })
}

func TestImportsPointDown(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), module+"internal/engine ")
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		pkg := strings.TrimPrefix(words[0], module)
		if servesTests(pkg) {
			continue
		}
		own, row := place(pkg)
		require.GreaterOrEqual(t, row, 0, "%s is in no layer", pkg)
		for _, word := range words[1:] {
			if imported, ours := strings.CutPrefix(word, module); ours {
				other, otherRow := place(imported)
				assert.True(t, !servesTests(imported) && (otherRow < row || other == own), "%s may not import %s", pkg, imported)
			}
		}
	}
}
