package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Sighting is a version of an object, and a moment at which it was not yet outdated.
type Sighting struct {
	// Version is empty when it is not known, or the object is gone.
	Version string
	At      time.Time
}

// Covers reports whether a read has already seen what a watch reported.
func (s Sighting) Covers(reported Sighting) bool {
	order, err := resourceversion.CompareResourceVersion(s.Version, reported.Version)
	return s.At.After(reported.At) || (err == nil && order >= 0)
}

// Memo holds what one pass over one release has read and written, so that it need not ask again for what no watch
// has reported as changed. It lives for that pass only. A nil Memo remembers nothing.
type Memo struct {
	began    time.Time
	outdated func(manifest.ID, Sighting) bool

	mu      sync.Mutex
	seen    map[manifest.ID]Sighting
	objects map[manifest.ID]remembered
}

type remembered struct {
	resource Resource
	// live is nil for an object that does not exist.
	live *unstructured.Unstructured
}

type (
	memoKey   struct{}
	recallKey struct{}
)

// NewMemo starts a memo. outdated says whether a watch has reported more than a sighting covers.
func NewMemo(outdated func(manifest.ID, Sighting) bool) *Memo {
	return &Memo{began: time.Now(), outdated: outdated, seen: map[manifest.ID]Sighting{}, objects: map[manifest.ID]remembered{}}
}

// WithMemo returns a context whose reads and writes are noted in memo.
func WithMemo(ctx context.Context, memo *Memo) context.Context {
	return context.WithValue(ctx, memoKey{}, memo)
}

// MemoOf returns the context's memo, or nil.
func MemoOf(ctx context.Context) *Memo {
	memo, _ := ctx.Value(memoKey{}).(*Memo)
	return memo
}

// Recalling returns a context whose reads the memo may answer. A watch reports a moment late, so whatever is
// written on the strength of such an answer must name the version that it expects.
func Recalling(ctx context.Context) context.Context { return context.WithValue(ctx, recallKey{}, true) }

// IsRecalling reports whether ctx came from [Recalling].
func IsRecalling(ctx context.Context) bool { return ctx.Value(recallKey{}) != nil }

// MayRecall reports whether the context's memo may answer for an object.
func MayRecall(ctx context.Context, id manifest.ID) bool {
	m := MemoOf(ctx)
	if m == nil || !IsRecalling(ctx) {
		return false
	}
	m.mu.Lock()
	sighting, seen := m.seen[id]
	m.mu.Unlock()
	return seen && !m.outdated(id, sighting)
}

// Saw notes a sighting.
func (m *Memo) Saw(id manifest.ID, sighting Sighting) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.seen[id] = sighting
		delete(m.objects, id)
	}
}

// Forget empties the memo, when what was read so far has not been acted on.
func (m *Memo) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.seen)
	clear(m.objects)
}

// Sightings returns the last sighting of each object.
func (m *Memo) Sightings() map[manifest.ID]Sighting {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.seen)
}

// keep notes the answer to a request that began at the given time. Nobody changes live afterwards.
func (m *Memo) keep(resource Resource, id manifest.ID, live *unstructured.Unstructured, began time.Time) {
	if m == nil {
		return
	}
	sighting := Sighting{At: began}
	if live != nil {
		sighting.Version = live.GetResourceVersion()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen[id], m.objects[id] = sighting, remembered{resource, live}
}

// drop forgets an object that may have changed in an unknown way, unless it is still at the given version.
func (m *Memo) drop(id manifest.ID, unlessAt string) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if unlessAt == "" || m.seen[id].Version != unlessAt {
			delete(m.objects, id)
		}
	}
}

// LastSeen returns an object as the memo has it, however outdated that may be.
func (m *Memo) LastSeen(resource Resource, id manifest.ID) (live *unstructured.Unstructured, known bool) {
	if m == nil {
		return nil, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	found, known := m.objects[id]
	return found.live, known && found.resource == resource
}

// wrote notes the answer to a write.
func (m *Memo) wrote(resource Resource, id manifest.ID, result *unstructured.Unstructured, began time.Time, mode Mode) {
	switch {
	case m == nil:
	case result != nil && mode == ForReal:
		m.keep(resource, id, result, began)
	case result == nil && mode == ForReal:
		m.drop(id, "")
	case result != nil && result.GetResourceVersion() != "":
		// A dry run shows the version that the object has now.
		m.drop(id, result.GetResourceVersion())
	}
}
