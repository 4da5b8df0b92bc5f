package stablevalues

import (
	"regexp"
	"slices"

	"github.com/skeg-dev/skeg/internal/redact"
)

var templatePosition = regexp.MustCompile(`[\w./-]+/templates/[\w./-]+:\d+`)

// Redact hides secrets in a render's error. It spares the positions in templates, since a Secret may hold
// a plain word, such as a user name, that is also in a template's path.
func Redact(err error, secrets []string) error {
	var known redact.Redactor
	known.Add(tidySecrets(slices.Clone(secrets))...)
	return known.ErrorSparing(err, templatePosition)
}
