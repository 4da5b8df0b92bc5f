package bundle

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/jsonshape"
)

func TestEveryFieldOfTheFileIsInASample(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/bundle-v1*.json")
	require.NoError(t, err)
	var contents []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		parsed, err := Parse(text)
		require.NoError(t, err, path)
		again, err := parsed.MarshalJSON()
		require.NoError(t, err, path)
		assert.JSONEq(t, string(text), string(again), "nothing of %s is lost", path)
		var file envelope
		require.NoError(t, json.Unmarshal(text, &file))
		contents = append(contents, string(file.Content))
	}
	// The spec's fields are frozen with the CRD.
	missing := slices.DeleteFunc(jsonshape.Unsampled(reflect.TypeFor[content](), contents...), func(path string) bool { return strings.HasPrefix(path, ".releases[].spec.") })
	assert.Empty(t, missing, "add a sample with these fields, and change none that is there")
}
