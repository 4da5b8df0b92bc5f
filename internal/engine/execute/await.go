package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

func (r *Run) await(ctx context.Context) error {
	switch {
	case !r.work.Wait:
		return nil
	case r.operation.Action == plan.ActionUninstall:
		return r.awaitGone(ctx, r.operation.Deletes)
	}
	// Looking at what is not ready yet is enough until that is all ready. Then everything is looked at once more.
	r.awaitNoticed(ctx)
	all := r.work.Contents.Objects
	ctx = r.allowCached(ctx)
	began := time.Now()
	defer func() { r.effort = time.Since(began) }()
	var open, rest []manifest.Object
	for _, object := range all {
		if id := object.ID(); r.ready[id] || health.Inert(id) || id.IsCRD() || (r.work.RecheckFirst != nil && !r.work.RecheckFirst(id)) {
			rest = append(rest, object)
		} else {
			open = append(open, object)
		}
	}
	if err := r.awaitReady(ctx, open); err != nil {
		return err
	}
	return r.awaitReady(ctx, rest)
}

// awaitNoticed gives the controllers of the workloads a moment to see what was just written. Until then there is nothing to judge.
func (r *Run) awaitNoticed(ctx context.Context) {
	if r.work.WaitForWatchEvent == nil || r.lock == nil {
		return
	}
	ctx = cluster.AllowCached(ctx)
	for _, write := range r.operation.Writes {
		for write.Group == "apps" && write.Kind != "ControllerRevision" {
			live, _, _ := r.client.Find(ctx, write.ID, "")
			if live == nil {
				return
			}
			if health.Observed(live) {
				break
			}
			if !r.work.WaitForWatchEvent(ctx) {
				return
			}
		}
	}
}

func (r *Run) awaitReady(ctx context.Context, objects []manifest.Object) error {
	verdicts, err := cluster.Each(ctx, objects, func(object manifest.Object) (health.Result, error) {
		live, _, err := r.client.Find(ctx, object.ID(), object.GroupVersionKind().Version)
		if err != nil {
			return health.Result{}, fmt.Errorf("read %s: %w", object.ID(), err)
		}
		return r.examiner().Examine(ctx, object, live), nil
	})
	if err != nil {
		return err
	}
	for _, verdict := range verdicts {
		id := verdict.Object
		ready := verdict.State == health.Ready
		if wasReady, seen := r.ready[id]; ready && !wasReady && (seen || id.Group == "apps") {
			r.progress(Event{Verb: "ready", Object: id})
		}
		r.ready[id] = ready
	}
	return outstanding(verdicts)
}

// outstanding returns nil when all verdicts are Ready, a failure when one cannot become so, and otherwise a wait.
func outstanding(verdicts []health.Result) error {
	open := slices.DeleteFunc(verdicts, func(verdict health.Result) bool { return verdict.State == health.Ready })
	// Known faults say more than objects that are merely slow.
	order := []health.State{health.Failed, health.Missing, health.Broken, health.Progressing}
	slices.SortStableFunc(open, func(a, b health.Result) int { return slices.Index(order, a.State) - slices.Index(order, b.State) })
	switch {
	case len(open) == 0:
		return nil
	case health.IsTerminal(open):
		return &Failure{Message: health.Summary(open), Culprits: open}
	}
	return &pending{message: health.Summary(open), culprits: open}
}

// awaitEstablished waits until CRDs are established and their kinds are in discovery, which lags a little.
func (r *Run) awaitEstablished(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	r.client.Discovery.Invalidate()
	verdicts, err := cluster.Each(ctx, names, func(name string) (health.Result, error) {
		id := manifest.CRDID(name)
		live, _, err := r.client.Find(ctx, id, "v1")
		if err != nil || live == nil {
			return health.Result{Object: id, State: health.Missing, Message: "missing"}, err
		}
		verdict := health.Judge(manifest.Object{Unstructured: live}, live)
		definition := manifest.DefinitionOf(live)
		for _, version := range definition.Versions {
			if verdict.State != health.Ready {
				break
			}
			if _, err := r.client.Discovery.Resource(ctx, definition.Kind.WithVersion(version)); err != nil {
				verdict.State = health.Progressing
				verdict.Message = "not served yet"
			}
		}
		return verdict, nil
	})
	if err != nil {
		return err
	}
	return outstanding(verdicts)
}

// drain lets the running hook of an abandoned operation end, since it may be a migration.
// Its outcome no longer matters, and neither does it if it outlasts the timeout.
func (r *Run) drain(ctx context.Context) error {
	target := r.operation.Drain
	if target == nil {
		return nil
	}
	live, _, err := r.client.Find(ctx, target.ID, "")
	if err != nil || live == nil || health.Outcome(live).State != health.Progressing {
		return err
	}
	if time.Since(live.GetCreationTimestamp().Time) > r.work.Timeout-2*time.Second {
		return nil
	}
	return &pending{message: target.String() + ", a hook of the previous revision, to end"}
}
