package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestChartReachesEveryFlag(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	byType := map[string]any{"": true, "string": "text", "int": 2000000, "duration": "90s", "stringArray": []any{"a", "b"}, "strings": []any{"a", "b"}}
	byName := map[string]any{
		"cache-dir": "/cache", "listen": ":8080", "log-format": "json", "global-values": []any{"secret/a", "configmap/b:c"},
		"enabled-helm-versions": []any{"v3"}, "convert-release-storage": "configmaps", "update-chart-deps": false,
	}
	flags, want := map[string]any{}, []string{"operator"}
	for _, match := range regexp.MustCompile(`(?m)^  (?:-\w,|   ) --([\w-]+)(?: (\S+))?  `).FindAllStringSubmatch(h.skeg("operator", "--help").ok().stdout, -1) {
		name := match[1]
		// The first two end the program, and the operator refuses the third.
		if slices.Contains([]string{"help", "version", "namespace"}, name) {
			continue
		}
		require.Contains(t, byType, match[2], "the type of --%s", name)
		if flags[name] = byName[name]; flags[name] == nil {
			flags[name] = byType[match[2]]
		}
		items, isList := flags[name].([]any)
		if !isList {
			items = []any{flags[name]}
		}
		for _, item := range items {
			want = append(want, fmt.Sprintf("--%s=%v", name, item))
		}
	}

	var schema struct {
		Properties struct {
			Flags struct{ Properties map[string]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal(operatorChartFile(t, "values.schema.json"), &schema))
	require.Equal(t, slices.Sorted(maps.Keys(flags)), slices.Sorted(maps.Keys(schema.Properties.Flags.Properties)), "flags in deploy/chart/values.schema.json")

	values, err := yaml.Marshal(map[string]any{"flags": flags})
	require.NoError(t, err)
	container := operatorDeployment(t, h.renderOperator(string(values))).Spec.Template.Spec.Containers[0]
	assert.ElementsMatch(t, want, container.Args)
	assert.EqualValues(t, 8080, container.Ports[0].ContainerPort)
	assert.Equal(t, "/cache", container.VolumeMounts[0].MountPath)
	// --help parses every flag before it, and runs nothing.
	h.skeg(append(container.Args, "--help")...).ok()
}
