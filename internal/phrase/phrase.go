// Package phrase shortens the lists and texts in messages. It touches nothing outside memory.
package phrase

import (
	"fmt"
	"slices"
	"strings"
)

// Few returns the first items, followed by "and N more" if there are others.
func Few(items []string, shown int) []string {
	if len(items) <= shown {
		return items
	}
	return append(slices.Clip(items[:shown]), fmt.Sprintf("and %d more", len(items)-shown))
}

// List joins names as in "a, b, c and 2 more".
func List(names []string, shown int) string {
	few := Few(names, shown)
	if len(few) <= shown {
		return strings.Join(few, ", ")
	}
	return strings.Join(few[:shown], ", ") + " " + few[shown]
}

// Clauses joins causes, which may have commas of their own, as in "a; b; c; and 2 more".
func Clauses(causes []string) string { return strings.Join(Few(causes, 3), "; ") }
