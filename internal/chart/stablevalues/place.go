package stablevalues

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var keyPattern = regexp.MustCompile(`[A-Za-z0-9][A-Za-z0-9_.-]*`)

// group names the values that could be mistaken for each other: those of one sort in one field or unnamed list.
type group struct {
	field Destination
	sort  Type
}

// assignPlaces gives each output the name under which the table knows it.
func (flow *dataflow) assignPlaces() {
	flow.groups = map[group][]*outputField{}
	for _, u := range flow.units {
		slices.SortStableFunc(u.outputs, func(a, b outputField) int { return cmp.Compare(a.rank(), b.rank()) })
		for i := range u.outputs {
			l := &u.outputs[i]
			l.Destination = l.destination()
			l.apiVersion = l.object.apiVersion
			g := group{l.unindexed(), u.sort}
			flow.groups[g] = append(flow.groups[g], l)
		}
	}
	for _, outputs := range flow.groups {
		slices.SortStableFunc(outputs, func(a, b *outputField) int {
			return cmp.Or(cmp.Compare(a.before.line, b.before.line), cmp.Compare(a.before.column, b.before.column),
				cmp.Compare(a.level(), b.level()), cmp.Compare(a.offset, b.offset))
		})
		seen := map[string]int{}
		fixed := ""
		for rank, l := range outputs {
			if rank == 0 || outputs[rank-1].before != l.before || outputs[rank-1].level() != l.level() {
				fixed = fixedText(l.before.view(l.level()), l.after.view(l.level()))
			}
			l.fixed = fixed
			words := l.describe(outputs)
			l.Nth = seen[l.Anchor]
			seen[l.Anchor]++
			if len(outputs) > 1 || l.unindexed() != l.Destination {
				l.Position = shortDigest(append(words[:min(len(words), 1)], strconv.Itoa(rank), strconv.Itoa(len(outputs)))...)
			}
		}
		for _, l := range outputs {
			l.alike = slices.DeleteFunc(slices.Clone(outputs), func(other *outputField) bool { return other.Anchor != l.Anchor })
		}
	}
}

// describe notes the fixed text around the output, and returns the words that lead up to it.
func (l *outputField) describe(neighbours []*outputField) []string {
	lead, trail, alone := l.ownText(neighbours)
	words := wordsOf(lead)
	under := wordsOf(heading(l.fixed, l.offset))
	l.outer = l.object.itemOf(l.before, l.other)
	l.inner = itemAt(l.fixed, l.offset)
	around := l.outer.and(l.inner)
	l.Anchor = shortDigest(slices.Concat(under, words)...)
	l.Under = shortDigest(under...)
	l.Owner = shortDigest(around.owner...)
	l.Item = shortDigest(around.words...)
	l.Trail = shortDigest(wordsOf(trail)...)
	if keys := keyPattern.FindAllString(lead, -1); len(keys) > 0 {
		if l.Last = shortDigest(keys[len(keys)-1]); alone {
			l.First = shortDigest(keys[0])
		}
	}
	return words
}

// ownText returns the text before and after the value on its line, without the parts that belong to other values there.
func (l *outputField) ownText(neighbours []*outputField) (lead, trail string, alone bool) {
	start, end := lineAround(l.fixed, l.offset)
	from := l.offset - len(label(l.fixed, l.offset))
	to := end
	alone = true
	for _, other := range neighbours {
		if other.before != l.before || other.level() != l.level() || other.offset < start || other.offset >= end || other.offset == l.offset {
			continue
		}
		alone = false
		if other.offset > l.offset {
			to = min(to, other.offset)
		} else if own := other.offset + separatorIn(l.fixed[other.offset:l.offset]) + 1; wordPattern.MatchString(l.fixed[own:l.offset]) {
			// A value with no words of its own shares those of the one before.
			from = max(from, own)
		}
	}
	trail = l.fixed[l.offset:to]
	if i := separatorIn(trail); i >= 0 && !alone {
		trail = trail[:i]
	}
	return l.fixed[from:l.offset], trail, alone
}

// separatorIn returns where the text between two values passes from one to the other, or -1.
func separatorIn(between string) int {
	if i := strings.IndexAny(between, ",;&|"); i >= 0 {
		return i
	}
	return strings.IndexAny(between, " \t")
}

func shortDigest(words ...string) string {
	if len(words) == 0 {
		return ""
	}
	return digest(words...)[:12]
}

// rank puts first the outputs that best identify a value.
func (l outputField) rank() int {
	switch {
	case l.Indirect:
		return 3
	case l.object.kind != kindSecret:
		return 2
	case l.occurrence != nil && l.occurrence.isKey:
		return 1
	}
	return 0
}
