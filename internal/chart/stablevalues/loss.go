package stablevalues

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

// Loss is a password that would be replaced, swapped or dropped although no rotation asked for it.
type Loss struct {
	// Finding is an error, and stays one unless there is consent.
	Finding plan.Finding
	// ToKeep is the part of its remedy that is not about consent.
	ToKeep string
	// Fields lists the field that changes, and then the one whose place it takes.
	Fields []Destination
	// NeedsData says that the change does harm only if stored data outlives it.
	NeedsData bool
}

// newLoss makes the warning an error that says how to consent. The command may be empty.
func newLoss(found plan.Finding, command string, fields ...Destination) Loss {
	loss := Loss{Finding: found, ToKeep: found.Remedy, Fields: fields}
	var ways []string
	if command != "" {
		ways = append(ways, "run `"+command+"`")
	}
	if i := slices.IndexFunc(fields, Destination.inPayload); i >= 0 {
		ways = append(ways, fmt.Sprintf("list {kind: %s, name: %s} in spec.allowDataLoss", fields[i].Kind, fields[i].Name))
	}
	if loss.Finding.Severity = plan.SeverityError; len(ways) > 0 {
		loss.Finding.Remedy += " To let it change, " + strings.Join(ways, " or ") + "."
	}
	return loss
}

func rotateCommand(d Destination) string {
	return fmt.Sprintf("skeg rotate NAME --object '%s/%s' --key '%s'", d.Kind, d.Name, d.Key)
}

func (d Destination) inPayload() bool { return d.Kind == kindSecret || d.Kind == kindConfigMap }

// loss names the objects as the cluster does, so that consent can name them too.
func (s *assignment) loss(found plan.Finding, fields ...Destination) Loss {
	command := rotateCommand(fields[0])
	if !s.flow.reaches(fields[0]) {
		command = "skeg rotate NAME"
	}
	for i, d := range fields {
		if o := s.deployed.object(d, ""); o != nil {
			fields[i].Name = o.name
		}
	}
	return newLoss(found, command, fields...)
}

// review compares the result with what is deployed. It returns the warnings, and the passwords that do not stay.
func (s *assignment) review(shown *rendering) (warnings []plan.Finding, losses []Loss) {
	told := map[Destination]bool{}
	add := func(loss Loss) {
		if field := loss.Fields[0].unindexed(); !told[field] {
			told[field] = true
			losses = append(losses, loss)
		}
	}
	for _, slot := range s.slots {
		if slot.record == nil || len(slot.outputs) == 0 || slot.volatile() || slot.sort == TypeTime && !slot.isPassword() {
			continue
		}
		found, d, stake := s.findingFor(slot, shown)
		switch {
		case found.Code == "":
		case stake == harmless:
			warnings = appendNew(warnings, found)
		default:
			loss := s.loss(found, d)
			loss.NeedsData = stake == harmsData
			add(loss)
		}
	}
	for _, loss := range slices.Concat(s.reorderings(shown), s.unfollowed(shown), s.successions(shown)) {
		add(loss)
	}
	return warnings, losses
}

// unfollowed checks the fields that no held value vouches for, and those that get what another field had.
func (s *assignment) unfollowed(shown *rendering) []Loss {
	if s.rotate.picksAll() {
		return nil
	}
	var losses []Loss
	followed := map[Destination]bool{}
	rotated := map[Destination]bool{}
	for _, slot := range s.slots {
		for _, l := range slot.outputs {
			followed[l.Destination] = true
			rotated[l.Destination] = rotated[l.Destination] || slot.rotated
		}
	}
	arrived, left := s.movedTokens(shown)
	for _, c := range s.flow.changes {
		d := c.destination()
		traded := slices.ContainsFunc(arrived[d], func(token string) bool {
			return left[token] != nil && left[token].unindexed() != d.unindexed()
		})
		switch {
		case len(arrived[d]) == 0 || rotated[d]:
		case traded:
			losses = append(losses, s.loss(warning(finding.GeneratedValueAmbiguous, d, remedySetValue,
				"%s would get the value that another field has now", d.Key), d))
		case !followed[d] || s.flow.incomplete && !s.flow.explained(c):
			losses = append(losses, s.loss(unfollowedWarning(d), d))
		}
	}
	return append(losses, s.unplannedLosses(shown)...)
}

func unfollowedWarning(d Destination) plan.Finding {
	return warning(finding.GeneratedValueChanged, d, remedySetValue,
		"%s changes, because skeg cannot tell which of the chart's calls makes it", d.Key)
}

// movedTokens returns the generated tokens that are new in each deployed password field, and the field that each token leaves.
func (s *assignment) movedTokens(shown *rendering) (arrived map[Destination][]string, left map[string]*Destination) {
	arrived = map[Destination][]string{}
	left = map[string]*Destination{}
	for _, c := range s.flow.changes {
		d := c.destination()
		if !d.holdsPassword(0) || c.object.isTransient() || s.flow.first.isChecksum(c.before) {
			continue
		}
		// In a list without names, the index says nothing of whose field it is.
		current := s.deployed.leaf(d, "")
		after := shown.leaf(d)
		if current == nil || after == nil || current.text == after.text || d != d.unindexed() || pemBlock.MatchString(after.text) {
			continue
		}
		for _, token := range c.generatedTokens(after.text) {
			if len(token) >= shortestSecret && !strings.Contains(current.text, token) {
				arrived[d] = append(arrived[d], token)
			}
		}
		for _, token := range tokenPattern.FindAllString(current.text, -1) {
			if !strings.Contains(after.text, token) {
				left[token] = &d
			}
		}
	}
	return arrived, left
}

// unplannedLosses checks the values of calls that the probe renders did not make, because the chart took another branch.
func (s *assignment) unplannedLosses(shown *rendering) []Loss {
	var losses []Loss
	for _, slot := range s.slots {
		if !slot.unplanned || slot.record == nil || slot.sort == TypeTime || len(slot.record.Value) < shortestSecret {
			continue
		}
		value := needle(slot.record.Value)
		for _, o := range shown.payloadObjects() {
			for _, field := range o.payload() {
				d := o.destination(field.key)
				if !field.shows(value) || !d.holdsPassword(len(value)) || s.rotate.matches(d) {
					continue
				}
				if current := s.deployed.leaf(d, o.apiVersion); current != nil && !current.shows(value) {
					losses = append(losses, s.loss(unfollowedWarning(d), d))
				}
			}
		}
	}
	return losses
}

// evictions tells of the unused passwords for which the table has no room.
func (s *assignment) evictions() []Loss {
	var losses []Loss
	for _, r := range s.evicted {
		if places := r.passwordPlaces(); len(places) > 0 && !r.Replaced {
			d := places[0].Destination
			loss := newLoss(warning(finding.GeneratedValueChanged, d, "Save the value if it is needed again.",
				"the unused %s of %s is forgotten, because unused values fill %d KiB", r.Type, d.Key, unusedBytesKept>>10),
				rotateCommand(d), d)
			loss.NeedsData = true
			losses = append(losses, loss)
		}
	}
	return losses
}
