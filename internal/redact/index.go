package redact

import (
	"cmp"
	"encoding/base64"
	"index/suffixarray"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Up to this many forms, trying each on a text is quicker than searching the text for them.
const fewForms = 1024

// index holds the forms of secrets, arranged so that many of them cost little more than few. It is never changed.
type index struct {
	longestFirst []string
	alphabetical []string
	// hasPiece reports whether a text is part of some form.
	hasPiece func(string) bool
}

func newIndex(forms map[string]struct{}) *index {
	alphabetical := slices.Sorted(maps.Keys(forms))
	return &index{
		alphabetical: alphabetical, hasPiece: Within(strings.Join(alphabetical, "\x00")),
		longestFirst: slices.SortedFunc(slices.Values(alphabetical), longerFirst),
	}
}

// Within returns a function that reports whether text has a piece. Once it has been asked often it builds an index,
// so that many pieces of a long text cost no more than their sum. It is safe for concurrent use.
func Within(text string) func(piece string) bool {
	const scans = 1000
	var asked atomic.Int64
	indexed := sync.OnceValue(func() *suffixarray.Index { return suffixarray.New([]byte(text)) })
	return func(piece string) bool {
		if piece == "" || asked.Add(1) <= scans {
			return strings.Contains(text, piece)
		}
		return len(indexed().Lookup([]byte(piece), 1)) > 0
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

// find returns where text has a secret, also under depth layers of base64.
func (x *index) find(text string, depth int) (found []span) {
	if len(x.longestFirst) == 0 {
		return nil
	}
	if depth > 0 {
		for _, run := range base64Run.FindAllStringIndex(text, -1) {
			decoded, err := base64.StdEncoding.DecodeString(text[run[0]:run[1]])
			if err == nil && printable(decoded) && len(x.find(string(decoded), depth-1)) > 0 {
				found = append(found, span{run[0], run[1]})
			}
		}
	}
	for _, secret := range x.candidates(text) {
		switch {
		case len(secret) >= distinctive:
			found = append(found, occurrences(text, secret, anywhere)...)
		case len(secret) >= wordLike && secret != "true" && secret != "false":
			found = append(found, occurrences(text, secret, asWord)...)
		case text == secret:
			found = append(found, span{0, len(text)})
		}
	}
	return found
}

// findWords returns where text has a part or word of a trace. One that might be ordinary counts only where it stands alone.
func (x *index) findWords(text string) (found []span) {
	for _, form := range x.candidates(text) {
		fits := anywhere
		if len(form) < wordLike {
			fits = asLine
		} else if len(form) < distinctive || isPlain(form) {
			fits = asWord
		}
		found = append(found, occurrences(text, form, fits)...)
	}
	return found
}
