package stablevalues

import (
	"slices"
	"strings"
)

// needsRetracing reports whether the deployed revision may have generated values that the table lacks.
func needsRetracing(job Job, flow *dataflow) bool {
	switch {
	case job.Previous == nil:
		return false
	case job.Previous.Foreign && len(flow.first.orderings) > 0:
		return true
	case !job.Previous.Foreign && !job.Held.IsZero():
		return false
	}
	return job.Previous.Foreign && job.HasGenerators && !job.Previous.SameValues ||
		slices.ContainsFunc(flow.units, func(u *unit) bool { return u.matters() && !u.volatile() })
}

// doubted returns the table for a revision that was not rendered from it.
func (t Table) doubted() Table {
	t.records = slices.Clone(t.records)
	for i := range t.records {
		t.records[i].progress.doubted = true
	}
	return t
}

// recoverFromPrevious renders the deployed revision's values again, and returns the table that would have given
// its manifest. Today's chart may refuse those values; recovery then falls to the render proper.
func (s *session) recoverFromPrevious(previous *Revision, held Table) Table {
	first, err := s.firstPass(previous.Chart, held.orders)
	if err == nil && s.foreign {
		if orders := s.recoverOrders(previous.Chart, first); len(orders) > 0 {
			first, err = s.firstPass(previous.Chart, orders)
		}
	}
	if err != nil {
		return held
	}
	flow, err := s.analyze(previous.Chart, first)
	if err != nil {
		return held
	}
	st, err := s.assign(flow, terms{held: held, frozen: true})
	if err != nil {
		return held
	}
	shown, pins := st.pinAll(held.pins, true, previous.SameChart)
	st.notePinned(shown)
	table := st.table()
	table.pins = st.keptPins(table, pins)
	return table
}

// pinAll applies the held pins and then new ones, and returns those that took effect.
// Checksums are pinned only for a render of the values that are deployed.
func (s *assignment) pinAll(held []pin, checksums, sameChart bool) (*rendering, []pin) {
	pins := slices.DeleteFunc(slices.Clone(held), s.overruled)
	shown, _ := s.applyPins(pins)
	shown, pins = s.applyPins(append(pins, s.valuePins(shown, sameChart)...))
	if checksums && (s.deployed.manifest != nil || s.recoveredAny()) {
		return s.applyPins(append(pins, s.checksumPins(shown, sameChart)...))
	}
	return shown, pins
}

// overruled reports whether a revision that was not rendered from the table lacks what a pin shows.
func (s *assignment) overruled(p pin) bool {
	if !s.foreign {
		return false
	}
	current := s.deployed.leavesLike(p.Field, "")
	if field := s.deployed.leaf(p.Field, "v1"); field != nil && field.isPayload {
		current = []*leaf{field}
	}
	return len(current) > 0 && !slices.ContainsFunc(current, func(field *leaf) bool { return strings.Contains(field.text, p.Text) })
}

func (s *assignment) recoveredAny() bool {
	for _, o := range s.deployed.live {
		if o != nil {
			return true
		}
	}
	return false
}

// keptPins adds to the pins in effect those of values that are held but not rendered now.
func (s *assignment) keptPins(table Table, applied []pin) []pin {
	for _, p := range s.held.pins {
		if p.Kind == pinValue && slices.ContainsFunc(table.records, func(r record) bool {
			return r.State != "" && p.concerns(r)
		}) {
			applied = appendNew(applied, p)
		}
	}
	return applied
}

// notePinned marks the values that only stand in for unknown ones.
func (s *assignment) notePinned(shown *rendering) {
	for _, slot := range s.slots {
		if r := slot.record; r != nil && (slot.sort == TypeRandom || slot.isPassword()) && (r.Pinned || r.progress.missed) {
			r.Pinned = slices.ContainsFunc(slot.outputs, func(l outputField) bool { return s.isPinned(l, shown) })
		}
	}
}

func (s *assignment) isPinned(l outputField, shown *rendering) bool {
	computed := s.output.leaf(l.Destination)
	field := shown.leaf(l.Destination)
	return computed != nil && field != nil && computed.text != field.text
}

// noteBrokenPins marks the values whose deployed text is lost with a pin that no longer fits.
func (s *assignment) noteBrokenPins(kept []pin) {
	for _, p := range s.held.pins {
		for _, slot := range s.slots {
			if p.Kind == pinValue && !slices.Contains(kept, p) && slot.record != nil && p.concerns(*slot.record) {
				slot.record.progress.missed = true
			}
		}
	}
}
