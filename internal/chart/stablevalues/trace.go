package stablevalues

import (
	"slices"
	"strings"
)

// traceBudget bounds the passes spent on values that do not show. The rest are held by call site, and must not change a field.
const traceBudget = 64

// traceUnseen finds where values land that a chart transforms beyond recognition,
// by changing one at a time and seeing what changes with it.
func (s *session) traceUnseen(sv *survey, unexplained []change) {
	seen := slices.DeleteFunc(slices.Clone(sv.units), func(u *unit) bool { return len(u.landings) == 0 })
	unseen := slices.DeleteFunc(slices.Clone(sv.units), func(u *unit) bool { return len(u.landings) > 0 })
	for _, batch := range traceBatches(s.traceMany(sv, unseen, func(change) bool { return true })) {
		changes, traced := s.trace(sv, batch)
		for _, u := range batch {
			u.hidden = !traced
			sv.incomplete = sv.incomplete || !traced && u.sort != TypeTime
			for _, c := range changes {
				if len(batch) == 1 || c.file == u.calls[0].file {
					sv.addTraced(u, c)
				}
			}
		}
	}
	// A value that shows in one field may be transformed in another.
	open := func(c change) bool {
		return slices.ContainsFunc(unexplained, func(other change) bool { return other.before == c.before })
	}
	if changes, _ := s.trace(sv, seen); !slices.ContainsFunc(changes, open) {
		return
	}
	for _, u := range s.traceMany(sv, seen, open) {
		changes, _ := s.trace(sv, []*unit{u})
		for _, c := range changes {
			if open(c) {
				sv.addTraced(u, c)
			}
		}
	}
}

// trace returns what changes when only these units do, and whether it could tell.
func (s *session) trace(sv *survey, units []*unit) ([]change, bool) {
	if len(units) == 0 || sv.traces == traceBudget {
		return nil, false
	}
	sv.traces++
	varies := func(c *call) bool { return slices.Contains(units, sv.unitOf[c.site()].unit) }
	trial, err := s.run(sv.chart, sv.first.orders, s.replay(sv.first, varies))
	if err != nil {
		return nil, false
	}
	// A chart that draws until it likes the result had rejected this draw, which thus lands nowhere.
	if len(units) == 1 && !units[0].calls[0].steers() && len(trial.calls) < len(sv.first.calls) {
		return nil, true
	}
	return sv.first.output.changes(trial.output), true
}

func (sv *survey) addTraced(u *unit, c change) {
	if !sv.first.isChecksum(c.before) && !u.landsIn(c.before) {
		u.landings = append(u.landings, sv.tracedLanding(c))
	}
}

func (u *unit) landsIn(field *leaf) bool {
	return slices.ContainsFunc(u.landings, func(l outputField) bool { return l.before == field })
}

// traceBatches lists the units to vary together. Only times share a pass, one from each file,
// because some charts stamp every object.
func traceBatches(units []*unit) [][]*unit {
	var values, times [][]*unit
	timesInFile := map[string]int{}
	for _, u := range units {
		if u.sort != TypeTime {
			values = append(values, []*unit{u})
			continue
		}
		file := u.calls[0].file
		if timesInFile[file] == len(times) {
			times = append(times, nil)
		}
		times[timesInFile[file]] = append(times[timesInFile[file]], u)
		timesInFile[file]++
	}
	return append(values, times...)
}

// tracedLanding starts at the first token that the trial changed.
func (sv *survey) tracedLanding(c change) outputField {
	offset := 0
	for offset < min(len(c.before.text), len(c.after.text)) && c.before.text[offset] == c.after.text[offset] {
		offset++
	}
	return sv.landingAt(c, offset)
}

func (sv *survey) landingAt(c change, offset int) outputField {
	if made, ok := sv.madeValueAt(c.before, offset); ok {
		return made.inherited()
	}
	offset = len(strings.TrimRight(c.before.text[:offset], alphanumeric+"+/"))
	// The second pass differs in every value, so it tells better what is fixed.
	for _, known := range sv.changes {
		if known.before == c.before {
			return outputField{change: known, offset: offset}
		}
		if known.object == c.object {
			c.other = known.other
		}
	}
	return outputField{change: c, offset: offset}
}

// madeValueAt returns the landing of a value that covers offset and is itself made from generated ones.
func (sv *survey) madeValueAt(field *leaf, offset int) (outputField, bool) {
	for _, u := range sv.units {
		c := u.calls[0]
		twin := sv.second.bySite[u.calls[0].site()]
		if twin == nil || slices.Equal(c.request.inputs(), twin.request.inputs()) {
			continue
		}
		for _, l := range u.landings {
			if l.before == field && l.sighting != nil && (l.level() != levelText || l.offset <= offset && offset < l.offset+len(l.sighting.text)) {
				return l, true
			}
		}
	}
	return outputField{}, false
}
