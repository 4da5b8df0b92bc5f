package release_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLibraryLeavesOutTheOperatorAndTheCLI(t *testing.T) {
	t.Parallel()
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../bundle", "../plan").Output()
	require.NoError(t, err)
	require.Contains(t, string(listed), "skeg/internal/engine\n")
	for _, unwanted := range []string{
		"skeg/internal/operator", "skeg/internal/cli", "skeg/internal/compat/tiller", "skeg/internal/dev/sandbox", "skeg/deploy",
		"sigs.k8s.io/controller-runtime", "google.golang.org/grpc", "helm.sh/helm/v4/pkg/action",
	} {
		assert.NotContains(t, string(listed), unwanted)
	}
}
