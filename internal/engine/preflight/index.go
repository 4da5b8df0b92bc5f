package preflight

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// index says what an operation does to an object. The checks ask for every reference of every step.
type index struct {
	steps            map[manifest.ID][]Step
	declared, pruned sets.Set[manifest.ID]
}

func (c *Checker) index() *index {
	if c.indexed == nil {
		c.indexed = &index{steps: map[manifest.ID][]Step{}, declared: idsOf(c.Declared), pruned: idsOf(c.Pruned)}
		for _, step := range c.Steps {
			id := step.ID()
			c.indexed.steps[id] = append(c.indexed.steps[id], step)
		}
	}
	return c.indexed
}

func idsOf(objects []manifest.Object) sets.Set[manifest.ID] {
	ids := make(sets.Set[manifest.ID], len(objects))
	for _, object := range objects {
		ids.Insert(object.ID())
	}
	return ids
}

func (c *Checker) declares(id manifest.ID) bool { return c.index().declared.Has(id) }

func (c *Checker) prunes(id manifest.ID) bool { return c.index().pruned.Has(id) }

func (c *Checker) writes(id manifest.ID) bool { return len(c.index().steps[id]) > 0 }

func (c *Checker) creates(id manifest.ID) bool {
	return slices.ContainsFunc(c.index().steps[id], func(step Step) bool { return step.Creates && !step.recreates() })
}

// writtenBy reports whether the operation has written an object by the end of a stage, and it is still there.
func (c *Checker) writtenBy(stage Stage, id manifest.ID) bool {
	return slices.ContainsFunc(c.index().steps[id], func(step Step) bool { return step.thereBy(stage) })
}
