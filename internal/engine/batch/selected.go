package batch

import (
	"slices"

	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// Selected is a bundle's releases under some profiles. The public bundle.Set embeds it, so it exports nothing.
type Selected struct {
	// get is a function because fmt prints the fields of anything else, secret inputs included.
	get func() []input.Release
}

// Select wraps a bundle's releases.
func Select(releases []input.Release) Selected {
	return Selected{get: func() []input.Release { return slices.Clone(releases) }}
}

func (s Selected) releases() []input.Release {
	if s.get == nil {
		return nil
	}
	return s.get()
}

// ReleasesOf returns the releases of a [Selected], or of what embeds one. Callers must not change them.
func ReleasesOf(set interface{ releases() []input.Release }) []input.Release { return set.releases() }
