package stablevalues

import (
	"errors"
	"reflect"
	"slices"
	"strings"
)

// assignment decides the value of every unit of a dataflow, and renders with those values.
type assignment struct {
	*session
	terms
	flow *dataflow

	heldAt   map[group][]*heldPlace
	pairings map[group]*pairing
	claimed  map[int]bool
	slots    []*slot
	slotOf   map[*unit]*slot
	// issuers finds a CA's slot by its certificate.
	issuers map[string]*slot
	// again asks for another pass, because a value that this one used has been replaced.
	again bool
	// dropped lists the unused values that rotation removed.
	dropped []record
	// evicted lists the unused values for which the table has no room, and replaced those whose place another takes.
	evicted  []record
	replaced map[int]bool
	relisted []relisting

	final  *Pass
	output *rendering
}

// terms says what an assignment starts from and what it may change.
type terms struct {
	held   Table
	rotate *Selection
	// frozen stops the clock: no certificate is renewed and no time refreshed.
	frozen bool
}

// slot is a unit together with the value that it gets.
type slot struct {
	*unit
	// record is nil until there is a value.
	record *record
	// claimed is the record as the table had it, if it had one.
	claimed *record
	// earlier lists where the held value ended up before.
	earlier []place

	// unplanned says that the probe renders did not make the call.
	unplanned bool
	// recovered says that the value was read from the cluster and is yet to be checked.
	recovered bool
	// missed and unread say that something is in the value's place, or that this could not be seen.
	missed, unread   bool
	rotated, renewed bool
	// inCluster says that the value was found in the release's objects.
	inCluster bool
	// lost says that the slot has no held value, although one in its field may have been its own.
	lost           bool
	replaceBecause string
	// lacks lists the names that a kept certificate should have.
	lacks []string
}

func (s *slot) adopt(r record) {
	if s.earlier == nil {
		s.earlier = r.Places
	}
	r.Type = s.sort
	r.Site = s.calls[0].site()
	if len(s.outputs) > 0 {
		r.Places = s.places()
		r.State = ""
		r.Replaced = false
	}
	s.record = &r
}

func (u *unit) places() []place {
	var places []place
	for _, l := range u.outputs {
		places = appendNew(places, l.place)
	}
	return places
}

func (s *session) assign(flow *dataflow, t terms) (*assignment, error) {
	t.held = s.followRenames(flow, t.held)
	st := &assignment{
		session: s, terms: t, flow: flow, replaced: map[int]bool{},
		heldAt: indexPlaces(t.held.records), claimed: map[int]bool{}, slotOf: map[*unit]*slot{}, issuers: map[string]*slot{},
	}
	for _, u := range flow.units {
		st.addSlot(u)
	}
	st.match()
	st.recoverValues()
	for _, slot := range st.slots {
		if !slot.volatile() && (t.rotate.picks(record{Places: slot.places()}) || t.rotate.picksAll() && flow.incomplete && slot.hidden) {
			slot.record = nil
			slot.rotated = true
			slot.missed = false
		}
	}
	if err := st.renderAsFound(); err != nil {
		return nil, err
	}
	for _, slot := range st.slots {
		if slot.record != nil {
			slot.record.progress.missed = slot.record.progress.missed || slot.missed
			slot.record.progress.uncertain = slot.record.progress.uncertain || slot.lost && slot.record.progress.drawn
			slot.record.Derived = st.derivedText(slot)
		}
	}
	return st, nil
}

func (s *assignment) addSlot(u *unit) *slot {
	added := &slot{unit: u}
	s.slots = append(s.slots, added)
	s.slotOf[u] = added
	return added
}

func (s *assignment) render() error {
	// A replaced CA takes one more pass for each level under it, and a refreshed time takes one.
	const mostPasses = 8
	for range mostPasses {
		s.again = false
		if err := s.pass(); err != nil {
			return err
		}
		if s.output = s.final.output; !s.again {
			s.refreshTimes()
		}
		if !s.again {
			return nil
		}
	}
	return errors.New("hold generated values: they do not converge; set generatedValues to Regenerate and report this chart")
}

func (s *assignment) pass() (err error) {
	first := s.flow.first
	if s.final != nil || slices.ContainsFunc(s.slots, (*slot).differsFromProbe) {
		s.final, err = s.run(s.flow.chart, first.orders, s.supply)
		return err
	}
	s.final = first
	for _, c := range first.calls {
		if _, err := s.supply(c); err != nil {
			return err
		}
	}
	return nil
}

// differsFromProbe reports whether the first probe render cannot serve as the final one.
func (s *slot) differsFromProbe() bool {
	return s.matters() && (s.record != nil || s.repeated || !probesWithRealValue(s.calls[0].request))
}

// supply answers a call of the final pass.
func (s *assignment) supply(c *call) (value, error) {
	m, planned := s.flow.unitOf[c.site()]
	if !planned {
		m = member{unit: &unit{sort: c.request.sort(), calls: []*call{c}, hidden: c.request.sort() != TypeTime}}
		s.flow.unitOf[c.site()] = m
	}
	slot := s.slotOf[m.unit]
	if slot == nil {
		slot = s.addSlot(m.unit)
		slot.unplanned = true
		s.matchBySite(slot)
	}
	req, isCertificate := c.request.(certRequest)
	switch {
	case !slot.matters():
		return s.unusedValue(c)
	case len(slot.calls) > 1:
		return s.assignPieces(slot, c.request, m.piece), nil
	case isCertificate:
		return s.assignCertificate(slot, req)
	}
	return s.assignValue(slot, c.request)
}

// unusedValue answers a call whose result goes nowhere, without the cost of a real key or hash.
func (s *assignment) unusedValue(c *call) (value, error) {
	req := c.request
	if cert, ok := req.(certRequest); ok {
		cert.issuer = nil // Its key may be a filler.
		req = cert
	}
	if probe := s.flow.first.bySite[c.site()]; probe != nil && reflect.DeepEqual(probe.request, c.request) {
		return probe.value, nil
	}
	if probesWithRealValue(req) {
		return req.draw(s.source)
	}
	return req.standIn(s.source, value{})
}

func (s *assignment) assignValue(slot *slot, req request) (value, error) {
	if _, shuffles := req.(shuffleRequest); shuffles && slot.recovered && s.flow.generatedInput(slot.calls[0], 0) {
		// What was shuffled is lost, but nothing else depends on it.
		slot.record.Input = inputDigest(req, slot.record.Value)
	}
	if slot.recovered && slot.sort == TypeHash {
		// The hash is all that is left of its password. It stays, unless the notes would then name a false one.
		if from := s.madeFromUnknown(req); from != nil && !s.inNotes(from) {
			slot.record.Input = inputDigest(req, slot.record.Value)
		}
	}
	slot.recovered = false
	if slot.record == nil {
		if err := s.draw(slot, req); err != nil {
			return value{}, err
		}
	} else if reason := slot.mismatch(req); reason != "" {
		drawn, err := req.draw(s.source)
		if err != nil {
			return value{}, err
		}
		s.replace(slot, req, drawn, reason)
	}
	slot.record.Request = req.String()
	if slot.sort != TypeTime {
		slot.record.Input = inputDigest(req, slot.record.Value)
	}
	return value{text: slot.record.Value}, nil
}

func (s *assignment) assignPieces(slot *slot, req request, piece int) value {
	reason := ""
	if held := slot.record; held != nil && (len(held.Pieces) != len(slot.calls) || held.Request != req.String()) {
		reason = "the chart now draws it in another way"
	}
	if slot.record == nil || reason != "" {
		s.replace(slot, req, value{}, reason)
		for _, c := range slot.calls {
			drawn := c.value
			if !probesWithRealValue(c.request) {
				drawn, _ = c.request.draw(s.source) // Small values cannot fail.
			}
			slot.record.Pieces = append(slot.record.Pieces, drawn.text)
		}
	}
	return value{text: slot.record.Pieces[piece]}
}

// draw gives the slot its first value: the probe's, where that was a real one.
func (s *assignment) draw(slot *slot, req request) (err error) {
	probe := slot.calls[0]
	drawn := probe.value
	if slot.unplanned || !probesWithRealValue(req) || !reflect.DeepEqual(probe.request, req) {
		drawn, err = req.draw(s.source)
	}
	s.replace(slot, req, drawn, "")
	return err
}

// replace gives the slot a new value. The reason is empty unless the chart's request rules out the old one.
func (s *assignment) replace(slot *slot, req request, drawn value, reason string) {
	if slot.record != nil && reason == "" {
		reason = slot.record.progress.changed
	}
	edited := slot.record != nil && slot.record.progress.edited
	if reason != "" && s.rotate != nil && s.madeFromRotated(req) {
		slot.rotated = true
	}
	slot.adopt(record{
		Request: req.String(), Created: s.created(), Value: drawn.text, Key: drawn.key,
		progress: progress{drawn: true, doubted: true, changed: reason, edited: edited},
	})
	s.drawn = append(s.drawn, slot.record.secrets()...)
}

func (s *assignment) madeFromRotated(req request) bool {
	inputs := strings.Join(req.inputs(), "\n")
	return slices.ContainsFunc(s.slots, func(other *slot) bool {
		return other.rotated && other.record != nil && other.record.Value != "" && strings.Contains(inputs, needle(other.record.Value))
	})
}

// derivedText lists what the output shows of a value in another form than the value itself.
func (s *assignment) derivedText(slot *slot) []string {
	var derived []string
	for _, l := range slot.outputs {
		field := s.output.leaf(l.Destination)
		switch {
		case field == nil || l.Indirect || slot.sort == TypeTime && !slot.isPassword():
		case l.occurrence == nil:
			derived = append(derived, l.generatedTokens(field.text)...)
		case l.occurrence.recased:
			derived = append(derived, strings.ToLower(slot.record.Value), strings.ToUpper(slot.record.Value))
		}
	}
	return tidySecrets(derived)
}

// generatedTokens returns the tokens of a text of the field that are not the same in every pass.
func (c change) generatedTokens(text string) []string {
	return slices.DeleteFunc(tokenPattern.FindAllString(text, -1), func(token string) bool {
		return strings.Contains(c.before.text, token) && strings.Contains(c.after.text, token)
	})
}

// alternate renders with every drawn value different. It returns nil when none was drawn.
func (s *assignment) alternate() (*rendering, error) {
	drawn := func(slot *slot) bool { return slot.matters() && slot.record != nil && slot.record.progress.drawn }
	if !slices.ContainsFunc(s.slots, drawn) {
		return nil, nil //nolint:nilnil // No alternate is a regular outcome.
	}
	if s.final == s.flow.first && !slices.ContainsFunc(s.slots,
		func(slot *slot) bool { return !slot.matters() && slot.calls[0].steers() }) &&
		!s.flow.gentle {
		return s.flow.second.output, nil
	}
	pass, err := s.run(s.flow.chart, s.final.orders, s.vary(drawn))
	if err != nil {
		pass, err = s.run(s.flow.chart, s.final.orders, s.vary(func(slot *slot) bool { return drawn(slot) && !slot.calls[0].steers() }))
	}
	if err != nil {
		return nil, err
	}
	return pass.output, nil
}

// vary replays the final pass with stand-ins for some slots. A certificate that was only signed again keeps its key.
func (s *assignment) vary(varies func(*slot) bool) func(*call) (value, error) {
	return func(c *call) (value, error) {
		earlier := s.final.bySite[c.site()]
		slot := s.slotOf[s.flow.unitOf[c.site()].unit]
		if earlier == nil || slot == nil {
			return s.unusedValue(c)
		}
		if !varies(slot) {
			return earlier.value, nil
		}
		if req, ok := c.request.(certRequest); ok && slot.record.progress.keptKey && req.key == "" {
			req.key = slot.record.Key
			return req.standIn(s.source, earlier.value)
		}
		return c.request.standIn(s.source, earlier.value)
	}
}
