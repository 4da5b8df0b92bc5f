package stablevalues

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// parser parses each distinct document once, and only when it is asked for.
type parser struct {
	namespace string
	parsed    map[string][]*object
}

func (p *parser) objects(document string) []*object {
	objects, known := p.parsed[document]
	if !known {
		objects = parseObjects(document, p.namespace)
		p.parsed[document] = objects
	}
	return objects
}

// live parses an object that came from the cluster. It returns nil for an empty one.
func (p *parser) live(content map[string]any) *object {
	text, err := json.Marshal(content)
	if objects := p.objects(string(text)); err == nil && len(objects) == 1 {
		return objects[0]
	}
	return nil
}

// rendering is the text of a chart's files, or of a stored manifest.
type rendering struct {
	parser *parser
	files  map[string]string
	split  []document
	found  map[Destination]located
}

// document is a part of a file, with the separator before it.
type document struct {
	file   string
	offset int
	text   string
}

type located struct {
	document
	object *object
}

func (p *parser) rendering(files map[string]string) *rendering {
	return &rendering{parser: p, files: files, found: map[Destination]located{}}
}

// IsNotes reports whether a rendered file is text for the user rather than objects.
func IsNotes(file string) bool { return strings.HasSuffix(path.Base(file), "NOTES.txt") }

func splitDocuments(file, text string) []document {
	if IsNotes(file) {
		return nil
	}
	var documents []document
	for part := range yamltext.Split(text) {
		end := part.Offset + len(part.Lead) + len(part.Body)
		documents = append(documents, document{file: file, offset: part.Offset, text: text[part.Offset:end]})
	}
	return documents
}

func (r *rendering) documents() []document {
	if r.split == nil {
		for _, file := range slices.Sorted(maps.Keys(r.files)) {
			r.split = append(r.split, splitDocuments(file, r.files[file])...)
		}
	}
	return r.split
}

// containing returns the objects of the documents that have all of the texts in them.
func (r *rendering) containing(texts ...string) []located {
	var found []located
	for _, d := range r.documents() {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(d.text, text) }) {
			for _, o := range r.parser.objects(d.text) {
				found = append(found, located{d, o})
			}
		}
	}
	return found
}

// locate finds the destination's object. A masked name must fit only one object that has the key.
func (r *rendering) locate(d Destination) located {
	masked := strings.Contains(d.Name, "*")
	if !masked {
		d.Key = ""
	}
	found, known := r.found[d]
	if known {
		return found
	}
	candidates := slices.DeleteFunc(pick(r.namesakes(d), d.Which), func(c located) bool { return d.Key != "" && c.object.leaf(d.Key) == nil })
	if len(candidates) == 1 || len(candidates) > 1 && !masked {
		found = candidates[len(candidates)-1]
	}
	r.found[d] = found
	return found
}

func (r *rendering) object(d Destination) *object { return r.locate(d).object }
func (r *rendering) leaf(d Destination) *leaf     { return r.object(d).leaf(d.Key) }

// change is a field that differs between two passes.
type change struct {
	file          string
	object, other *object
	before, after *leaf
}

// destination masks what differs in the names, so that it is the same for any pass.
func (c change) destination() Destination {
	d := c.object.destination(mask(c.before.key, c.after.key))
	if d.Name = mask(c.object.name, c.other.name); d.Name != c.object.name {
		d.Which = c.object.which
	}
	return d
}

// changes pairs objects by their order in each file, since their names may be among what differs.
func (r *rendering) changes(other *rendering) []change {
	var changes []change
	for _, file := range slices.Sorted(maps.Keys(r.files)) {
		if r.files[file] == other.files[file] {
			continue
		}
		before := splitDocuments(file, r.files[file])
		after := splitDocuments(file, other.files[file])
		for i := range min(len(before), len(after)) {
			if before[i].text == after[i].text {
				continue
			}
			ours := r.parser.objects(before[i].text)
			theirs := r.parser.objects(after[i].text)
			for j := range min(len(ours), len(theirs)) {
				changes = append(changes, objectChanges(file, ours[j], theirs[j])...)
			}
		}
	}
	return changes
}

func objectChanges(file string, ours, theirs *object) []change {
	var changes []change
	for i, before := range ours.leaves {
		after := theirs.byKey[before.key]
		if len(ours.leaves) == len(theirs.leaves) && (after == nil || theirs.leaves[i].key == before.key) {
			after = theirs.leaves[i]
		}
		if after = cmp.Or(after, &leaf{key: before.key}); before.text != after.text || before.key != after.key {
			changes = append(changes, change{file: file, object: ours, other: theirs, before: before, after: after})
		}
	}
	return changes
}
