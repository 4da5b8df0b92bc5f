package finding

import (
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/plan"
)

// codesInSource finds this package's constants, and those named Code... in the others.
func codesInSource(t *testing.T) []string {
	t.Helper()
	own, others := regexp.MustCompile(`(?m)^\t\w+ += "(\w+)"$`), regexp.MustCompile(`(?m)^\s*(?:const )?[cC]ode[A-Z]\w* += "(\w+)"`)
	codes, internal := map[string]bool{}, os.DirFS("..")
	require.NoError(t, fs.WalkDir(internal, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(internal, path)
		pattern := others
		if strings.HasPrefix(path, "finding/") {
			pattern = own
		}
		for _, match := range pattern.FindAllSubmatch(source, -1) {
			codes[string(match[1])] = true
		}
		return err
	}))
	return slices.Collect(maps.Keys(codes))
}

func TestDocsListEveryCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/findings.md")
	require.NoError(t, err)
	var listed, allowable []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` \\| \\w+ \\| (yes)?").FindAllStringSubmatch(string(page), -1) {
		if listed = append(listed, row[1]); row[2] != "" {
			allowable = append(allowable, row[1])
		}
	}
	assert.ElementsMatch(t, codesInSource(t), listed, "docs/findings.md needs one row for each code")
	assert.ElementsMatch(t, AllowableCodes(), allowable)
}

func TestArrangeLowersOnlyWhatMayBeAllowed(t *testing.T) {
	quota, conflict := Error(QuotaExceeded, "a", "", ""), Error(OwnershipConflict, "b", "", "")
	lowered := quota
	lowered.Severity = plan.SeverityWarning
	assert.Equal(t, []plan.Finding{conflict, lowered}, Arrange([]plan.Finding{quota, conflict, quota}, []string{QuotaExceeded, OwnershipConflict}))
}
