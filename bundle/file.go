package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

const fileVersion = 1

// Errors of [Parse].
var (
	// ErrDamaged says that a file is cut short, was changed, or is no bundle at all.
	ErrDamaged = errors.New("the bundle file is damaged")
	// ErrTooNew says that a file has a version or a field that this skeg does not know.
	ErrTooNew = errors.New("the bundle file was made by a newer skeg")
)

// envelope is the same in every version of the file.
type envelope struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	Digest  string          `json:"digest"`
	Content json.RawMessage `json:"content"`
}

type content struct {
	Name         string             `json:"name,omitempty"`
	Releases     []storedRelease    `json:"releases"`
	Profiles     map[string]Profile `json:"profiles,omitempty"`
	SecretInputs []SecretInput      `json:"secretInputs,omitempty"`
	Charts       []storedChart      `json:"charts"`
}

type storedRelease struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Chart is the digest of one of the charts.
	Chart string             `json:"chart"`
	Spec  v1.HelmReleaseSpec `json:"spec"`
	Files map[string][]byte  `json:"files,omitempty"`
}

// storedChart is not compressed, since a compressor's output may change with the version of Go.
type storedChart struct {
	Name    string       `json:"name"`
	Version string       `json:"version"`
	Digest  string       `json:"digest"`
	Files   []storedFile `json:"files"`
}

type storedFile struct {
	Name string `json:"name"`
	Data []byte `json:"data,omitempty"`
}

// MarshalJSON returns the bundle's file. The same bundle always gives the same bytes.
func (b Bundle) MarshalJSON() ([]byte, error) {
	d := b.definition
	stored := content{Name: d.Name, Profiles: d.Profiles, SecretInputs: d.SecretInputs}
	for _, release := range d.Releases {
		declared := release.HelmRelease
		chart := release.Chart
		stored.Releases = append(stored.Releases, storedRelease{
			Name: declared.Name, Namespace: declared.Namespace, Chart: chart.digest, Spec: declared.Spec, Files: release.Files,
		})
		if slices.ContainsFunc(stored.Charts, func(other storedChart) bool { return other.Digest == chart.digest }) {
			continue
		}
		files := make([]storedFile, len(chart.files))
		for i, file := range chart.files {
			if !fs.ValidPath(file.Name) {
				return nil, fmt.Errorf("chart %s: the file name %q is not UTF-8; rename the file", chart.name, file.Name)
			}
			files[i] = storedFile{Name: file.Name, Data: file.Data}
		}
		stored.Charts = append(stored.Charts, storedChart{Name: chart.name, Version: chart.version, Digest: chart.digest, Files: files})
	}
	file := envelope{Format: input.BundleFormat, Version: fileVersion}
	var err error
	if file.Content, err = json.Marshal(stored); err != nil {
		return nil, err
	}
	if file.Digest, err = digestOf(file.Content); err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(file, "", "  ")
	return append(data, '\n'), err
}

// digestOf does not depend on the layout of the JSON or the order of its keys, so a file may travel inside other JSON.
func digestOf(content json.RawMessage) (string, error) {
	var value any
	if err := json.Unmarshal(content, &value); err != nil {
		return "", err
	}
	canonical, err := json.Marshal(value)
	return fmt.Sprintf("sha256:%x", sha256.Sum256(canonical)), err
}

// UnmarshalJSON is [Parse], so that a *Bundle can be a field of a message.
func (b *Bundle) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*b = *parsed
	}
	return err
}

// Parse reads a bundle's file, and checks its digest and that of each chart.
// The digests reveal damage. They do not prove who made the file.
func Parse(data []byte) (*Bundle, error) {
	var file envelope
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &file)
	switch {
	case file.Format == input.BundleFormat && file.Version > fileVersion:
		return nil, fmt.Errorf("%w: it has version %d, and this one reads %d; upgrade skeg", ErrTooNew, file.Version, fileVersion)
	case err != nil:
		return nil, damaged("it is not the JSON of a bundle: %v", err)
	case file.Format != input.BundleFormat || file.Version != fileVersion:
		return nil, damaged("it lacks the format %s and its version", input.BundleFormat)
	}
	if digest, err := digestOf(file.Content); err != nil || digest != file.Digest {
		return nil, damaged("its content does not match its digest")
	}
	var stored content
	decoder := json.NewDecoder(bytes.NewReader(file.Content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		// The digest holds, so this is what its writer meant.
		return nil, fmt.Errorf("%w: %w; upgrade skeg", ErrTooNew, err)
	}
	return stored.bundle()
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s; copy it again, or make it anew with `skeg bundle`", ErrDamaged, fmt.Sprintf(format, args...))
}

func (c content) bundle() (*Bundle, error) {
	charts := map[string]*Chart{}
	for _, stored := range c.Charts {
		chart, err := stored.chart()
		if err != nil {
			return nil, damaged("chart %s %s: %v", stored.Name, stored.Version, err)
		}
		charts[stored.Digest] = chart
	}
	definition := Definition{Name: c.Name, Profiles: c.Profiles, SecretInputs: c.SecretInputs}
	for _, stored := range c.Releases {
		if charts[stored.Chart] == nil {
			return nil, damaged("it lacks the chart of %s", stored.Name)
		}
		definition.Releases = append(definition.Releases, Release{
			HelmRelease: &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: stored.Name, Namespace: stored.Namespace}, Spec: stored.Spec},
			Chart:       charts[stored.Chart], Files: stored.Files,
		})
	}
	return New(definition)
}

func (s storedChart) chart() (*Chart, error) {
	files := make(chartfs.Files, len(s.Files))
	for i, file := range s.Files {
		if !fs.ValidPath(file.Name) {
			return nil, fmt.Errorf("%q lies outside the chart's folder", file.Name)
		}
		files[i] = &archive.BufferedFile{Name: file.Name, Data: file.Data}
	}
	files, err := chartfs.Admit(files)
	if err != nil {
		return nil, err
	}
	chart, err := newChart(files)
	if err == nil && (chart.digest != s.Digest || chart.name != s.Name || chart.version != s.Version) {
		return nil, errors.New("its files do not match its digest, name and version")
	}
	return chart, err
}
