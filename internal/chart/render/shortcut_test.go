package render_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/render"
)

// Later passes leave out files that cannot differ. These can, or are needed, although they name no generator.
func TestLaterPassesMissNoFile(t *testing.T) {
	const draw = `{{ randAlphaNum 12 }}`
	for reason, row := range map[string]struct{ first, second, helpers string }{
		"through the values": {first: `{{ $_ := set .Values "shared" (randAlphaNum 12) }}` + draw, second: `{{ .Values.shared }}`},
		"through a helper":   {first: draw, second: `{{ include "draw" . }}`, helpers: `{{ define "draw" }}` + draw + `{{ end }}`},
		"through a file":     {first: draw, second: `{{ include (print $.Template.BasePath "/z.yaml") . | b64enc }}`},
		"a steady file that is included": {
			first: draw + `{{ include (print $.Template.BasePath "/steady.yaml") . | sha1sum }}`, second: draw,
		},
		"a definition in a steady file": {first: draw + `{{ include "word" . }}`, second: draw},
	} {
		in := inputOf(t, chartOf(
			"templates/z.yaml", secretOf("z", "key: x"+row.first), "templates/a.yaml", secretOf("a", "key: x"+row.second),
			"templates/steady.yaml", secretOf("steady", "key: same"), "templates/_helpers.tpl", row.helpers,
			"templates/word.yaml", `{{ define "word" }}word{{ end }}`,
		), "{}")
		first, err := render.Render(t.Context(), in, nil)
		require.NoError(t, err, reason)
		assert.NotEqual(t, first.Files["demo/templates/a.yaml"], first.Alternate["demo/templates/a.yaml"], reason)
		assert.Contains(t, first.Files["demo/templates/steady.yaml"], "key: same", reason)

		in.Held = first.Held
		second, err := render.Render(t.Context(), in, nil)
		require.NoError(t, err, reason)
		assert.Equal(t, first.Files, second.Files, reason)
	}
}
