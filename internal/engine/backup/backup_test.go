package backup

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sample is frozen: every later skeg must read it.
func sample(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/v1.jsonl")
	require.NoError(t, err)
	return string(text)
}

func zipped(t *testing.T, text string) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := io.WriteString(writer, text)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return &out
}

func TestFrozenSampleIsReadAndWrittenUnchanged(t *testing.T) {
	read, err := decode(zipped(t, sample(t)))
	require.NoError(t, err)
	assert.Equal(t, Info{CRD: "widgets.example.com", Created: time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC), Release: "apps/web", Objects: 1}, read.Info)
	assert.Equal(t, sample(t), unzipped(t, rewritten(t, read)))
}

func TestBadBackupsAreRefused(t *testing.T) {
	good := sample(t)
	lines := strings.SplitAfter(good, "\n")
	for reason, row := range map[string]struct{ text, want string }{
		"newer":            {strings.Replace(good, `"version":1`, `"version":2`, 1), "upgrade skeg"},
		"another file":     {"{}\n", "not a skeg backup"},
		"an edited object": {strings.Replace(good, "Running", "Stopped", 1), "damaged"},
		"a lost object":    {lines[0] + lines[1] + lines[3], "damaged"},
		"no trailer":       {lines[0] + lines[1] + lines[2], "damaged"},
		"two in one":       {good + good, "damaged"},
	} {
		_, err := decode(zipped(t, row.text))
		require.ErrorContains(t, err, row.want, reason)
	}
	whole := zipped(t, good).Bytes()
	for size := range whole {
		_, err := decode(bytes.NewReader(whole[:size]))
		require.Error(t, err, "cut to %d bytes", size)
	}
}

func TestRetention(t *testing.T) {
	// Each letter is a backup for that change, ten hours after the last. A dash is one without objects, and a space is none.
	for _, row := range []struct{ reason, history, kept string }{
		{"retries keep the first and the last", "aaaaaaaa", "07"},
		{"so do retries with a rollback between", "abababab", "0167"},
		{"the same change after a pause is another", "aa  aaaa", "0147"},
		{"the oldest changes go", "aabcdefg", "34567"},
		{"empty backups displace only each other", "a--------", "08"},
	} {
		var backups []index
		var kept []string
		for i, change := range row.history {
			if change == ' ' {
				continue
			}
			next := index{Info: Info{Name: strconv.Itoa(i), Created: time.Unix(int64(i)*10*3600, 0), Objects: 1}, Attempt: string(change)}
			if change == '-' {
				next.Objects = 0
			}
			next.Since = firstTry(next, backups)
			backups = append(backups, next)
			kept = retained(backups)
			backups = slices.DeleteFunc(backups, func(b index) bool { return !slices.Contains(kept, b.Name) })
		}
		assert.Equal(t, row.kept, strings.Join(kept, ""), row.reason)
	}
}
