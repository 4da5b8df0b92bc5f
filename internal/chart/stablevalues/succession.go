package stablevalues

import (
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/finding"
)

// departure is a password that the chart no longer renders.
type departure struct {
	place
	// record is its index in the table, or -1 for one that only the stored manifest has.
	record int
	// earlier says that it went in an earlier revision.
	earlier bool
}

// successions finds the new passwords that may take the place of one that went, as in a rename that skeg is not sure of.
func (s *assignment) successions(shown *rendering) []Loss {
	var losses []Loss
	var references []repointing
	departures := s.departures(shown)
	if slices.ContainsFunc(departures, func(gone departure) bool { return !gone.earlier }) {
		references = repointings(s.deployed.manifest, shown)
	}
	for _, slot := range s.slots {
		l, isPassword := slot.passwordOutput()
		if !isPassword || slot.record == nil {
			continue
		}
		for _, gone := range departures {
			succeeds := gone.redirected(references, l.Destination) || slot.isNew() && s.maySucceed(slot, l, gone, shown)
			if !succeeds {
				continue
			}
			s.replaced[gone.record] = true
			if !slot.rotated && !s.rotate.matches(gone.Destination) {
				loss := s.loss(warning(finding.GeneratedValueMoved, l.Destination, remedySetValue,
					"%s gets another %s than the one that was in %s, and skeg cannot be sure that this is a rename", l.Key, slot.sort, gone.Destination),
					l.Destination, gone.Destination)
				loss.NeedsData = true
				losses = append(losses, loss)
			}
		}
	}
	return losses
}

// isNew reports whether the slot's value is in none of the release's objects yet.
func (s *slot) isNew() bool {
	return !s.inCluster && (s.record.progress.doubted && !s.record.progress.missed || s.record.progress.leftOver)
}

// redirected reports whether something that read the password that went now reads the field.
func (gone departure) redirected(references []repointing, to Destination) bool {
	whole := repointing{gone.Destination, to}
	whole.from.Key = ""
	whole.to.Key = ""
	return slices.Contains(references, repointing{gone.Destination, to}) || gone.Key == to.Key && slices.Contains(references, whole)
}

func (s *assignment) maySucceed(slot *slot, l outputField, gone departure, shown *rendering) bool {
	var held record
	if gone.record >= 0 {
		held = s.held.records[gone.record]
	}
	switch {
	case gone.unindexed() == l.unindexed():
		// Entries of one field come and go, and another name is another owner.
		return (!gone.earlier || held.Type != slot.sort || held.Request == requestFound) && !differ(gone.Owner, l.Owner)
	case s.flow.reaches(gone.Destination):
		return false
	case !gone.earlier:
		return true
	case slot.claimed != nil && slot.claimed.State != "" && !slot.claimed.Replaced:
		// It is back in its own field, which no other had taken over.
		return false
	}
	return gone.Key == l.Key || gone.Object() == l.Object() || held.Site == slot.record.Site || servesVolume(shown, l.Destination)
}

// servesVolume reports whether a workload with a volume claim names the destination's object.
func servesVolume(shown *rendering, d Destination) bool {
	return slices.ContainsFunc(shown.containing(d.Name), func(found located) bool {
		return (strings.Contains(found.text, "volumeClaimTemplates") || strings.Contains(found.text, "claimName")) &&
			slices.ContainsFunc(found.object.leaves, func(field *leaf) bool {
				reference, is := found.object.reference(field.key)
				return is && reference.Kind == d.Kind && reference.Name == d.Name
			})
	})
}

// departures leaves out a password whose field the user now fills, and one that shows elsewhere.
func (s *assignment) departures(shown *rendering) []departure {
	var departures []departure
	for i, r := range s.held.records {
		places := slices.DeleteFunc(r.passwordPlaces(), func(p place) bool { return p.Former })
		if s.claimed[i] || len(places) == 0 || r.progress.drawn && !r.progress.missed {
			continue
		}
		p := places[0]
		marks := s.held.marks(r)
		if shown.leaf(p.Destination) != nil && !s.flow.reaches(p.Destination) {
			continue
		}
		stored := s.deployed.object(p.Destination, "")
		deployed := slices.DeleteFunc(slices.Clone(marks), func(mark string) bool {
			return !slices.ContainsFunc(s.deployed.leavesLike(p.Destination, ""), func(field *leaf) bool { return field.shows(mark) })
		})
		switch {
		case stored.isTransient():
		case slices.ContainsFunc(deployed, func(mark string) bool { return !shown.shows(mark) }):
			departures = append(departures, departure{place: p, record: i})
		case slices.ContainsFunc(marks, shown.shows):
		case stored.leaf(p.Key) != nil && shown.leaf(p.Destination) == nil, s.deployed.manifest == nil && r.State != StateUnused:
			departures = append(departures, departure{place: p, record: i})
		case !r.Replaced:
			departures = append(departures, departure{place: p, record: i, earlier: true})
		}
	}
	return append(departures, s.unrecordedDepartures(shown)...)
}

// unrecordedDepartures finds what looks like a password among the keys that go, where the table need not know of it.
func (s *assignment) unrecordedDepartures(shown *rendering) []departure {
	if s.deployed.manifest == nil || !s.hasGenerators && s.held.IsZero() || !s.foreign && len(s.final.reads) == 0 {
		return nil
	}
	recorded := map[Destination]bool{}
	for _, r := range s.held.records {
		for _, p := range r.Places {
			recorded[p.Destination] = true
		}
	}
	var departures []departure
	for _, o := range s.deployed.manifest.payloadObjects() {
		for _, field := range o.payload() {
			d := o.destination(field.key)
			if o.kind == kindSecret && !o.isTransient() && !recorded[d] && looksLikePassword(field) && shown.leaf(d) == nil &&
				!shown.shows(field.text) {
				departures = append(departures, departure{place: place{Destination: d}, record: -1})
			}
		}
	}
	return departures
}
