package bundle

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/jsonshape"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestEveryFieldOfTheFileIsInASample(t *testing.T) {
	t.Parallel()
	var contents []string
	for _, text := range testenv.ReopenSamples(t, "testdata/bundle-v1*.json", Parse) {
		var file envelope
		require.NoError(t, json.Unmarshal([]byte(text), &file))
		contents = append(contents, string(file.Content))
	}
	// The spec's fields are frozen with the CRD.
	missing := slices.DeleteFunc(jsonshape.Unsampled(reflect.TypeFor[content](), contents...), func(path string) bool { return strings.HasPrefix(path, ".releases[].spec.") })
	assert.Empty(t, missing, "add a sample with these fields, and change none that is there")
}
