package input

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

func TestEveryKeywordAndRuleOfTheCRDIsChecked(t *testing.T) {
	known := map[string]bool{"description": true}
	for field := range reflect.TypeFor[schema]().Fields() {
		known[field.Tag.Get("json")] = true
	}
	var walk func(node any)
	walk = func(node any) {
		keywords, _ := node.(map[string]any)
		for keyword := range keywords {
			assert.True(t, known[keyword], "teach schema.go and validate.go the keyword %s", keyword)
		}
		assert.Contains(t, []any{nil, "int32"}, keywords["format"])
		assert.Contains(t, []any{nil, "atomic", "set"}, keywords["x-kubernetes-list-type"])
		rules, _ := keywords["x-kubernetes-validations"].([]any)
		for _, r := range rules {
			cel, _ := pathOf("rule").Lookup(r)
			text, _ := cel.(string)
			assert.NotNil(t, rule(text), "restate this rule in rules.go: %s", text)
		}
		properties, _ := keywords["properties"].(map[string]any)
		for name, child := range properties {
			if name != "status" {
				walk(child)
			}
		}
		for _, keyword := range []string{"items", "additionalProperties"} {
			if keywords[keyword] != nil {
				walk(keywords[keyword])
			}
		}
	}
	var definition any
	require.NoError(t, yaml.Unmarshal(crd.Manifest(), &definition))
	root, ok := pathOf("spec", "versions").Index(0).Key("schema").Key("openAPIV3Schema").Lookup(definition)
	require.True(t, ok)
	walk(root)
}
