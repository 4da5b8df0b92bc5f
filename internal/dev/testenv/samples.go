package testenv

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ReopenSamples checks that each frozen JSON file opens and is written again with nothing lost. It returns their texts.
func ReopenSamples[T any](t testing.TB, pattern string, open func([]byte) (T, error)) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	samples := make([]string, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		opened, err := open(text)
		require.NoError(t, err, path)
		again, err := json.Marshal(opened)
		require.NoError(t, err, path)
		assert.JSONEq(t, string(text), string(again), "nothing of %s is lost", path)
		samples[i] = string(text)
	}
	return samples
}
