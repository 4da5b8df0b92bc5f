package chartfs

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// Limits on Chart.yaml and the files beside it that are read before any render: each as text, and all together once parsed.
const (
	maxMetadataSize   = 1 << 20
	maxParsedMetadata = 16 << 20
)

var errNoChartFile = errors.New("there is no Chart.yaml, so this is not a chart")

// Metadata reads Chart.yaml, with the dependencies of the older requirements.yaml.
func (f Files) Metadata() (*chart.Metadata, error) {
	if _, ok := f.Get("Chart.yaml"); !ok {
		return nil, errNoChartFile
	}
	metadata := &chart.Metadata{}
	for _, name := range []string{"Chart.yaml", "requirements.yaml"} {
		if _, err := decode(f, name, metadata); err != nil {
			return nil, err
		}
	}
	if metadata.APIVersion == "" {
		metadata.APIVersion = chart.APIVersionV1
	}
	if err := metadata.Validate(); err != nil {
		return nil, fmt.Errorf("read Chart.yaml: %w", err)
	}
	return metadata, nil
}

// Lock reads Chart.lock or the older requirements.lock. It returns an empty name if there is neither.
func (f Files) Lock() (name string, lock chart.Lock, err error) {
	for _, name := range []string{"Chart.lock", "requirements.lock"} {
		if found, err := decode(f, name, &lock); found {
			return name, lock, err
		}
	}
	return "", lock, nil
}

// weighMetadata refuses what decode could not afford. Every chart that is read passes here.
func (b *Budget) weighMetadata(own Files) error {
	if b.metadata == nil {
		b.metadata = yamltext.NewBudget(maxParsedMetadata)
	}
	for _, name := range []string{"Chart.yaml", "requirements.yaml", "Chart.lock", "requirements.lock"} {
		data, _ := own.Get(name)
		if len(data) > maxMetadataSize {
			return limit.Errorf("%s is larger than %d MiB, which is the limit", name, maxMetadataSize>>20)
		}
		// Other errors are for whoever needs the file.
		if _, _, err := b.metadata.Decode(string(data)); errors.Is(err, limit.ErrExceeded) {
			return fmt.Errorf("read %s: %w", name, err)
		}
	}
	return nil
}

func decode[T any](f Files, name string, into *T) (found bool, err error) {
	data, found := f.Get(name)
	if err := yaml.Unmarshal(data, into); err != nil {
		return true, fmt.Errorf("read %s: %w", name, err)
	}
	return found, nil
}

// Digest identifies the chart's content. It leaves out what `helm package` and `helm dependency
// update` change without effect: the layout of Chart.yaml, lock files, the order of files and the
// names of the folders in charts/.
func (f Files) Digest() (string, error) {
	metadata, err := f.Metadata()
	if err != nil {
		return "", err
	}
	own, subcharts := f.Split()
	contents := map[string][]byte{}
	for _, file := range own {
		contents[file.Name] = file.Data
	}
	if contents["Chart.yaml"], err = json.Marshal(metadata); err != nil {
		return "", fmt.Errorf("read Chart.yaml: %w", err)
	}
	for _, name := range []string{"Chart.lock", "requirements.lock", "requirements.yaml"} {
		delete(contents, name)
	}
	var lines []string
	for name, data := range contents {
		lines = append(lines, fmt.Sprintf("file %q %x", name, sha256.Sum256(data)))
	}
	for _, sub := range subcharts {
		digest, err := sub.Files.Digest()
		if err != nil {
			return "", fmt.Errorf("charts/%s: %w", sub.Folder, err)
		}
		lines = append(lines, "chart "+digest)
	}
	slices.Sort(lines)
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(lines, "\n")))), nil
}
