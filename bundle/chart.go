package bundle

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
)

// Chart is a chart in memory, with all its subcharts. Nothing changes it.
type Chart struct {
	name, version, digest string
	// archiveDigest is set for a chart that was read from a .tgz.
	archiveDigest string
	files         chartfs.Files
}

// LoadChart reads a chart's folder or .tgz as Helm does: it applies .helmignore, drops byte order marks,
// and takes packed and unpacked subcharts. It fetches nothing and writes no temporary file.
//
// A folder that was embedded without the prefix all: has lost its _helpers.tpl. The error is then [ErrNotFullyEmbedded].
func LoadChart(fsys fs.FS, name string) (*Chart, error) {
	loaded, err := loadChart(fsys, name)
	if err != nil {
		return nil, fmt.Errorf("load chart %s: %w", name, err)
	}
	return loaded, nil
}

func loadChart(fsys fs.FS, name string) (*Chart, error) {
	name, err := chartfs.Resolve(fsys, name)
	if err != nil {
		return nil, err
	}
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return loadArchive(fsys, name)
	}
	files, err := chartfs.Load(fsys, name, &chartfs.Budget{})
	if err != nil {
		return nil, err
	}
	// Embedded files have no times. On a disk, nothing has been dropped.
	if info, err := fs.Stat(fsys, path.Join(name, "Chart.yaml")); err == nil && info.ModTime().IsZero() {
		if err := checkEmbedded(files); err != nil {
			return nil, err
		}
	}
	return loadableChart(files)
}

func loadArchive(fsys fs.FS, name string) (*Chart, error) {
	packed, err := fs.ReadFile(fsys, name)
	if err != nil {
		return nil, err
	}
	files, err := chartfs.Unpack(bytes.NewReader(packed), &chartfs.Budget{})
	if err != nil {
		return nil, err
	}
	loaded, err := loadableChart(files)
	if err == nil {
		loaded.archiveDigest = fmt.Sprintf("sha256:%x", sha256.Sum256(packed))
	}
	return loaded, err
}

// loadableChart also refuses what only Helm's loader finds, such as a broken values.yaml.
func loadableChart(files chartfs.Files) (*Chart, error) {
	loaded, err := newChart(files)
	if err != nil {
		return nil, err
	}
	if _, err := loader.LoadFiles(files); err != nil {
		return nil, err
	}
	return loaded, nil
}

func newChart(files chartfs.Files) (*Chart, error) {
	checked, err := source.FromFiles(files)
	if err != nil {
		return nil, err
	}
	return &Chart{name: checked.Name, version: checked.Version, digest: checked.ContentDigest, files: files}, nil
}

// Name returns the name in Chart.yaml.
func (c *Chart) Name() string { return c.name }

// Version returns the version in Chart.yaml.
func (c *Chart) Version() string { return c.version }

// Digest identifies the chart's content, whether it came packed or not. It is sha256: and 64 hex digits.
func (c *Chart) Digest() string { return c.digest }

// tagsOf lists the tags of a chart's dependencies at every depth. The chart has been checked.
func tagsOf(files chartfs.Files) []string {
	var tags []string
	if metadata, err := files.Metadata(); err == nil {
		for _, dependency := range metadata.Dependencies {
			tags = append(tags, dependency.Tags...)
		}
	}
	_, subcharts := files.Split()
	for _, sub := range subcharts {
		tags = append(tags, tagsOf(sub.Files)...)
	}
	return tags
}
