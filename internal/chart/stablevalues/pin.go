package stablevalues

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

type pinKind string

const (
	pinValue    pinKind = "value"
	pinTime     pinKind = "time"
	pinChecksum pinKind = "checksum"
)

// pin shows the text that a field had in place of the text that the chart computes for it.
// It serves where the value behind the deployed text cannot be worked out.
type pin struct {
	Kind  pinKind     `json:"kind"`
	Field Destination `json:"field"`
	// Over is the digest of the computed field that Text replaces. When it is empty, Text replaces
	// the token From instead, in every field that depends on generated values.
	Over string `json:"over,omitempty"`
	From string `json:"from,omitempty"`
	Text string `json:"text"`
}

// concerns reports whether the record is or was in the pin's field, at whatever index of an unnamed list.
func (p pin) concerns(r record) bool {
	return slices.ContainsFunc(r.destinations(), func(d Destination) bool { return d.unindexed() == p.Field.unindexed() }) ||
		slices.ContainsFunc(r.Places, func(at place) bool { return at.Former && at.Destination == p.Field })
}

// shortestToken is the length from which a token cannot be mistaken for other text.
const shortestToken = 10

// valuePins keeps the deployed text of the fields whose values could not be read back.
func (s *assignment) valuePins(shown *rendering, sameChart bool) []pin {
	var pins []pin
	for _, slot := range s.slots {
		if !slot.missed || slot.record == nil || slot.record.progress.changed != "" {
			continue
		}
		for _, l := range slot.outputs {
			computed := shown.leaf(l.Destination)
			current := s.deployedAt(l)
			if computed == nil || current == nil || computed.text == current.text || l.Indirect || !utf8.ValidString(current.text) {
				continue
			}
			switch {
			case slot.sort == TypeTime && !slot.isPassword():
				deployedObject := func(d Destination) *object { return s.deployed.object(d, "") }
				dated := sameChart || s.surroundings(slot, deployedObject) == slot.record.Input
				if dated && (differsOnlyWhereGenerated(l, computed.text, current.text, false) ||
					isBareTime(computed.text) && isBareTime(current.text)) {
					pins = appendNew(pins, pin{Kind: pinTime, Field: l.Destination, Over: digest(computed.text), Text: current.text})
				}
			case slot.sort == TypeRandom || slot.sort == TypeTime:
				for _, p := range s.randomPins(slot, l, computed.text, current.text) {
					pins = appendNew(pins, p)
				}
			}
		}
	}
	return pins
}

func isBareTime(text string) bool {
	const longestTime = 64
	return len(text) <= longestTime && !strings.Contains(text, "\n")
}

func (s *assignment) randomPins(slot *slot, l outputField, computed, current string) []pin {
	whole := []pin{{Kind: pinValue, Field: l.Destination, Over: digest(computed), Text: current}}
	if !differsOnlyWhereGenerated(l, computed, current, true) {
		// Where nothing in the field is fixed, its length is all there is to check.
		fixed := wordsOf(blankGenerated(l.before.text, l.after.text))
		setting := slices.ContainsFunc(fixed, func(word string) bool {
			return len(word) >= shortestSecret || !slices.Contains(wordsOf(current), word)
		})
		fits := len(computed) == len(current) || len(fixed) == 0 && slot.isPassword() && s.takesAnyText(slot, l)
		if fits && !setting && !strings.Contains(computed, "\n") {
			return whole
		}
		if pins := linePins(l, computed, current); pins != nil || len(s.flow.groups[group{l.unindexed(), slot.sort}]) > 1 {
			return pins
		}
		return wordPins(l, computed, current, slot.isPassword() && s.takesAnyText(slot, l))
	}
	swaps, _ := tokenSwaps(computed, current)
	if slices.ContainsFunc(swaps, func(s swap) bool { return len(s.from) < shortestToken }) {
		return whole
	}
	return tokenPins(l, swaps)
}

// linePins looks at the value's line alone, for a field in which other lines changed.
func linePins(l outputField, computed, current string) []pin {
	lines := strings.Split(computed, "\n")
	number := strings.Count(l.before.text[:l.textOffset()], "\n")
	if number >= len(lines) {
		return nil
	}
	var found [][]swap
	offset := 0
	for line := range strings.SplitSeq(current, "\n") {
		if differsOnlyWhereGenerated(l, lines[number], line, true) && heading(current, offset) == heading(l.before.text, l.textOffset()) {
			swaps, _ := tokenSwaps(lines[number], line)
			found = append(found, swaps)
		}
		offset += len(line) + 1
	}
	if len(found) != 1 || slices.ContainsFunc(found[0], func(s swap) bool { return len(s.from) < shortestToken }) {
		return nil
	}
	return tokenPins(l, found[0])
}

// wordPins finds the field's only value by the characters on both sides of it, for a line in which other words changed.
// Where the field is otherwise the same, the value may be any text.
func wordPins(l outputField, computed, current string, anyText bool) []pin {
	blanks := blankRun.FindAllStringIndex(blankGenerated(strings.ReplaceAll(computed, "*", " "), l.after.text), -1)
	if len(blanks) != 1 || blanks[0][1]-blanks[0][0] < shortestToken {
		return nil
	}
	before := computed[:blanks[0][0]]
	value := computed[blanks[0][0]:blanks[0][1]]
	after := computed[blanks[0][1]:]
	rest, leads := strings.CutPrefix(current, before)
	if found, trails := strings.CutSuffix(rest, after); anyText && leads && trails && found != "" && !strings.Contains(found, "\n") {
		return tokenPins(l, []swap{{value, found}})
	}
	var swaps []swap
	for _, at := range wordPattern.FindAllStringIndex(current, -1) {
		word := current[at[0]:at[1]]
		if len(word) == len(value) && !strings.Contains(computed, word) &&
			strings.HasSuffix(current[:at[0]], before[max(len(before)-1, 0):]) &&
			strings.HasPrefix(current[at[1]:], after[:min(len(after), 1)]) {
			swaps = append(swaps, swap{value, word})
		}
	}
	if len(swaps) != 1 {
		return nil
	}
	return tokenPins(l, swaps)
}

func tokenPins(l outputField, swaps []swap) []pin {
	var pins []pin
	for _, s := range swaps {
		pins = append(pins, pin{Kind: pinValue, Field: l.Destination, From: s.from, Text: s.to})
	}
	return pins
}

// differsOnlyWhereGenerated reports whether current could have come from the same template as computed.
func differsOnlyWhereGenerated(l outputField, computed, current string, sameLength bool) bool {
	swaps, sameShape := tokenSwaps(computed, current)
	blanked := blankGenerated(l.before.text, l.after.text)
	fixed := tokenPattern.FindAllString(blanked, -1)
	fixedWords := wordsOf(blanked)
	return sameShape && !slices.ContainsFunc(swaps, func(s swap) bool {
		numbers := strings.Trim(s.from+s.to, digits) == "" && l.occurrence == nil
		// A token of a path has fixed words beside the generated one.
		mixed := len(wordsOf(s.from)) > 1 && slices.ContainsFunc(wordsOf(s.from), func(word string) bool {
			return slices.Contains(fixedWords, word) && !slices.Contains(wordsOf(s.to), word)
		})
		return mixed || slices.Contains(fixed, s.from) || sameLength && len(s.from) != len(s.to) && !numbers
	})
}

// applyPins returns the output with the pins that fit it, and lists those.
func (s *assignment) applyPins(pins []pin) (*rendering, []pin) {
	shown := s.output
	var applied []pin
	for _, p := range pins {
		fields := []Destination{p.Field}
		for _, c := range s.flow.changes {
			if d := c.destination(); p.Over == "" || d.unindexed() == p.Field.unindexed() {
				fields = appendNew(fields, d)
			}
		}
		for _, d := range fields {
			field := shown.leaf(d)
			if field == nil {
				continue
			}
			text := p.Text
			if p.Over == "" {
				text = strings.ReplaceAll(field.text, p.From, p.Text)
			} else if p.Over != digest(field.text) {
				continue
			}
			if edited := shown.with(d, text); edited != shown {
				shown = edited
				applied = appendNew(applied, p)
			}
		}
	}
	return shown, applied
}

// mirrorPins makes the alternate agree with shown wherever a pin decided the text.
func (s *assignment) mirrorPins(alternate, shown *rendering) *rendering {
	for _, c := range s.output.changes(shown) {
		d := c.destination()
		fresh := slices.ContainsFunc(s.slots, func(slot *slot) bool {
			return slot.record != nil && slot.record.progress.drawn && !slot.record.progress.missed &&
				slices.ContainsFunc(slot.outputs, func(l outputField) bool { return l.Destination == d })
		})
		if !fresh {
			alternate = alternate.with(d, c.after.text)
		}
	}
	return alternate
}

// with returns the rendering with another text in one field, and all other bytes as they were.
// It returns r itself if the field's source does not allow that.
func (r *rendering) with(d Destination, text string) *rendering {
	found := r.locate(d)
	field := found.object.leaf(d.Key)
	if field == nil || field.text == text {
		return r
	}
	attempts := [][]swap{{{field.source, text}}}
	if field.source != field.text {
		attempts[0][0].to = base64.StdEncoding.EncodeToString([]byte(text))
	} else if swaps, ok := tokenSwaps(field.text, text); ok {
		attempts = append(attempts, swaps, lineSwaps(field.text, text))
	}
	if quoted, err := json.Marshal(text); err == nil && field.source == field.text {
		attempts = append(attempts, []swap{{field.source, string(quoted)}})
		for _, quote := range []string{`"`, "'"} {
			attempts = append(attempts, []swap{{quote + field.source + quote, string(quoted)}})
		}
	}
	for _, swaps := range attempts {
		files := maps.Clone(r.files)
		file := r.files[found.file]
		files[found.file] = file[:found.offset] + swapFromLine(found.text, field, swaps) + file[found.offset+len(found.text):]
		edited := r.parser.rendering(files)
		if changes := r.changes(edited); len(changes) == 1 && changes[0].before == field && changes[0].after.text == text &&
			(!field.isPayload || field.typed || !changes[0].after.typed) {
			return edited
		}
	}
	return r
}

func lineSwaps(from, to string) []swap {
	var swaps []swap
	theirs := strings.Split(to, "\n")
	for i, line := range strings.Split(from, "\n") {
		if i < len(theirs) && line != theirs[i] {
			swaps = append(swaps, swap{line, theirs[i]})
		}
	}
	return swaps
}

// swapFromLine makes the swaps in order, from where the field begins.
func swapFromLine(document string, field *leaf, swaps []swap) string {
	at := 0
	for range field.line - 1 {
		at += strings.IndexByte(document[at:], '\n') + 1
	}
	at = min(at+field.column-1, len(document))
	for _, s := range swaps {
		if i := strings.Index(document[at:], s.from); i >= 0 {
			document = document[:at+i] + s.to + document[at+i+len(s.from):]
			at += i + len(s.to)
		}
	}
	return document
}
