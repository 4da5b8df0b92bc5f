package stablevalues

import (
	"maps"
	"slices"
	"strings"
)

// renaming finds the keys of Secrets and ConfigMaps that are surely old ones under a new name.
type renaming struct {
	flow        *dataflow
	before, now []*object
	references  []repointing
}

// repointing is a reference that names another object or key than it did. The keys are empty in a reference to a whole object.
type repointing struct{ from, to Destination }

// followRenames makes each renamed key's value, in the table or in the cluster, that of its new name.
func (s *session) followRenames(flow *dataflow, held Table) Table {
	s.deployed.renamed = nil
	var arrivals []Destination
	for _, u := range flow.units {
		for _, l := range u.outputs {
			if l.before.isPayload && !strings.Contains(l.Name+l.Key, "*") &&
				s.deployed.object(l.Destination, l.apiVersion).leaf(l.Key) == nil {
				arrivals = appendNew(arrivals, l.Destination)
			}
		}
	}
	if len(arrivals) == 0 {
		return held
	}
	r := renaming{flow: flow, before: s.deployed.payloadObjects(held)}
	if len(r.before) == 0 {
		return held
	}
	r.now = flow.first.output.payloadObjects()
	r.references = repointings(s.deployed.manifest, flow.first.output)
	renamed := map[Destination]Destination{}
	heirs := map[Destination]int{}
	for _, to := range arrivals {
		if from, sure := r.formerName(to); sure {
			renamed[to] = from
			heirs[from]++
		}
	}
	maps.DeleteFunc(renamed, func(_, from Destination) bool { return heirs[from] > 1 })
	s.deployed.renamed = renamed
	for _, to := range arrivals {
		if from, sure := renamed[to]; sure {
			held = held.moved(from, to)
			// The new object would otherwise undo an edit that the old one was allowed to keep, as after `skeg restore`.
			if stored, live := s.deployed.stored(to), s.deployed.leaf(to, "v1"); stored != nil && live != nil && stored.text != live.text {
				held = held.doubtedAt(to)
			}
		}
	}
	return held
}

// formerName goes by the references to the key, or else by its object and its name.
func (r renaming) formerName(to Destination) (Destination, bool) {
	var found []Destination
	for _, reference := range r.references {
		if reference.to == to && r.isGone(reference.from) {
			found = appendNew(found, reference.from)
		}
	}
	if old := r.formerObject(named(r.now, to)); len(found) == 0 && old != nil {
		for _, field := range old.payload() {
			from := old.destination(field.key)
			if r.isGone(from) && (field.key == to.Key || r.isRespelt(old, field.key, to)) {
				found = append(found, from)
			}
		}
	}
	if len(found) != 1 {
		return Destination{}, false
	}
	return found[0], true
}

func (r renaming) isGone(d Destination) bool {
	return named(r.before, d).leaf(d.Key) != nil && named(r.now, d).leaf(d.Key) == nil
}

// isRespelt reports whether the key is the only one that the object loses, for the only one that it gains, and one name has the other's
// words.
func (r renaming) isRespelt(old *object, key string, to Destination) bool {
	now := named(r.now, to)
	ours := item{words: wordsOf(strings.ToLower(key))}
	theirs := item{words: wordsOf(strings.ToLower(to.Key))}
	return slices.Equal(keysOnlyIn(old, now), []string{key}) && slices.Equal(keysOnlyIn(now, old), []string{to.Key}) &&
		(ours.within(theirs) || theirs.within(ours))
}

// formerObject returns the object as it is deployed, under whichever name, or nil if that is not sure.
func (r renaming) formerObject(now *object) *object {
	if now == nil {
		return nil
	}
	d := now.destination("")
	if same := named(r.before, d); same != nil {
		return same
	}
	gone := func(old *object) bool { return old.kind == now.kind && named(r.now, old.destination("")) == nil }
	referred := only(r.before, func(old *object) bool {
		return gone(old) && slices.Contains(r.references, repointing{old.destination(""), d})
	})
	if referred != nil {
		return referred
	}
	// Among several of one form, such as one for each user, a new name means a new owner.
	alike := func(other *object) bool {
		return other.kind == now.kind && len(keysOnlyIn(now, other))+len(keysOnlyIn(other, now)) == 0
	}
	old := only(r.before, alike)
	if old == nil || !gone(old) || only(r.now, alike) == nil || slices.ContainsFunc(now.payload(), func(field *leaf) bool {
		return field.text != old.leaf(field.key).text && !r.flow.reaches(now.destination(field.key))
	}) {
		return nil
	}
	return old
}

func named(objects []*object, d Destination) *object {
	d.Key = ""
	return only(objects, func(o *object) bool { return o.destination("") == d })
}

func keysOnlyIn(o, other *object) []string {
	var keys []string
	for _, field := range o.payload() {
		if other.byKey[field.key] == nil {
			keys = append(keys, field.key)
		}
	}
	return keys
}

// repointings lists the references to Secrets and ConfigMaps that changed in objects that stay. The manifest may be nil.
func repointings(manifest, now *rendering) []repointing {
	if manifest == nil {
		return nil
	}
	var found []repointing
	for _, located := range now.containing() {
		o := located.object
		old := manifest.object(o.destination(""))
		if old == nil || o.holdsPayload() {
			continue
		}
		for _, field := range o.leaves {
			from, was := old.reference(field.key)
			to, is := o.reference(field.key)
			if was && is && from != to && !o.itemOf(field, nil).excludes(old.itemOf(old.byKey[field.key], nil)) {
				found = appendNew(found, repointing{from, to})
			}
		}
	}
	return found
}

// reference reads the field as the name of a Secret or ConfigMap, or as a key beside such a name.
func (o *object) reference(path string) (Destination, bool) {
	field := o.byKey[path]
	steps := strings.ToLower(listStep.ReplaceAllString(path, ""))
	d := Destination{Kind: kindSecret, Namespace: o.namespace}
	if strings.Contains(steps, "configmap") {
		d.Kind = kindConfigMap
	}
	if field == nil || !strings.Contains(steps, strings.ToLower(d.Kind)) {
		return d, false
	}
	parent, isKey := strings.CutSuffix(path, ".key")
	if name := o.byKey[parent+".name"]; isKey && name != nil {
		d.Name = name.text
		d.Key = field.text
		return d, true
	}
	d.Name = field.text
	return d, !isKey
}

// moved returns the table with what is held for one field held for the other too, in place of anything older.
func (t Table) moved(from, to Destination) Table {
	t.records = slices.Clone(t.records)
	t.pins = slices.Clone(t.pins)
	inUse := slices.ContainsFunc(t.records, func(r record) bool { return r.State == "" && slices.Contains(r.destinations(), to) })
	for i, r := range t.records {
		places := slices.DeleteFunc(slices.Clone(r.Places), func(p place) bool { return p.Destination == to && (p.Former || r.State != "") })
		for _, p := range r.Places {
			if p.Destination == from && !p.Former && !inUse {
				p.Destination = to
				places = append(places, p)
			}
		}
		t.records[i].Places = places
	}
	for _, p := range t.pins {
		if p.Field == from {
			p.Field = to
			t.pins = append(t.pins, p)
		}
	}
	t.pins = slices.DeleteFunc(t.pins, func(p pin) bool { return p.Field == from })
	return t
}

// doubtedAt returns the table in which what is deployed in the field wins over the values that end up there.
func (t Table) doubtedAt(d Destination) Table {
	t.records = slices.Clone(t.records)
	for i, r := range t.records {
		if slices.Contains(r.destinations(), d) {
			t.records[i].progress.doubted = true
		}
	}
	return t
}
