package generated

import (
	"slices"
	"strings"
)

// traceBudget bounds the passes spent on values that do not show. The rest are held by call site.
const traceBudget = 64

// traceUnseen finds where the values land that a chart transforms beyond recognition,
// by changing one at a time and seeing what changes with it.
func (s *session) traceUnseen(sv *survey) {
	for i, batch := range sv.traceBatches() {
		var changes []change
		traced := false
		if i < traceBudget {
			varies := func(c *call) bool { return slices.Contains(batch, sv.unitOf[c.site()].unit) }
			if trial, err := s.run(sv.chart, sv.first.orders, s.replay(sv.first, varies)); err == nil {
				changes, traced = sv.first.output.changes(trial.output), true
			}
		}
		for _, u := range batch {
			u.hidden = !traced
			for _, c := range changes {
				if (len(batch) == 1 || c.file == u.calls[0].file) && !sv.first.isChecksum(c.before) {
					u.landings = append(u.landings, sv.tracedLanding(c))
				}
			}
		}
	}
}

// traceBatches lists the units to vary together. Only times share a pass, one from each file,
// because some charts stamp every object.
func (sv *survey) traceBatches() [][]*unit {
	var values, times [][]*unit
	timesInFile := map[string]int{}
	for _, u := range sv.units {
		switch file := u.calls[0].file; {
		case len(u.landings) > 0:
		case u.sort != SortTime:
			values = append(values, []*unit{u})
		default:
			if timesInFile[file] == len(times) {
				times = append(times, nil)
			}
			times[timesInFile[file]] = append(times[timesInFile[file]], u)
			timesInFile[file]++
		}
	}
	return append(values, times...)
}

// tracedLanding starts at the first token that the trial changed.
func (sv *survey) tracedLanding(c change) landing {
	offset := 0
	for offset < min(len(c.before.text), len(c.after.text)) && c.before.text[offset] == c.after.text[offset] {
		offset++
	}
	offset = len(strings.TrimRight(c.before.text[:offset], alphanumeric+"+/"))
	// The second pass differs in every value, so it tells better what is fixed.
	for _, known := range sv.changes {
		if known.before == c.before {
			return landing{change: known, offset: offset}
		}
		if known.object == c.object {
			c.other = known.other
		}
	}
	return landing{change: c, offset: offset}
}
