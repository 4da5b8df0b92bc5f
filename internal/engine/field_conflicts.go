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

// givenUpConflicts returns the conflicts over an object's fields that skeg has given up, where the other manager still has the field.
func (p *planner) givenUpConflicts(object manifest.Object, owners diff.Owners) []storage.FieldConflict {
	var lost []storage.FieldConflict
	for _, conflict := range p.stored.State.FieldConflicts {
		if conflict.GaveUp && conflict.Object == object.ID() && conflict.Wanted == wanted(object, conflict.Path) &&
			owners.Other(conflict.Path) == conflict.Manager {
			lost = append(lost, conflict)
		}
	}
	return lost
}

// countConflict counts a repair that is about to be made of a field. GaveUp in the result says that it must not be made.
func (p *planner) countConflict(object manifest.Object, path diff.Path, manager string) storage.FieldConflict {
	conflict := storage.FieldConflict{Object: object.ID(), Path: path, Manager: manager, Wanted: wanted(object, path)}
	if manager == "" || diff.ByHand(manager) {
		return conflict
	}
	now := time.Now()
	old := func(repair time.Time) bool { return now.Sub(repair) > conflictWindow }
	var others []storage.FieldConflict
	for _, known := range p.state.FieldConflicts {
		known.Repairs = slices.DeleteFunc(slices.Clone(known.Repairs), old)
		_, declared := p.stored.Latest.Contents.Find(known.Object)
		switch same := known.Object == conflict.Object && known.Path.String() == path.String() && known.Manager == manager; {
		case same && known.Wanted == conflict.Wanted:
			conflict.Repairs = known.Repairs
		case !same && declared && (known.GaveUp || len(known.Repairs) > 0):
			others = append(others, known)
		}
	}
	if conflict.GaveUp = len(conflict.Repairs) >= maxConflictRepairs; conflict.GaveUp {
		conflict.Repairs = nil
	} else {
		conflict.Repairs = append(conflict.Repairs, now)
	}
	p.state.FieldConflicts = append(others, conflict)
	p.stateChanged = true
	return conflict
}

func conflictFinding(conflict storage.FieldConflict) plan.Finding {
	return finding.Warning(finding.FieldContested, conflict.Object.String(),
		fmt.Sprintf("%s keeps changing %s back, so skeg has stopped repairing it", conflict.Manager, conflict.Path),
		"Make the two agree, or list the field in spec.drift.ignore.")
}
