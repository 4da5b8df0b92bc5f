package layers_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestArchitectureNamesEveryPackageAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	require.NoError(t, err)
	for pkg := range strings.FieldsSeq(strings.Join(layers(), " ")) {
		if strings.Count(pkg, "/") == 1 && strings.HasPrefix(pkg, "internal/") {
			assert.Contains(t, string(page), "`"+pkg+"`")
		}
	}
	for _, named := range regexp.MustCompile("`(internal/[a-z/]+)`").FindAllStringSubmatch(string(page), -1) {
		assert.DirExists(t, "../../"+named[1])
	}
}
