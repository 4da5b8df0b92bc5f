package e2e

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
)

// failOnRaces returns the setting under which a program and its children write their race reports to files, and fails the test for each.
// Exit codes and stderr would miss those of a process that is killed, and of a render's.
func (h *harness) failOnRaces(commandLine string) string {
	dir := h.t.TempDir()
	h.t.Cleanup(func() {
		reports, err := os.ReadDir(dir)
		assert.NoError(h.t, err)
		for _, report := range reports {
			text, err := os.ReadFile(filepath.Join(dir, report.Name()))
			assert.NoError(h.t, err)
			h.t.Errorf("a data race in %s:\n%s", commandLine, text)
		}
	})
	// By default, each exit is delayed by a second.
	return fmt.Sprintf(`GORACE=log_path="%s" atexit_sleep_ms=0`, filepath.Join(dir, "race"))
}
