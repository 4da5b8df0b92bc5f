//go:build !race

package e2e

const (
	raceFlag      = "-race=false"
	renderTimeout = "30s"
	linkerFlags   = "-ldflags="
)
