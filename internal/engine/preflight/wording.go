package preflight

import (
	"slices"

	"github.com/skeg-dev/skeg/internal/phrase"
)

// some lists the first few of the items, without repeats.
func some(items []string) string { return phrase.List(distinct(items), 3) }

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
