package yamltext_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		"a: [1, 1.0, 1.5, 1e3, 1e30, 010, 18446744073709551615, ~, no, 2024-01-02, !!timestamp 2024-01-02]\n",
		"base: &b {x: 1}\nuse: {<<: *b, x: 2}\n1.50: !!binary /w==\n", "a: .inf", "~: a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		budget := yamltext.NewBudget(1 << 20)
		if budget.Admit(text) != nil {
			return
		}
		got, _, err := budget.Decode(text)
		data, wantErr := yaml.YAMLToJSON([]byte(text))
		// Parse refuses keys that become the same text, of which both sides here keep a random one.
		_, parseErr := yamltext.NewBudget(1 << 20).Parse([]byte(text))
		switch {
		case parseErr != nil:
		case wantErr != nil:
			require.Error(t, err, "Kubernetes refuses it: %v", wantErr)
		case err != nil:
			require.ErrorIs(t, err, limit.ErrExceeded)
		default:
			var want any
			require.NoError(t, json.Unmarshal(data, &want))
			require.Equal(t, want, got, "a document means what it means to Kubernetes")
		}
	})
}
