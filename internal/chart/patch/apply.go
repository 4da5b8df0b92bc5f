package patch

import (
	"errors"
	"fmt"
	"maps"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/plan"
)

// ErrInvalid marks a fault in the [Spec] itself, which no chart could satisfy.
var ErrInvalid = errors.New("invalid")

// Spec says how to change the rendered objects.
type Spec struct {
	Patches        []v1.Patch
	Images         []v1.Image
	CommonMetadata *v1.Metadata
	// Namespace is the release's, and stands in for that of an object which names none.
	Namespace string
}

// Apply runs the patches in order, then the images, then the common metadata, over rendered text by
// template path. A document that does not change keeps its bytes, and every document keeps its place.
// One that does not parse is left for the caller to report. Apply does not change files.
func Apply(files map[string]string, spec Spec) (map[string]string, []plan.Finding, error) {
	if len(spec.Patches) == 0 && len(spec.Images) == 0 && spec.CommonMetadata == nil {
		return maps.Clone(files), nil, nil
	}
	steps, err := compile(spec)
	if err != nil {
		return nil, nil, err
	}
	templates := split(files)
	objects := templates.objects()
	var findings []plan.Finding
	for _, s := range steps {
		matched := false
		for _, o := range objects {
			if o.deleted {
				continue
			}
			ok, err := s.run(o)
			if err != nil {
				return nil, nil, fmt.Errorf("apply %s to %s in %s: %w", s.field, o.original, o.file, err)
			}
			matched = matched || ok
		}
		if !matched && s.unmatched != nil {
			findings = append(findings, s.unmatched(objects))
		}
	}
	out, err := templates.join()
	return out, findings, err
}

// step is one change, tried on every object.
type step struct {
	// field names the step in the HelmRelease.
	field string
	run   func(*object) (matched bool, err error)
	// unmatched words the warning for a step that matched no object.
	unmatched func([]*object) plan.Finding
}

func compile(spec Spec) ([]step, error) {
	var steps []step
	var errs []error
	for i, p := range spec.Patches {
		field := fmt.Sprintf("spec.patches[%d]", i)
		compiled, err := patchSteps(field, p, spec.Namespace)
		if err != nil {
			errs = append(errs, fmt.Errorf("%w %s: %w", ErrInvalid, field, err))
		}
		steps = append(steps, compiled...)
	}
	for i, image := range spec.Images {
		steps = append(steps, imageStep(fmt.Sprintf("spec.images[%d]", i), image))
	}
	if spec.CommonMetadata != nil {
		s, err := metadataStep(*spec.CommonMetadata)
		steps = append(steps, s)
		errs = append(errs, err)
	}
	return steps, errors.Join(errs...)
}
