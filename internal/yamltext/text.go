package yamltext

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text decodes UTF-8, or UTF-16 with a byte order mark, and ends every line with a line feed.
func Text(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", &Error{Cause: "the encoding is broken; save it as UTF-8"}
	}
	// Joining files with cat leaves their byte order marks at the start of a line.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	text = strings.ReplaceAll(text, "\n\ufeff", "\n")
	if strings.ContainsRune(text, 0) {
		return "", &Error{
			Cause: "the encoding is not UTF-8: it has zero bytes, like UTF-32, or UTF-16 without a byte order mark; save it as UTF-8",
		}
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) {
			return "", &Error{Line: number, Cause: "the encoding is not UTF-8 (perhaps Latin-1 or Windows-1252); save it as UTF-8"}
		}
	}
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text, nil
}
