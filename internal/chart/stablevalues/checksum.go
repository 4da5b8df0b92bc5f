package stablevalues

import (
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// digestPrefix is how much of a digest a field must show, since charts often cut them short.
const digestPrefix = 8

var digestPattern = regexp.MustCompile(`^[0-9a-f]{8,}$`)

// hashing is one call of a hash function on a rendered text.
type hashing struct {
	file, input, prefix string
	// afterCall and afterOrdering say that the file had by then called a generator, or keys or values.
	afterCall, afterOrdering bool
}

func (p *Pass) hashFuncs() template.FuncMap {
	funcs := template.FuncMap{}
	for _, name := range []string{"sha1sum", "sha256sum", "sha512sum", "adler32sum"} {
		funcs[name] = func(input string) string {
			sum := sprigFunc[func(string) string](name)(input)
			// The hash of a bare value is only another way to write that value.
			if strings.ContainsAny(input, ":\n") {
				p.hashes = append(p.hashes, hashing{
					file: p.File(), input: input, prefix: sum[:min(len(sum), digestPrefix)],
					afterCall:     len(p.calls) > 0 && p.calls[len(p.calls)-1].file == p.File(),
					afterOrdering: len(p.orderings) > 0 && p.orderings[len(p.orderings)-1].file == p.File(),
				})
			}
			return sum
		}
	}
	return funcs
}

// shownBy reports whether a field is an annotation, label or variable that holds the digest.
func (h hashing) shownBy(field *leaf) bool {
	return !field.isPayload && strings.Contains(field.text, h.prefix) &&
		(isPodMetadata(field.key) || strings.Contains(field.key, ".annotations.") || strings.Contains(strings.ToLower(field.key), "checksum"))
}

func (p *Pass) isChecksum(field *leaf) bool {
	return slices.ContainsFunc(p.hashes, func(h hashing) bool { return h.shownBy(field) })
}

// feedsChecksum reports whether the call's file has a checksum that depends on generated values.
func (flow *dataflow) feedsChecksum(c *call) bool {
	return slices.ContainsFunc(flow.changes, func(changed change) bool {
		return changed.file == c.file && flow.first.isChecksum(changed.before)
	})
}

// joinRepeatedFiles gives a file that a checksum includes the values of that file's own run.
func (flow *dataflow) joinRepeatedFiles() {
	flow.joinRepeats(func(c *call) *call {
		for _, site := range c.sites[1:] {
			if original := flow.first.bySite[site]; original != nil {
				return original
			}
		}
		return nil
	})
}

// joinRepeatedTemplates does the same for a named template.
func (flow *dataflow) joinRepeatedTemplates() {
	withOutput := map[string]*call{}
	for _, u := range slices.Backward(flow.units) {
		for _, c := range u.calls {
			for _, site := range c.sites {
				if len(u.outputs) > 0 {
					withOutput[site] = c
				}
			}
		}
	}
	flow.joinRepeats(func(c *call) *call {
		for _, site := range c.sites[1:] {
			if original := withOutput[site]; original != nil && flow.feedsChecksum(c) {
				return original
			}
		}
		return nil
	})
}

// joinRepeats folds each unit that is in no output field into the unit of which it is a second run.
func (flow *dataflow) joinRepeats(originalOf func(*call) *call) {
	flow.units = slices.DeleteFunc(flow.units, func(u *unit) bool {
		if len(u.outputs) > 0 || u.hidden {
			return false
		}
		original := originalOf(u.calls[0])
		if original == nil || !flow.sameRequest(u.calls[0], original) {
			return false
		}
		target := flow.unitOf[original.site()].unit
		if len(target.calls) != len(u.calls) {
			return false
		}
		target.repeated = true
		for site, m := range flow.unitOf {
			if m.unit == u {
				flow.unitOf[site] = member{target, m.piece}
			}
		}
		return true
	})
}

// sameRequest allows arguments to differ where both are generated, and so will be joined as well.
func (flow *dataflow) sameRequest(a, b *call) bool {
	ours := a.request.inputs()
	theirs := b.request.inputs()
	if a.request.String() != b.request.String() || len(ours) != len(theirs) {
		return false
	}
	for i := range ours {
		if ours[i] != theirs[i] && (!flow.generatedInput(a, i) || !flow.generatedInput(b, i)) {
			return false
		}
	}
	return true
}

func (flow *dataflow) generatedInput(c *call, i int) bool {
	twin := flow.second.bySite[c.site()]
	return twin != nil && i < len(twin.request.inputs()) && twin.request.inputs()[i] != c.request.inputs()[i]
}

// unsteadyHashes lists the checksums that can move although what they cover does not.
func (s *assignment) unsteadyHashes() []hashing {
	return slices.DeleteFunc(slices.Clone(s.final.hashes), func(h hashing) bool {
		quotesLookup := s.hasGenerators && slices.ContainsFunc(s.final.reads, func(r read) bool { return h.quotes(s.readObject(r)) })
		unsteady := h.afterCall || h.afterOrdering && s.foreign || quotesLookup
		return !unsteady
	})
}

// quotes reports whether the hashed text has some of the object's data in it.
func (h hashing) quotes(o *object) bool {
	return slices.ContainsFunc(o.payload(), func(field *leaf) bool {
		first, _, _ := strings.Cut(strings.TrimSpace(field.text), "\n")
		return len(first) >= shortestSecret && (strings.Contains(h.input, first) || strings.Contains(h.input, field.source))
	})
}

// checksumMoves reports whether shown has an unsteady checksum that the stored manifest lacks.
func (s *assignment) checksumMoves(shown *rendering) bool {
	return slices.ContainsFunc(s.unsteadyHashes(), func(h hashing) bool {
		return strings.Contains(shown.files[h.file], h.prefix) && len(s.deployed.manifest.containing(h.prefix)) == 0
	})
}

// checksumPins keeps each deployed checksum that covers nothing that changed. In doubt it keeps none:
// a pod that restarts for nothing is a small fault, and one that misses a setting is a large one.
func (s *assignment) checksumPins(shown *rendering, sameChart bool) []pin {
	var pins []pin
	for _, h := range s.unsteadyHashes() {
		for _, found := range shown.containing(h.prefix) {
			for _, field := range found.object.leaves {
				if !h.shownBy(field) {
					continue
				}
				d := found.object.destination(field.key)
				current := s.deployed.leaf(d, found.object.apiVersion)
				if current != nil && current.text != field.text && !s.readsOutside(h) && s.coveredStays(h, found.object, shown, sameChart) {
					pins = appendNew(pins, pin{Kind: pinChecksum, Field: d, Over: digest(field.text), Text: current.text})
				}
			}
		}
	}
	return pins
}

// readsOutside reports whether the checksum may cover a lookup whose earlier result is unknown.
func (s *assignment) readsOutside(h hashing) bool {
	return slices.ContainsFunc(s.final.reads, func(r read) bool {
		live := s.readObject(r)
		if r.file != h.file && !h.quotes(live) {
			return false
		}
		own := s.output.object(r.object)
		return own == nil || !own.holdsPayload() || !s.deployed.object(r.object, own.apiVersion).samePayload(live)
	})
}

// coveredStays reports whether every Secret and ConfigMap that the hash or its workload draws on is as it is deployed.
// A chart that may be another one could hash anything, so then the hashed text must consist of those alone.
func (s *assignment) coveredStays(h hashing, workload *object, shown *rendering, sameChart bool) bool {
	var covered []string
	hashed := plainLines(h.input)
	for _, found := range slices.Concat(shown.containing(kindSecret), shown.containing(kindConfigMap)) {
		o := found.object
		if !o.holdsPayload() {
			continue
		}
		named := slices.ContainsFunc(workload.leaves, func(field *leaf) bool { return field.text == o.name })
		stays := s.deployed.hasPayload(o)
		if (named || h.quotes(o)) && !stays {
			return false
		}
		if stays && hasEveryKey(hashed, o) {
			covered = append(covered, plainLines(found.text)...)
		}
	}
	return sameChart || len(covered) > 0 && !slices.ContainsFunc(hashed, func(line string) bool { return !slices.Contains(covered, line) })
}

func hasEveryKey(lines []string, o *object) bool {
	return !slices.ContainsFunc(o.payload(), func(field *leaf) bool {
		return !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(" "+line, " "+field.key+":") })
	})
}

// plainLines returns the lines that say something, without indentation and quotes.
func plainLines(text string) []string {
	var lines []string
	for line := range strings.Lines(strings.NewReplacer(`"`, "", "'", "").Replace(text)) {
		if line = strings.TrimSpace(line); line != "" && line != "---" {
			lines = append(lines, line)
		}
	}
	return lines
}
