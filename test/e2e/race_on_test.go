//go:build race

package e2e

const (
	// raceFlag builds the programs under test as the tests themselves were built.
	raceFlag = "-race"
	// renderTimeout is their default limit. The detector slows a render many times over, so the usual one would time the tests.
	renderTimeout = "5m0s"
	linkerFlags   = "-ldflags=-X github.com/skeg-dev/skeg/internal/cli.defaultRenderTimeout=" + renderTimeout
)
