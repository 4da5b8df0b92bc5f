package redact

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Trace is what secrets became in one render. It holds secret text, and its JSON form is stored.
type Trace struct {
	// Fields are digests of the values and map keys that a secret reaches. A plan hides these whole.
	Fields []string `json:"fields,omitempty"`
	// Parts are the stretches of those that come from a secret. They are hidden in messages and notes.
	Parts []string `json:"parts,omitempty"`
	// Words are the words of the parts that have no public source. They give away a part that is quoted in pieces.
	Words []string `json:"words,omitempty"`
}

// Size is about the number of bytes that the trace takes as JSON.
func (t Trace) Size() (size int) {
	for _, text := range slices.Concat(t.Fields, t.Parts, t.Words) {
		size += len(text) + len(`"",`)
	}
	return size
}

// With returns all that either trace has.
func (t Trace) With(other Trace) Trace {
	return Trace{slices.Concat(t.Fields, other.Fields), slices.Concat(t.Parts, other.Parts), slices.Concat(t.Words, other.Words)}.sorted()
}

func (t Trace) sorted() Trace {
	set := func(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
	return Trace{Fields: set(t.Fields), Parts: set(t.Parts), Words: set(t.Words)}
}

// IsCommonplace reports whether a value is a boolean or so short that unrelated fields have it too.
// It is secret only in a field of the name that a secret was traced to.
func IsCommonplace(text string) bool {
	return len(text) < wordLike || text == "true" || text == "false"
}

func fieldDigest(at place, text string) string {
	switch {
	case at.isKey:
		text = "\x00" + text
	case IsCommonplace(text):
		text = at.path[strings.LastIndexByte(at.path, 0)+1:] + "\x00" + text
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
