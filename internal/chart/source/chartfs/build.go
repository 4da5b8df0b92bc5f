package chartfs

import (
	"bytes"
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

const (
	valuesFile = "values.yaml"
	// The cache is small, because it counts against the memory of every render.
	cachedValues    = 12
	maxCachedValues = 1 << 20
)

var (
	valuesPath = regexp.MustCompile(`^(charts/[^/]+/)*values\.yaml$`)
	// parsedValues remembers values files, whose meaning depends on their text alone.
	parsedValues, _ = lru.New[[sha256.Size]byte, map[string]any](cachedValues)
)

// defaults is a values.yaml that Helm's loader is spared.
type defaults struct {
	text   []byte
	values map[string]any
}

// Build returns what Helm's loader.LoadFiles does. A render builds its chart several times, and nearly all
// the loader's time goes into values.yaml, so it gets an empty stand-in for each, which is then replaced.
func Build(files []*archive.BufferedFile) (*chart.Chart, error) {
	files = slices.Clone(files)
	byStandIn := map[*byte]defaults{}
	for i, file := range files {
		if !strings.HasSuffix(file.Name, valuesFile) || !valuesPath.MatchString(file.Name) {
			continue
		}
		// A broken one is left for the loader to report.
		if values, ok := parseValues(file.Data); ok {
			standIn := []byte("\n")
			files[i] = &archive.BufferedFile{Name: file.Name, ModTime: file.ModTime, Data: standIn}
			byStandIn[&standIn[0]] = defaults{file.Data, values}
		}
	}
	built, err := loader.LoadFiles(files)
	if err == nil {
		restoreValues(built, byStandIn)
	}
	return built, err
}

func parseValues(text []byte) (map[string]any, bool) {
	key := sha256.Sum256(text)
	values, known := parsedValues.Get(key)
	if !known {
		var err error
		if values, err = loader.LoadValues(bytes.NewReader(text)); err != nil || yamltext.NewBudget(maxCachedValues).Weigh(values) != nil {
			return values, err == nil
		}
		parsedValues.Add(key, values)
	}
	return runtime.DeepCopyJSON(values), true
}

func restoreValues(c *chart.Chart, byStandIn map[*byte]defaults) {
	for _, file := range c.Raw {
		if len(file.Data) == 0 {
			continue
		}
		if own, replaced := byStandIn[&file.Data[0]]; replaced {
			if file.Data = own.text; file.Name == valuesFile {
				c.Values = own.values
			}
		}
	}
	for _, sub := range c.Dependencies() {
		restoreValues(sub, byStandIn)
	}
}
