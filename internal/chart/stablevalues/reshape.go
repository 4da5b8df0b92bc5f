package stablevalues

import (
	"regexp"
	"slices"
	"strings"
)

// loneSecret matches a text that is a password as a whole, unlike a URL or a line of settings.
var loneSecret = regexp.MustCompile(`^[A-Za-z0-9+/_.!-]+=*$`)

// reshapes reports whether the slot keeps its value, but the chart now makes another text of it in every field that had it.
func (s *assignment) reshapes(slot *slot, shown *rendering) bool {
	held := slot.claimed
	if held == nil || held.State != "" || held.Value != slot.record.Value || slot.record.progress.drawn || !slot.isPassword() {
		return false
	}
	var fields []outputField
	for _, l := range slot.outputs {
		if !l.Indirect && s.deployedAt(l) != nil && shown.leaf(l.Destination) != nil {
			fields = append(fields, l)
		}
	}
	current := func(text string) bool {
		return text != "" && slices.ContainsFunc(fields, func(l outputField) bool { return s.deployedAt(l).shows(text) })
	}
	// Otherwise the table is ahead of a revision that failed.
	inUse := slices.ContainsFunc([]string{needle(held.Value), strings.ToLower(held.Value), strings.ToUpper(held.Value)}, current) ||
		len(held.Derived) > 0 && !slices.ContainsFunc(held.Derived, func(text string) bool { return !current(text) })
	return inUse && !slices.ContainsFunc(fields, func(l outputField) bool {
		before := s.deployedAt(l)
		after := shown.leaf(l.Destination)
		if before.text == held.Value && loneSecret.MatchString(after.text) {
			return after.text == before.text
		}
		return !slices.ContainsFunc(s.ownWords(slot, l), func(word string) bool { return after.shows(word) && !before.shows(word) })
	})
}
