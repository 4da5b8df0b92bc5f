package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

const parallelReleases = 4

// graph lists, for each selected release, the indexes of those that go before it.
type graph [][]int

// Key names a release's HelmRelease.
func Key(declared input.Release) types.NamespacedName {
	return types.NamespacedName{Namespace: declared.Object.Namespace, Name: declared.Object.Name}
}

// graphOf links the selected releases by dependsOn. Links that close a cycle are left out, and reported.
func graphOf(releases []input.Release) (graph, error) {
	index := map[types.NamespacedName]int{}
	for i, declared := range releases {
		index[Key(declared)] = i
	}
	find := func(name types.NamespacedName) *v1.HelmRelease {
		if i, selected := index[name]; selected {
			return releases[i].Object
		}
		return nil
	}
	before := make(graph, len(releases))
	var err error
	for i, declared := range releases {
		if cycle := helmrelease.Cycle(Key(declared), find); cycle != "" {
			if err == nil {
				err = About(declared, fmt.Errorf("dependsOn forms a cycle: %s; remove one of its links", cycle))
			}
			continue
		}
		for _, name := range helmrelease.Dependencies(declared.Object) {
			if dependency, selected := index[name]; selected {
				before[i] = append(before[i], dependency)
			}
		}
	}
	return before, err
}

func (g graph) reversed() graph {
	after := make(graph, len(g))
	for i, earlier := range g {
		for _, j := range earlier {
			after[j] = append(after[j], i)
		}
	}
	return after
}

// walk calls do for each release once those before it have succeeded, several at a time. It returns the error of each.
func (g graph) walk(ctx context.Context, releases []input.Release, do func(i int) error) []error {
	errs := make([]error, len(g))
	done := make([]chan struct{}, len(g))
	for i := range g {
		done[i] = make(chan struct{})
	}
	slots := make(chan struct{}, parallelReleases)
	var group sync.WaitGroup
	for i, earlier := range g {
		group.Go(func() {
			defer close(done[i])
			for _, j := range earlier {
				if <-done[j]; errs[j] != nil {
					errs[i] = About(releases[i], fmt.Errorf("%w, because it comes after %s", ErrSkipped, Key(releases[j])))
					return
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			if errs[i] = context.Cause(ctx); errs[i] == nil {
				errs[i] = do(i)
			}
		})
	}
	group.Wait()
	return errs
}

// CheckOutsiders makes sure that the dependencies which were not selected are there already.
func (r *Batch) CheckOutsiders(ctx context.Context) error {
	releases := r.releases
	plans := r.Plans
	for i, declared := range releases {
		for _, name := range helmrelease.Dependencies(declared.Object) {
			if plans[i].Revision == plans[i].BaseRevision ||
				slices.ContainsFunc(releases, func(other input.Release) bool { return Key(other) == name }) {
				continue
			}
			if ready, err := isReady(ctx, r.planner.Engine, name, declared.Beside); err != nil || !ready {
				return About(declared, errors.Join(err, fmt.Errorf("its dependency %s is not Ready; apply that first, or give its file too", name)))
			}
		}
	}
	return nil
}

func isReady(ctx context.Context, releases *engine.Engine, name types.NamespacedName, inFiles []input.Release) (bool, error) {
	resource, err := releases.Get(ctx, name.Namespace, name.Name)
	if err != nil {
		return false, err
	}
	if resource != nil && !resource.Spec.Suspend {
		return resource.Status.ObservedGeneration == resource.Generation &&
			meta.IsStatusConditionTrue(resource.Status.Conditions, v1.ConditionReady), nil
	}
	if i := slices.IndexFunc(inFiles, func(other input.Release) bool { return Key(other) == name }); resource == nil && i >= 0 {
		resource = inFiles[i].Object
	}
	if resource == nil {
		resource = &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	}
	latest, err := releases.History(ctx, resource, 1, nil)
	return len(latest) == 1 && latest[0].Status == "deployed", err
}
