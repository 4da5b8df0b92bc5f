package phrase_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/phrase"
)

func TestListsAreCutAfterTheFirstFew(t *testing.T) {
	for _, row := range []struct{ why, items, list, clauses string }{
		{"nothing", "", "", ""},
		{"just as many as are shown", "a b c", "a, b, c", "a; b; c"},
		{"one more", "a b c d", "a, b, c and 1 more", "a; b; c; and 1 more"},
		{"several more", "a b c d e", "a, b, c and 2 more", "a; b; c; and 2 more"},
	} {
		items := strings.Fields(row.items)
		assert.Equal(t, row.list, phrase.List(items, 3), row.why)
		assert.Equal(t, row.clauses, phrase.Clauses(items), row.why)
		assert.Equal(t, row.items, strings.Join(items, " "), "the caller's list stays as it is")
	}
}
