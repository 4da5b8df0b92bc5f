package layers_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestArchitectureNamesEveryFolderAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	require.NoError(t, err)
	folders, err := os.ReadDir("../../internal")
	require.NoError(t, err)
	for _, folder := range folders {
		assert.Contains(t, string(page), "`internal/"+folder.Name()+"`")
	}
	for _, named := range regexp.MustCompile("`(internal/[a-z/]+)`").FindAllStringSubmatch(string(page), -1) {
		assert.DirExists(t, "../../"+named[1])
	}
}
