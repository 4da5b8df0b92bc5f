package watch

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Pending is what has happened to a release since its last reconcile began.
type Pending struct {
	// Retry says that something happened which may have removed the cause of a failure.
	Retry bool

	// changed has objects, and records under the IDs that package storage gives them.
	changed map[manifest.ID]objectEvent
	// recheck has the objects of [Tracker.Recheck].
	recheck             sets.Set[manifest.ID]
	firstEdit, lastEdit time.Time
}

// Versions holds the versions at which objects and records were read or written.
type Versions = map[manifest.ID]cluster.ObservedVersion

// HasObjects reports whether any object or record needs a check.
func (p *Pending) HasObjects() bool { return len(p.changed)+len(p.recheck) > 0 }

// Concerns reports whether an object needs a check.
func (p *Pending) Concerns(id manifest.ID) bool {
	_, changed := p.changed[id]
	return changed || p.recheck.Has(id)
}

// RecordsChanged reports whether one of Helm's records of the release has changed.
func (p *Pending) RecordsChanged() bool {
	for id := range p.changed {
		if isRecord(id) {
			return true
		}
	}
	return false
}

func (p *Pending) add(id manifest.ID, event objectEvent) {
	if p.changed == nil {
		p.changed = map[manifest.ID]objectEvent{}
	}
	if earlier, reported := p.changed[id]; reported {
		event.priority = max(event.priority, earlier.priority)
	}
	p.changed[id] = event
}

func (p *Pending) dropSeen(seen Versions) {
	maps.DeleteFunc(p.changed, func(id manifest.ID, event objectEvent) bool { return event.seenIn(seen, id) })
}

// objectEvent is the latest watch event of one object.
type objectEvent struct {
	cluster.ObservedVersion
	priority int
}

// seenIn reports whether a reconcile has seen what the event reports, mostly because it is the echo of its own write.
func (e objectEvent) seenIn(seen Versions, id manifest.ID) bool {
	return seen[id].Covers(e.ObservedVersion) || (isRecord(id) && seen[storage.AllRecords()].At.After(e.At))
}

func isRecord(id manifest.ID) bool { return id.Kind == "" }
