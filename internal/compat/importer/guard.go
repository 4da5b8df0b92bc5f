package importer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// guard judges which values may be secret. It errs towards hiding, which costs only legibility.
type guard struct {
	// all hides every value.
	all bool
	// paths are hidden whatever they hold.
	paths []yamltext.Path
	// known are the texts that the release's own Secrets hold.
	known *redact.Redactor
}

// split divides values into two trees whose merge is values, and lists the paths of the secret one.
// Lists do not merge, so one with a secret in it moves whole.
func (g guard) split(values map[string]any, at yamltext.Path) (open, secret map[string]any, paths []string) {
	if g.all {
		return nil, values, nil
	}
	open = map[string]any{}
	secret = map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		path := at.Key(key)
		nested, isMap := value.(map[string]any)
		switch {
		case isMap && len(nested) > 0:
			nestedOpen, nestedSecret, nestedPaths := g.split(nested, path)
			if len(nestedOpen) > 0 {
				open[key] = nestedOpen
			}
			if len(nestedSecret) > 0 {
				secret[key] = nestedSecret
				paths = append(paths, nestedPaths...)
			}
		case g.hides(value, path):
			secret[key] = value
			paths = append(paths, path.String())
		default:
			open[key] = value
		}
	}
	return open, secret, paths
}

func (g guard) hides(value any, path yamltext.Path) bool {
	var keys []string
	for _, step := range path {
		if !step.InList {
			keys = append(keys, step.Key)
		}
	}
	return len(redact.Suspects(value, keys...)) > 0 || g.knows(value, path)
}

// knows reports whether a value is, or has in it, one that is known to be secret.
func (g guard) knows(value any, path yamltext.Path) bool {
	if slices.ContainsFunc(g.paths, path.HasPrefix) {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			if g.knows(item, path.Key(key)) {
				return true
			}
		}
		return false
	case []any:
		for i, item := range value {
			if g.knows(item, path.Index(i)) {
				return true
			}
		}
		return false
	case string:
		return g.known != nil && (g.known.Holds(value) || g.known.IsPart(value))
	case nil, bool:
		return false
	}
	return g.known != nil && g.known.Holds(fmt.Sprintf("%.0f", value))
}
