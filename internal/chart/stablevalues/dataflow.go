package stablevalues

import (
	"reflect"
	"slices"
	"strings"
)

// dataflow says which fields of the output depend on each generator call of a chart.
type dataflow struct {
	chart Chart
	// first and second are passes in which every generated value differs. Without calls there is no second.
	first, second *Pass
	// gentle says that the second pass left times and small values as they were.
	gentle  bool
	changes []change
	// traces counts the passes spent on values that do not show.
	traces int
	// incomplete says that some of those values could not be traced.
	incomplete bool
	// units lists the values to hold, in the order in which they are first drawn.
	units  []*unit
	unitOf map[string]member
	groups map[group][]*outputField
}

// unit is one value to hold. It is one call, or many when a chart draws a character at a time.
type unit struct {
	sort    Type
	calls   []*call
	outputs []outputField
	// hidden says that the value may matter although it was not seen in the output.
	hidden bool
	// repeated says that a checksum runs the call a second time.
	repeated bool
}

// member is a call's part in a unit.
type member struct {
	unit  *unit
	piece int
}

// outputField is a field that depends on a unit.
type outputField struct {
	place
	change
	apiVersion string
	offset     int
	// fixed is the field's text at the output's level, with what is generated blanked.
	fixed string
	// outer is the list item that the field is in, and inner the one within its text. alike lists the outputs with the same anchor there.
	outer, inner item
	alike        []*outputField
	// occurrence is nil when the field is made from the value but does not show it.
	occurrence *occurrence
}

// occurrence says in what form a value shows in a field.
type occurrence struct {
	text    string
	level   int
	isKey   bool
	recased bool
}

func (s *session) firstPass(chart Chart, orders map[string][]string) (*Pass, error) {
	return s.run(chart, orders, func(c *call) (value, error) {
		if probesWithRealValue(c.request) {
			return c.request.draw(s.source)
		}
		return c.request.standIn(s.source, value{})
	})
}

// replay answers as base did, but differently for the calls that vary and for what is made from them.
func (s *session) replay(base *Pass, varies func(*call) bool) func(*call) (value, error) {
	return func(c *call) (value, error) {
		earlier := base.bySite[c.site()]
		if earlier == nil {
			return c.request.standIn(s.source, value{})
		}
		if (varies == nil || !varies(earlier)) && reflect.DeepEqual(earlier.request, c.request) {
			return earlier.value, nil
		}
		return c.request.standIn(s.source, earlier.value)
	}
}

func (s *session) analyze(chart Chart, first *Pass) (*dataflow, error) {
	flow := &dataflow{chart: chart, first: first, unitOf: map[string]member{}}
	if len(first.calls) == 0 {
		return flow, nil
	}
	var err error
	if flow.second, err = s.run(chart, first.orders, s.replay(first, func(*call) bool { return true })); err != nil {
		// A chart may refuse another time or number, for instance when it checks an expiry.
		flow.gentle = true
		if flow.second, err = s.run(chart, first.orders, s.replay(first, func(c *call) bool { return !c.steers() })); err != nil {
			return nil, err
		}
	}
	flow.changes = first.output.changes(flow.second.output)
	s.tellNamesakesApart(flow)
	flow.formUnits()
	flow.joinRepeatedFiles()
	flow.inheritOutputs()
	if unexplained := slices.DeleteFunc(slices.Clone(flow.changes), flow.explained); len(unexplained) > 0 {
		s.traceUnseen(flow, unexplained)
		flow.inheritOutputs()
	}
	flow.joinRepeatedTemplates()
	flow.markHidden()
	flow.assignPlaces()
	return flow, nil
}

// steers reports whether a chart is likely to branch on the call's result.
func (c *call) steers() bool { return c.request.sort() == TypeTime || c.small() }

// small reports whether two draws may well be equal, or come to the same after some arithmetic.
func (c *call) small() bool {
	_, isInt := c.request.(intRequest)
	return isInt || len(c.value.text) <= shortestSecret
}

// formUnits gives each call the fields that show its value, and joins long runs of small unseen calls.
func (flow *dataflow) formUnits() {
	const shortestRun = 8
	var single []*unit
	for _, c := range flow.first.calls {
		single = append(single, &unit{sort: c.request.sort(), calls: []*call{c}, outputs: flow.findOccurrences(c)})
	}
	for len(single) > 0 {
		head := single[0].calls[0]
		length := 0
		for length < len(single) && single[length].continues(head) {
			length++
		}
		if length < shortestRun {
			length = 1
		}
		for _, next := range single[1:length] {
			single[0].calls = append(single[0].calls, next.calls...)
		}
		for piece, c := range single[0].calls {
			flow.unitOf[c.site()] = member{single[0], piece}
		}
		flow.units = append(flow.units, single[0])
		single = single[length:]
	}
}

func (u *unit) continues(head *call) bool {
	c := u.calls[0]
	return len(u.outputs) == 0 && c.small() && c.frame == head.frame && reflect.DeepEqual(c.request, head.request)
}

// findOccurrences finds the fields that show the call's value.
func (flow *dataflow) findOccurrences(c *call) []outputField {
	var other value
	if twin := flow.second.bySite[c.site()]; twin != nil {
		other = twin.value
	}
	var outputs []outputField
	for _, change := range flow.changes {
		if l, ok := findIn(change, needle(c.value.text), needle(other.text)); ok && c.request.sort() != TypeTime {
			outputs = append(outputs, l)
		}
		// A key that the chart supplied is not the certificate's to hold.
		if req, isCert := c.request.(certRequest); isCert && req.key == "" {
			if l, ok := findIn(change, needle(c.value.key), needle(other.key)); ok {
				l.occurrence.isKey = true
				outputs = append(outputs, l)
			}
		}
	}
	return outputs
}

// findIn looks for ours in the field, at any level of base64 and in either case.
func findIn(c change, ours, theirs string) (outputField, bool) {
	if len(ours) < shortestSecret {
		return outputField{}, false
	}
	for level := range levels {
		for i, recase := range []func(string) string{strings.Clone, strings.ToLower, strings.ToUpper} {
			if offset := offsetOf(c.before.view(level), c.after.view(level), recase(ours), recase(theirs)); offset >= 0 {
				return outputField{change: c, offset: offset, occurrence: &occurrence{text: recase(ours), level: level, recased: i > 0}}, true
			}
		}
	}
	return outputField{}, false
}

// offsetOf returns where ours is in before, or -1. A short value could be there by chance,
// so then the second pass must have theirs in the corresponding place.
func offsetOf(before, after, ours, theirs string) int {
	first := strings.Index(before, ours)
	if first < 0 || len(ours) >= shortestToken {
		return first
	}
	if theirs == "" || theirs == ours {
		return -1
	}
	for at := first; at < min(len(before), len(after)); at++ {
		if strings.HasPrefix(before[at:], ours) && strings.HasPrefix(after[at:], theirs) {
			return at
		}
	}
	// Text of another length before the value has shifted it.
	if first > 0 && strings.Count(before, ours) == 1 && strings.Contains(after, before[first-1:first]+theirs) {
		return first
	}
	return -1
}

// explained reports whether a field is a checksum, or depends only on the values that it shows.
func (flow *dataflow) explained(c change) bool {
	if flow.first.isChecksum(c.before) {
		return true
	}
	var pairs []string
	for _, u := range flow.units {
		twin := flow.second.bySite[u.calls[0].site()]
		for _, l := range u.outputs {
			if l.before == c.before && l.occurrence != nil && twin != nil {
				pairs = append(pairs, strings.ToLower(l.occurrence.text), strings.ToLower(needle(twin.value.text)))
			}
		}
	}
	explain := strings.NewReplacer(pairs...)
	plain := func(field *leaf, level int) string {
		return strings.ToLower(field.key + "\n" + pemBlock.ReplaceAllString(field.view(level), ""))
	}
	for level := range levels {
		if len(pairs) > 0 && explain.Replace(plain(c.before, level)) == plain(c.after, level) {
			return true
		}
	}
	return false
}

// inheritOutputs lets a value share the outputs of the values that were made from it.
func (flow *dataflow) inheritOutputs() {
	for i, made := range slices.Backward(flow.units) {
		inputs := strings.Join(made.calls[0].request.inputs(), "\n")
		for _, from := range flow.units[:i] {
			if part := needle(from.calls[0].value.text); inputs == "" || from.calls[0].small() || !strings.Contains(inputs, part) {
				continue
			}
			for _, l := range made.outputs {
				if !from.affects(l.before) {
					from.outputs = append(from.outputs, l.inherited())
				}
			}
		}
	}
}

// inherited returns the output for a value from which this output's value was made.
func (l outputField) inherited() outputField {
	l.offset = l.textOffset()
	l.occurrence = nil
	l.Indirect = true
	return l
}

// textOffset is the offset in the field's plain text, or its start for a value inside base64.
func (l outputField) textOffset() int {
	if l.level() != levelText {
		return 0
	}
	return l.offset
}

func (l outputField) level() int {
	if l.occurrence == nil {
		return levelText
	}
	return l.occurrence.level
}

// markHidden finds the values that may matter without a destination: to a branch, a checksum or the notes.
func (flow *dataflow) markHidden() {
	steered := slices.ContainsFunc(flow.first.calls, (*call).steers)
	for _, u := range flow.units {
		if len(u.outputs) > 0 || u.sort == TypeTime {
			continue
		}
		c := u.calls[0]
		inNotes := false
		for file, text := range flow.first.output.files {
			inNotes = inNotes || IsNotes(file) && text != flow.second.output.files[file] &&
				(file == c.file || strings.Contains(text, needle(c.value.text)))
		}
		u.hidden = u.hidden || steered && (c.small() || !probesWithRealValue(c.request)) || inNotes || flow.feedsChecksum(c)
	}
	// What a hidden value is made from must be as steady as it is.
	for i, made := range slices.Backward(flow.units) {
		inputs := strings.Join(made.calls[0].request.inputs(), "\n")
		for _, from := range flow.units[:i] {
			if made.hidden && len(from.outputs) == 0 && strings.Contains(inputs, needle(from.calls[0].value.text)) {
				from.hidden = true
			}
		}
	}
}

// volatile reports whether the chart draws the value in order to be different each time: to restart
// pods, or to name a hook or Job anew.
func (u *unit) volatile() bool {
	names := false
	others := false
	for _, l := range u.outputs {
		runsOnce := l.object.isHook() || l.object.kind == "Job" || l.object.kind == "Pod"
		switch {
		case runsOnce && l.Key == ".metadata.name":
			names = true
		case isPodMetadata(l.Key) && u.sort == TypeRandom && !l.Indirect:
		case runsOnce:
			others = true
		default:
			return false
		}
	}
	return len(u.outputs) > 0 && (names || !others) && (u.sort == TypeRandom || u.sort == TypeTime)
}

func (u *unit) matters() bool { return len(u.outputs) > 0 || u.hidden }

// moves reports whether a field of the destination's object changes without a change of meaning.
func (flow *dataflow) moves(d Destination, field *leaf) bool {
	if isPodMetadata(field.key) && digestPattern.MatchString(field.text) {
		return true
	}
	d.Key = field.key
	return slices.ContainsFunc(flow.units, func(u *unit) bool {
		return (u.sort == TypeTime || u.volatile()) && slices.ContainsFunc(u.outputs, func(l outputField) bool { return l.Destination == d })
	})
}
