package stablevalues

import (
	"slices"
	"strings"
	"text/template"
	"time"
)

// clockRequest is now, or a date function that falls back to the clock.
type clockRequest struct{}

func (clockRequest) sort() Type       { return TypeTime }
func (clockRequest) String() string   { return "the time" }
func (clockRequest) inputs() []string { return nil }

func (clockRequest) draw(src *source) (value, error) {
	return value{text: src.now.Format(time.RFC3339Nano)}, nil
}

// standIn differs from the present in every unit that a layout can show.
func (clockRequest) standIn(src *source, _ value) (value, error) {
	later := src.now.AddDate(1, 0, 36).Add(time.Hour + time.Minute + time.Second + time.Millisecond)
	return value{text: later.Format(time.RFC3339Nano)}, nil
}

func (clockRequest) mismatch(held *record) string {
	if _, err := time.Parse(time.RFC3339Nano, held.Value); err != nil {
		return "the held one is damaged"
	}
	return ""
}

// clockFuncs take UTC for the local zone, so that a held time reads the same on every machine.
func (p *Pass) clockFuncs() template.FuncMap {
	date := func(layout string, at any) (string, error) { return p.dateInZone(layout, at, "UTC") }
	return template.FuncMap{
		"now":            p.now,
		"date":           date,
		"dateInZone":     p.dateInZone,
		"date_in_zone":   p.dateInZone,
		"htmlDate":       func(at any) (string, error) { return date(time.DateOnly, at) },
		"htmlDateInZone": func(at any, zone string) (string, error) { return p.dateInZone(time.DateOnly, at, zone) },
		"ago":            p.ago,
		"durationRound":  p.durationRound,
		"mustToDate":     time.Parse,
		"toDate": func(layout, text string) time.Time {
			at, _ := time.Parse(layout, text)
			return at
		},
	}
}

func (p *Pass) now() (time.Time, error) {
	drawn, err := p.call("now", clockRequest{})
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339Nano, drawn.text)
}

func (p *Pass) dateInZone(layout string, at any, zone string) (string, error) {
	switch at.(type) {
	case time.Time, *time.Time, int, int32, int64:
	default:
		var err error
		if at, err = p.now(); err != nil {
			return "", err
		}
	}
	if zone == "Local" {
		zone = "UTC"
	}
	return sprigFunc[func(string, any, string) string]("dateInZone")(layout, at, zone), nil
}

func (p *Pass) ago(at any) (string, error) {
	now, err := p.now()
	then := now
	switch at := at.(type) {
	case time.Time:
		then = at
	case int64:
		then = time.Unix(at, 0)
	case int:
		then = time.Unix(int64(at), 0)
	}
	return now.Sub(then).Round(time.Second).String(), err
}

func (p *Pass) durationRound(duration any) (string, error) {
	if then, ok := duration.(time.Time); ok {
		now, err := p.now()
		if err != nil {
			return "", err
		}
		duration = int64(now.Sub(then))
	}
	return sprigFunc[func(any) string]("durationRound")(duration), nil
}

// refreshTimes lets go of each held time whose surroundings changed, unless a password is made from it.
func (s *assignment) refreshTimes() {
	for _, slot := range s.slots {
		if slot.sort != TypeTime || slot.record == nil || slot.volatile() || slot.isPassword() {
			continue
		}
		around := s.surroundings(slot, s.output.object)
		if !s.frozen && !slot.record.progress.drawn && slot.record.Input != around {
			slot.record = nil
			s.again = true
			continue
		}
		slot.record.Input = around
	}
}

// surroundings digests what a time is taken to date: the pod template that has it, with the
// Secrets and ConfigMaps that this names; or else its object.
func (s *assignment) surroundings(slot *slot, find func(Destination) *object) string {
	var parts []string
	for _, l := range slot.outputs {
		o := find(l.Destination)
		if o == nil {
			continue
		}
		template, _, inPod := strings.Cut(l.Key, podTemplate)
		for _, field := range o.leaves {
			inScope := strings.HasPrefix(l.Key, ".metadata.") || !strings.HasPrefix(field.key, ".metadata.")
			if inPod {
				inScope = strings.HasPrefix(field.key, template+podTemplate)
			}
			if !inScope || s.flow.moves(l.Destination, field) {
				continue
			}
			parts = append(parts, digest(field.key, field.text))
			if inPod && strings.HasSuffix(strings.ToLower(field.key), "name") {
				parts = append(parts, s.namedPayload(find, o.namespace, field.text)...)
			}
		}
	}
	slices.Sort(parts)
	return digest(slices.Compact(parts)...)
}

func (s *assignment) namedPayload(find func(Destination) *object, namespace, name string) []string {
	var parts []string
	for _, kind := range []string{kindSecret, kindConfigMap} {
		d := Destination{Kind: kind, Namespace: namespace, Name: name}
		if s.output.object(d) == nil {
			continue
		}
		for _, field := range find(d).payload() {
			if !s.flow.moves(d, field) {
				parts = append(parts, digest(kind, name, field.key, field.text))
			}
		}
	}
	return parts
}
