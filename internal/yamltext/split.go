package yamltext

import (
	"iter"
	"strings"
	"unicode"
)

const separator = "---"

// Part is one document of a rendered template or a manifest, not yet parsed.
type Part struct {
	// Offset is where Lead starts in the whole text.
	Offset int
	// Lead is the separator, if there is one, with the white space around it.
	Lead string
	// Body is the rest, and may be empty.
	Body string
}

// Split cuts text where Helm does: at each line that starts with ---, even in `---kind: Pod`, which YAML would not.
// The parts add up to text. Helm's own function loses the offsets, and its regular expression takes as long as parsing.
func Split(text string) iter.Seq[Part] {
	return func(yield func(Part) bool) {
		for offset := 0; offset < len(text); {
			whole := text[offset:]
			if end := strings.Index(whole, "\n"+separator); end >= 0 {
				whole = whole[:end+1]
			}
			// Helm trims the text before it splits, so the first separator may be indented.
			body := trimLeadingSpace(strings.TrimPrefix(trimLeadingSpace(whole), separator))
			if !yield(Part{Offset: offset, Lead: whole[:len(whole)-len(body)], Body: body}) {
				return
			}
			offset += len(whole)
		}
	}
}

// Bodies returns the bodies of [Split] that are not empty, which are the documents that Helm sees.
func Bodies(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for part := range Split(text) {
			if part.Body != "" && !yield(part.Body) {
				return
			}
		}
	}
}

func trimLeadingSpace(text string) string { return strings.TrimLeftFunc(text, unicode.IsSpace) }
