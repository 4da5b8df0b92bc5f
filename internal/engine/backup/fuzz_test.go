package backup

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzDecode takes a backup without its trailer and compression, through which a fuzzer would not get.
func FuzzDecode(f *testing.F) {
	lines := strings.SplitAfter(sample(f), "\n")
	f.Add(lines[0]+lines[1]+lines[2], uint16(0))
	f.Add(lines[0]+lines[1], uint16(90))
	f.Add(lines[0]+lines[1]+lines[2]+strings.Replace(lines[2], `"Running"`, `[1.0, 9007199254740993, 1e400, "\ud800", null]`, 1), uint16(300))
	zipper := gzip.NewWriter(nil)
	f.Fuzz(func(t *testing.T, body string, at uint16) {
		var file bytes.Buffer
		zipper.Reset(&file)
		_, err := fmt.Fprintf(zipper, "%s{\"objects\":%d,\"sha256\":\"%x\"}\n", body, strings.Count(body, "\n")-2, sha256.Sum256([]byte(body)))
		require.NoError(t, err)
		require.NoError(t, zipper.Close())
		read, err := decode(bytes.NewReader(file.Bytes()))
		if err != nil {
			require.NotContains(t, err.Error(), "Running", "an error quotes no object")
			return
		}
		require.Len(t, read.Objects, read.Info.Objects)

		written := rewritten(t, read)
		again, err := decode(bytes.NewReader(written))
		require.NoError(t, err)
		require.Len(t, again.Objects, len(read.Objects))
		require.Equal(t, unzipped(t, written), unzipped(t, rewritten(t, again)), "a backup of what was read holds the same")

		position := int(at) % len(written)
		_, err = decode(bytes.NewReader(written[:position]))
		require.Error(t, err, "a cut is noticed")
		written[position] ^= 1 << (at >> 13)
		if flipped, err := decode(bytes.NewReader(written)); err == nil {
			require.Equal(t, again, flipped, "a flipped bit passes only if it means nothing")
		}
	})
}

func rewritten(t *testing.T, b *Backup) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := encode(&file, b.Info, b.Definition, func(visit visitor) error {
		for _, object := range b.Objects {
			require.NoError(t, visit(object))
		}
		return nil
	})
	require.NoError(t, err)
	return file.Bytes()
}

func unzipped(t *testing.T, file []byte) string {
	t.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(file))
	require.NoError(t, err)
	text, err := io.ReadAll(reader)
	require.NoError(t, err)
	return string(text)
}
