// Package images lists the container images that a bundle needs. It renders the releases, and reads no cluster.
package images

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Survey finds a bundle's images by rendering it.
type Survey struct {
	Bundle *bundle.Bundle
	// Engine is one from [engine.Offline].
	Engine       *engine.Engine
	Capabilities render.Capabilities
}

// variant is a release under those profiles that change it, or under one of them.
type variant struct{ release, profiles string }

// List returns the images of a stack of profiles, or without one those of any profile.
// A profile may render only on top of another, so it is a problem only if it renders in no stack.
func (s Survey) List(ctx context.Context, stack []string) (images, problems []string, err error) {
	stacks := [][]string{stack}
	if len(stack) == 0 {
		stacks = pairsOf(sets.List(sets.KeySet(s.Bundle.Definition().Profiles)))
	}
	found := sets.New[string]()
	tried := sets.New[variant]()
	rendered := sets.New[variant]()
	failures := map[variant]error{}
	for _, profiles := range stacks {
		set, err := s.Bundle.Select(bundle.Selection{Profiles: profiles})
		// A stack that nobody asked for may leave out every release.
		if err != nil && slices.Equal(profiles, stack) {
			return nil, nil, err
		} else if err != nil {
			continue
		}
		for _, declared := range batch.ReleasesOf(set) {
			sources := profilesIn(declared)
			whole := variant{batch.Key(declared).String(), strings.Join(sources, ", ")}
			if tried.Has(whole) {
				continue
			}
			tried.Insert(whole)
			more, err := s.imagesOf(ctx, declared)
			found.Insert(more...)
			for _, source := range append(sources, "") {
				if part := (variant{declared.Object.Name, source}); err == nil {
					rendered.Insert(part)
				} else {
					failures[part] = cmp.Or(failures[part], err)
				}
			}
		}
	}
	for part, err := range failures {
		// Of a release that never renders, one line is enough.
		if never := !rendered.Has(variant{part.release, ""}); !rendered.Has(part) && never == (part.profiles == "") {
			problems = append(problems, fmt.Sprintf("%s: %v", strings.TrimSuffix(part.release+" with "+part.profiles, " with "), err))
		}
	}
	slices.Sort(problems)
	return sets.List(found), problems, context.Cause(ctx)
}

// pairsOf returns no profile, each one, and each two: an image may depend on both a provider and a version.
func pairsOf(profiles []string) [][]string {
	stacks := [][]string{nil}
	for i, first := range profiles {
		stacks = append(stacks, []string{first})
		for _, second := range profiles[i+1:] {
			stacks = append(stacks, []string{first, second})
		}
	}
	return stacks
}

func profilesIn(declared input.Release) []string {
	var sources []string
	for _, layer := range declared.Bundled.Layers {
		if len(layer.Values) > 0 {
			sources = append(sources, layer.Source)
		}
	}
	return sources
}

func (s Survey) imagesOf(ctx context.Context, declared input.Release) ([]string, error) {
	inputs, err := s.Engine.Resolve(ctx, declared, 0)
	if err != nil {
		return nil, err
	}
	rendered, err := engine.Render(ctx, inputs, s.Capabilities)
	if err != nil {
		return nil, err
	}
	parser := manifest.Parser{ClusterWide: func(schema.GroupKind) bool { return false }}
	objects, err := parser.Parse("the manifest", rendered.Manifest)
	var images []string
	for _, object := range objects {
		if !object.ID().IsCRD() {
			images = append(images, imagesIn(object.Object["spec"])...)
		}
	}
	return images, err
}

// fullReference is a text or a flag whose value has a registry's host, a path, and a digest or a tag that looks like a version.
var fullReference = regexp.MustCompile(`^(?:--?[\w.-]+=)?([a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?/[a-z0-9._/-]+` +
	`(?::(?:latest|[\w.-]*\d[\w.-]*)|(?::[\w.-]+)?@sha256:[0-9a-f]{64}))$`)

// imagesIn takes every field called image, and every full reference: operators get their pods' images
// from custom resources, arguments and variables.
func imagesIn(value any) []string {
	var images []string
	switch value := value.(type) {
	case string:
		if match := fullReference.FindStringSubmatch(value); match != nil {
			images = append(images, match[1])
		}
	case []any:
		for _, item := range value {
			images = append(images, imagesIn(item)...)
		}
	case map[string]any:
		image := value["image"]
		if volume, ok := image.(map[string]any); ok {
			image = volume["reference"]
		}
		if reference, _ := image.(string); reference != "" {
			images = append(images, reference)
		}
		for _, child := range value {
			images = append(images, imagesIn(child)...)
		}
	}
	return images
}
