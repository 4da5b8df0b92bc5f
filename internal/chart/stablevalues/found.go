package stablevalues

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// requestFound is the request of a record whose value was found in a field, and that no call was seen to make.
const requestFound = "the text that was found there"

// readAsFound reads a password of any length and alphabet, such as one that somebody set by hand.
func (s *assignment) readAsFound(req inline, l outputField, text string) *record {
	if _, isNumber := req.(intRequest); isNumber || len(req.inputs()) > 0 && !l.isBare() || !utf8.ValidString(text) {
		return nil
	}
	if l.isBare() {
		return &record{Value: text, AsFound: true}
	}
	next, _ := utf8.DecodeRuneInString(l.before.view(l.level())[l.offset+len(l.occurrence.text):] + "\n")
	if unicode.IsLetter(next) || unicode.IsDigit(next) {
		return nil
	}
	for _, around := range s.contexts(l) {
		// A backslash may be an escape, which the chart would add again.
		matcher, err := regexp.Compile(around.before + `([^\s\\` + regexp.QuoteMeta(string(next)) + `]+)` + around.after)
		if err != nil {
			continue
		}
		if found, ok := counterpart(matcher, l, text); ok {
			return &record{Value: found, AsFound: true}
		}
	}
	return nil
}

// mismatch says why the slot's held value does not answer the request. One that was taken as found does until the request changes.
func (s *slot) mismatch(req request) string {
	l, _ := s.passwordOutput()
	if s.record.AsFound && (s.record.Request == req.String() || s.record.Request == requestFound && l.isBare() && l.level() == levelText) {
		return ""
	}
	return req.mismatch(s.record)
}

// distorts reports whether a value that was taken as found does not come through the templates as it is, for want of quotes or escapes.
func (s *assignment) distorts(slot *slot) bool {
	return slot.record != nil && slot.record.AsFound && slices.ContainsFunc(slot.outputs, func(l outputField) bool {
		if l.occurrence == nil {
			return false
		}
		field := s.output.leaf(l.Destination)
		if field == nil || field.typed && !l.before.typed {
			return true
		}
		if current := s.deployedAt(l); l.isBare() && current != nil && current.view(l.level()) == slot.record.Value {
			return field.text != current.text
		}
		return !strings.Contains(field.view(l.level()), slot.record.Value)
	})
}

// renderAsFound renders, and does so again without the values that were just taken as found and that the chart cannot take.
// Pins then keep their fields' text where they can.
func (s *assignment) renderAsFound() error {
	err := s.render()
	again := false
	for _, slot := range s.slots {
		if slot.record != nil && slot.record.AsFound && slot.inCluster && (err != nil || s.distorts(slot)) {
			slot.record = nil
			slot.missed = true
			again = true
		}
	}
	if again {
		return s.render()
	}
	return err
}

func looksLikePassword(field *leaf) bool {
	const shortest = 8
	return passwordName.MatchString(field.key) && len(field.text) >= shortest && utf8.ValidString(field.text) &&
		!strings.Contains(field.text, "\n")
}

// withReadBack brings the records up to date with the passwords that the chart keeps through lookup.
// The chart no longer finds those once their Secret is renamed or has been away.
func (s *assignment) withReadBack(records []record, readBack map[Destination]*leaf) []record {
	for _, d := range slices.SortedFunc(maps.Keys(readBack), compareDestinations) {
		field := readBack[d]
		if d.Kind != kindSecret || !looksLikePassword(field) {
			continue
		}
		i := slices.IndexFunc(records, func(r record) bool { return slices.Contains(r.destinations(), d) })
		if i < 0 {
			records = append(records, s.foundRecord(d, field, StateKeptByChart))
			continue
		}
		r := &records[i]
		if r.State == StateKeptByChart && r.Type == TypeRandom && len(r.Derived) == 0 && slices.Contains(r.Places, place{Destination: d}) &&
			!field.shows(r.Value) {
			r.Value = field.text
			r.AsFound = true
			r.Since = 0
		}
	}
	return records
}

func (s *assignment) foundRecord(d Destination, field *leaf, state State) record {
	return record{
		Type: TypeRandom, Request: requestFound, Places: []place{{Destination: d}}, State: state,
		Created: s.created(), Value: field.text, AsFound: true,
	}
}

// departedRecords keeps the passwords that go in the first render after helm or a rollback, which no table has had.
func (s *assignment) departedRecords() []record {
	if !s.foreign {
		return nil
	}
	var records []record
	for _, gone := range s.unrecordedDepartures(s.output) {
		r := s.foundRecord(gone.Destination, s.deployed.stored(gone.Destination), StateUnused)
		r.Replaced = s.replaced[gone.record]
		records = append(records, r)
	}
	return records
}

// asItStood corrects a password that is no longer rendered by the revision before, which a rollback or helm made.
func (s *assignment) asItStood(r record) record {
	for _, p := range r.passwordPlaces() {
		field := s.deployed.stored(p.Destination)
		switch {
		case field == nil:
			continue
		case slices.ContainsFunc(s.held.marks(r), field.shows):
			r.Replaced = false
		case s.output.leaf(p.Destination) == nil && utf8.ValidString(field.text) && p.Position == "":
			return s.foundRecord(p.Destination, field, StateUnused)
		}
		return r
	}
	r.Replaced = r.Replaced || r.State != StateUnused
	return r
}

// madeFromUnknown returns the slot of a password that is an input of the request, was just drawn and is in no output field itself.
func (s *assignment) madeFromUnknown(req request) *slot {
	inputs := strings.Join(req.inputs(), "\n")
	for _, from := range s.slots {
		if r := from.record; r != nil && r.progress.drawn && !from.rotated && !from.published() && r.Value != "" &&
			strings.Contains(inputs, r.Value) {
			return from
		}
	}
	return nil
}

// inNotes reports whether the chart tells the user the slot's value.
func (s *assignment) inNotes(slot *slot) bool {
	for file, text := range s.flow.first.output.files {
		if IsNotes(file) && strings.Contains(text, slot.calls[0].value.text) {
			return true
		}
	}
	return false
}
