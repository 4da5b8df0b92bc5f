package tiller_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	hapichart "k8s.io/helm/pkg/proto/hapi/chart"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

type table = map[string]any

// flatten lists a message's parts by path, since Helm 2 takes the order of subcharts from a map.
func flatten(t *testing.T, chart *hapichart.Chart, path string, into map[string]string) map[string]string {
	t.Helper()
	path += "/" + chart.Metadata.Name
	into[path], into[path+" values"] = toYAML(t, chart.Metadata), chart.Values.GetRaw()
	for _, template := range chart.Templates {
		into[path+" template "+template.Name] = string(template.Data)
	}
	for _, file := range chart.Files {
		into[path+" file "+file.TypeUrl] = string(file.Value)
	}
	for _, sub := range chart.Dependencies {
		flatten(t, sub, path, into)
	}
	return into
}

func toYAML[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func requireSameAsHelm2(t *testing.T, inputs []tillertest.ChartInput) {
	t.Helper()
	for i, want := range tillertest.LoadCharts(t, inputs) {
		var values table
		require.NoError(t, yaml.Unmarshal([]byte(inputs[i].Values), &values))
		got, _, err := tiller.ChartMessage(inputs[i].Files, values)
		require.NoError(t, err)
		require.Equal(t, flatten(t, want, "", map[string]string{}), flatten(t, got, "", map[string]string{}), "chart %d with values:\n%s", i, inputs[i].Values)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomValues(random *rand.Rand, depth int) table {
	values := table{}
	for range random.IntN(5) {
		scalar := pick[any](random, true, false, false, nil, "text", 3)
		switch key := pick(random, "run", "run", "size", "global", "tags", "exports", "conf", "a", "b", "twin"); key {
		case "run", "size":
			values[key] = scalar
		case "exports":
			values[key] = table{"data": table{"conf": table{"size": scalar}, "size": random.IntN(9)}}
		case "global", "tags", "conf":
			values[key] = table{pick(random, "run", "size"): scalar}
		default:
			if depth > 0 {
				values[key] = randomValues(random, depth-1)
			}
		}
	}
	return values
}

func randomChart(t *testing.T, random *rand.Rand, name string, depth int) chartfs.Files {
	t.Helper()
	files := chartfs.Files{
		{Name: "Chart.yaml", Data: fmt.Appendf(nil, "name: %s\nversion: 1.2.3\nappVersion: 1.10\n", name)},
		{Name: "templates/a.yaml", Data: []byte(name)},
	}
	if random.IntN(5) > 0 {
		files = append(files, &archive.BufferedFile{Name: "values.yaml", Data: []byte(toYAML(t, randomValues(random, 2)))})
	}
	var subcharts []chartfs.Subchart
	var requirements []table
	for _, sub := range []string{"a", "b"}[:min(2*depth, 1+random.IntN(2))] {
		subcharts = append(subcharts, chartfs.Subchart{Folder: sub, Files: randomChart(t, random, sub, depth-1)})
		for _, alias := range pick(random, nil, []string{""}, []string{""}, []string{"twin"}, []string{"", "twin"}) {
			if alias != "" && sub != "a" {
				continue
			}
			requirements = append(requirements, table{
				"name": sub, "alias": alias, "version": pick(random, "1.2.3", "^1.0.0", "1.x", "2.0.0", ""),
				"condition":     pick(random, "", "run", sub+".run", "twin.run,global.run", "size, run", "conf,"+sub+".conf.run"),
				"tags":          pick(random, nil, []string{"run"}, []string{"run", "size"}),
				"import-values": pick(random, nil, []any{"data"}, []any{table{"child": "conf", "parent": "conf.deep"}, "data"}),
			})
		}
	}
	if len(requirements) > 0 {
		files = append(files, &archive.BufferedFile{Name: "requirements.yaml", Data: []byte(toYAML(t, table{"dependencies": requirements}))})
	}
	return chartfs.Join(files, subcharts)
}

func TestRandomChartsAreSentAsHelm2Does(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(2, 17))
	inputs := make([]tillertest.ChartInput, 400)
	for i := range inputs {
		inputs[i] = tillertest.ChartInput{Files: randomChart(t, random, "app", 1+i%2), Values: toYAML(t, randomValues(random, 2))}
	}
	requireSameAsHelm2(t, inputs)
}

func TestRealChartsAreSentAsHelm2Does(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "charts"), "*.tgz"))
	require.NoError(t, err)
	var inputs []tillertest.ChartInput
	for _, path := range paths {
		packed, err := os.Open(path)
		require.NoError(t, err)
		files, err := chartfs.Unpack(packed, &chartfs.Budget{})
		require.NoError(t, err)
		require.NoError(t, packed.Close())
		metadata, err := files.Metadata()
		require.NoError(t, err)
		if metadata.APIVersion == "v1" {
			inputs = append(inputs, tillertest.ChartInput{Files: files})
		}
	}
	require.NotEmpty(t, inputs)
	requireSameAsHelm2(t, inputs)
}

func TestChartsThatTillerCannotTakeAreRefusedUnsent(t *testing.T) {
	t.Parallel()
	parent := table{"Chart.yaml": "name: app", "charts/db/Chart.yaml": "{name: db, version: 1.0.0}"}
	for want, more := range map[string]table{
		"Helm 2 takes only v1":                   {"Chart.yaml": "{name: app, apiVersion: v2}"},
		"charts/db: chart db has apiVersion v2":  {"charts/db/Chart.yaml": "{name: db, apiVersion: v2}"},
		"must list names, or pairs":              {"requirements.yaml": "dependencies: [{name: db, import-values: [{child: a}]}]"},
		"db holds the values of a subchart":      {"requirements.yaml": "dependencies: []", "values.yaml": "db: hunter2"},
		"read the default values of chart app: ": {"requirements.yaml": "dependencies: []", "values.yaml": "hunter2"},
	} {
		var files chartfs.Files
		for name, text := range parent {
			if more[name] == nil {
				more[name] = text
			}
		}
		for name, text := range more {
			files = append(files, &archive.BufferedFile{Name: name, Data: fmt.Append(nil, text)})
		}
		_, _, err := tiller.ChartMessage(files, nil)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
