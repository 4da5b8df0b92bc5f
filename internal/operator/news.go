package operator

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// news is what watches have reported about a release since its last pass began.
type news struct {
	// changed has objects, and records under the names that package storage gives them.
	changed map[manifest.ID]report
	// attention lists the objects that the next survey includes, without causing one.
	attention sets.Set[manifest.ID]
	// retry says that something happened which may have removed the cause of a failure.
	retry               bool
	firstEdit, lastEdit time.Time
}

// report is the latest word of one object.
type report struct {
	cluster.Sighting
	priority int
}

type sightings = map[manifest.ID]cluster.Sighting

func isRecord(id manifest.ID) bool { return id.Kind == "" }

// knownTo reports whether a pass has seen what a watch says, mostly because it is the echo of its own write.
func (r report) knownTo(seen sightings, id manifest.ID) bool {
	return seen[id].Covers(r.Sighting) || (isRecord(id) && seen[storage.AllRecords()].At.After(r.At))
}

func (n *news) add(id manifest.ID, r report) {
	if n.changed == nil {
		n.changed = map[manifest.ID]report{}
	}
	if earlier, reported := n.changed[id]; reported {
		r.priority = max(r.priority, earlier.priority)
	}
	n.changed[id] = r
}

func (n *news) dropKnown(seen sightings) {
	maps.DeleteFunc(n.changed, func(id manifest.ID, r report) bool { return r.knownTo(seen, id) })
}

func (n *news) recordsChanged() bool {
	for id := range n.changed {
		if isRecord(id) {
			return true
		}
	}
	return false
}

func (n *news) concerns(id manifest.ID) bool {
	_, changed := n.changed[id]
	return changed || n.attention.Has(id)
}
