// Package redact keeps known secret values out of text that skeg shows. It touches nothing outside memory.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/skeg-dev/skeg/plan"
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

// Redactor knows a growing set of secret values. The zero value knows none. It is safe for concurrent use.
type Redactor struct {
	mu    sync.Mutex
	known map[string]struct{}
	// indexed is nil until it is needed.
	indexed *index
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

func forms(secret string) []string {
	trimmed := strings.TrimSpace(secret)
	if trimmed == "" {
		return nil
	}
	quoted := strconv.Quote(trimmed)
	inJSON, _ := json.Marshal(trimmed)
	all := []string{
		trimmed, quoted[1 : len(quoted)-1], string(inJSON[1 : len(inJSON)-1]), url.QueryEscape(trimmed),
		base64.StdEncoding.EncodeToString([]byte(secret)),
	}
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

// Text replaces each known secret in text with a placeholder.
func (r *Redactor) Text(text string) string {
	// NUL stands in until the end, so that a secret such as "hidden" cannot match the placeholder.
	return strings.ReplaceAll(hide(text, r.index(), encodingDepth), "\x00", plan.Hidden)
}

// Holds reports whether text has a known secret in it.
func (r *Redactor) Holds(text string) bool {
	return hide(text, r.index(), encodingDepth) != text
}

// IsPart reports whether text is a telling part of a known secret.
func (r *Redactor) IsPart(text string) bool {
	return len(text) >= distinctive && strings.Contains(r.index().joined, text)
}

func hide(text string, secrets *index, depth int) string {
	if len(secrets.longestFirst) == 0 {
		return text
	}
	if depth > 0 {
		text = base64Run.ReplaceAllStringFunc(text, func(run string) string {
			decoded, err := base64.StdEncoding.DecodeString(run)
			if err == nil && printable(decoded) && hide(string(decoded), secrets, depth-1) != string(decoded) {
				return "\x00"
			}
			return run
		})
	}
	for _, secret := range secrets.candidates(text) {
		switch {
		case len(secret) >= distinctive:
			text = strings.ReplaceAll(text, secret, "\x00")
		case len(secret) >= wordLike && secret != "true" && secret != "false":
			text = hideWord(text, secret)
		case text == secret:
			return "\x00"
		}
	}
	return text
}

// printable tells encoded text from an ordinary word that happens to be valid base64.
func printable(data []byte) bool {
	return !strings.ContainsFunc(string(data), func(c rune) bool {
		return c == '\uFFFD' || (c < ' ' && !strings.ContainsRune("\t\r\n", c))
	})
}

func hideWord(text, word string) string {
	var out strings.Builder
	done := 0
	for from := 0; ; {
		at := strings.Index(text[from:], word)
		if at < 0 {
			return out.String() + text[done:]
		}
		start, end := from+at, from+at+len(word)
		from = start + 1
		if (start == 0 || !wordByte(text[start-1])) && (end == len(text) || !wordByte(text[end])) {
			out.WriteString(text[done:start] + "\x00")
			done, from = end, end
		}
	}
}

func wordByte(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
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
	text, done := err.Error(), 0
	for _, part := range spared.FindAllStringIndex(text, -1) {
		message.WriteString(r.Text(text[done:part[0]]) + text[part[0]:part[1]])
		done = part[1]
	}
	message.WriteString(r.Text(text[done:]))
	if message.String() == text {
		return err
	}
	return &redactedError{message: message.String(), cause: err}
}

type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }
