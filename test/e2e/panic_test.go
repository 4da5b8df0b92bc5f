package e2e

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/release"
)

// The operator outlives a panic in a pass. No input causes one, so this test calls the engine.
func TestAPanicGivesUpTheLock(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	charts, err := source.New(source.Options{CacheDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	releases, err := engine.New(h.box.Config(), engine.Options{Charts: charts})
	require.NoError(t, err)
	declared := h.libraryRelease("slow", "1.0.0", deploymentYAML("slow", sandbox.Hang))
	inputs, err := releases.Resolve(t.Context(), input.Release{Object: declared, Dir: h.dir}, 0)
	require.NoError(t, err)
	planned, err := releases.Plan(t.Context(), inputs, engine.PlanOptions{})
	require.NoError(t, err)

	require.PanicsWithValue(t, "a bug", func() {
		assert.NoError(t, releases.Apply(t.Context(), planned, engine.Progress{Waiting: func(execute.Waiting) { panic("a bug") }}))
	})
	h.releasePods(sandbox.Succeed)
	require.NoError(t, planAndApply(t.Context(), h.libraryClient(h.box.Config(), release.Options{}), declared))
}
