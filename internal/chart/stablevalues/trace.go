package stablevalues

import (
	"slices"
	"strings"
)

// traceBudget bounds the passes spent on values that do not show. The rest are held by call site, and must not change a field.
const traceBudget = 64

// traceUnseen finds where values end up that a chart transforms beyond recognition,
// by changing one at a time and seeing what changes with it.
func (s *session) traceUnseen(flow *dataflow, unexplained []change) {
	seen := slices.DeleteFunc(slices.Clone(flow.units), func(u *unit) bool { return len(u.outputs) == 0 })
	unseen := slices.DeleteFunc(slices.Clone(flow.units), func(u *unit) bool { return len(u.outputs) > 0 })
	for _, batch := range traceBatches(s.traceMany(flow, unseen, func(change) bool { return true })) {
		changes, traced := s.trace(flow, batch)
		for _, u := range batch {
			u.hidden = !traced
			flow.incomplete = flow.incomplete || !traced && u.sort != TypeTime
			for _, c := range changes {
				if len(batch) == 1 || c.file == u.calls[0].file {
					flow.addTraced(u, c)
				}
			}
		}
	}
	// A value that shows in one field may be transformed in another.
	open := func(c change) bool {
		return slices.ContainsFunc(unexplained, func(other change) bool { return other.before == c.before })
	}
	if changes, _ := s.trace(flow, seen); !slices.ContainsFunc(changes, open) {
		return
	}
	for _, u := range s.traceMany(flow, seen, open) {
		changes, _ := s.trace(flow, []*unit{u})
		for _, c := range changes {
			if open(c) {
				flow.addTraced(u, c)
			}
		}
	}
}

// trace returns what changes when only these units do, and whether it could tell.
func (s *session) trace(flow *dataflow, units []*unit) ([]change, bool) {
	if len(units) == 0 || flow.traces == traceBudget {
		return nil, false
	}
	flow.traces++
	varies := func(c *call) bool { return slices.Contains(units, flow.unitOf[c.site()].unit) }
	trial, err := s.run(flow.chart, flow.first.orders, s.replay(flow.first, varies))
	if err != nil {
		return nil, false
	}
	// A chart that draws until it likes the result had rejected this draw, which thus is in no output field.
	if len(units) == 1 && !units[0].calls[0].steers() && len(trial.calls) < len(flow.first.calls) {
		return nil, true
	}
	return flow.first.output.changes(trial.output), true
}

func (flow *dataflow) addTraced(u *unit, c change) {
	if !flow.first.isChecksum(c.before) && !u.affects(c.before) {
		u.outputs = append(u.outputs, flow.tracedOutput(c))
	}
}

func (u *unit) affects(field *leaf) bool {
	return slices.ContainsFunc(u.outputs, func(l outputField) bool { return l.before == field })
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

// tracedOutput starts at the first token that the trial changed.
func (flow *dataflow) tracedOutput(c change) outputField {
	offset := 0
	for offset < min(len(c.before.text), len(c.after.text)) && c.before.text[offset] == c.after.text[offset] {
		offset++
	}
	return flow.outputAt(c, offset)
}

func (flow *dataflow) outputAt(c change, offset int) outputField {
	if made, ok := flow.madeValueAt(c.before, offset); ok {
		return made.inherited()
	}
	offset = len(strings.TrimRight(c.before.text[:offset], alphanumeric+"+/"))
	// The second pass differs in every value, so it tells better what is fixed.
	for _, known := range flow.changes {
		if known.before == c.before {
			return outputField{change: known, offset: offset}
		}
		if known.object == c.object {
			c.other = known.other
		}
	}
	return outputField{change: c, offset: offset}
}

// madeValueAt returns the output of a value that covers offset and is itself made from generated ones.
func (flow *dataflow) madeValueAt(field *leaf, offset int) (outputField, bool) {
	for _, u := range flow.units {
		c := u.calls[0]
		twin := flow.second.bySite[u.calls[0].site()]
		if twin == nil || slices.Equal(c.request.inputs(), twin.request.inputs()) {
			continue
		}
		for _, l := range u.outputs {
			if l.before == field && l.occurrence != nil &&
				(l.level() != levelText || l.offset <= offset && offset < l.offset+len(l.occurrence.text)) {
				return l, true
			}
		}
	}
	return outputField{}, false
}
