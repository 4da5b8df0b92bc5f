package stablevalues

import (
	"cmp"
	"math/bits"
	"slices"
)

// fewUnits is the number up to which units are traced one by one.
const fewUnits = traceBudget / 2

// spot is a token of a field, with the passes in which it changed.
type spot struct {
	change
	offset int
	// sides has, for the units whose number has a bit clear and for those where it is set, the bits at which the token changed.
	sides [2]int
}

// traceMany traces any number of units in two passes for each bit of that number: the passes in which a token changes
// spell the number of its unit. It returns the units that must still be traced one by one.
func (s *session) traceMany(flow *dataflow, units []*unit, wanted func(change) bool) []*unit {
	var together, rest []*unit
	for _, u := range units {
		if u.calls[0].steers() && len(u.calls) == 1 {
			rest = append(rest, u)
		} else {
			together = append(together, u)
		}
	}
	if len(together) <= fewUnits {
		return units
	}
	width := bits.Len(uint(len(together) - 1)) //nolint:gosec // It is positive.
	spots, complete := s.spell(flow, together, width, wanted)
	slices.SortStableFunc(spots, func(a, b *spot) int { return cmp.Compare(a.offset, b.offset) })
	found := map[*unit]bool{}
	for _, at := range spots {
		// A token that several units make changes on both sides of some bit.
		if number := at.sides[1]; at.sides[0]^number != 1<<width-1 || number >= len(together) {
			complete = false
		} else if found[together[number]] = true; !together[number].affects(at.before) {
			together[number].outputs = append(together[number].outputs, flow.outputAt(at.change, at.offset))
		}
	}
	if complete {
		return rest
	}
	return slices.DeleteFunc(slices.Clone(units), func(u *unit) bool { return found[u] })
}

// spell runs the passes. It is not complete if one fails, or changes a field in more than its tokens.
func (s *session) spell(flow *dataflow, units []*unit, width int, wanted func(change) bool) (spots []*spot, complete bool) {
	numbers := map[*unit]int{}
	for number, u := range units {
		numbers[u] = number
	}
	known := map[*leaf]map[int]*spot{}
	complete = true
	for pass := range 2 * width {
		bit := pass / 2
		side := pass % 2
		trial, err := s.run(flow.chart, flow.first.orders, s.replay(flow.first, func(c *call) bool {
			number, listed := numbers[flow.unitOf[c.site()].unit]
			return listed && number>>bit&1 == side
		}))
		if err != nil {
			return nil, false
		}
		for _, c := range flow.first.output.changes(trial.output) {
			if !wanted(c) || flow.first.isChecksum(c.before) {
				continue
			}
			offsets := changedTokens(c)
			if complete = complete && len(offsets) > 0; known[c.before] == nil {
				known[c.before] = map[int]*spot{}
			}
			for _, offset := range offsets {
				if known[c.before][offset] == nil {
					known[c.before][offset] = &spot{change: c, offset: offset}
					spots = append(spots, known[c.before][offset])
				}
				known[c.before][offset].sides[side] |= 1 << bit
			}
		}
	}
	return spots, complete
}

// changedTokens returns the offsets of the tokens that differ, or nothing if the texts have different numbers of them.
func changedTokens(c change) []int {
	ours := tokenPattern.FindAllStringIndex(c.before.text, -1)
	theirs := tokenPattern.FindAllString(c.after.text, -1)
	var offsets []int
	for i, at := range ours {
		if len(ours) == len(theirs) && c.before.text[at[0]:at[1]] != theirs[i] {
			offsets = append(offsets, at[0])
		}
	}
	return offsets
}
