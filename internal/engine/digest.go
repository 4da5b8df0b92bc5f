package engine

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// digest identifies what the plan does, down to secret values, but not values that are drawn anew at each render.
// Digests end up in pull requests, so the base record's UID keeps outsiders from testing guesses at those secrets.
func (p *planner) digest() string {
	result := p.result
	if result.Action == plan.ActionNone {
		return digestOf([]any{result.Identity, result.Action})
	}
	base, _ := p.stored.Last()
	// Names are left to reviewed, where those drawn at random are masked.
	var steps []any
	for _, change := range result.Changes {
		steps = append(steps, change.Op, change.Kind)
		for _, field := range change.Fields {
			steps = append(steps, field.Path, field.Before)
		}
	}
	for _, hook := range result.Hooks {
		steps = append(steps, hook.Event, hook.Kind)
	}
	return digestOf([]any{base.UID, result.Identity, result.Action, result.BaseRevision, result.Resumes, steps, p.digestInputs})
}

// Combine returns the public form of several releases' plans.
func Combine(plans []*Plan) plan.Plan {
	combined := plan.Plan{Releases: make([]plan.Release, len(plans))}
	digests := make([]string, len(plans))
	for i, p := range plans {
		combined.Releases[i] = p.Release
		digests[i] = p.Digest
	}
	combined.Digest = "sha256:" + digestOf(digests)
	return combined
}

// masked returns the target's objects and hooks without the values that are still to be generated.
func (t target) masked() []map[string]any {
	all := t.contents.All()
	var others []manifest.Object
	if t.alternate != nil {
		others = t.alternate.All()
	}
	masked := make([]map[string]any, len(all))
	for i, object := range all {
		masked[i] = object.Object
		if others == nil {
			continue
		}
		for n, difference := range diff.Compare(object.Unstructured, others[i].Unstructured) {
			if n == 0 {
				masked[i] = object.DeepCopy().Object
			}
			difference.Path.Set(masked[i], plan.KnownAfterApply)
		}
	}
	return masked
}

func emptyObject() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{}}
}
