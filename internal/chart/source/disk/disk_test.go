package disk

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLeastRecentlyUsedEntriesGo(t *testing.T) {
	dir := t.TempDir()
	c, kilobyte := New(dir, 3500), strings.Repeat("x", 1000)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "foreign"), make([]byte, 9000), 0o600))
	require.NoError(t, c.Prepare())
	for i, name := range []string{"dead.tmp", "used", "idle", "newer"} {
		require.NoError(t, os.WriteFile(c.Path(name), []byte(`"`+kilobyte+`"`), 0o600))
		then := time.Now().Add(time.Duration(i-9) * time.Hour)
		require.NoError(t, os.Chtimes(c.Path(name), then, then))
	}
	_, ok := Load[string](c, "used")
	require.True(t, ok)
	require.NoError(t, Save(c, "newest", kilobyte))

	left, err := filepath.Glob(c.Path("*"))
	require.NoError(t, err)
	assert.Equal(t, []string{c.Path("newer"), c.Path("newest"), c.Path("used")}, left)
	assert.FileExists(t, filepath.Join(dir, "foreign"))
}

func TestKeyKeepsItsPartsApart(t *testing.T) {
	assert.NotEqual(t, Key("ab", "c"), Key("a", "bc"))
}
