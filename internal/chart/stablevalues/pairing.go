package stablevalues

import (
	"cmp"
	"slices"
)

// certainty says on what grounds a held place is taken for an output's.
type certainty int

const (
	// sure: the text that tells the value from the others is the same.
	sure certainty = iota
	// reworded: that text changed, but no other value comes into question.
	reworded
	// guessed: only the order speaks for it.
	guessed
)

// heldPlace is a place of the record with that index.
type heldPlace struct {
	record int
	place  place
	// aside says that the value is not there now.
	aside bool
}

type pair struct {
	*heldPlace
	certainty certainty
}

func indexPlaces(records []record) map[group][]*heldPlace {
	index := map[group][]*heldPlace{}
	for i, r := range records {
		for _, p := range r.Places {
			g := group{p.unindexed(), r.Type}
			index[g] = append(index[g], &heldPlace{i, p, p.Former || r.State != ""})
		}
	}
	for _, places := range index {
		slices.SortStableFunc(places, func(a, b *heldPlace) int { return cmp.Compare(a.place.Nth, b.place.Nth) })
	}
	return index
}

// pairing finds for each output of a group the held place that it was before.
type pairing struct {
	deployed, aside []*heldPlace
	now             []*outputField
	pairs           map[*outputField]pair
	taken           map[*heldPlace]bool
}

type likeness func(a, b place) bool

func sameAnchor(a, b place) bool { return a.Anchor == b.Anchor }
func sameLine(a, b place) bool   { return sameAnchor(a, b) && a.Trail == b.Trail }
func sameItem(a, b place) bool   { return sameAnchor(a, b) && a.Owner == b.Owner && a.Item == b.Item }
func sameText(a, b place) bool   { return sameLine(a, b) && sameItem(a, b) }
func sameOwner(a, b place) bool  { return a.Owner != "" && a.Owner == b.Owner && a.Last == b.Last }
func sameStart(a, b place) bool  { return a.Under == b.Under && a.First != "" && a.First == b.First }

func sameKey(a, b place) bool {
	return a.Under == b.Under && a.Last != "" && a.Last == b.Last && !differ(a.First, b.First)
}

func samePosition(a, b place) bool {
	return a.Position == b.Position && (a.Position == "" || !differ(a.First, b.First))
}

// differ reports whether both are known and are not the same.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// pairPlaces goes from the strictest likeness to the loosest. Places with different owners never pair.
func pairPlaces(held []*heldPlace, now []*outputField) *pairing {
	p := &pairing{now: now, pairs: map[*outputField]pair{}, taken: map[*heldPlace]bool{}}
	for _, h := range held {
		if h.aside {
			p.aside = append(p.aside, h)
		} else {
			p.deployed = append(p.deployed, h)
		}
	}
	p.pairIdentical()
	for _, alike := range []likeness{sameItem, sameLine, sameAnchor} {
		p.pairUnique(p.deployed, alike, sure)
		p.pairUnique(held, alike, sure)
	}
	p.pairUnique(held, sameOwner, reworded)
	p.pairUnique(p.deployed, sameKey, reworded)
	p.pairUnique(held, sameKey, reworded)
	p.pairUnique(p.deployed, sameStart, reworded)
	p.pairInOrder(sameAnchor)
	if len(now) == 1 && len(p.deployed) <= 1 {
		p.pairUnique(p.deployed, samePosition, reworded)
		p.pairUnique(slices.DeleteFunc(p.aside, func(h *heldPlace) bool { return h.place.Former || h.place.Position != "" }),
			samePosition, reworded)
	}
	p.pairInOrder(samePosition)
	return p
}

// like returns the held places and the outputs that are like l.
func (p *pairing) like(l *outputField, held []*heldPlace, alike likeness) ([]*heldPlace, []*outputField) {
	fits := func(other place) bool { return alike(other, l.place) && !differ(other.Owner, l.Owner) }
	return slices.DeleteFunc(slices.Clone(held), func(h *heldPlace) bool { return !fits(h.place) }),
		slices.DeleteFunc(slices.Clone(p.now), func(other *outputField) bool { return !fits(other.place) })
}

func (p *pairing) isPaired(l *outputField) bool { return p.pairs[l].heldPlace != nil }
func (p *pairing) isTaken(h *heldPlace) bool    { return p.taken[h] }

func (p *pairing) join(l *outputField, h *heldPlace, c certainty) {
	p.pairs[l] = pair{h, c}
	p.taken[h] = true
}

// pairIdentical pairs the places whose text is the same. Where several share it and their number changed, that is a guess.
func (p *pairing) pairIdentical() {
	for _, l := range p.now {
		deployed, now := p.like(l, p.deployed, sameText)
		aside, _ := p.like(l, p.aside, sameText)
		c := sure
		if len(deployed) > 0 && len(deployed) != len(now) {
			c = guessed
		}
		if free := slices.DeleteFunc(append(deployed, aside...), p.isTaken); len(free) > 0 {
			p.join(l, free[0], c)
		}
	}
}

func (p *pairing) pairUnique(among []*heldPlace, alike likeness, c certainty) {
	for _, l := range p.now {
		if p.isPaired(l) {
			continue
		}
		if held, now := p.like(l, among, alike); len(held) == 1 && len(now) == 1 && !p.taken[held[0]] {
			p.join(l, held[0], c)
		}
	}
}

// pairInOrder pairs what is left, where as much is left on both sides.
func (p *pairing) pairInOrder(alike likeness) {
	for _, l := range p.now {
		if p.isPaired(l) {
			continue
		}
		if held, now := p.left(l, alike); len(held) == len(now) {
			p.join(l, held[0], guessed)
		}
	}
}

func (p *pairing) left(l *outputField, alike likeness) ([]*heldPlace, []*outputField) {
	held, now := p.like(l, p.deployed, alike)
	return slices.DeleteFunc(held, p.isTaken), slices.DeleteFunc(now, p.isPaired)
}

// mayHaveLost reports whether l found no place although one that could be its own went to no other.
func (p *pairing) mayHaveLost(l *outputField) bool {
	held, _ := p.left(l, func(a, b place) bool { return sameAnchor(a, b) || sameKey(a, b) || sameStart(a, b) })
	return !p.isPaired(l) && len(held) > 0
}
