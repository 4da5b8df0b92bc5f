package redact

import (
	"iter"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/plan"
)

// span is a stretch of a text, in bytes.
type span struct{ start, end int }

func (s span) of(text string) string { return text[s.start:s.end] }

func wordByte(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= 0x80
}

// words yields the runs of letters and digits.
func words(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := 0; start < len(text); start++ {
			end := start
			for end < len(text) && wordByte(text[end]) {
				end++
			}
			if end > start && !yield(span{start, end}) {
				return
			}
			start = end
		}
	}
}

// isPlain reports whether text might be a word of a sentence: letters only, and no capital but the first.
func isPlain(text string) bool {
	for i, c := range text {
		if (c < 'a' || c > 'z') && (i > 0 || c < 'A' || c > 'Z') {
			return false
		}
	}
	return true
}

func anywhere(string, span) bool { return true }

func asWord(text string, at span) bool {
	edge := func(i int) bool { return i < 0 || i == len(text) || !wordByte(text[i]) || text[i] >= 0x80 }
	return edge(at.start-1) && edge(at.end)
}

func asLine(text string, at span) bool {
	before := strings.TrimRight(text[:at.start], " \t")
	after := strings.TrimLeft(text[at.end:], " \t\r")
	return (before == "" || strings.HasSuffix(before, "\n")) && (after == "" || after[0] == '\n')
}

func occurrences(text, form string, fits func(string, span) bool) (found []span) {
	for from := 0; from < len(text); {
		at := strings.Index(text[from:], form)
		if at < 0 {
			break
		}
		one := span{from + at, from + at + len(form)}
		if from = one.start + 1; fits(text, one) {
			found = append(found, one)
			from = one.end
		}
	}
	return found
}

// unexplained drops the spans whose words are all hidden anyway, so that what joins those words still shows.
func unexplained(text string, spans, hidden []span) []span {
	if len(spans) == 0 {
		return nil
	}
	covered := make([]bool, len(text))
	for _, s := range slices.Concat(hidden, occurrences(text, plan.Hidden, anywhere)) {
		for i := s.start; i < s.end; i++ {
			covered[i] = true
		}
	}
	return slices.DeleteFunc(spans, func(s span) bool {
		for i := s.start; i < s.end; i++ {
			if !covered[i] && wordByte(text[i]) {
				return false
			}
		}
		return slices.Contains(covered[s.start:s.end], true)
	})
}

// blank puts a placeholder in place of each span. Those that overlap share one, so no piece of either survives.
func blank(text string, spans []span) string {
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			out.WriteString(text[done:s.start] + plan.Hidden)
		}
		done = max(done, s.end)
	}
	return out.String() + text[done:]
}
