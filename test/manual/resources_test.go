package manual

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

func isSpecField(name string) bool {
	return slices.ContainsFunc(reflect.VisibleFields(reflect.TypeFor[v1.HelmReleaseSpec]()), func(field reflect.StructField) bool {
		return strings.Split(field.Tag.Get("json"), ",")[0] == name
	})
}

// resources returns the HelmReleases that a YAML block shows. A block that starts at spec or at one of its fields
// is completed, and lines that each give a chart are alternatives. YAML of another kind returns none.
func resources(content string) ([]string, error) {
	if strings.Contains(content, "kind: HelmRelease") {
		return []string{content}, nil
	}
	parts := []string{content}
	if lines := slices.Collect(strings.Lines(content)); !slices.ContainsFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "chart: ") }) {
		parts = lines
	}
	var whole []string
	for _, part := range parts {
		var fields map[string]any
		if err := yaml.UnmarshalStrict([]byte(part), &fields); err != nil {
			return nil, err
		}
		spec := map[string]any{"chart": map[string]any{"path": "chart"}}
		if nested, ok := fields["spec"].(map[string]any); ok && len(fields) == 1 {
			maps.Copy(spec, nested)
		} else if isFragment(fields) {
			maps.Copy(spec, fields)
		} else {
			continue
		}
		text, err := yaml.Marshal(map[string]any{"apiVersion": v1.GroupVersion.String(), "kind": v1.Kind, "metadata": map[string]string{"name": "web"}, "spec": spec})
		if err != nil {
			return nil, err
		}
		whole = append(whole, string(text))
	}
	return whole, nil
}

// isFragment tells fields of a spec from other YAML. The values of the operator's chart share the key globalValues with it.
func isFragment(fields map[string]any) bool {
	_, chartValues := fields["globalValues"].(map[string]any)
	return !chartValues && slices.ContainsFunc(slices.Collect(maps.Keys(fields)), isSpecField)
}

func invalidResources(page Page) (faults []string, checked int) {
	for _, block := range page.Blocks {
		if block.Language != "yaml" {
			continue
		}
		shown, err := resources(block.Content())
		for i := 0; i < len(shown) && err == nil; i++ {
			var set *input.Set
			if set, err = input.Load(input.Options{Files: []string{"-"}, Stdin: strings.NewReader(shown[i])}); err == nil && len(set.Releases) == 0 {
				err = fmt.Errorf("it is no HelmRelease of %s", v1.GroupVersion)
			}
			checked++
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", page.Place(block.Lines[0].Line), err))
		}
	}
	return faults, checked
}

func TestHelmReleasesLoad(t *testing.T) {
	t.Parallel()
	checkPages(t, invalidResources)
}

func TestInvalidHelmReleasesAreFound(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		"apiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata: {name: a}\nspec: {}": "chart",
		"apiVersion: example.com/v1\nkind: HelmRelease\nmetadata: {name: a}":        "no HelmRelease",
		"spec:\n  dependsUpon: []":                                   "dependsUpon",
		"drift: {mode: Sometimes}":                                   "Sometimes",
		"chart: {path: a}\nchart: {repository: https://example.com}": "name",
		"flags: {": "yaml",
	} {
		faults, _ := invalidResources(parse(t, "```yaml\n"+content+"\n```"))
		if assert.Len(t, faults, 1, content) {
			assert.Contains(t, faults[0], want)
		}
	}
}
