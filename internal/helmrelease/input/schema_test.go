package input

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

// A rule is compiled only when a file sets its field, so one that needs Kubernetes' own CEL functions could go unnoticed.
func TestEveryRuleOfTheCRDCompiles(t *testing.T) {
	var cache ruleCache
	var walk func(s *spec.Schema)
	walk = func(s *spec.Schema) {
		var rules []celRule
		require.NoError(t, s.Extensions.GetObject(validationsKey, &rules))
		for _, rule := range rules {
			_, err := cache.compile(rule.Rule)
			assert.NoError(t, err)
			assert.NotEmpty(t, rule.Message, "messageExpression is not evaluated, so give %s a message", rule.Rule)
		}
		for _, property := range s.Properties {
			walk(&property)
		}
		if s.Items != nil {
			walk(s.Items.Schema)
		}
		if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
			walk(s.AdditionalProperties.Schema)
		}
	}
	walk(releaseSchema().root)
	assert.NotEmpty(t, cache.compiled)
}

func TestAnotherKindNeedsOnlyItsCRD(t *testing.T) {
	manifest, err := os.ReadFile("testdata/rollout-crd.yaml")
	require.NoError(t, err)
	schema, err := schemaFromCRD(manifest, "v1")
	require.NoError(t, err)
	assert.Empty(t, schema.rules.compiled, "rules are compiled on first use")

	for _, tc := range []struct{ reason, spec, want string }{
		{"rules see defaults, and one about updates is skipped", "min: null", ""},
		{"rules see integers", "min: 4\nmax: 4", "4: spec: max must exceed min"},
		{"a rule with optionalOldSelf runs on a create", "resume: true", "4: spec: a new rollout cannot resume"},
		{"rules see timestamps", "notBefore: '2030-01-01T00:00:00Z'", ""},
		{"a rule needs no message", "notBefore: '1999-01-01T00:00:00Z'", "5: spec.notBefore: failed rule: self.getFullYear() >= 2000"},
		{"a wrong format does not show the value", "notBefore: hunter2", "5: spec.notBefore: must have the format date-time"},
		{"a keyword with no wording of skeg's", "max: 7", "5: spec.max: should be a multiple of 2"},
		{"an integer or a string", "surge: 25%", ""},
		{"and nothing else", "surge: true", "5: spec.surge: must be a whole number or a string, not a boolean"},
		{"a key with a dot keeps its line", "weights:\n  a: 1\n  a.b: 101", `7: spec.weights.a\.b: must be at most 100`},
		{"a misspelt field", "min: 1\nstagse: []", "6: spec.stagse: unknown field; did you mean stages?"},
		{"a misspelt required field is one problem", "stages:\n- namme: a", "6: spec.stages[0].namme: unknown field; did you mean name?"},
		{
			"a list of type map", "stages:\n- {name: a, cluster: x}\n- {name: a, selector: z}",
			"7: spec.stages[1]: has the same name as an earlier item",
		},
		{
			"oneOf", "stages:\n- {name: a, cluster: x, selector: z}",
			"6: spec.stages[0]: is not one of the forms that the CRD allows here; see `kubectl explain`",
		},
		{
			"problems come in the order of their paths", "resume: 1\nmin: a\nmax: b",
			"7: spec.max: must be a whole number, not a string\n6: spec.min: must be a whole number, not a string\n" +
				"5: spec.resume: must be true or false, not a number",
		},
	} {
		const head = "apiVersion: example.com/v1\nkind: Rollout\nmetadata: {name: a}\nspec:\n  "
		docs, err := yamltext.Parse([]byte(head + strings.ReplaceAll(tc.spec, "\n", "\n  ")))
		require.NoError(t, err, tc.reason)
		var got []string
		for _, p := range schema.check(object{doc: docs[0]}.fields()) {
			got = append(got, fmt.Sprintf("%d: %v", docs[0].Line(p.path), p))
		}
		assert.Equal(t, tc.want, strings.Join(got, "\n"), tc.reason)
	}
}
