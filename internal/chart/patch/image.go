package patch

import (
	"fmt"
	"strings"

	"sigs.k8s.io/kustomize/api/filters/imagetag"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/plan"
)

func imageStep(field string, image v1.Image) step {
	return step{
		field: field,
		run: func(o *object) (matched bool, err error) {
			for _, slot := range imageSlots(o) {
				rewritten, ok, err := rewriteImage(slot.image, image)
				if err != nil {
					return false, err
				}
				slot.holder[slot.key] = rewritten
				matched = matched || ok
			}
			return matched, nil
		},
		unmatched: func(objects []*object) plan.Finding { return imageUnmatched(field, image, objects) },
	}
}

// rewriteImage leaves matching and rewriting to kustomize's filter. Given a whole object,
// that filter fails on any custom resource whose `containers` have another shape.
func rewriteImage(reference string, image v1.Image) (rewritten string, matched bool, err error) {
	node := toNode(map[string]any{"image": reference})
	filter := imagetag.Filter{
		ImageTag: types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest},
		FsSlice:  types.FsSlice{{Path: "image"}},
	}
	rewritten = reference
	filter.WithMutationTracker(func(_, value, _ string, _ *kyaml.RNode) {
		rewritten = value
		matched = true
	})
	_, err = filter.Filter([]*kyaml.RNode{node})
	return rewritten, matched, err
}

// imageSlot is a field that holds an image reference.
type imageSlot struct {
	holder     map[string]any
	key, image string
}

// imageSlots finds containers and image volumes at any depth.
func imageSlots(o *object) []imageSlot {
	if o.GetKind() == "CustomResourceDefinition" {
		return nil
	}
	var slots []imageSlot
	add := func(holder any, key string) {
		fields, _ := holder.(map[string]any)
		if image, ok := fields[key].(string); ok {
			slots = append(slots, imageSlot{fields, key, image})
		}
	}
	var walk func(value any, list string)
	walk = func(value any, list string) {
		switch v := value.(type) {
		case map[string]any:
			for key, child := range v {
				walk(child, key)
			}
		case []any:
			for _, item := range v {
				if list == "containers" || list == "initContainers" {
					add(item, "image")
				} else if volume, ok := item.(map[string]any); ok && list == "volumes" {
					add(volume["image"], "reference")
				}
				walk(item, "")
			}
		}
	}
	walk(o.Object, "")
	return slots
}

func imageUnmatched(field string, image v1.Image, objects []*object) plan.Finding {
	var names []string
	for _, o := range objects {
		for _, slot := range imageSlots(o) {
			if !o.deleted {
				names = append(names, imageName(slot.image))
			}
		}
	}
	remedy := "The chart renders no container."
	if len(names) > 0 {
		remedy = "Give the name as the chart renders it, without tag or digest: " + listSome(names) + "."
	}
	return finding.Warning(finding.ImageUnmatched, "",
		fmt.Sprintf("%s matches no container: none uses the image %s", field, image.Name), remedy)
}

func imageName(reference string) string {
	name, _, _ := strings.Cut(reference, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon]
	}
	return name
}
