package stablevalues

import (
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/finding"
)

// Rollback is the return of a stored manifest, which is not rendered again and so has the values of its time.
type Rollback struct {
	// Namespace is that of objects that name none.
	Namespace         string
	Standing, Earlier string
	// Revision is the number of the earlier one.
	Revision int
	// Undoes says that the rollback takes back an operation that failed, and with it the values that this drew.
	Undoes bool
}

// RollbackLosses lists the passwords for which the earlier manifest has other values.
func (t Table) RollbackLosses(back Rollback) []Loss {
	parser := &parser{namespace: back.Namespace, parsed: map[string][]*object{}}
	c := comparison{
		table:    t,
		deployed: parser.rendering(map[string]string{"": back.Standing}), earlier: parser.rendering(map[string]string{"": back.Earlier}),
	}
	undone := func(r record) bool { return back.Undoes && r.Since > back.Revision }
	drawnSince := slices.ContainsFunc(t.records, undone)
	var losses []Loss
	for _, r := range t.records {
		if undone(r) || drawnSince && r.Replaced {
			continue
		}
		for _, moved := range c.replacements(r) {
			loss := newLoss(warning(finding.GeneratedValueChanged, moved.to,
				"To keep the present value, declare that revision's chart and values instead.",
				"%s has another %s in revision %d than the held one, and the rollback makes that one the password", moved.to.Key, r.Type,
				back.Revision),
				"", moved.to, moved.from)
			loss.NeedsData = true
			if !slices.ContainsFunc(losses, func(other Loss) bool { return other.Finding == loss.Finding }) {
				losses = append(losses, loss)
			}
		}
	}
	return losses
}

// After returns the table to hold once the rollback is made. It has the passwords that came back,
// for an uninstall that deletes the manifest before any render has read them from it.
func (t Table) After(back Rollback) Table {
	if !slices.ContainsFunc(t.records, func(r record) bool { return len(r.passwordPlaces()) > 0 }) {
		t.restored = ""
		return t
	}
	return t.Outliving(back.Namespace, back.Earlier)
}

// Outliving returns the table with the manifest's objects that have passwords. A render that finds no record takes them for what is deployed,
// so it follows their renames, and prefers their live data to the table.
func (t Table) Outliving(namespace, manifest string) Table {
	objects := map[Destination]bool{}
	for _, r := range t.records {
		for _, p := range r.passwordPlaces() {
			objects[p.Destination] = true
		}
	}
	earlier := (&parser{namespace: namespace, parsed: map[string][]*object{}}).rendering(map[string]string{"": manifest})
	needed := map[int]bool{}
	for d := range objects {
		if found := earlier.locate(d); found.object != nil {
			needed[found.offset] = true
		}
	}
	for _, found := range earlier.containing(kindSecret) {
		if found.object.kind == kindSecret && slices.ContainsFunc(found.object.payload(), looksLikePassword) {
			needed[found.offset] = true
		}
	}
	var text strings.Builder
	for _, d := range earlier.documents() {
		if needed[d.offset] {
			text.WriteString(d.text)
		}
	}
	t.restored = text.String()
	return t
}

// comparison holds the two manifests of a rollback.
type comparison struct {
	table             Table
	deployed, earlier *rendering
}

// replacements pairs the record's deployed fields with the earlier ones that take their place with another value.
func (c comparison) replacements(r record) []repointing {
	var stay, gone, back []Destination
	places := r.passwordPlaces()
	marks := c.table.marks(r)
	for _, p := range places {
		switch current, was := c.deployed.leaf(p.Destination) != nil, c.earlier.leaf(p.Destination) != nil; {
		case current && was && !p.Former:
			stay = appendNew(stay, p.Destination)
		case current && !was:
			gone = appendNew(gone, p.Destination)
		case was && !current:
			back = appendNew(back, p.Destination)
		}
	}
	// An earlier rollback may have undone a rename, which leaves the value in a field that the table no longer lists.
	if len(places) > 0 && len(stay)+len(gone) == 0 {
		stay, gone = c.fieldsShowing(marks)
	}
	var found []repointing
	for _, d := range stay {
		if replaces(joined(c.deployed, d), joined(c.earlier, d), marks, r.State != StateUnused) {
			found = append(found, repointing{nameIn(c.deployed, d), nameIn(c.earlier, d)})
		}
	}
	if len(places) == 0 || len(stay) > 0 || len(gone) == 0 && r.Replaced {
		return found
	}
	from := places[0].Destination
	current := &leaf{}
	if len(gone) > 0 {
		from = gone[0]
		current = c.deployed.leaf(gone[0])
	}
	if current.text != "" && c.earlier.shows(current.text) ||
		slices.ContainsFunc(marks, func(mark string) bool { return (len(gone) == 0 || current.shows(mark)) && c.earlier.shows(mark) }) {
		return nil
	}
	if len(back) == 0 {
		back = c.returning(from, len(gone) > 0)
	}
	for _, d := range back {
		found = append(found, repointing{nameIn(c.deployed, from), nameIn(c.earlier, d)})
	}
	return found
}

// fieldsShowing returns the deployed keys that have a value, split by whether the earlier manifest has those keys too.
func (c comparison) fieldsShowing(marks []string) (stay, gone []Destination) {
	for _, o := range c.deployed.payloadObjects() {
		for _, field := range o.payload() {
			switch d := o.destination(field.key); {
			case !slices.ContainsFunc(marks, field.shows):
			case c.earlier.leaf(d) != nil:
				stay = append(stay, d)
			default:
				gone = append(gone, d)
			}
		}
	}
	return stay, gone
}

// returning lists the keys that only the earlier manifest has, and that may be the field under another name.
func (c comparison) returning(from Destination, current bool) []Destination {
	var found []Destination
	for _, o := range c.earlier.payloadObjects() {
		for _, field := range o.payload() {
			d := o.destination(field.key)
			if o.kind != from.Kind || field.text == "" || c.deployed.leaf(d) != nil || c.deployed.shows(field.text) {
				continue
			}
			held := slices.ContainsFunc(c.table.records, func(r record) bool {
				return slices.ContainsFunc(r.passwordPlaces(), func(p place) bool { return p.Destination == d })
			})
			if d.Key == from.Key || (held || looksLikePassword(field)) && (current || d.Object() == from.Object()) {
				found = append(found, d)
			}
		}
	}
	return found
}

// replaces reports whether another value is in the place of the marked one, or the other way round.
// An entry that only one side has is no replacement. After an earlier rollback neither side may have the held value.
func replaces(current, earlier *leaf, marks []string, inUse bool) bool {
	if current.text == earlier.text || current.text == "" || earlier.text == "" {
		return false
	}
	shown := slices.ContainsFunc(marks, func(mark string) bool { return current.shows(mark) || earlier.shows(mark) })
	_, sameShape := tokenSwaps(current.text, earlier.text)
	return slices.ContainsFunc(marks, func(mark string) bool {
		switch here, there := current.shows(mark), earlier.shows(mark); {
		case here && !there:
			return sameShape || current.text == mark || hasOwnWord(earlier, current, len(mark))
		case there && !here:
			return sameShape || earlier.text == mark || hasOwnWord(current, earlier, len(mark))
		}
		return !shown && inUse && (isWord(current.text) || hasOwnWord(current, earlier, len(mark)) && hasOwnWord(earlier, current, len(mark)))
	})
}

// hasOwnWord reports whether the field has a word of that length which the other lacks.
func hasOwnWord(field, other *leaf, length int) bool {
	words := slices.Concat(wordsOf(field.text), tokenPattern.FindAllString(field.text, -1), wordsOf(field.view(levelDecoded)))
	return slices.ContainsFunc(words, func(word string) bool { return len(word) == length && !other.shows(word) })
}

// joined returns the field together with its like in the other items of an unnamed list, since its index may differ.
func joined(r *rendering, d Destination) *leaf {
	if d == d.unindexed() {
		return r.leaf(d)
	}
	var texts []string
	for _, field := range r.object(d).leavesLike(d) {
		texts = append(texts, field.text)
	}
	return &leaf{text: strings.Join(texts, "\n")}
}

// nameIn gives the destination the name that its object has in the manifest.
func nameIn(r *rendering, d Destination) Destination {
	if o := r.object(d); o != nil {
		d.Name = o.name
	}
	return d
}
