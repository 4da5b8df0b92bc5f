package yamltext_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{
		"", " \n", "a: 1", "---\na: 1\n---\n---\nb: 2\n", "\n  ---\na: 1\n  ---\n", "a: 1\r\n--- \t# c\r\n---kind: Pod\n------\n", "\n---\n  ---x",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var joined strings.Builder
		for part := range yamltext.Split(text) {
			require.Equal(t, joined.Len(), part.Offset)
			joined.WriteString(part.Lead + part.Body)
		}
		require.Equal(t, text, joined.String(), "the parts add up to the text")

		want := releaseutil.SplitManifests(text)
		got := slices.Collect(yamltext.Bodies(text))
		require.Len(t, got, len(want))
		for i, body := range got {
			require.Equal(t, want[fmt.Sprint("manifest-", i)], body, "Helm sees the same document")
		}
	})
}
