package yamltext

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the name that is the fewest typing mistakes from key, if that is at most limit.
// Case, hyphens and underscores cost nothing, and two swapped letters count as one mistake.
func Nearest(key string, names []string, limit int) (string, bool) {
	best := ""
	found := false
	key = fold(key)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if d := mistakes(key, fold(name)); d <= limit {
			best = name
			found = true
			limit = d - 1
		}
	}
	return best, found
}

func fold(s string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(s, "-", ""), "_", ""))
}

func mistakes(a, b string) int {
	d := levenshtein.ComputeDistance(a, b)
	if d == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b)))) {
		return 1
	}
	return d
}
