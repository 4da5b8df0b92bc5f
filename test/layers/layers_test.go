// Package layers_test keeps the packages' imports pointing one way.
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

// layers lists the folders from the top down. A package may import those of its own row and of later ones.
func layers() [][]string {
	return [][]string{
		{"cmd", "examples", "internal/cli"},
		{"internal/compat"},
		{"internal/operator", "release"},
		{"internal/engine", "bundle"},
		{"internal/helmrelease", "deploy"},
		{"internal/chart"},
		{"internal/kube"},
		{"internal/finding", "internal/phrase", "internal/redact", "internal/yamltext", "internal/isolate", "internal/limit", "internal/backoff"},
		{"api", "plan"},
	}
}

func isIn(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") })
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers(), func(folders []string) bool { return isIn(pkg, folders...) })
}

func isShipped(pkg string) bool {
	return !strings.HasSuffix(pkg, "test") && !isIn(pkg, "test", "bench", "internal/dev")
}

func TestImportsPointDown(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	require.Contains(t, string(output), module+"internal/engine ")
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		pkg := strings.TrimPrefix(words[0], module)
		if !isShipped(pkg) {
			continue
		}
		require.GreaterOrEqual(t, layerOf(pkg), 0, "%s is in no layer", pkg)
		for _, word := range words[1:] {
			imported, ours := strings.CutPrefix(word, module)
			if !ours {
				continue
			}
			assert.True(t, isShipped(imported) && layerOf(imported) >= layerOf(pkg), "%s must not import %s", pkg, imported)
			assert.False(t, isIn(pkg, "internal/chart") && isIn(imported, "internal/kube/cluster"), "%s must not reach a cluster", pkg)
		}
	}
}
