// Package deploy embeds the operator's Helm chart, for `skeg install` and for programs that ship the operator in a bundle.
package deploy

import (
	"embed"
	"io/fs"
)

//go:embed all:chart
var files embed.FS

// Chart returns the chart's folder, with Chart.yaml at its root.
func Chart() fs.FS {
	// Only a malformed name makes Sub fail.
	chart, _ := fs.Sub(files, "chart")
	return chart
}
