package generated

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/jsonshape"
)

func TestEveryStoredFieldIsInASample(t *testing.T) {
	paths, err := filepath.Glob("testdata/version1/*.json")
	require.NoError(t, err)
	var samples []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		var opened Table
		require.NoError(t, json.Unmarshal(text, &opened), path)
		again, err := json.Marshal(opened)
		require.NoError(t, err)
		assert.JSONEq(t, string(text), string(again), "nothing of %s is lost", path)
		samples = append(samples, string(text))
	}
	assert.Empty(t, jsonshape.Unsampled(reflect.TypeFor[storedTable](), samples...), "add a sample with these fields, and change none that is there")
}
