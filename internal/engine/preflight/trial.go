package preflight

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Trial is what the dry run of a write showed.
type Trial struct {
	// Before is the object that the write changes, if it exists.
	Before *unstructured.Unstructured
	// After is what the server would store. It is nil unless the server accepted the write.
	After *unstructured.Unstructured
}

// Trials gathers what a plan's concurrent reads and dry runs showed. The zero value is ready.
type Trials struct {
	mu     sync.Mutex
	seen   map[manifest.ID]Trial
	unread []manifest.ID
}

// Note records a dry run.
func (t *Trials) Note(id manifest.ID, trial Trial) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen = map[manifest.ID]Trial{}
	}
	t.seen[id] = trial
}

// Of returns an object's dry run, which is empty if there was none.
func (t *Trials) Of(id manifest.ID) Trial {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen[id]
}

// NoteUnread records an object that is due for deletion and may not be read.
func (t *Trials) NoteUnread(id manifest.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unread = append(t.unread, id)
}

// Unread lists the objects given to NoteUnread.
func (t *Trials) Unread() []manifest.ID {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.unread)
}
