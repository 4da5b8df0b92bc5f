package stablevalues

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"
)

// recoverValues reads from the cluster the values that the table lacks or is not trusted on.
func (s *assignment) recoverValues() {
	for _, slot := range s.slots {
		if slot.record != nil && !slot.record.progress.doubted || slot.volatile() {
			continue
		}
		found, current := s.readValue(slot)
		slot.inCluster = current && (found == nil || !found.progress.leftOver)
		if current && slot.record != nil && slot.record.Request == requestFound {
			slot.record = nil // It is only a copy of what is deployed.
		}
		switch {
		case found == nil:
			// Only the render of the deployed values may pin: another input may have changed the field since.
			slot.missed = current && (slot.record == nil || !slot.record.progress.missed)
			slot.unread = slot.record == nil && slices.ContainsFunc(slot.outputs, func(l outputField) bool {
				return l.object.holdsPayload() && s.deployed.unread[l.Object()]
			})
		case slot.record != nil && slot.record.Value == found.Value:
			slot.record.progress.doubted = false
			slot.record.progress.leftOver = found.progress.leftOver
			slot.record.progress.disputed = found.progress.disputed
		default:
			found.Created = cmp.Or(found.Created, s.created())
			slot.adopt(*found)
			slot.recovered = true
			s.drawn = append(s.drawn, found.secrets()...)
		}
	}
}

// readValue returns the value that is deployed in the slot's output fields, and whether anything is.
func (s *assignment) readValue(slot *slot) (found *record, current bool) {
	for _, l := range slot.outputs {
		field := s.deployedAt(l)
		if field == nil || l.Indirect {
			continue
		}
		text := field.view(l.level())
		read := s.readOutput(slot, l, text)
		switch {
		case read == nil:
			current = current || !s.isAddition(l, text) && !s.holdsOnlyOthers(slot, l, text)
		case slices.Contains(s.othersValues(slot, l, text), read.Value):
		case found == nil:
			found = read
			read.Request = slot.calls[0].request.String()
			if stored := s.deployed.stored(l.Destination); s.deployed.manifest != nil && l.before.isPayload {
				_, renamed := s.deployed.renamed[l.Destination]
				found.progress.leftOver = stored == nil
				found.progress.edited = stored != nil && !renamed && !l.object.isHook() && stored.text != field.text &&
					!stored.shows(needle(found.Value))
			}
		case l.before.isPayload && slot.isPassword() && !strings.EqualFold(read.Value, found.Value):
			found.progress.disputed = &l.Destination
		}
	}
	return found, current || found != nil
}

func (s *assignment) readOutput(slot *slot, l outputField, text string) *record {
	if l.occurrence == nil {
		return nil
	}
	switch req := slot.calls[0].request.(type) {
	case certRequest:
		return s.readCertificate(slot, req, l, text)
	case keyRequest:
		return readKey(l, text)
	case inline:
		found := s.readInline(req, l, text)
		if found != nil && l.occurrence.recased && hasOtherCase(l.occurrence.text, found.Value) {
			found = nil
		}
		if (found == nil || l.isBare() && found.Value != text) && slot.isPassword() && s.takesAnyText(slot, l) {
			return s.readAsFound(req, l, text)
		}
		return found
	}
	return nil
}

// hasOtherCase reports whether a text cannot have come through the lower or upper that made the probe.
func hasOtherCase(probe, text string) bool {
	if probe == strings.ToLower(probe) {
		return text != strings.ToLower(text)
	}
	return text != strings.ToUpper(text)
}

// takesAnyText reports whether whatever is in the value's place is the password in use.
// In a revision that skeg rendered it may be a word that stood for none, unless only the table was lost since.
func (s *assignment) takesAnyText(slot *slot, l outputField) bool {
	_, renamed := s.deployed.renamed[l.Destination]
	return s.foreign || renamed || s.deployed.stored(l.Destination) == nil || s.held.IsZero() && s.sameChart && s.frozen ||
		slot.record != nil && slot.record.AsFound
}

// isAddition reports whether the value has a new place in a configuration text, and so replaces nothing.
// A live text that lacks the place, while the stored one has it, has the password in another form.
func (s *assignment) isAddition(l outputField, text string) bool {
	if stored := s.deployed.stored(l.Destination); stored != nil && l.before.isPayload {
		return lacksPlace(l, text) && lacksPlace(l, stored.view(l.level()))
	}
	return lacksPlace(l, text) && slices.ContainsFunc(wordsOf(text), l.before.shows)
}

func lacksPlace(l outputField, text string) bool {
	probe := l.before.view(l.level())
	lead := strings.TrimLeft(label(probe, l.offset), " \t")
	under := heading(probe, l.offset)
	if lead == "" || len(probe) < len(text)+len(lead)+shortestSecret {
		return false
	}
	for at := 0; ; {
		next := strings.Index(text[at:], lead)
		if next < 0 {
			return true
		}
		if at += next + len(lead); heading(text, at) == under {
			return false
		}
	}
}

// readInline picks the value out by its whole line, or else by what leads up to it.
func (s *assignment) readInline(req inline, l outputField, text string) *record {
	for _, around := range s.contexts(l) {
		for _, spelt := range spellings(req) {
			matcher, err := regexp.Compile(around.before + "(" + spelt.pattern + ")" + around.after)
			if err != nil {
				continue // The field is not text.
			}
			found, ok := counterpart(matcher, l, text)
			// What is made from other generated values can be checked only once those are known.
			if r := (&record{Value: spelt.decode(found)}); ok && (len(req.inputs()) > 0 || req.mismatch(r) == "") {
				return r
			}
		}
	}
	return nil
}

// lineContext is a pair of regular expressions for the text before and after a value.
type lineContext struct{ before, after string }

// contexts lists the ways to recognise the output's line, the strictest first.
func (s *assignment) contexts(l outputField) []lineContext {
	probe := l.before.view(l.level())
	start, end := lineAround(probe, l.offset)
	valueEnd := l.offset + len(l.occurrence.text)
	if valueEnd > end {
		return nil
	}
	contexts := []lineContext{{
		before: `(?m)^[ \t]*` + s.linePattern(l, start+indentation(probe[start:l.offset]), l.offset),
		after:  s.linePattern(l, valueEnd, end) + `$`,
	}}
	if lead := strings.TrimLeft(label(probe, l.offset), " \t"); wordPattern.MatchString(lead) {
		next := `$`
		if valueEnd < end {
			next = regexp.QuoteMeta(string([]rune(probe[valueEnd:end])[:1]))
		}
		contexts = append(contexts, lineContext{before: `(?m)(?:^|[{,])[ \t]*` + s.linePattern(l, l.offset-len(lead), l.offset), after: next})
	}
	return contexts
}

// spelling is one way in which a value may be written in a text.
type spelling struct {
	pattern string
	decode  func(string) string
}

// spellings allows for the escapes that quote, toJson and toYaml put in a value with punctuation.
func spellings(req inline) []spelling {
	plain := spelling{req.pattern(), strings.Clone}
	text, isText := req.(textRequest)
	if !isText || text.alphabet != printable {
		return []spelling{plain}
	}
	unescape := func(escaped string) (decoded string) {
		_ = json.Unmarshal([]byte(`"`+escaped+`"`), &decoded) // An empty result does not fit the request.
		return decoded
	}
	return []spelling{
		{repeat(`(?:\\u00[0-9a-f]{2}|\\["\\]|[ !#-\[\]-~])`, text.length), unescape},
		{repeat(`(?:''|[ -&(-~])`, text.length), strings.NewReplacer("''", "'").Replace},
		plain,
	}
}

// linePattern matches a stretch of the output's line, with any value in place of the generated ones.
func (s *assignment) linePattern(l outputField, from, to int) string {
	pattern := regexp.QuoteMeta(l.before.view(l.level())[from:to])
	for _, u := range s.flow.units {
		req, isInline := u.calls[0].request.(inline)
		for _, other := range u.outputs {
			if isInline && other.before == l.before && other.occurrence != nil {
				pattern = strings.ReplaceAll(pattern, regexp.QuoteMeta(other.occurrence.text), "(?:"+req.pattern()+")")
			}
		}
	}
	return pattern
}

// counterpart returns the match in text that corresponds to the output.
// It gives up when the two have different numbers of candidates.
func counterpart(matcher *regexp.Regexp, l outputField, text string) (string, bool) {
	probe := l.before.view(l.level())
	offset := l.offset
	own := l.inner
	candidates := func(text string, fits func(item) bool) [][]int {
		return slices.DeleteFunc(matcher.FindAllStringSubmatchIndex(text, -1), func(m []int) bool { return !fits(itemAt(text, m[2])) })
	}
	mayBeOwn := func(other item) bool { return l.mayOwn(other, func(l *outputField) item { return l.inner }) }
	ours := candidates(probe, mayBeOwn)
	theirs := candidates(text, mayBeOwn)
	wanted := heading(probe, offset)
	under := func(text string, matches [][]int) [][]int {
		return slices.DeleteFunc(slices.Clone(matches), func(m []int) bool { return heading(text, m[2]) != wanted })
	}
	pick := func(ours, theirs [][]int) (string, bool) {
		i := slices.IndexFunc(ours, func(m []int) bool { return m[2] == offset })
		if i < 0 || len(ours) != len(theirs) {
			return "", false
		}
		return text[theirs[i][2]:theirs[i][3]], true
	}
	if found, ok := pick(under(probe, candidates(probe, own.within)), under(text, candidates(text, own.within))); ok {
		return found, true
	}
	if found, ok := pick(under(probe, ours), under(text, theirs)); ok {
		return found, true
	}
	// The headings were reworded. A match whose heading is still in use belongs to another value.
	found, ok := pick(ours, theirs)
	for _, m := range theirs {
		if ok && text[m[2]:m[3]] == found && slices.ContainsFunc(ours,
			func(own []int) bool { return heading(probe, own[2]) == heading(text, m[2]) }) {
			return "", false
		}
	}
	return found, ok
}

// pemCounterparts returns the PEM blocks in text, with first the one that has the output's rank.
func pemCounterparts(l outputField, text, label string) (blocks []string, sameCount bool) {
	ours := findPEM(l.before.view(l.level()), label)
	theirs := findPEM(text, label)
	i := slices.IndexFunc(ours, func(block string) bool { return needle(block) == l.occurrence.text })
	if i < 0 || len(ours) != len(theirs) {
		return theirs, false
	}
	return append([]string{theirs[i]}, theirs...), true
}

func readKey(l outputField, text string) *record {
	if blocks, ranked := pemCounterparts(l, text, "PRIVATE KEY"); ranked {
		return &record{Value: blocks[0]}
	}
	return nil
}

func (s *assignment) readCertificate(slot *slot, req certRequest, l outputField, text string) *record {
	if l.occurrence.isKey {
		return nil
	}
	blocks, ranked := pemCounterparts(l, text, labelCertificate)
	alone := len(findPEM(l.before.view(l.level()), labelCertificate)) == 1
	for _, sameName := range []bool{true, false} {
		for i, block := range blocks {
			cert, err := parseCertificate(block)
			if err != nil || cert.IsCA != req.isCA || sameName && cert.Subject.CommonName != req.commonName ||
				!sameName && (i > 0 || !ranked && !alone) {
				continue
			}
			if alone && !ranked && i == 0 {
				block = strings.Join(blocks, "") // It is followed by the one that it replaced.
			}
			found := &record{Value: block, Created: cert.NotBefore.UTC(), Days: int(cert.NotAfter.Sub(cert.NotBefore).Round(day) / day)}
			if found.Key = s.readCertificateKey(slot, cert); found.Key == "" && req.key == "" {
				found.Key = slot.calls[0].value.key
				found.KeyLost = true
			}
			return found
		}
	}
	return nil
}

// readCertificateKey looks where the key ends up, and in the table, which has it after a rollback past a renewal.
func (s *assignment) readCertificateKey(slot *slot, cert *x509.Certificate) string {
	var keys []string
	for _, l := range slot.outputs {
		if field := s.deployedAt(l); field != nil && l.occurrence != nil && l.occurrence.isKey {
			keys = append(keys, findPEM(field.view(l.occurrence.level), "PRIVATE KEY")...)
		}
	}
	for _, r := range s.held.records {
		keys = append(keys, r.Key)
	}
	if i := slices.IndexFunc(keys, func(key string) bool { return keyBelongs(key, cert) }); i >= 0 {
		return keys[i]
	}
	return ""
}

func (s *assignment) created() time.Time { return s.source.now.Truncate(time.Second) }
