// Package testenv gives tests the helm CLIs and the optional folder of real charts.
// Unit tests import it, so it stays free of Kubernetes clients.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/skeg-dev/skeg/internal/dev/sandbox/tools"
)

// The toolbox is opened before any test can change HOME or the working folder.
var toolbox, errToolbox = tools.Open()

// SkipIfShort keeps a test that needs a control plane, a built program or the real charts out of `make test-unit`.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs more than this package, and `make test` runs it")
	}
}

// Helm returns the path of the helm 4 CLI, and builds it on first use.
func Helm(t testing.TB) string {
	t.Helper()
	return program(t, tools.Helm)
}

// Helm3 returns the path of the helm 3 CLI, and builds it on first use.
func Helm3(t testing.TB) string {
	t.Helper()
	return program(t, tools.Helm3)
}

// Shared returns a path under the folder "shared" beside the repository. It skips the test when the path is absent.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	SkipIfShort(t)
	path := filepath.Join(Root(t), "..", "shared", filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		// Skipf alone shows only under -v.
		fmt.Fprintf(os.Stderr, "SKIP %s: %s is absent\n", t.Name(), path)
		t.Skipf("%s is absent", path)
	}
	return path
}

// Root returns the root of the repository.
func Root(t testing.TB) string {
	t.Helper()
	if errToolbox != nil {
		t.Fatal(errToolbox)
	}
	return toolbox.Root
}

func program(t testing.TB, name tools.Program) string {
	t.Helper()
	SkipIfShort(t)
	if errToolbox != nil {
		t.Fatal(errToolbox)
	}
	path, err := toolbox.Path(t.Context(), name, os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	return path
}
