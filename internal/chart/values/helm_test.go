package values_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// generator writes YAML with few keys, so that the layers collide often.
type generator struct {
	*rand.Rand

	// word is the text that only this layer has.
	word string
}

func (g generator) value(depth int) string {
	scalars := []string{"null", "null", "~", "1", "1000000", "9007199254740993", "1.10", "0x1F", "010", "1e3", "no", "true", `"on"`, `"007"`, `""`, "{}", "[]", "2024-01-02"}
	switch n := g.IntN(10); {
	case n < 4 && depth > 0:
		return g.mapping(depth - 1)
	case n == 4 && depth > 0:
		return "[" + g.value(depth-1) + ", " + g.value(0) + "]"
	case n < 7:
		return g.word
	}
	return scalars[g.IntN(len(scalars))]
}

func (g generator) mapping(depth int) string {
	var entries []string
	for range 1 + g.IntN(4) {
		entries = append(entries, []string{"a", "b", "c", "y", "a.b"}[g.IntN(5)]+": "+g.value(depth))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

// cases is how many independent trees one run of helm compares.
const cases = 12

func (g generator) trees() string {
	var entries []string
	for i := range cases {
		if g.IntN(5) > 0 {
			entries = append(entries, fmt.Sprintf("k%d: %s", i, g.value(3)))
		}
	}
	return strings.Join(append(entries, "global: "+g.mapping(2)), ", ")
}

func (g generator) document() string { return "{" + g.trees() + ", sub: {" + g.trees() + "}}\n" }

// typed prints values with their Go types, as the template below does.
const typed = `kind: Values
printed: {{ printf "%#v" .Values.AsMap | b64enc }}
`

func TestMergeMatchesHelmTemplate(t *testing.T) {
	helm := testenv.Helm(t)
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 7))
			open, secret := generator{random, "open"}, generator{random, "MARKER"}
			files := []string{secret.document(), open.document() + "---\n" + open.document(), secret.document(), open.document()}
			s := scene{
				global: files[0], configMap: document(files[1]), secret: document(files[2]),
				spec: "valuesFrom: [{configMapKeyRef: {name: c}}, {secretKeyRef: {name: s}}]\nvalues: " + files[3],
				chart: map[string]string{
					"Chart.yaml": chartFile("top") + "dependencies: [{name: sub, version: 1.0.0}]", "values.yaml": open.document(), "templates/a.yaml": typed,
					"charts/sub/Chart.yaml": chartFile("sub"), "charts/sub/values.yaml": "{" + open.trees() + "}",
				},
			}
			merged := s.merge(t)
			effective, err := merged.Effective("", true)
			require.NoError(t, err)
			want := helmValues(t, helm, s, files)
			require.Equal(t, want, fmt.Sprintf("%#v", effective))

			// Whatever the layers do to each other, no view shows a secret unasked.
			hidden, err := merged.Effective("", false)
			require.NoError(t, err)
			explanations, err := merged.Explain("", false)
			require.NoError(t, err)
			next := scene{spec: "values: " + open.document()}.merge(t)
			shown := fmt.Sprint(hidden, explanations, merged.Changes(next.Values, nil), next.Changes(merged.Values, merged.SecretPaths), merged.Findings)
			assert.Contains(t, want, "MARKER")
			assert.NotContains(t, shown, "MARKER")
			for _, e := range explanations {
				assert.NotZero(t, e.Source, e.Path)
				assert.NotEqual(t, "chart:Chart.yaml", e.Source, "no layer explains %s", e.Path)
			}
		})
	}
}

func helmValues(t *testing.T, helm string, s scene, valuesFiles []string) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name, text string) string {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o750))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
		return name
	}
	for name, text := range s.chartFiles() {
		write("chart/"+name, text)
	}
	args := []string{"template", filepath.Join(dir, "chart")}
	for i, text := range valuesFiles {
		args = append(args, "-f", write(fmt.Sprint(i, ".yaml"), text))
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), helm, args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + dir}, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	var printed []byte
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, "%q", parse(t, string(out))["printed"]), &printed))
	return string(printed)
}
