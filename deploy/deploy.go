// Package deploy embeds the operator's Helm chart, which `skeg install` applies.
package deploy

import (
	"embed"
	"io/fs"
)

//go:embed all:chart
var files embed.FS

// Files returns a file system with the chart in the folder "chart".
func Files() fs.FS { return files }
