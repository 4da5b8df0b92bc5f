package bundle_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/bundle"
)

// FuzzParse takes a file's content and gives it the right digest, which a fuzzer would never find.
func FuzzParse(f *testing.F) {
	whole, err := os.ReadFile("testdata/bundle-v1.json")
	require.NoError(f, err)
	var file struct{ Content json.RawMessage }
	require.NoError(f, json.Unmarshal(whole, &file))
	compact, err := json.Marshal(file.Content)
	require.NoError(f, err)
	f.Add(compact)
	f.Add([]byte(`{"name": "a", "releases": [null], "profiles": {"a": null}, "secretInputs": [{}], "charts": [{"files": [{"name": "Chart.yaml"}]}]}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		var value any
		if json.Unmarshal(content, &value) != nil {
			_, err := bundle.Parse(content)
			require.Error(t, err)
			return
		}
		canonical, err := json.Marshal(value)
		require.NoError(t, err)
		parsed, err := bundle.Parse(fmt.Appendf(nil, `{"format": "skeg-bundle", "version": 1, "digest": "sha256:%x", "content": %s}`, sha256.Sum256(canonical), content))
		if err != nil {
			return
		}
		written, err := parsed.MarshalJSON()
		require.NoError(t, err, "what was read can be written")
		again, err := bundle.Parse(written)
		require.NoError(t, err, "and read again")
		rewritten, err := again.MarshalJSON()
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten), "and gives the same bytes")
	})
}
