package stablevalues

import (
	"slices"
	"strconv"
	"strings"
)

// tellNamesakesApart marks each object whose name, with its random part masked, is that of others too.
func (s *session) tellNamesakesApart(flow *dataflow) {
	for _, c := range flow.changes {
		if c.before.key != ".metadata.name" || c.object.kind == "Job" || c.object.kind == "Pod" {
			continue
		}
		own := flow.first.output.namesakes(c.destination())
		stored := s.deployed.manifest.namesakes(c.destination())
		if len(own) < 2 && len(stored) < 2 {
			continue
		}
		c.object.which = "#" + strconv.Itoa(slices.IndexFunc(own, func(found located) bool { return found.object == c.object }))
		// A field that also picks one of the stored objects is the better one.
		for _, picks := range []int{0, 1} {
			for _, field := range slices.Backward(c.object.leaves) {
				which := shortDigest(field.key, field.text)
				twin := c.other.byKey[field.key]
				if twin != nil && twin.text == field.text && len(pick(own, which)) == 1 && len(pick(stored, which)) == picks {
					c.object.which = which
				}
			}
		}
	}
}

// namesakes returns the objects that the destination's name fits. The rendering may be nil.
func (r *rendering) namesakes(d Destination) []located {
	if r == nil {
		return nil
	}
	fixed, _, _ := strings.Cut(d.Name, "*")
	return slices.DeleteFunc(r.containing(d.Kind, fixed), func(c located) bool {
		return c.object.kind != d.Kind || c.object.namespace != d.Namespace || !matchesMasked(d.Name, c.object.name)
	})
}

// pick returns the namesakes that [Destination.Which] means.
func pick(namesakes []located, which string) []located {
	var picked []located
	for i, found := range namesakes {
		if which == "" || which == "#"+strconv.Itoa(i) || found.object.hasField(which) {
			picked = append(picked, found)
		}
	}
	return picked
}

func (o *object) hasField(digest string) bool {
	if o.digests == nil {
		o.digests = map[string]bool{}
		for _, field := range o.leaves {
			o.digests[shortDigest(field.key, field.text)] = true
		}
	}
	return o.digests[digest]
}
