package engine

import "github.com/skeg-dev/skeg/internal/helmrelease"

// Identity is [helmrelease.Identity], until the operator uses that package.
type Identity = helmrelease.Identity

// These are those of package helmrelease, until the operator uses it.
var (
	Declared     = helmrelease.Declared
	Installed    = helmrelease.Installed
	Dependencies = helmrelease.Dependencies
	Cycle        = helmrelease.Cycle
)
