package render

import (
	"context"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

// Same reports whether a and b give the same objects and hooks when they get the same lookups,
// the same time and the same generated values, volatile ones included. Held and Now are taken from a,
// and Rotate is ignored.
func Same(ctx context.Context, a, b Input, lookup Lookup) (bool, error) {
	cluster := newLookups(lookup)
	_, first, err := prepare(ctx, a, cluster)
	if err != nil {
		return false, err
	}
	_, second, err := prepare(ctx, b, cluster)
	if err != nil {
		return false, err
	}
	ours, theirs, err := stablevalues.Pair(first, second)
	if err := cluster.explain(ctx, err); err != nil {
		return false, err
	}
	return slices.Equal(differingObjects(ours, theirs), differingObjects(theirs, ours)), nil
}

var documentSeparator = regexp.MustCompile(`(?m)^---`)

// differingObjects returns the objects of the files whose text is not the same in other,
// in a form that ignores comments, layout and order.
func differingObjects(files, other map[string]string) []string {
	var objects []string
	for name, text := range files {
		if stablevalues.IsNotes(name) || text == other[name] {
			continue
		}
		for _, document := range documentSeparator.Split(text, -1) {
			if canonical, err := yaml.YAMLToJSON([]byte(document)); err == nil {
				document = string(canonical)
			}
			if document != "null" {
				objects = append(objects, document)
			}
		}
	}
	slices.Sort(objects)
	return objects
}
