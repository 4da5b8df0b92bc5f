package stablevalues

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
				"the %s in %s %s and cannot be renewed, because the key of its CA was never stored", r.Type, destinations[0].Key, life.expiry(now)))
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
	return fmt.Sprintf("Run `skeg rotate` with `--object %s/%s` at a quiet time. That replaces the CA, and skeg can renew the new one.",
		d.Kind, d.Name)
}

func warning(code string, d Destination, remedy, format string, args ...any) plan.Finding {
	return finding.Warning(code, d.Object(), fmt.Sprintf(format, args...), remedy)
}

// stake says whether a finding may pass as a warning.
type stake int

const (
	harmless stake = iota
	// harmsData: the change was asked for, or the value is not in use. But stored data may still need the old one.
	harmsData
	harmful
)

// findingFor tells if the slot's value is not the one that a field had, and names the field.
func (s *assignment) findingFor(slot *slot, shown *rendering) (plan.Finding, Destination, stake) {
	d := slot.outputs[0].Destination
	progress := slot.record.progress
	atStake := harmless
	if l, isPassword := slot.passwordOutput(); isPassword {
		d = l.Destination
		atStake = harmful
	}
	switch {
	case slot.rotated:
		return plan.Finding{}, d, harmless
	case progress.changed != "":
		return warning(finding.GeneratedValueChanged, d, remedySetValue,
			"the %s in %s is replaced, because %s", slot.sort, d.Key, progress.changed), d, s.stakeOfChange(slot)
	case len(slot.lacks) > 0:
		return warning(finding.CertificateOutdated, d, remedyRotate(d),
			"the certificate in %s is kept although it lacks %s, because the key of its CA was never stored", d.Key, strings.Join(slot.lacks,
				", ")), d, harmless
	case progress.uncertain && !s.onlyEndChanged(slot, shown):
		return warning(finding.GeneratedValueAmbiguous, d,
			"Add, remove or reword entries in separate upgrades, or give the chart the present values.",
			"the text in %s does not tell its values apart after this change, so one may go to another entry or be replaced", d.unindexed().Key), d, atStake
	case progress.disputed != nil:
		return warning(finding.GeneratedValueChanged, *progress.disputed, "Put the value that is in use into both.",
			"%s has another %s than %s, but the chart puts one value in both", progress.disputed.Key, slot.sort, d), *progress.disputed, atStake
	case slot.claimed != nil && slot.claimed.Pinned && !slot.record.Pinned && s.deployedAt(slot.outputs[0]) == nil:
		return warning(finding.GeneratedValueNotRecovered, d, remedySetValue,
			"%s comes back with another %s, because the text that was kept for it no longer fits", d.Key, slot.sort), d, min(atStake, harmsData)
	case slot.record.Pinned || progress.missed:
		return s.findingForUnread(slot, shown, atStake)
	case slot.unread:
		found := warning(finding.GeneratedValueNotRecovered, d, "Allow skeg to read the object.",
			"could not read the object to see whether %s already has a value", d.Key)
		found.Severity = plan.SeverityUnchecked
		return found, d, harmless
	}
	if diverted, ok := s.firstDiverted(slot); ok {
		return warning(finding.GeneratedValueChanged, diverted, remedySetValue,
			"%s does not get its held value, because the chart's course depends on other random values or it alters this one", diverted.Key), diverted, atStake
	}
	if s.reshapes(slot, shown) {
		return warning(finding.GeneratedValueChanged, d, remedySetValue, "%s changes, because the chart now makes another text of its %s", d.Key,
			slot.sort), d, atStake
	}
	if progress.edited && !slot.renewed {
		return warning(finding.GeneratedValueChanged, d, "If the stored one is the one in use, put it back into the object before applying.",
			"%s has another %s in the cluster than in the release's stored manifest, and keeps the one in the cluster", d.Key, slot.sort), d, harmless
	}
	return plan.Finding{}, d, harmless
}

// stakeOfChange weighs the replacement of a value that no longer answers the chart's request.
func (s *assignment) stakeOfChange(slot *slot) stake {
	l, isPassword := slot.passwordOutput()
	progress := slot.record.progress
	switch c := s.final.bySite[slot.calls[0].site()]; {
	case isPassword && progress.drawn && (s.sameChart && !s.foreign || s.deployedAt(l) == nil):
		return harmsData
	case isPassword:
		return harmful
	case slot.sort == TypeHash || slot.sort == TypeCiphertext:
		// It follows its password, which has a finding of its own if it is in any output field.
		if c != nil && s.madeFromUnknown(c.request) != nil {
			return harmful
		}
	case progress.edited:
		return harmful
	}
	return harmless
}

// findingForUnread checks a value that could not be read back from what is deployed.
func (s *assignment) findingForUnread(slot *slot, shown *rendering, atStake stake) (plan.Finding, Destination, stake) {
	if d, ok := s.firstAltered(slot, shown); ok {
		if field := s.deployed.stored(d); s.foreign && field != nil && field.text != s.deployed.leaf(d, "v1").text {
			atStake = harmful // No record has what is live.
		}
		return warning(finding.GeneratedValueNotRecovered, d, remedySetValue,
			"%s changes, because no %s that fits the chart's request (%s) could be read from it", d.Key, slot.sort, slot.record.Request), d, atStake
	}
	if i := slices.IndexFunc(slot.outputs, func(l outputField) bool { return !s.isPinned(l, shown) }); i >= 0 && slot.record.Pinned {
		d := slot.outputs[i].Destination
		return warning(finding.GeneratedValueNotRecovered, d, "Run `skeg rotate` for this key, which gives all those fields one new value.",
			"%s does not agree with the other fields that are made from the same value, because that value could not be read back from them", d.Key), d, harmless
	}
	return plan.Finding{}, Destination{}, harmless
}

// firstAltered returns a destination in which the slot's new value takes the place of what is deployed.
func (s *assignment) firstAltered(slot *slot, shown *rendering) (Destination, bool) {
	for _, l := range slot.outputs {
		before := s.deployedAt(l)
		after := shown.leaf(l.Destination)
		if before == nil || after == nil || before.text == after.text || !slot.record.progress.missed && s.isPinned(l, shown) {
			continue
		}
		if slices.ContainsFunc(s.ownWords(slot, l), func(word string) bool { return after.shows(word) && !before.shows(word) }) &&
			!s.isAddition(l, before.view(l.level())) {
			return l.Destination, true
		}
	}
	return Destination{}, false
}

// ownWords returns what the slot's value comes to in the field, without the other values there where they can be told apart.
func (s *assignment) ownWords(slot *slot, l outputField) []string {
	field := s.output.leaf(l.Destination)
	switch {
	case field == nil:
		return nil
	case l.occurrence != nil && !l.occurrence.recased && !l.occurrence.isKey && field.shows(needle(slot.record.Value)):
		return []string{needle(slot.record.Value)}
	}
	text := field.text
	tokens := tokenPattern.FindAllString(field.text, -1)
	if probed := tokenPattern.FindAllStringIndex(l.before.text, -1); len(probed) == len(tokens) &&
		len(s.flow.groups[group{l.unindexed(), slot.sort}]) > 1 {
		if i := slices.IndexFunc(probed, func(at []int) bool { return at[1] > l.textOffset() }); i >= 0 {
			text = tokens[i]
		}
	}
	return slices.DeleteFunc(wordsOf(text), func(word string) bool {
		return strings.Contains(l.before.text, word) && strings.Contains(l.after.text, word)
	})
}

// firstDiverted checks that the value ends up in the fields in which the probe renders showed it.
func (s *assignment) firstDiverted(slot *slot) (Destination, bool) {
	if slot.record.progress.drawn {
		return Destination{}, false
	}
	if s.distorts(slot) {
		return slot.outputs[0].Destination, true
	}
	for _, l := range slot.outputs {
		if l.occurrence == nil || l.occurrence.isKey || l.occurrence.recased {
			continue
		}
		field := s.output.leaf(l.Destination)
		want := needle(slot.record.Value)
		if field != nil && isWord(want) && !strings.Contains(field.view(l.occurrence.level), want) {
			return l.Destination, true
		}
	}
	return Destination{}, false
}
