package source

import (
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
)

// Chart is a fetched chart that has passed every check that its request asked for.
type Chart struct {
	Name, Version, AppVersion string
	// Digest is what chart.digest pins: the digest of the archive, or of the OCI manifest, or for
	// git and folders the ContentDigest.
	Digest string
	// ContentDigest covers the chart's files and resolved dependencies, whatever their times,
	// packaging and source.
	ContentDigest string
	// Commit is set for a chart from git.
	Commit string
	// Stale is set if the source could not be reached, and this is its last good answer.
	Stale error
	// NextPoll is when to ask again about a chart from git. Otherwise it is zero.
	NextPoll time.Duration

	files func() (chartfs.Files, error)
}

// Files returns the chart's files for loader.LoadFiles, with its dependencies unpacked under charts/.
// A remote chart's files are read from the cache at each call, and fetched again if they are
// gone from there. Callers must not change them.
func (c *Chart) Files() ([]*archive.BufferedFile, error) { return c.files() }

// FromFiles checks and digests a chart that is already in memory.
func FromFiles(files chartfs.Files) (*Chart, error) {
	c, err := summarize(files, "")
	if err != nil {
		return nil, err
	}
	chart := c.chart()
	chart.files = func() (chartfs.Files, error) { return files, nil }
	return chart, nil
}
