package stablevalues

import (
	"slices"
)

// match gives each slot the record that was held for its destination.
func (s *assignment) match() {
	s.pairings = map[group]*pairing{}
	for g, outputs := range s.flow.groups {
		s.pairings[g] = pairPlaces(s.heldAt[g], outputs)
	}
	for _, c := range []certainty{sure, reworded, guessed} {
		s.matchBy(c)
	}
	for _, slot := range s.slots {
		if slot.record == nil && slot.matters() && !s.drawsAnew(slot) {
			s.matchBySite(slot)
		}
	}
}

// drawsAnew reports whether the slot's value is never held.
func (s *assignment) drawsAnew(slot *slot) bool { return slot.volatile() && !s.source.trial }

// matchBy gives slots the records whose places pair with their outputs. Where that is sure, a record may
// serve several slots: when a chart splits one call in two, both destinations keep their value.
func (s *assignment) matchBy(c certainty) {
	for _, slot := range s.slots {
		if slot.record != nil || s.drawsAnew(slot) {
			continue
		}
		var found []int
		for i := range slot.outputs {
			l := &slot.outputs[i]
			pairing := s.pairings[group{l.unindexed(), slot.sort}]
			slot.lost = slot.lost || pairing.mayHaveLost(l)
			p, paired := pairing.pairs[l]
			usable := paired && p.certainty == c && (c == sure || !s.claimed[p.record])
			if usable && (len(found) == 0 || !l.Indirect && !p.place.Indirect && !p.place.Former) {
				found = appendNew(found, p.record)
			}
		}
		if len(found) == 0 {
			continue
		}
		// A value in use wins over one that was put aside.
		found = slices.Concat(s.inUse(found), found)
		s.claim(slot, found[0])
		slot.lost = false
		slot.record.progress.uncertain = slot.record.progress.uncertain || c == guessed
		if slices.ContainsFunc(s.inUse(found), func(i int) bool { return s.held.records[i].Value != slot.record.Value }) {
			slot.record.progress.changed = "the chart now puts one value in fields that had different ones; the other fields take this one's"
		}
	}
}

func (s *assignment) inUse(records []int) []int {
	return slices.DeleteFunc(slices.Clone(records), func(i int) bool { return s.held.records[i].State != "" })
}

// matchBySite is the fallback for a value that shows in no field, now or when it was drawn.
func (s *assignment) matchBySite(slot *slot) {
	c := slot.calls[0]
	for i, r := range s.held.records {
		if r.Site != c.site() || s.claimed[i] || r.Request != c.request.String() {
			continue
		}
		if len(r.destinations()) == 0 || len(slot.outputs) == 0 && (c.small() || slot.unplanned) {
			s.claim(slot, i)
			return
		}
	}
}

func (s *assignment) claim(slot *slot, index int) {
	held := s.held.records[index]
	held.progress.doubted = held.progress.doubted || held.State != ""
	s.claimed[index] = true
	slot.claimed = &held
	slot.adopt(held)
}

// Bounds on what is kept for destinations that are not rendered, so that the table fits in a Secret.
const (
	formerPlacesKept = 16
	unusedBytesKept  = 256 << 10
)

// table returns what to hold after this render: the values in use, then those that may be needed again.
func (s *assignment) table() Table {
	readBack := s.readBack()
	table := Table{orders: s.final.usedOrders(), watched: watchCertificates(readBack)}
	for _, slot := range s.slots {
		if slot.record != nil && slot.matters() && !s.drawsAnew(slot) {
			r := *slot.record
			if len(slot.outputs) > 0 {
				r.Places = append(slot.places(), s.formerPlaces(slot)...)
			}
			table.records = append(table.records, r)
		}
	}
	var unused []record
	for i, r := range s.held.records {
		r.Places = s.vacant(r.Type, r.Places)
		if s.claimed[i] || r.progress.drawn && !r.progress.missed || len(r.Places) == 0 || r.Type == TypeTime && len(r.Derived) == 0 {
			continue
		}
		if s.foreign && len(r.passwordPlaces()) > 0 {
			r = s.asItStood(r)
		}
		r.State = StateUnused
		r.Replaced = r.Replaced || s.replaced[i]
		if slices.ContainsFunc(r.Places, func(p place) bool { return readBack[p.Destination] != nil }) {
			r.State = StateKeptByChart
		} else if s.rotate.picks(r) {
			s.dropped = append(s.dropped, r)
			continue
		}
		unused = append(unused, r)
	}
	unused, s.evicted = fitUnused(append(unused, s.departedRecords()...))
	table.records = s.withReadBack(append(table.records, unused...), readBack)
	return table
}

// fitUnused gives the room to passwords first, and then to the values that were in use last.
func fitUnused(unused []record) (kept, evicted []record) {
	room := unusedBytesKept
	for _, passwords := range []bool{true, false} {
		for _, r := range unused {
			if (len(r.passwordPlaces()) > 0 && !r.Replaced) != passwords {
				continue
			}
			const overhead = 512
			if room -= overhead + len(r.Value) + len(r.Key) + 8*len(r.Pieces); room >= 0 {
				kept = append(kept, r)
			} else if r.State == StateUnused {
				evicted = append(evicted, r)
			}
		}
	}
	return kept, evicted
}

// formerPlaces returns where the slot's value used to end up, in case the chart goes back to that.
func (s *assignment) formerPlaces(slot *slot) []place {
	former := slices.DeleteFunc(s.vacant(slot.sort, slot.earlier), func(p place) bool {
		return slices.ContainsFunc(slot.outputs, func(l outputField) bool { return l.unindexed() == p.unindexed() })
	})
	for i := range former {
		former[i].Former = true
	}
	return former[:min(len(former), formerPlacesKept)]
}

// vacant leaves out the places that a value of this render takes.
func (s *assignment) vacant(sort Type, places []place) []place {
	return slices.DeleteFunc(slices.Clone(places), func(p place) bool {
		pairing := s.pairings[group{p.unindexed(), sort}]
		return pairing != nil && slices.ContainsFunc(pairing.now, func(l *outputField) bool {
			return pairing.isPaired(l) && pairing.pairs[l].place == p || sameText(l.place, p) && l.Nth == p.Nth
		})
	})
}
