package generated

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/skeg-dev/skeg/plan"
)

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
			forms = append(forms, strings.TrimSpace(line))
		}
	}
	forms = tidySecrets(forms)
	slices.SortStableFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	message := err.Error()
	for _, form := range forms {
		message = strings.ReplaceAll(message, form, plan.Hidden)
	}
	if message == err.Error() {
		return err
	}
	return &redactedError{message: message, cause: err}
}
