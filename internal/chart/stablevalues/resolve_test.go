package stablevalues_test

import (
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

const secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n"

// jobOf renders one template, and counts the passes.
func jobOf(text string, passes *int) stablevalues.Job {
	return stablevalues.Job{
		Namespace: "apps",
		Now:       time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		Chart: func(pass *stablevalues.Pass) (map[string]string, error) {
			*passes++
			parsed, err := template.New("").Funcs(sprig.TxtFuncMap()).Funcs(pass.Funcs()).Parse(`{{skegEnter "file"}}` + text)
			if err != nil {
				return nil, err
			}
			var out strings.Builder
			err = parsed.Execute(&out, nil)
			return map[string]string{"file": out.String()}, err
		},
	}
}

func TestPasses(t *testing.T) {
	for _, tc := range []struct {
		reason, text     string
		install, upgrade int
	}{
		{"no generator", secretHead + `  a: {{ dict "a" 1 "b" 2 | keys | join ":" | sha256sum }}`, 1, 1},
		{"the probes serve as result and alternate", secretHead + "  a: {{ randAlpha 12 }}", 2, 3},
		{"a test pod's name", "kind: Pod\nmetadata: {name: test-{{ randAlphaNum 5 | lower }}}", 2, 2},
		{"an unused certificate", secretHead + `  a: b{{ $_ := genCA "ca" 1 }}`, 2, 2},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			passes := 0
			job := jobOf(tc.text, &passes)
			result, err := stablevalues.Resolve(job)
			require.NoError(t, err)
			assert.Equal(t, tc.install, passes)

			passes = 0
			job.Held, job.Previous = result.Held, &stablevalues.Revision{Manifest: result.Files["file"], Chart: job.Chart, SameChart: true}
			_, err = stablevalues.Resolve(job)
			require.NoError(t, err)
			assert.Equal(t, tc.upgrade, passes)
		})
	}
}

func TestOnlyKeysInTheOutputAreGenerated(t *testing.T) {
	job := jobOf(secretHead+`  a: {{ (genCA "used" 1).Key | quote }}{{ $_ := genCA "unused" 1 }}{{ $_ := genPrivateKey "rsa" }}`, new(int))
	realKeys := map[string]bool{}
	chart := job.Chart
	job.Chart = func(pass *stablevalues.Pass) (map[string]string, error) {
		files, err := chart(pass)
		if len(files["file"]) > 1500 {
			realKeys[files["file"]] = true
		}
		return files, err
	}

	result, err := stablevalues.Resolve(job)

	require.NoError(t, err)
	assert.Equal(t, map[string]bool{result.Files["file"]: true}, realKeys, "the probes and the alternate have stand-ins")
	assert.Len(t, result.Secrets, 2, "one certificate and its key")
}

func TestValuesBeyondTheTraceBudgetAreHeldByCall(t *testing.T) {
	job := jobOf(secretHead+"{{ range until 80 }}  key{{ . }}: x{{ randAlpha 12 | sha1sum }}\n{{ end }}", new(int))
	first, err := stablevalues.Resolve(job)
	require.NoError(t, err)

	job.Held = first.Held
	second, err := stablevalues.Resolve(job)

	require.NoError(t, err)
	assert.Equal(t, first.Files, second.Files)
	assert.Nil(t, second.Alternate)
}

func TestOddOutputIsSurvived(t *testing.T) {
	for reason, text := range map[string]string{
		"no YAML":        "{{ randAlpha 12 }}: [",
		"a scalar":       "{{ randAlpha 12 }}",
		"a list of them": "kind: List\nitems: [1, {kind: Secret, metadata: {name: s}, stringData: {a: {{ randAlpha 12 }} }}]",
		"a random key":   secretHead + "  {{ randAlpha 12 }}: a",
		"aliases":        "kind: A\na: &a [{{ randAlpha 12 }}, *a, *a, *a, *a]\nb: {<<: &m {c: *a}}",
	} {
		t.Run(reason, func(t *testing.T) {
			job := jobOf(text, new(int))
			first, err := stablevalues.Resolve(job)
			require.NoError(t, err)
			job.Held = first.Held
			second, err := stablevalues.Resolve(job)
			require.NoError(t, err)
			if strings.Contains(text, "kind") {
				assert.Equal(t, first.Files, second.Files)
			}
		})
	}
}
