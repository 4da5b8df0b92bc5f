package redact

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	// A shorter word with no public source is too likely to turn up by chance.
	tellingWord = 4
	// So is a shorter one that might be English.
	tellingPlainWord = 8
)

// Document is one parsed object of a render, or a text such as the notes.
type Document struct {
	// Source is the template. Documents are matched by it, since a secret may decide their names.
	Source  string
	Content any
}

// Tracer works out what secrets became, by comparing a render with one that had stand-ins for them.
type Tracer struct {
	Public Vocabulary
	// Partial says that Public lacks some of the chart, so a plain word that is not in it may well be public.
	Partial bool
	// Secrets are those that went in, as far as they are known.
	Secrets []string

	trace Trace
	// published are whole texts that are shown anyway.
	published map[string]bool
	// literal is made of Secrets, once it is needed.
	literal *Redactor
}

// Publish takes for public all that a plan shows of documents.
func (t *Tracer) Publish(documents []Document, secrets *Redactor) {
	t.published = map[string]bool{}
	for _, document := range documents {
		eachText(document.Content, "", func(path, text string, isKey bool) {
			if !t.published[text] && !secrets.traceIndex().reaches(place{path: path, isKey: isKey}, text) && !secrets.Holds(text) {
				t.published[text] = true
				t.Public.Add(text)
			}
		})
	}
}

// Verbatim traces texts that may stand anywhere as they are.
func (t *Tracer) Verbatim(texts ...string) {
	for _, text := range texts {
		if t.published[text] {
			continue
		}
		t.trace.Fields = append(t.trace.Fields, fieldDigest(place{}, text))
		for line := range strings.SplitSeq(text, "\n") {
			if line == text || len(t.Public.strangers(line)) > 0 {
				t.notePart(line, span{0, len(line)})
			}
		}
	}
}

func (t *Tracer) known() *Redactor {
	if t.literal == nil {
		t.literal = &Redactor{}
		t.literal.Add(t.Secrets...)
	}
	return t.literal
}

func (t *Tracer) isInSecret(text string) bool {
	return t.known().index().hasPiece(text)
}

// Trace returns all that was found.
func (t *Tracer) Trace() Trace { return t.trace.sorted() }

// Compare traces what differs between a render and one with stand-ins. What has no counterpart there,
// because the templates took another branch, is judged by its words.
func (t *Tracer) Compare(actual, other []Document) {
	counterparts := textsByPlace(other)
	for at, texts := range textsByPlace(actual) {
		eachDifference(texts, counterparts[at], func(text, rival string, paired bool) {
			if paired && !at.isKey {
				t.compareField(at, text, rival)
			} else {
				t.guessField(at, text)
			}
		})
	}
}

// CompareSwitches traces the booleans and zeros that differ in a render with [StandIns.Switches], or are not in it.
func (t *Tracer) CompareSwitches(actual, other []Document) {
	counterparts := textsByPlace(other)
	for at, texts := range textsByPlace(actual) {
		if at.isKey || slices.Equal(texts, counterparts[at]) {
			continue
		}
		for _, text := range texts {
			if isSwitch(text) {
				t.trace.Fields = append(t.trace.Fields, fieldDigest(at, text))
			}
		}
	}
}

// Guess traces every field that has a word with no public source.
func (t *Tracer) Guess(actual []Document) { t.Compare(actual, nil) }

// place is where in a template's output a text stands. The items of a list share one, and so do the keys of a map.
type place struct {
	source, path string
	isKey        bool
}

func textsByPlace(documents []Document) map[place][]string {
	texts := map[place][]string{}
	for _, document := range documents {
		eachText(document.Content, "", func(path, text string, isKey bool) {
			at := place{document.Source, path, isKey}
			texts[at] = append(texts[at], text)
		})
	}
	return texts
}

// eachText visits the keys and scalars of a tree, in a fixed order.
func eachText(tree any, path string, visit func(path, text string, isKey bool)) {
	switch node := tree.(type) {
	case nil:
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			visit(path, key, true)
			eachText(node[key], path+"\x00"+key, visit)
		}
	case []any:
		for _, item := range node {
			eachText(item, path, visit)
		}
	default:
		visit(path, fmt.Sprint(node), false)
	}
}

// eachDifference visits the texts that others lacks, each with the one that stands in its place, if any does.
func eachDifference(texts, others []string, visit func(text, rival string, paired bool)) {
	if slices.Equal(texts, others) {
		return
	}
	inTexts := setOf(texts)
	inOthers := setOf(others)
	rivals := slices.DeleteFunc(slices.Clone(others), func(other string) bool { return inTexts[other] })
	aligned := len(texts) == len(others)
	seen := 0
	for i, text := range texts {
		switch {
		case aligned && text == others[i]:
		case aligned && (!inOthers[text] || len(text) < wordLike):
			// A character or two may turn up among the stand-ins by chance.
			visit(text, others[i], true)
		case inOthers[text]:
		case len(rivals) > 0:
			visit(text, rivals[min(seen, len(rivals)-1)], true)
			seen++
		default:
			visit(text, "", false)
		}
	}
}

func setOf(texts []string) map[string]bool {
	set := make(map[string]bool, len(texts))
	for _, text := range texts {
		set[text] = true
	}
	return set
}

func (t *Tracer) compareField(at place, text, rival string) {
	reached := false
	eachDifference(strings.Split(text, "\n"), strings.Split(rival, "\n"), func(line, rival string, paired bool) {
		if paired {
			reached = t.compareLine(line, rival) || reached
		} else {
			reached = t.guessLine(line) || reached
		}
	})
	if reached {
		t.trace.Fields = append(t.trace.Fields, fieldDigest(at, text))
	}
}

func (t *Tracer) guessField(at place, text string) {
	if t.published[text] && (at.isKey || !IsCommonplace(text)) {
		return
	}
	// A secret may consist of public words.
	reached := !at.isKey && (t.known().Holds(text) || len(text) >= tellingWord && !IsCommonplace(text) && t.isInSecret(text))
	for line := range strings.SplitSeq(text, "\n") {
		reached = t.guessLine(line) || reached
	}
	if reached {
		t.trace.Fields = append(t.trace.Fields, fieldDigest(at, text))
	}
}

func (t *Tracer) compareLine(line, rival string) bool {
	ours, theirs := middles(line, rival)
	part := ours.of(line)
	// A secret that only chooses among the chart's own texts shows in none of them.
	if strings.TrimSpace(part) == "" || t.isChartText(part) && (t.isChartText(theirs.of(rival)) || t.isUnlikeSecrets(part)) {
		return false
	}
	t.notePart(line, ours)
	return true
}

func (t *Tracer) isChartText(text string) bool {
	hasWord := false
	for word := range words(text) {
		hasWord = hasWord || word.end-word.start >= wordLike && strings.Trim(word.of(text), "0123456789") != ""
	}
	return hasWord && len(t.Public.strangers(text)) == 0
}

// isUnlikeSecrets reports whether no word of text is in a secret, or so short that it may be public by chance.
func (t *Tracer) isUnlikeSecrets(text string) bool {
	for at := range words(text) {
		if word := at.of(text); len(word) < tellingWord || t.isInSecret(word) || t.isInSecret(strings.ToLower(word)) {
			return false
		}
	}
	return !t.known().Holds(text)
}

// middles returns what is left of two lines without the whole words with which both begin and end.
func middles(a, b string) (inA, inB span) {
	start := len(commonStart(a, b))
	tail := 0
	for start > 0 && wordByte(a[start-1]) && (start < len(a) && wordByte(a[start]) || start < len(b) && wordByte(b[start])) {
		start--
	}
	for tail < min(len(a), len(b))-start && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	splits := func(text string) bool { return len(text)-tail > start && wordByte(text[len(text)-tail-1]) }
	for tail > 0 && wordByte(a[len(a)-tail]) && (splits(a) || splits(b)) {
		tail--
	}
	return span{start, len(a) - tail}, span{start, len(b) - tail}
}

func (t *Tracer) guessLine(line string) bool {
	strangers := t.Public.strangers(line)
	if t.Partial {
		t.noteStrangers(line, t.withoutPlainWords(line, strangers))
	} else {
		t.noteStrangers(line, strangers)
	}
	return len(strangers) > 0
}

// withoutPlainWords drops what might be an ordinary word, unless a secret has it.
func (t *Tracer) withoutPlainWords(line string, strangers []span) []span {
	return slices.DeleteFunc(slices.Clone(strangers), func(s span) bool {
		word := s.of(line)
		return isPlain(word) && (len(word) < tellingWord || !t.isInSecret(word))
	})
}

// noteStrangers takes all from the first to the last for one part, with whatever clings to its ends.
func (t *Tracer) noteStrangers(line string, strangers []span) {
	if len(strangers) == 0 {
		return
	}
	const separators = " \t\r\"'`"
	part := span{strangers[0].start, strangers[len(strangers)-1].end}
	part.start = strings.LastIndexAny(line[:part.start], separators) + 1
	part.end += strings.IndexAny(line[part.end:]+" ", separators)
	t.notePart(line, part)
}

func (t *Tracer) notePart(line string, at span) {
	part := strings.TrimSpace(at.of(line))
	strangers := t.Public.strangers(part)
	if t.Partial {
		strangers = t.withoutPlainWords(part, strangers)
	}
	for _, stranger := range strangers {
		if word := stranger.of(part); len(word) >= tellingPlainWord || len(word) >= tellingWord && !isPlain(word) {
			t.trace.Words = append(t.trace.Words, word)
		}
	}
	if len(part) < wordLike {
		// Only what surrounds it tells so short a part from any other.
		part = strings.TrimSpace(line)
	}
	if part != "" {
		t.trace.Parts = append(t.trace.Parts, part)
	}
}

var (
	position = regexp.MustCompile(`[\w./-]+:\d+(:\d+)?|\bline \d+`)
	// Libraries word their errors in plain English, and set off the data that they quote. After `fail` and `required` all is data.
	quotedData = regexp.MustCompile("(?s)\"(?:[^\"\\\\]|\\\\.)*\"|\\B'.*'\\B|`.*`|map\\[.*\\]|execution error at \\([^)]*\\): .*|error calling \\w+: .*")
	// These are the words of Go's, Helm's and the YAML parser's errors that could pass for data.
	errorWords = "execution error at calling template executing include tpl during function for nil pointer evaluating interface " +
		"yaml json map string int int64 float64 bool str unmarshal unmarshaling cannot into go struct field value of type " +
		"wrong expected got invalid index out range slice reflect parse unable to url illegal base64 data input byte " +
		"util releaseutil simplehead metadata annotations name apiversion kind notes txt gotpl"
)

// Message traces what an error quotes of secrets. other is the error that stand-ins gave, or "" if they gave none.
func (t *Tracer) Message(message, other string) {
	if message == other {
		return
	}
	t.Public.Add(errorWords)
	if at := position.FindString(message); at != "" && at == position.FindString(other) {
		t.compareField(place{}, message, other)
	}
	// Positions are kept out of every part, so that the error still names its place.
	for text := range strings.SplitSeq(withoutPositions(message), "\n") {
		t.noteStrangers(text, t.withoutPlainWords(text, t.Public.strangers(text)))
	}
	for _, quoted := range quotedData.FindAllString(message, -1) {
		for text := range strings.SplitSeq(withoutPositions(quoted), "\n") {
			t.noteStrangers(text, t.Public.strangers(text))
		}
	}
}

func withoutPositions(message string) string {
	return position.ReplaceAllStringFunc(message, func(found string) string {
		if strings.Contains(found, "/templates/") || strings.HasPrefix(found, "line ") {
			return "\n"
		}
		return found
	})
}
