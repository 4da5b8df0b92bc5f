package engine

import (
	"slices"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Provided is what other plans will have brought to the cluster before this one is applied.
type Provided struct {
	definitions []manifest.Definition
	namespaces  []string
	// deleted lists what uninstalls take away.
	deleted []manifest.ID
}

// With adds what a plan brings, and what it was itself given.
func (p Provided) With(earlier *Plan) Provided {
	return Provided{
		definitions: slices.Concat(p.definitions, earlier.provides.definitions),
		namespaces:  slices.Concat(p.namespaces, earlier.provides.namespaces),
		deleted:     slices.Concat(p.deleted, earlier.provides.deleted),
	}
}
