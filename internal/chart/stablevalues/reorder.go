package stablevalues

import (
	"regexp"
	"slices"

	"github.com/skeg-dev/skeg/internal/finding"
)

var numberPattern = regexp.MustCompile(`[0-9]+`)

// relisting is a field, or a list of like fields, whose words differ from those that are deployed.
type relisting struct {
	object        Destination
	before, after []string
}

// reorderings guards the passwords that only their order tells apart, as in a list beside a list of users.
// They keep that order, so whatever says whose they are must keep its own.
func (s *assignment) reorderings(shown *rendering) []Loss {
	type row struct {
		field                           Destination
		lead, under, owner, item, trail string
	}
	var losses []Loss
	sizes := map[row]int{}
	var unnamed []outputField
	rowOf := func(l outputField) row {
		field := l.unindexed().unnumbered()
		lead, _, _ := l.ownText(s.flow.groups[group{l.unindexed(), TypeRandom}])
		return row{field, shortDigest(wordsOf(numberPattern.ReplaceAllString(lead, ""))...), l.Under, l.Owner, l.Item, l.Trail}
	}
	for _, slot := range s.slots {
		if l, ok := slot.passwordOutput(); ok && !slot.rotated && slot.record != nil && (!slot.record.progress.drawn || slot.record.Pinned) {
			unnamed = append(unnamed, l)
			// A run of small calls may be several passwords.
			if sizes[rowOf(l)]++; len(slot.calls) > 1 && len(l.generatedTokens(l.before.text)) > 1 && s.flow.soleIn(l) {
				sizes[rowOf(l)] = len(l.generatedTokens(l.before.text))
			}
		}
	}
	for _, l := range unnamed {
		size := sizes[rowOf(l)]
		if size == 0 {
			continue
		}
		if size, sizes[rowOf(l)] = max(size, s.numberedKeys(l)), 0; size < 2 {
			continue
		}
		if slices.ContainsFunc(s.relistings(shown), func(r relisting) bool { return r.reassigns(size, r.object.Object() == l.unnumbered().Object()) }) {
			losses = append(losses, s.loss(warning(finding.GeneratedValueAmbiguous, l.Destination,
				"Keep the entries in their order, and add new ones at the end.",
				"only their order tells the values in %s apart, and a list that may say whose they are changes", l.unindexed().Key), l.Destination))
		}
	}
	return losses
}

// numberedKeys counts the deployed keys that differ from the output's only in their numbers.
func (s *assignment) numberedKeys(l outputField) int {
	if !numberPattern.MatchString(l.Key) {
		return 0
	}
	return len(slices.DeleteFunc(s.deployed.object(l.Destination, "").payload(), func(field *leaf) bool {
		return numberPattern.ReplaceAllString(field.key, "") != numberPattern.ReplaceAllString(l.Key, "")
	}))
}

// soleIn reports whether no other value ends up in the field.
func (flow *dataflow) soleIn(l outputField) bool {
	return len(flow.groups[group{l.unindexed(), TypeRandom}]) == 1
}

// reassigns reports whether the change may give that many values to other owners: an entry moved,
// or one was replaced in a list of that length beside them.
func (r relisting) reassigns(values int, beside bool) bool {
	once := func(word string) bool { return count(r.before, word) == 1 && count(r.after, word) == 1 }
	if len(r.before) == len(r.after) {
		for i, word := range r.before {
			if r.after[i] != word && (slices.Contains(r.after, word) && slices.Contains(r.before, r.after[i]) || once(word) ||
				beside && len(r.before) == values) {
				return true
			}
		}
		return false
	}
	common := func(words []string) []string {
		return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !once(word) })
	}
	return !slices.Equal(common(r.before), common(r.after)) || beside && len(r.before) == values && !r.changesAtEnd()
}

func count(words []string, word string) (n int) {
	for _, other := range words {
		if other == word {
			n++
		}
	}
	return n
}

func (r relisting) changesAtEnd() bool {
	shared := min(len(r.before), len(r.after))
	return shared > 0 && slices.Equal(r.before[:shared], r.after[:shared])
}

// onlyEndChanged reports whether the lists that grew or shrank as the slot's did, did so at their end. The order then still holds.
func (s *assignment) onlyEndChanged(slot *slot, shown *rendering) bool {
	l := slot.outputs[0]
	pairing := s.pairings[group{l.unindexed(), slot.sort}]
	before := len(pairing.deployed)
	after := len(pairing.now)
	parallel := slices.DeleteFunc(slices.Clone(s.relistings(shown)), func(r relisting) bool {
		return len(r.before)*after != len(r.after)*before
	})
	return before != after && len(parallel) > 0 && !slices.ContainsFunc(parallel, func(r relisting) bool { return !r.changesAtEnd() })
}

// relistings compares the fixed words of all objects with those that are deployed.
func (s *assignment) relistings(shown *rendering) []relisting {
	if s.relisted != nil {
		return s.relisted
	}
	s.relisted = []relisting{}
	generated := map[string]bool{}
	for _, r := range slices.Concat(s.held.records, s.records()) {
		for _, mark := range s.held.marks(r) {
			generated[mark] = true
		}
	}
	// A numbered key says nothing of the order either.
	for _, slot := range s.slots {
		for _, l := range slot.outputs {
			for _, word := range listedWord.FindAllString(label(l.fixed, l.offset), -1) {
				generated[word] = generated[word] || numberPattern.MatchString(word)
			}
		}
	}
	before := map[Destination][]string{}
	after := map[Destination][]string{}
	for _, found := range shown.containing() {
		if current := s.deployed.object(found.object.destination(""), ""); current != nil {
			listWords(before, current, generated)
			listWords(after, found.object, generated)
		}
	}
	for d, words := range after {
		if len(before[d]) > 0 && !slices.Equal(before[d], words) {
			s.relisted = append(s.relisted, relisting{d, before[d], words})
		}
	}
	return s.relisted
}

var listedWord = regexp.MustCompile(`[A-Za-z0-9][A-Za-z0-9_.@+/-]*`)

// listWords joins the fields that differ only in their list items or numbers, and leaves out generated words.
func listWords(lists map[Destination][]string, o *object, generated map[string]bool) {
	for _, field := range o.leaves {
		d := o.destination(listStep.ReplaceAllString(field.key, "[]")).unnumbered()
		lists[d] = append(lists[d], slices.DeleteFunc(listedWord.FindAllString(field.text, -1), func(word string) bool {
			return generated[word]
		})...)
	}
}

func (d Destination) unnumbered() Destination {
	d.Name = numberPattern.ReplaceAllString(d.Name, "")
	d.Key = numberPattern.ReplaceAllString(d.Key, "")
	return d
}

func (s *assignment) records() []record {
	var records []record
	for _, slot := range s.slots {
		if slot.record != nil {
			records = append(records, *slot.record)
		}
	}
	return records
}
