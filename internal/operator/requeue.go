package operator

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/runner"
	"github.com/skeg-dev/skeg/internal/operator/watch"
)

// The delays after a step of an operation, and after finding that someone else is working on the release.
const atOnce, soon = time.Millisecond, time.Second

// requeue is what a reconcile asks of the next one.
type requeue struct {
	// after is when it is due. Zero is only after a watch event.
	after time.Duration
	// debounce delays it after a watch event, if that is longer than the usual delay.
	debounce time.Duration
	// awaited has the objects that an operation waits for. They are checked first.
	awaited sets.Set[manifest.ID]
	// unchanged lets it skip the plan, if nothing has changed by then.
	unchanged unchangedSince
}

// within brings the next reconcile forward, unless it is due earlier already.
func (r *requeue) within(delay time.Duration) {
	if delay = max(delay, atOnce); r.after == 0 || delay < r.after {
		r.after = delay
	}
}

// await spaces the checks of a waiting operation by what they cost, so that following a large rollout
// leaves the server time to carry it out.
func (r *requeue) await(waiting *execute.Waiting) {
	const costFactor, maxDebounce = 3, 4 * time.Second
	r.debounce = min(costFactor*waiting.Effort, maxDebounce)
	r.awaited = sets.New[manifest.ID]()
	for _, result := range waiting.Unready {
		r.awaited.Insert(result.Object)
	}
	r.within(max(waiting.NextLook(), 2*watch.ObjectDebounce, r.debounce))
}

func priorityAfter(wait time.Duration) int {
	switch {
	case wait <= atOnce:
		return runner.InProgress
	case wait < unreadyRecheck:
		return runner.Urgent
	}
	return runner.Routine
}
