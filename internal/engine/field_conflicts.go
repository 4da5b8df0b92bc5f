package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// A field that another manager changes back this often within the window is left to it.
const (
	maxConflictRepairs = 3
	conflictWindow     = 5 * time.Minute
)

func wanted(object manifest.Object, path diff.Path) string {
	value, _ := path.Get(object.Object)
	return digestOf(value)[:16]
}

// givenUpConflicts returns the contests over an object that skeg has given up, and whose winner still has the field.
func (p *planner) givenUpConflicts(object manifest.Object, owners diff.Owners) []storage.FieldConflict {
	var lost []storage.FieldConflict
	for _, contest := range p.stored.State.FieldConflicts {
		if contest.GaveUp && contest.Object == object.ID() && contest.Wanted == wanted(object, contest.Path) &&
			owners.Other(contest.Path) == contest.Manager {
			lost = append(lost, contest)
		}
	}
	return lost
}

// countConflict counts a round for a field that is about to be repaired. It returns a conceded contest if skeg should not.
func (p *planner) countConflict(object manifest.Object, path diff.Path, manager string) storage.FieldConflict {
	contest := storage.FieldConflict{Object: object.ID(), Path: path, Manager: manager, Wanted: wanted(object, path)}
	if manager == "" || diff.ByHand(manager) {
		return contest
	}
	now := time.Now()
	old := func(repair time.Time) bool { return now.Sub(repair) > conflictWindow }
	var others []storage.FieldConflict
	for _, known := range p.state.FieldConflicts {
		known.Repairs = slices.DeleteFunc(slices.Clone(known.Repairs), old)
		_, declared := p.stored.Latest.Contents.Find(known.Object)
		switch same := known.Object == contest.Object && known.Path.String() == path.String() && known.Manager == manager; {
		case same && known.Wanted == contest.Wanted:
			contest.Repairs = known.Repairs
		case !same && declared && (known.GaveUp || len(known.Repairs) > 0):
			others = append(others, known)
		}
	}
	if contest.GaveUp = len(contest.Repairs) >= maxConflictRepairs; contest.GaveUp {
		contest.Repairs = nil
	} else {
		contest.Repairs = append(contest.Repairs, now)
	}
	p.state.FieldConflicts = append(others, contest)
	p.stateChanged = true
	return contest
}

func conflictFinding(contest storage.FieldConflict) plan.Finding {
	return finding.Warning(finding.FieldContested, contest.Object.String(),
		fmt.Sprintf("%s keeps changing %s back, so skeg has stopped repairing it", contest.Manager, contest.Path),
		"Make the two agree, or list the field in spec.drift.ignore.")
}
