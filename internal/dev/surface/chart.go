package surface

import (
	"encoding/json"
	"fmt"
	"io/fs"

	"github.com/skeg-dev/skeg/deploy"
)

type valuesSchema struct{ Properties map[string]valuesSchema }

// chartFacts lists the values of the operator's chart. An upgrade keeps earlier values, so it would fail on one that has gone.
func chartFacts() ([]string, error) {
	text, err := fs.ReadFile(deploy.Chart(), "values.schema.json")
	if err != nil {
		return nil, err
	}
	var root valuesSchema
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("parse the chart's values.schema.json: %w", err)
	}
	return root.paths(""), nil
}

func (s valuesSchema) paths(prefix string) (paths []string) {
	for name, child := range s.Properties {
		paths = append(append(paths, prefix+name), child.paths(prefix+name+".")...)
	}
	return paths
}
