package stablevalues

import (
	"regexp"
	"slices"
	"strings"
)

var (
	wordPattern = regexp.MustCompile(`[A-Za-z0-9]+`)
	// tokenPattern also spans base64, so that generated text of one length has one shape.
	tokenPattern = regexp.MustCompile(`[A-Za-z0-9+/]+`)
)

func isWord(text string) bool { return text != "" && strings.Trim(text, alphanumeric) == "" }

// mask puts a "*" in place of each word in which two texts differ.
func mask(text, other string) string {
	if text == other {
		return text
	}
	words := wordsOf(other)
	i := -1
	return wordPattern.ReplaceAllStringFunc(text, func(word string) string {
		if i++; i < len(words) && words[i] == word {
			return word
		}
		return "*"
	})
}

// swap is a piece of text and what is in its place in another.
type swap struct{ from, to string }

// tokenSwaps lists the tokens in which two texts differ. It fails if anything else does.
func tokenSwaps(from, to string) ([]swap, bool) {
	if tokenPattern.ReplaceAllString(from, "*") != tokenPattern.ReplaceAllString(to, "*") {
		return nil, false
	}
	ours := tokenPattern.FindAllString(from, -1)
	theirs := tokenPattern.FindAllString(to, -1)
	if len(ours) != len(theirs) {
		return nil, false
	}
	var swaps []swap
	for i := range ours {
		if ours[i] != theirs[i] {
			swaps = append(swaps, swap{ours[i], theirs[i]})
		}
	}
	return swaps, true
}

// lineAround returns the bounds of the line at offset.
func lineAround(text string, offset int) (start, end int) {
	start = strings.LastIndexByte(text[:offset], '\n') + 1
	if length := strings.IndexByte(text[offset:], '\n'); length >= 0 {
		return start, offset + length
	}
	return start, len(text)
}

// heading returns what a position in a configuration text is under: the INI section, the lines
// that are indented less, and the keys of the braces and brackets that are open on its own line.
func heading(text string, offset int) string {
	start, _ := lineAround(text, offset)
	parts := openKeys(text[start:offset])
	depth := indentation(text[start:])
	for _, line := range slices.Backward(strings.Split(text[:start], "\n")) {
		trimmed := strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") && strings.HasSuffix(trimmed, "]") {
			parts = append(parts, trimmed)
			break
		}
		if trimmed != "" && !strings.HasPrefix(trimmed, "#") && indentation(line) < depth {
			parts = append(parts, trimmed)
			depth = indentation(line)
		}
	}
	return strings.Join(parts, "\n")
}

func indentation(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

func openKeys(line string) []string {
	var open []string
	itemStart := 0
	for i, r := range line {
		switch r {
		case '{', '[':
			open = append(open, line[itemStart:i])
		case '}', ']':
			open = open[:max(len(open)-1, 0)]
		case ',':
		default:
			continue
		}
		itemStart = i + 1
	}
	return open
}

// label returns the text that leads up to offset on its line, or within its item of one-line JSON.
func label(text string, offset int) string {
	start, _ := lineAround(text, offset)
	lead := text[start:offset]
	if strings.Contains(lead, "{") {
		lead = lead[strings.LastIndexAny(lead, "{,")+1:]
	}
	return lead
}

func wordsOf(text string) []string { return wordPattern.FindAllString(text, -1) }

// blankGenerated overwrites the words of text that another pass does not have, and keeps all offsets.
// It compares by position where it can, because a short word may be elsewhere by chance.
func blankGenerated(text, other string) string {
	lines := strings.Split(text, "\n")
	otherLines := strings.Split(other, "\n")
	allTheirs := wordsOf(other)
	for n, line := range lines {
		theirs := allTheirs
		i := -1
		if len(lines) == len(otherLines) {
			theirs = wordsOf(otherLines[n])
		} else if slices.Contains(otherLines, line) {
			continue
		}
		aligned := len(theirs) == len(wordsOf(line))
		lines[n] = wordPattern.ReplaceAllStringFunc(line, func(word string) string {
			if i++; aligned && theirs[i] == word || !aligned && len(word) > 2 && slices.Contains(theirs, word) {
				return word
			}
			return strings.Repeat("*", len(word))
		})
	}
	return strings.Join(lines, "\n")
}
