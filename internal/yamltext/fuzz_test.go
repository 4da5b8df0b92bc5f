package yamltext_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/strvals"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/yamltext"
)

func FuzzParsePath(f *testing.F) {
	for _, seed := range []string{"a", "auth.users[0].password", `annotations.example\.com/x`, "a[1][2].b", `a."".b`, `a\[0\]`, `é\\.x`, "a[007]", "a[", "a..b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := yamltext.ParsePath(text)
		if err != nil {
			return
		}
		again, err := yamltext.ParsePath(path.String())
		require.NoError(t, err)
		require.Equal(t, path, again, "a path reads back from its own spelling")

		// Helm has no empty key, gives = and , other meanings, replaces bytes that are not UTF-8, and fills a list up to the index.
		if text == "" || strings.ContainsAny(text, `=,"`) || strings.ToValidUTF8(text, "") != text {
			return
		}
		for _, step := range path {
			if step.Index > 100 {
				return
			}
		}
		if set, err := strvals.ParseString(text + "=here"); err == nil {
			found, _ := path.Lookup(set)
			require.Equal(t, "here", found, "a path leads where `helm --set-string` writes: %v", set)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"a: 1\nb: [x, 010, 1e3, ~, no, 2024-01-02]\nc: {d: 'e', \"f\": \"\\u00e9\"}\n",
		"base: &b {x: 1, y: [2]}\nuse:\n  <<: [*b, {z: 3}]\n  x: 4\n",
		"text: |+\n  one\n\nfolded: >-\n  two\n  three\n? key\n: !!binary aGk=\n1.50: !!str 1\ntrue: !!float 1\n",
		"---\n- a\n- - b\n...\n---\nc: d # e\r\n",
		`{"a": "\/\ud83d\ude00", "b": [1.0, null]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, err := yamltext.NewBudget(1 << 20).Parse(data)
		if err != nil {
			require.ErrorAs(t, err, new(*yamltext.Error))
			return
		}
		text, err := yamltext.Text(data)
		require.NoError(t, err)
		var want any
		// Helm's parser reads only the first document, and Parse leaves out an empty one.
		if yaml.Unmarshal([]byte(text), &want) != nil || want == nil {
			return
		}
		require.NotEmpty(t, docs)
		require.Equal(t, want, docs[0].Value, "a document means what it means to Helm")
	})
}
