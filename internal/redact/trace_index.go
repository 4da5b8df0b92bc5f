package redact

import "strings"

// traceIndex holds traces, arranged for searching. It is never changed.
type traceIndex struct {
	fields       map[string]struct{}
	parts, words *index
}

func newTraceIndex(traces map[string]Trace) *traceIndex {
	fields := map[string]struct{}{}
	parts := map[string]struct{}{}
	words := map[string]struct{}{}
	for _, trace := range traces {
		for _, digest := range trace.Fields {
			fields[digest] = struct{}{}
		}
		for _, part := range trace.Parts {
			for _, form := range quotings(part) {
				parts[form] = struct{}{}
			}
		}
		for _, word := range trace.Words {
			words[word] = struct{}{}
			words[strings.ToLower(word)] = struct{}{}
		}
	}
	return &traceIndex{fields: fields, parts: newIndex(parts), words: newIndex(words)}
}

// reaches also knows a field that the server or a controller has copied into a longer one.
func (x *traceIndex) reaches(at place, text string) bool {
	if len(x.fields) > 0 {
		if _, traced := x.fields[fieldDigest(at, text)]; traced {
			return true
		}
	}
	return len(x.words.findWords(text)) > 0
}

// find returns where a message quotes something traced.
func (x *traceIndex) find(text string) []span {
	if len(x.parts.longestFirst)+len(x.words.longestFirst) == 0 {
		return nil
	}
	found := append(x.parts.findWords(text), x.words.findWords(text)...)
	// Servers and parsers cut long values short, and a policy may quote any piece.
	for word := range words(text) {
		piece := word.of(text)
		mayBeCut := !isPlain(piece) || strings.HasPrefix(text[word.end:], "...")
		if len(piece) >= distinctive && mayBeCut && x.words.hasPiece(piece) {
			found = append(found, word)
		}
	}
	return found
}
