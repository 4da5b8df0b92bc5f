package health

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/plan"
)

func TestTailLeavesNoPartOfASecret(t *testing.T) {
	filler := strings.Repeat(".", quoteLimit-5)
	for _, row := range []struct{ reason, log, want string }{
		{"colours split it", "a\r\ncorrect\x1b[31m-horse\n", "a\n" + plan.Hidden},
		{"a long line is cut in it", filler + password, filler + plan.Hidden[:5] + "..."},
		{"the server's limit cuts it", "a\n" + strings.Repeat(".", logBytes) + password[:9], "a"},
		{"the server sends too many lines", strings.Repeat("a\n", 50), strings.Repeat("a\n", logLines-1) + "a"},
	} {
		assert.Equal(t, row.want, examiner().tail(row.log), row.reason)
	}
}
