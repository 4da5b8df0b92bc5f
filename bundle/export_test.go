package bundle

import "github.com/skeg-dev/skeg/internal/chart/source/chartfs"

// FilesOf lets tests hand a chart to Helm's loader.
func FilesOf(chart *Chart) chartfs.Files { return chart.files }
