package tiller

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// valuesLimit bounds what YAML aliases may expand to.
const valuesLimit = 64 << 20

// table is a map of values. The functions here follow Helm 2's rules, which differ from Helm 3's for null and for globals.
type table = map[string]any

func parseValues(config *hapichart.Config) (table, error) {
	if err := yamltext.NewBudget(valuesLimit).Admit(config.GetRaw()); err != nil {
		return nil, err
	}
	var values table
	if yaml.Unmarshal([]byte(config.GetRaw()), &values) != nil {
		return nil, errors.New("they are not a YAML map") // The parser's message can quote a value.
	}
	if values == nil {
		values = table{}
	}
	return values, nil
}

func encodeValues(values table) (*hapichart.Config, error) {
	if values == nil {
		values = table{} // Tiller knows empty values only as "{}".
	}
	text, err := yaml.Marshal(values)
	if err != nil {
		return nil, fmt.Errorf("encode the values for Tiller: %w", err)
	}
	return &hapichart.Config{Raw: string(text)}, nil
}

// overlay lays upper over lower, and changes neither. A null in upper removes its key.
func overlay(upper, lower table) table {
	merged := table{}
	maps.Copy(merged, lower)
	for key, value := range upper {
		above, aboveIsTable := value.(table)
		below, belowIsTable := lower[key].(table)
		switch {
		case value == nil:
			delete(merged, key)
		case aboveIsTable && belowIsTable:
			merged[key] = overlay(above, below)
		default:
			merged[key] = value
		}
	}
	return merged
}

// withDefaults returns given over the default values of a chart and of its subcharts.
func withDefaults(chart *hapichart.Chart, given table) (table, error) {
	values := maps.Clone(given)
	if chart.Values.GetRaw() != "" {
		defaults, err := parseValues(chart.Values)
		if err != nil {
			return nil, fmt.Errorf("read the default values of chart %s: %w; correct its values.yaml", chart.Metadata.Name, err)
		}
		values = overlay(given, defaults)
	}
	for _, sub := range chart.Dependencies {
		name := sub.Metadata.Name
		own, isTable := values[name].(table)
		if _, set := values[name]; set && !isTable {
			return nil, fmt.Errorf("%s holds the values of a subchart and must be a map", name)
		}
		inherited := table{}
		maps.Copy(inherited, own)
		inherited["global"] = overlay(tableAt(values, "global"), tableAt(own, "global"))
		var err error
		if values[name], err = withDefaults(sub, inherited); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// valueAt follows a dotted path, and returns nil if it leads nowhere.
func valueAt(values table, path string) any {
	key, rest, deeper := strings.Cut(path, ".")
	if !deeper {
		return values[key]
	}
	return valueAt(tableAt(values, key), rest)
}

func tableAt(values table, path string) table {
	found, _ := valueAt(values, path).(table)
	return found
}
