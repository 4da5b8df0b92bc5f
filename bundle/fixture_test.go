package bundle_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/batch"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

type tree map[string]string

func (t tree) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range t {
		fsys[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o600}
	}
	return fsys
}

func (t tree) with(more tree) tree {
	all := maps.Clone(t)
	maps.Copy(all, more)
	return all
}

func (t tree) packed(tb testing.TB) string {
	tb.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipped)
	require.NoError(tb, entries.AddFS(t.fs()))
	require.NoError(tb, entries.Close())
	require.NoError(tb, zipped.Close())
	return packed.String()
}

func chartYAML(name string, more ...string) string {
	return strings.Join(slices.Concat([]string{"apiVersion: v2", "name: " + name, "version: 1.0.0"}, more), "\n") + "\n"
}

// releaseYAML takes metadata and spec as the insides of flow maps.
func releaseYAML(metadata, spec string) string {
	return "---\napiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata: {" + metadata + "}\nspec: {chart: {path: app}, " + spec + "}\n"
}

// folderOf has the chart app, whose subchart extra has the tag extras. spec starts at line 4 of bundle.yaml.
func folderOf(releases string, spec ...string) tree {
	return tree{
		"app/Chart.yaml":                       chartYAML("app", "dependencies: [{name: extra, version: 1.0.0, tags: [extras]}]"),
		"app/charts/extra/Chart.yaml":          chartYAML("extra"),
		"app/charts/extra/templates/more.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}",
		"releases.yaml":                        releases,
		"bundle.yaml":                          "apiVersion: skeg.dev/v1\nkind: Bundle\nspec:\n  " + strings.Join(append(spec, "# end"), "\n  "),
	}
}

func load(t *testing.T, folder tree) *bundle.Bundle {
	t.Helper()
	loaded, err := bundle.Load(folder.fs(), ".")
	require.NoError(t, err)
	return loaded
}

// resolve returns what the engine makes of one selected release.
func resolve(t *testing.T, from *bundle.Bundle, selection bundle.Selection, name string) *engine.Inputs {
	t.Helper()
	set, err := from.Select(selection)
	require.NoError(t, err)
	releases := batch.ReleasesOf(set)
	i := slices.IndexFunc(releases, func(declared input.Release) bool { return declared.Object.Name == name })
	require.GreaterOrEqual(t, i, 0, "%s is selected", name)
	inputs, err := engine.Offline(engine.Options{}).Resolve(t.Context(), releases[i], 0)
	require.NoError(t, err)
	return inputs
}

func valuesOf(t *testing.T, from *bundle.Bundle, selection bundle.Selection, name string) map[string]any {
	t.Helper()
	merged, err := resolve(t, from, selection, name).Layers.Merge()
	require.NoError(t, err)
	return merged.Values
}
