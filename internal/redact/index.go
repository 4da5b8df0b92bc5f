package redact

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Up to this many forms, trying each on a text is quicker than searching the text for them.
const fewForms = 1024

// index holds the forms of secrets, arranged so that many of them cost little more than few. It is never changed.
type index struct {
	// longestFirst is the order in which no part of a long secret survives the hiding of a shorter one.
	longestFirst []string
	alphabetical []string
	joined       string
}

func newIndex(forms map[string]struct{}) *index {
	alphabetical := slices.Sorted(maps.Keys(forms))
	return &index{
		alphabetical: alphabetical, joined: strings.Join(alphabetical, "\x00"),
		longestFirst: slices.SortedFunc(slices.Values(alphabetical), longerFirst),
	}
}

func longerFirst(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }

// candidates returns at least the forms that text has in it, longest first.
func (x *index) candidates(text string) []string {
	if len(x.longestFirst) <= fewForms {
		return x.longestFirst
	}
	found := map[string]struct{}{}
	for start := range len(text) {
		// Whatever begins rest also begins the last form that sorts before it.
		for rest := text[start:]; rest != ""; {
			at, exact := slices.BinarySearch(x.alphabetical, rest)
			switch {
			case exact:
				found[x.alphabetical[at]] = struct{}{}
				rest = rest[:len(rest)-1]
			case at > 0:
				rest = commonStart(rest, x.alphabetical[at-1])
			default:
				rest = ""
			}
		}
	}
	return slices.SortedFunc(maps.Keys(found), longerFirst)
}

func commonStart(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}
