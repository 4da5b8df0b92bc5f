package stablevalues

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// deployedObjects is the release as it is now: the stored manifest, or with no record the live objects.
type deployedObjects struct {
	parser   *parser
	manifest *rendering
	// foreign says that the manifest was not rendered from the table. A live Secret or ConfigMap then wins, unless helm overwrote it.
	foreign, overwritten bool
	// renamed gives the name under which a key is deployed.
	renamed map[Destination]Destination
	read    func(apiVersion, kind, namespace, name string) (map[string]any, error)
	live    map[Destination]*object
	// unread lists the live objects that could not be read.
	unread map[string]bool
}

func (s *deployedObjects) object(d Destination, apiVersion string) *object {
	if s.manifest == nil {
		return s.liveObject(d, apiVersion)
	}
	stored := s.manifest.object(d)
	// Helm stores every hook anew, also those that it does not run.
	if s.foreign && !s.overwritten && stored != nil && stored.isHook() && stored.holdsPayload() {
		return cmp.Or(s.liveObject(d, stored.apiVersion), stored)
	}
	return stored
}

func (s *deployedObjects) liveObject(d Destination, apiVersion string) *object {
	d.Key = ""
	o, known := s.live[d]
	if !known && s.read != nil && apiVersion != "" && d.Name != "" && !strings.Contains(d.Name, "*") {
		content, err := s.read(apiVersion, d.Kind, d.Namespace, d.Name)
		s.unread[d.Object()] = err != nil
		o = s.parser.live(content)
		s.live[d] = o
	}
	return o
}

// leaf returns nil also for an empty field, which has nothing that could be lost.
func (s *deployedObjects) leaf(d Destination, apiVersion string) *leaf {
	from, renamed := s.renamed[d]
	if renamed {
		d = from
	}
	o := s.object(d, apiVersion)
	stored := filled(o.leaf(d.Key))
	// A chart that keeps a value through lookup has the live one, which it misses under a new name.
	liveWins := stored == nil || (s.foreign || renamed) && !s.overwritten
	if !liveWins || !d.inPayload() || apiVersion != "v1" || strings.HasPrefix(d.Key, ".metadata.") {
		return stored
	}
	if o != nil {
		d.Name = o.name
		d.Which = ""
	}
	return cmp.Or(filled(s.liveObject(d, apiVersion).leaf(d.Key)), stored)
}

func filled(field *leaf) *leaf {
	if field == nil || field.text == "" {
		return nil
	}
	return field
}

// stored returns the field as the stored manifest has it, or nil.
func (s *deployedObjects) stored(d Destination) *leaf {
	if s.manifest == nil {
		return nil
	}
	return filled(s.manifest.leaf(cmp.Or(s.renamed[d], d)))
}

// hasPayload reports whether the object's keys are those of the stored manifest, or the live ones that win over them.
func (s *deployedObjects) hasPayload(o *object) bool {
	current := s.object(o.destination(""), o.apiVersion)
	return o.samePayload(current) || current != nil && len(current.payload()) == len(o.payload()) &&
		!slices.ContainsFunc(o.payload(), func(field *leaf) bool {
			twin := s.leaf(o.destination(field.key), o.apiVersion)
			return twin == nil || twin.text != field.text
		})
}

// payloadObjects returns the Secrets and ConfigMaps that are deployed. With no manifest, those are the ones that the table names.
func (s *deployedObjects) payloadObjects(held Table) []*object {
	if s.manifest != nil {
		return s.manifest.payloadObjects()
	}
	var objects []*object
	for _, r := range held.records {
		for _, d := range r.destinations() {
			if !d.inPayload() || r.State == StateUnused {
				continue
			}
			if o := s.liveObject(d, "v1"); o != nil {
				objects = appendNew(objects, o)
			}
		}
	}
	return objects
}

func (s *deployedObjects) leavesLike(d Destination, apiVersion string) []*leaf {
	return s.object(d, apiVersion).leavesLike(d)
}

// deployedAt returns the deployed field that corresponds to l. In an unnamed list it may have another index.
func (s *assignment) deployedAt(l outputField) *leaf {
	atIndex := s.deployed.leaf(l.Destination, l.apiVersion)
	o := s.deployed.object(l.Destination, l.apiVersion)
	if o == nil || l.unindexed() == l.Destination {
		return atIndex
	}
	fixed := fixedText(l.before.text, l.after.text)
	whole := l.outer.and(item{words: wordsOf(fixed)})
	key := keyPattern.FindString(fixed[:l.textOffset()])
	var alike, possible []*leaf
	for _, field := range s.deployed.leavesLike(l.Destination, l.apiVersion) {
		theirs := o.itemOf(field, nil)
		if !l.mayOwn(theirs, func(l *outputField) item { return l.outer }) ||
			o.flagBefore(field) != l.object.flagBefore(l.before) || key != "" && keyPattern.FindString(field.text) != key {
			continue
		}
		if possible = append(possible, field); whole.within(theirs.and(item{words: wordsOf(field.text)})) {
			alike = append(alike, field)
		}
	}
	for _, fields := range [][]*leaf{alike, possible} {
		if slices.Contains(fields, atIndex) {
			return atIndex
		}
		if len(fields) == 1 {
			return fields[0]
		}
	}
	return nil
}

// othersValues lists what the table knows to be in the text for other outputs.
// A value that is there twice may be this output's as well.
func (s *assignment) othersValues(slot *slot, l outputField, text string) []string {
	var values []string
	for _, h := range s.heldAt[group{l.unindexed(), slot.sort}] {
		if r := s.held.records[h.record]; !h.aside && !r.progress.doubted && (slot.record == nil || slot.record.Value != r.Value) {
			values = append(append(values, r.Value), s.held.marks(r)...)
		}
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" || strings.Count(text, value) != 1 })
}

// holdsOnlyOthers reports whether each place in the text that looks like the output's belongs to another value.
func (s *assignment) holdsOnlyOthers(slot *slot, l outputField, text string) bool {
	others := s.othersValues(slot, l, text)
	lead, _, _ := l.ownText(s.flow.groups[group{l.unindexed(), slot.sort}])
	pattern := regexp.QuoteMeta(strings.TrimLeft(lead, " \t"))
	matcher, err := regexp.Compile(cmp.Or(pattern, `(?m)^[ \t]*\b`))
	if err != nil {
		return false
	}
	matches := matcher.FindAllStringIndex(text, -1)
	if len(matches) == 0 {
		pairing := s.pairings[group{l.unindexed(), slot.sort}]
		return len(others) > 0 && !slices.ContainsFunc(pairing.deployed, func(h *heldPlace) bool { return !pairing.taken[h] })
	}
	return !slices.ContainsFunc(matches, func(m []int) bool {
		return l.mayOwn(itemAt(text, m[1]), func(l *outputField) item { return l.inner }) &&
			!slices.ContainsFunc(others, func(value string) bool { return strings.HasPrefix(text[m[1]:], value) })
	})
}
