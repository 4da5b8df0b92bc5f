package manifest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func TestSplittingAndSortingAgreeWithHelm(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	// The first choice is the usual one.
	pick := func(choices ...string) string { return choices[max(0, random.IntN(2*len(choices))-len(choices))] }
	document := func() string {
		return pick("", "# note\n", "\n  \n", "  ---\n") + pick("apiVersion: v1\n", "", "apiVersion: 1\n") +
			pick("kind: Service\n", "kind: Secret\n", "kind: Widget\n", "kind: Gadget\n", "Kind: Secret\n", "kind: Pod\nKIND: Role\n", "kind: 7\n", "kind: é\n") +
			"metadata:\n" + pick("  name: a\n", "  name: 1\n", "  name: <b>\n", "  name: a\n  Name: c\n", "") +
			pick("  annotations:\n    helm.sh/hook: "+pick("test", `"pre-install, post-upgrade"`, "unknown", "", `"\ttest"`)+"\n"+
				pick("", "    helm.sh/hook-weight: 5\n", "    helm.sh/hook-weight: '-1'\n", "    helm.sh/hook-delete-policy: hook-failed\n", "    other: [1]\n"),
				"", "", "", "  annotations:\n", "  annotations: {a: b}\n", "  annotations: text\n", "  Annotations: {helm.sh/hook: test}\n") +
			pick("", "data: |\n  text\n\n", "data: text", "\r\n")
	}
	agreed, assembler := 0, &Assembler{}
	for range 1500 {
		files := map[string]string{"templates/_helpers.tpl": "[", "templates/empty.yaml": " \n"}
		for i := range 2 {
			text := pick("", "---\n", " ---", "--- # only a comment\n---\n") + document()
			if random.IntN(2) == 0 {
				text += pick("\n---\n", "\n--- \t", "\n---", "\n---\n---\n", "\n------\n") + document()
			}
			files[fmt.Sprint("templates/", i)] = text
			split := releaseutil.SplitManifests(text)
			ours := slices.Collect(yamltext.Bodies(text))
			require.Len(t, ours, len(split), "%q", text)
			for n, document := range ours {
				require.Equal(t, split[fmt.Sprint("manifest-", n)], document)
			}
		}
		hooks, sorted, wantErr := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
		got, _, err := assembler.Assemble(files)
		if wantErr != nil {
			require.ErrorContains(t, err, wantErr.Error(), "%q", files)
			continue
		}
		require.NoError(t, err, "%q", files)
		var want strings.Builder
		for _, document := range sorted {
			want.WriteString(Document(document.Name, document.Content))
		}
		require.Equal(t, Text{Manifest: want.String(), Hooks: hooks}, got, "%q", files)
		agreed++
	}
	require.Greater(t, agreed, 500)
}
