package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

const dependsOnIndex = "spec.dependsOn"

var errOutdated = errors.New("it needs a new revision")

func dependencyKeys(object client.Object) []string {
	var keys []string
	if release, ok := object.(*v1.HelmRelease); ok {
		for _, name := range helmrelease.Dependencies(release) {
			keys = append(keys, name.String())
		}
	}
	return keys
}

func (r *reconciler) dependents(ctx context.Context, release *v1.HelmRelease) []v1.HelmRelease {
	var list v1.HelmReleaseList
	// The cache fails only while the operator stops.
	_ = r.client.List(ctx, &list, client.MatchingFields{dependsOnIndex: keyOf(release).String()})
	return list.Items
}

// statusFingerprint is all of a release that matters to those that wait for it.
func statusFingerprint(release *v1.HelmRelease) string {
	var reason string
	if ready := meta.FindStatusCondition(release.Status.Conditions, v1.ConditionReady); ready != nil {
		reason = ready.Reason
	}
	return fmt.Sprint(release.Generation, release.Status.ObservedGeneration, reason, len(release.Finalizers))
}

// wakeNeighbours wakes those that may be waiting for a release: its dependents, its successors,
// and its dependencies that are being deleted.
func (r *reconciler) wakeNeighbours(ctx context.Context, release *v1.HelmRelease) {
	if release.DeletionTimestamp != nil {
		r.wakeSuccessors(ctx, release)
	}
	for _, dependent := range r.dependents(ctx, release) {
		r.wake(keyOf(&dependent))
	}
	for _, name := range helmrelease.Dependencies(release) {
		if dependency := r.find(ctx, name); dependency != nil && dependency.DeletionTimestamp != nil {
			r.wake(reconcile.Request{NamespacedName: name})
		}
	}
}

func (r *reconciler) find(ctx context.Context, name types.NamespacedName) *v1.HelmRelease {
	release := &v1.HelmRelease{}
	if r.client.Get(ctx, name, release) != nil {
		return nil
	}
	return release
}

func (p *reconciliation) cycle(ctx context.Context) string {
	return helmrelease.Cycle(keyOf(p.release).NamespacedName, func(name types.NamespacedName) *v1.HelmRelease {
		if !p.maySee(ctx, p.release, name) {
			return nil
		}
		return p.find(ctx, name)
	})
}

// maySee reports whether a release's account is allowed to get another HelmRelease, so that tenants learn nothing of each other.
// An access review that fails counts as a no.
func (r *reconciler) maySee(ctx context.Context, release *v1.HelmRelease, other types.NamespacedName) bool {
	allowed, _ := r.engine.MaySee(ctx, release, other)
	return allowed
}

// awaitedDependency returns why a new revision must wait, or nil.
func (p *reconciliation) awaitedDependency(ctx context.Context) error {
	if cycle := p.cycle(ctx); cycle != "" {
		// The edit that ends the cycle may be several releases away, and then nothing wakes this one.
		p.next.within(unreadyRecheck)
		return failure{
			reason: v1.ReasonDependencyCycle, stalled: true, message: "dependsOn forms a cycle: " + cycle + "; remove one of its links",
		}
	}
	for _, name := range helmrelease.Dependencies(p.release) {
		if !p.maySee(ctx, p.release, name) {
			return failure{reason: v1.ReasonDependencyNotReady, backoff: planBackoff, message: fmt.Sprintf(
				"the release's service account may not get the HelmRelease %s; grant that, or remove it from spec.dependsOn", name)}
		}
		if why := p.unready(ctx, name); why != "" {
			return failure{
				reason: v1.ReasonDependencyNotReady, waiting: true, message: fmt.Sprintf("waiting for the dependency %s, which %s", name, why),
			}
		}
	}
	return nil
}

func (p *reconciliation) unready(ctx context.Context, name types.NamespacedName) string {
	dependency := &v1.HelmRelease{}
	switch err := p.client.Get(ctx, name, dependency); {
	case apierrors.IsNotFound(err):
		return "does not exist"
	case err != nil:
		return "is outside --allow-namespace"
	case dependency.DeletionTimestamp != nil:
		return "is being deleted"
	case dependency.Spec.Suspend:
		return "is suspended"
	case dependency.Status.ObservedGeneration != dependency.Generation ||
		!meta.IsStatusConditionTrue(dependency.Status.Conditions, v1.ConditionReady):
		return "is not Ready"
	}
	// Its status may be older than a change to the chart or values that both releases use.
	inputs, err := p.engine.Resolve(ctx, input.Release{Object: dependency}, p.intervalOf(dependency))
	if err == nil && !p.isUpToDate(ctx, inputs) {
		p.wake(keyOf(dependency))
		return "is not Ready"
	}
	return ""
}

// isUpToDate reports whether a dependency needs no new revision for its inputs.
func (p *reconciliation) isUpToDate(ctx context.Context, inputs *engine.Inputs) bool {
	key := keyOf(inputs.Release)
	if p.shards.Owns(key.NamespacedName) {
		return p.memories.upToDateWith(key) == inputs.Digest()
	}
	// Another replica's memory cannot be asked, but what is stored can.
	planned, err := p.engine.Plan(cluster.WithReadCache(ctx, nil), inputs, engine.PlanOptions{
		Await: func(context.Context) error { return errOutdated }, Only: func(manifest.ID) bool { return false },
	})
	upToDate := err == nil && planned.Action == plan.ActionNone
	if !upToDate {
		p.next.within(unreadyRecheck)
	}
	return upToDate
}

// awaitedDependents says why an uninstall must wait, or returns "". Only dependents that are being deleted too hold it up.
func (p *reconciliation) awaitedDependents(ctx context.Context) string {
	dependents := slices.DeleteFunc(p.dependents(ctx, p.release), func(dependent v1.HelmRelease) bool {
		allowed, err := p.engine.MaySee(ctx, &dependent, keyOf(p.release).NamespacedName)
		return !allowed && err == nil
	})
	if len(dependents) == 0 || p.cycle(ctx) != "" {
		return ""
	}
	var names []string
	for _, dependent := range dependents {
		switch name := keyOf(&dependent).NamespacedName; {
		case dependent.DeletionTimestamp == nil || !slices.Contains(dependent.Finalizers, finalizer):
		case p.maySee(ctx, p.release, name):
			names = append(names, name.String())
		default:
			names = append(names, "one in another namespace")
		}
	}
	if len(names) > 0 {
		slices.Sort(names)
		return "waiting until its dependents are gone: " + strings.Join(names, ", ")
	}
	return ""
}
