// Package chartschema compiles a chart's values.schema.json. Unlike Helm it reads no file and no URL outside the chart.
package chartschema

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

// schemaRoot stands for a chart's folder. It has a name so that a $ref to ".." falls outside it.
const schemaRoot = "file:///chart/"

// Compile compiles the schema of a chart that has one.
func Compile(c *chart.Chart) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(chartLoader{c})
	schema, err := compiler.Compile(schemaRoot + "values.schema.json")
	if failed, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, failed.Err
	}
	return schema, err
}

// chartLoader serves a schema's $ref from the files of its chart, and from nowhere else.
type chartLoader struct{ chart *chart.Chart }

func (l chartLoader) Load(ref string) (any, error) {
	if strings.HasPrefix(ref, "urn:") {
		return true, nil // Helm lets any value pass a URN that it cannot resolve.
	}
	escaped, inside := strings.CutPrefix(ref, schemaRoot)
	name, err := url.PathUnescape(escaped)
	if !inside || err != nil {
		return nil, fmt.Errorf("$ref %q leaves the chart: copy that schema into the chart and refer to it by a relative path", ref)
	}
	for _, file := range l.chart.Raw {
		if file.Name == name {
			document, err := jsonschema.UnmarshalJSON(bytes.NewReader(file.Data))
			if err != nil {
				return nil, fmt.Errorf("parse %s: %w", name, err)
			}
			return document, nil
		}
	}
	return nil, fmt.Errorf("$ref names %s, which is not in the chart", name)
}
