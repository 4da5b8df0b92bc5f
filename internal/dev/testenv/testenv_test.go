package testenv_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestHelmCLIsAreFoundFromAnyFolderAndHome(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	for major, path := range map[string]string{"v4.": testenv.Helm(t), "v3.": testenv.Helm3(t)} {
		version, err := exec.CommandContext(t.Context(), path, "version", "--short").Output()
		require.NoError(t, err)
		assert.Contains(t, string(version), major)
	}
}
