package v1_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryConditionAndReasonIsDocumented(t *testing.T) {
	code, err := os.ReadFile("conditions.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/resource.md")
	require.NoError(t, err)
	names := regexp.MustCompile(`(?:Condition|Reason)\w+ += "(\w+)"`).FindAllSubmatch(code, -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, string(page), "`"+string(name[1])+"`")
	}
}
