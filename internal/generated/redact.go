package generated

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/skeg-dev/skeg/plan"
)

var templatePosition = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+:\d+`)

// redactedError hides secrets in the message, and still lets errors.Is and errors.As see the cause.
type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }

// Redact hides secrets in an error's message, also where they are quoted, indented or in base64.
func Redact(err error, secrets []string) error {
	var forms []string
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		forms = append(forms, secret, quoted[1:len(quoted)-1], strings.ToLower(secret), strings.ToUpper(secret),
			base64.StdEncoding.EncodeToString([]byte(secret)))
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= shortestToken {
				forms = append(forms, line)
			}
		}
	}
	forms = tidySecrets(forms)
	slices.SortStableFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	hide := func(text string) string {
		for _, form := range forms {
			text = strings.ReplaceAll(text, form, plan.Hidden)
		}
		return text
	}
	// A Secret may hold a plain word, such as a user name, that is also in a template's path.
	message, rest := "", err.Error()
	for _, position := range templatePosition.FindAllString(rest, -1) {
		var before string
		before, rest, _ = strings.Cut(rest, position)
		message += hide(before) + position
	}
	message += hide(rest)
	if message == err.Error() {
		return err
	}
	return &redactedError{message: message, cause: err}
}
