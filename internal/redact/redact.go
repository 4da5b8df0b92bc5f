// Package redact keeps secrets, and what templates make of them, out of text that skeg shows. It touches nothing outside memory.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	// A secret this long is hidden even inside a longer word. A shorter one, such as "app",
	// would match all over ordinary text, so it is hidden only where it stands as a word of its own.
	distinctive = 6
	// A still shorter one, such as "1", is hidden only where it is the whole text. So is a boolean.
	wordLike = 3
	// Lines of a multi-line secret are matched one by one, since templates indent them.
	distinctiveLine = 16
	// Base64 is searched this deep: a Secret's data may hold a file that holds encoded values.
	encodingDepth = 2
)

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)

// Redactor knows a growing set of secret values, and the traces of what they became. The zero value knows none.
// It is safe for concurrent use.
type Redactor struct {
	mu     sync.Mutex
	known  map[string]struct{}
	traces map[string]Trace
	// indexed and traced are nil until they are needed.
	indexed *index
	traced  *traceIndex
}

// Add makes secrets known, along with the forms in which templates and errors write them.
func (r *Redactor) Add(secrets ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known = map[string]struct{}{}
	}
	for _, secret := range secrets {
		all := forms(secret)
		// A chart may decode a secret that it was handed in base64.
		if decoded, err := base64.StdEncoding.DecodeString(secret); err == nil && len(decoded) >= distinctive && printable(decoded) {
			all = append(all, forms(string(decoded))...)
		}
		for _, form := range all {
			r.known[form] = struct{}{}
		}
	}
	r.indexed = nil
}

// Learn makes a trace known, in place of an earlier one of the same name.
func (r *Redactor) Learn(name string, trace Trace) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.traces == nil {
		r.traces = map[string]Trace{}
	}
	r.traces[name] = trace
	r.traced = nil
}

// quotings returns text as it is, and as it stands between the quotes of Go and of JSON.
func quotings(text string) []string {
	quoted := strconv.Quote(text)
	inJSON, _ := json.Marshal(text)
	return []string{text, quoted[1 : len(quoted)-1], string(inJSON[1 : len(inJSON)-1])}
}

func forms(secret string) []string {
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil
	}
	all := append(quotings(trimmed), url.QueryEscape(trimmed), base64.StdEncoding.EncodeToString([]byte(secret)))
	if len(trimmed) >= distinctive {
		all = append(all, strings.ToLower(trimmed), strings.ToUpper(trimmed))
	}
	for line := range strings.Lines(trimmed) {
		if line = strings.TrimSpace(line); len(line) >= distinctiveLine && !strings.HasPrefix(line, "-----") {
			all = append(all, line)
		}
	}
	return all
}

func (r *Redactor) index() *index {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.indexed == nil {
		r.indexed = newIndex(r.known)
	}
	return r.indexed
}

func (r *Redactor) traceIndex() *traceIndex {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.traced == nil {
		r.traced = newTraceIndex(r.traces)
	}
	return r.traced
}

// Text replaces each known secret in text, and all that was made of one, with a placeholder.
func (r *Redactor) Text(text string) string {
	literal := r.index().find(text, encodingDepth)
	return blank(text, append(unexplained(text, r.traceIndex().find(text), literal), literal...))
}

// Quoting is like Text for a message that quotes something traced, and returns any other as it is.
// It suits skeg's own wording, which a plain word in some Secret must not garble.
func (r *Redactor) Quoting(text string) string {
	if len(r.traceIndex().find(text)) == 0 {
		return text
	}
	return r.Text(text)
}

// Name hides what a secret put into the name of an object. Plain words stay, since people find objects by them.
func (r *Redactor) Name(name string) string {
	return blank(name, slices.DeleteFunc(r.traceIndex().words.findWords(name), func(s span) bool { return isPlain(s.of(name)) }))
}

// Names returns err without what a secret put into the names of objects. An error with no such name is returned as it is.
func (r *Redactor) Names(err error) error {
	if err == nil {
		return nil
	}
	return reworded(err, r.Name(err.Error()))
}

// Holds reports whether text has a known secret in it.
func (r *Redactor) Holds(text string) bool { return len(r.index().find(text, encodingDepth)) > 0 }

// Reaches reports whether a secret flows into a field with this value. name is the last key on the way to it.
func (r *Redactor) Reaches(name, value string) bool {
	return r.traceIndex().reaches(place{path: name}, value)
}

// ReachesKey reports whether a secret flows into this key of a map.
func (r *Redactor) ReachesKey(key string) bool {
	return r.traceIndex().reaches(place{isKey: true}, key)
}

// IsPart reports whether text is a telling part of a known secret.
func (r *Redactor) IsPart(text string) bool {
	return len(text) >= distinctive && r.index().hasPiece(text)
}

// printable tells encoded text from an ordinary word that happens to be valid base64.
func printable(data []byte) bool {
	return !strings.ContainsFunc(string(data), func(c rune) bool {
		return c == '\uFFFD' || (c < ' ' && !strings.ContainsRune("\t\r\n", c))
	})
}

// Error returns err with a redacted message. errors.Is and errors.As still see what it wraps.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	return &redactedError{message: r.Text(err.Error()), cause: err}
}

// ErrorSparing is like Error, but leaves the parts of the message that match spared. An error with no secret is returned as it is.
func (r *Redactor) ErrorSparing(err error, spared *regexp.Regexp) error {
	var message strings.Builder
	text := err.Error()
	done := 0
	for _, part := range spared.FindAllStringIndex(text, -1) {
		message.WriteString(r.Text(text[done:part[0]]) + text[part[0]:part[1]])
		done = part[1]
	}
	message.WriteString(r.Text(text[done:]))
	return reworded(err, message.String())
}

func reworded(err error, message string) error {
	if message == err.Error() {
		return err
	}
	return &redactedError{message: message, cause: err}
}

type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }
