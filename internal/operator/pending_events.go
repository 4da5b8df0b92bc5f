package operator

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// pendingEvents is what watches have reported about a release since its last pass began.
type pendingEvents struct {
	// changed has objects, and records under the names that package storage gives them.
	changed map[manifest.ID]watchEvent
	// attention lists the objects that the next survey includes, without causing one.
	attention sets.Set[manifest.ID]
	// retry says that something happened which may have removed the cause of a failure.
	retry               bool
	firstEdit, lastEdit time.Time
}

// watchEvent is the latest word of one object.
type watchEvent struct {
	cluster.ObservedVersion
	priority int
}

type observedVersions = map[manifest.ID]cluster.ObservedVersion

func isRecord(id manifest.ID) bool { return id.Kind == "" }

// knownTo reports whether a pass has seen what a watch says, mostly because it is the echo of its own write.
func (r watchEvent) knownTo(seen observedVersions, id manifest.ID) bool {
	return seen[id].Covers(r.ObservedVersion) || (isRecord(id) && seen[storage.AllRecords()].At.After(r.At))
}

func (n *pendingEvents) add(id manifest.ID, r watchEvent) {
	if n.changed == nil {
		n.changed = map[manifest.ID]watchEvent{}
	}
	if earlier, reported := n.changed[id]; reported {
		r.priority = max(r.priority, earlier.priority)
	}
	n.changed[id] = r
}

func (n *pendingEvents) dropKnown(seen observedVersions) {
	maps.DeleteFunc(n.changed, func(id manifest.ID, r watchEvent) bool { return r.knownTo(seen, id) })
}

func (n *pendingEvents) recordsChanged() bool {
	for id := range n.changed {
		if isRecord(id) {
			return true
		}
	}
	return false
}

func (n *pendingEvents) concerns(id manifest.ID) bool {
	_, changed := n.changed[id]
	return changed || n.attention.Has(id)
}
