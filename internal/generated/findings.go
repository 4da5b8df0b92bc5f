package generated

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

const (
	remedySetValue  = "To keep the present value, give it to the chart through its values."
	remedyChartKept = "Give the chart a new value through its values, for instance from a Secret with valuesFrom and targetPath."
)

// watchedCertificate is a certificate that only the chart can replace.
type watchedCertificate struct {
	Destination
	lifetime
}

// Findings warns of the certificates that skeg cannot renew and that are past two thirds of their life.
func (t Table) Findings(now time.Time) []plan.Finding {
	var findings []plan.Finding
	for _, r := range t.records {
		life, ok := r.life()
		destinations := r.destinations()
		if ok && r.NoRenewal && r.State == "" && len(destinations) > 0 && !now.Before(life.twoThirds()) {
			findings = append(findings, warning(finding.CertificateNotRenewable, destinations[0], remedyRotate(destinations[0]),
				"the %s in %s %s and cannot be renewed, because the key of its CA was never stored", r.Sort, destinations[0].Key, life.expiry(now)))
		}
	}
	for _, w := range t.watched {
		if !now.Before(w.twoThirds()) {
			findings = append(findings, warning(finding.CertificateNotRenewable, w.Destination, remedyChartKept,
				"the certificate in %s %s and cannot be renewed, because the chart keeps it through lookup", w.Key, w.expiry(now)))
		}
	}
	return findings
}

func remedyRotate(d Destination) string {
	return fmt.Sprintf("Run `skeg rotate` with `--object %s/%s` at a quiet time. That replaces the CA, and skeg can renew the new one.", d.Kind, d.Name)
}

func warning(code string, d Destination, remedy, format string, args ...any) plan.Finding {
	return finding.Warning(code, d.Object(), fmt.Sprintf(format, args...), remedy)
}

// findings tells of every field whose value is not the one that stood there.
func (s *settlement) findings(shown *rendering) []plan.Finding {
	var findings []plan.Finding
	for _, slot := range s.slots {
		if slot.record == nil || len(slot.landings) == 0 || slot.volatile() || slot.sort == SortTime {
			continue
		}
		if found, ok := s.findingFor(slot, shown); ok {
			findings = appendNew(findings, found)
		}
	}
	return findings
}

func (s *settlement) findingFor(slot *slot, shown *rendering) (plan.Finding, bool) {
	d, progress := slot.landings[0].Destination, slot.record.progress
	switch {
	case slot.rotated:
	case progress.changed != "":
		return warning(finding.GeneratedValueChanged, d, remedySetValue, "the %s in %s is replaced, because %s", slot.sort, d.Key, progress.changed), true
	case len(slot.lacks) > 0:
		return warning(finding.CertificateOutdated, d, remedyRotate(d),
			"the certificate in %s is kept although it lacks %s, because the key of its CA was never stored", d.Key, strings.Join(slot.lacks, ", ")), true
	case progress.uncertain:
		return warning(finding.GeneratedValueAmbiguous, d, "Check which entry has which value. To be sure of one, give it to the chart through its values.",
			"the text in %s does not tell its values apart after this change, so one may go to another entry or be replaced", d.unindexed().Key), true
	case slot.record.Pinned:
		if i := slices.IndexFunc(slot.landings, func(l landing) bool { return !s.isPinned(l, shown) }); i >= 0 {
			d = slot.landings[i].Destination
			return warning(finding.GeneratedValueNotRecovered, d, "Run `skeg rotate` for this key, which gives all those fields one new value.",
				"%s does not agree with the other fields that are made from the same value, because that value could not be read back from them", d.Key), true
		}
	case progress.missed:
		if d, ok := s.firstAltered(slot, shown); ok {
			return warning(finding.GeneratedValueNotRecovered, d, remedySetValue,
				"%s changes, because no %s that fits the chart's request (%s) could be read from it", d.Key, slot.sort, slot.record.Request), true
		}
	case slot.movedFrom != nil:
		return warning(finding.GeneratedValueMoved, d, remedySetValue,
			"%s gets a new %s; the one that was in %s is not handed to another field", d.Key, slot.sort, slot.movedFrom), true
	case slot.unread:
		found := warning(finding.GeneratedValueNotRecovered, d, "Allow skeg to read the object.",
			"could not read the object to see whether %s already has a value", d.Key)
		found.Severity = plan.SeverityUnchecked
		return found, true
	}
	if d, ok := s.firstOverwritten(slot, shown); ok {
		return warning(finding.GeneratedValueChanged, d, remedySetValue,
			"%s has another %s in the cluster than in the release's stored manifest, and gets the stored one", d.Key, slot.sort), true
	}
	if d, ok := s.firstDiverted(slot); ok {
		return warning(finding.GeneratedValueChanged, d, remedySetValue,
			"%s does not get its held value, because the chart's course depends on other random values", d.Key), true
	}
	return plan.Finding{}, false
}

// firstAltered returns a destination of the slot whose generated part differs from what stands.
func (s *settlement) firstAltered(slot *slot, shown *rendering) (Destination, bool) {
	for _, l := range slot.landings {
		before, after := s.standsAt(l), shown.leaf(l.Destination)
		if before != nil && after != nil && before.text != after.text &&
			slices.ContainsFunc(l.generatedTokens(after.text), func(token string) bool { return !strings.Contains(before.text, token) }) {
			return l.Destination, true
		}
	}
	return Destination{}, false
}

// firstOverwritten returns a key whose live value is not the stored one, as after a helm upgrade that failed half-way.
func (s *settlement) firstOverwritten(slot *slot, shown *rendering) (Destination, bool) {
	if !s.foreign || slot.rotated || slot.renewed || slot.record.progress.drawn && !slot.record.progress.missed {
		return Destination{}, false
	}
	for _, l := range slot.landings {
		stored, after := s.standsAt(l), shown.leaf(l.Destination)
		if !l.before.isPayload || l.Indirect || stored == nil || after == nil {
			continue
		}
		live := s.standing.liveObject(l.Destination, l.apiVersion).leaf(l.Key)
		if live != nil && live.text != "" && slices.ContainsFunc(l.generatedTokens(stored.text), func(token string) bool {
			return strings.Contains(after.text, token) && !strings.Contains(live.text, token)
		}) {
			return l.Destination, true
		}
	}
	return Destination{}, false
}

// firstDiverted checks the survey's word: that the value lands where it was seen to land.
func (s *settlement) firstDiverted(slot *slot) (Destination, bool) {
	if slot.record.progress.drawn {
		return Destination{}, false
	}
	for _, l := range slot.landings {
		if l.sighting == nil || l.sighting.isKey || l.sighting.recased {
			continue
		}
		field, want := s.output.leaf(l.Destination), needle(slot.record.Value)
		if field != nil && isWord(want) && !strings.Contains(field.view(l.sighting.level), want) {
			return l.Destination, true
		}
	}
	return Destination{}, false
}
