package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skeg-dev/skeg/internal/engine/storage"
)

// ErrOvertaken says that an operation stopped because helm, which knows no lock, changed the release. Such an error is
// a [storage.ErrStale] too.
var ErrOvertaken = errors.New("helm or another tool has stepped in")

const (
	// Writes that follow this closely on a list of the records share it.
	listLife = 25 * time.Millisecond
	// A watch may have fallen silent, so it stands in for a list only this long.
	watchTrust = time.Second
)

// overtakenError has the latest record as another writer left it. Its revision is 0 if there is none.
type overtakenError struct{ expected, found storage.Header }

func (e *overtakenError) Error() string {
	change := fmt.Sprintf("revision %d is now %s", e.found.Revision, e.found.Status)
	switch {
	case e.found.Revision > e.expected.Revision:
		change = fmt.Sprintf("it made revision %d", e.found.Revision)
	case e.found.UID != e.expected.UID:
		change = fmt.Sprintf("revision %d was deleted", e.expected.Revision)
	}
	return fmt.Sprintf("%v: %s, so skeg stopped; look at `skeg history`, and plan again", ErrOvertaken, change)
}

func (e *overtakenError) Unwrap() []error { return []error{ErrOvertaken, storage.ErrStale} }

// recordGuard notices when the latest record is not as the run left it. Every upgrade, rollback and uninstall
// by helm shows there before it changes an object. It is safe for concurrent use.
type recordGuard struct {
	store storage.Store

	mu        sync.Mutex
	expected  storage.Header
	listed    time.Time
	overtaken *overtakenError
	lifted    bool
}

func newRecordGuard(store storage.Store, base storage.Snapshot) *recordGuard {
	last, _ := base.Last()
	return &recordGuard{store: store, expected: last}
}

// check returns an error if the run must not write.
func (g *recordGuard) check(ctx context.Context) error {
	asked := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	age := asked.Sub(g.listed)
	switch headers, watched := g.store.Watched(ctx); {
	case g.lifted:
		return nil
	case g.overtaken != nil:
		return g.overtaken
	case watched && age < watchTrust:
		return g.judge(headers)
	case age < listLife:
		return nil
	}
	return g.ask(ctx)
}

// list is like check, but always asks the server.
func (g *recordGuard) list(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ask(ctx)
}

func (g *recordGuard) ask(ctx context.Context) error {
	began := time.Now()
	headers, err := g.store.List(ctx)
	if err != nil {
		return err
	}
	g.listed = began
	return g.judge(headers)
}

func (g *recordGuard) judge(headers []storage.Header) error {
	found, _ := storage.Snapshot{Headers: headers}.Last()
	if found.Same(g.expected) {
		return nil
	}
	g.overtaken = &overtakenError{expected: g.expected, found: found}
	return g.overtaken
}

// expect hears of the run's own write of a record.
func (g *recordGuard) expect(written storage.Header) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if written.Revision >= g.expected.Revision {
		g.expected = written
	}
}

func (g *recordGuard) latest() storage.Header {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.expected
}

// contradicts reports whether a record that was just read shows another's write.
func (g *recordGuard) contradicts(read storage.Header) bool {
	expected := g.latest()
	return read.Revision == expected.Revision && !read.Same(expected)
}

// listedAt hears that the records are compared by other means.
func (g *recordGuard) listedAt(moment time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listed = moment
}

// lift lets all further writes through.
func (g *recordGuard) lift() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lifted = true
}

// standDownIfOvertaken ends the operation if another writer lies behind its error, and otherwise returns the error as it is.
// That is no failure of the declaration, so none is counted, and nothing is rolled back.
func (r *Run) standDownIfOvertaken(ctx context.Context, err error) error {
	if r.lock == nil {
		return err
	}
	overtaken, known := errors.AsType[*overtakenError](err)
	if !known && (errors.Is(err, storage.ErrStale) || apierrors.IsNotFound(err)) {
		overtaken, known = errors.AsType[*overtakenError](r.guard.list(ctx))
	}
	if !known {
		return err
	}
	r.guard.lift()
	if r.operation == nil || !r.begun {
		return overtaken
	}
	ctx, done := r.unhurried(storage.WithFence(ctx, r.lock.Hold))
	defer done()
	if err := r.closeOvertaken(ctx, overtaken); err != nil {
		return errors.Join(overtaken, err)
	}
	r.state.Overdue = cmp.Or(r.operation.DisplacedHook(), r.state.Overdue)
	return errors.Join(overtaken, r.end(ctx))
}

// closeOvertaken leaves the run's revision neither pending nor deployed beneath a newer one.
func (r *Run) closeOvertaken(ctx context.Context, overtaken *overtakenError) error {
	if r.operation.Inputs == nil || overtaken.found.Revision <= r.operation.Revision {
		return nil
	}
	record, err := r.store.Get(ctx, r.operation.Revision)
	if err != nil || record.Header.AttemptID != r.operation.Inputs.AttemptID {
		return unlessMoved(err)
	}
	switch status := record.Header.Status; {
	case status.IsPending():
		r.record = record
		r.recordHookRuns()
		err = r.store.Update(ctx, record, common.StatusFailed, fmt.Sprintf("Unfinished when revision %d began", overtaken.found.Revision))
	case status == common.StatusDeployed:
		err = r.store.Update(ctx, record, common.StatusSuperseded, record.Info.Description)
	}
	return unlessMoved(err)
}
