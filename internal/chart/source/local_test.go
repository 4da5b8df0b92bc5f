package source

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	v1 "github.com/skeg-dev/skeg/api/v1"
	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// visible is all that Helm's engine can see of a chart.
func visible(c *chart.Chart) map[string]any {
	all := map[string]any{"metadata": c.Metadata, "values": c.Values, "schema": string(c.Schema)}
	for _, files := range [][]*common.File{c.Templates, c.Files} {
		for _, file := range files {
			all["file "+file.Name] = string(file.Data)
		}
	}
	for _, sub := range c.Dependencies() {
		all["chart "+sub.Name()+sub.Metadata.Version] = visible(sub)
	}
	return all
}

func requireLoadsAsHelm(t *testing.T, name string) {
	t.Helper()
	want, err := loader.Load(name)
	require.NoError(t, err)
	f := newFixture(t, Options{CacheDir: filepath.Join(t.TempDir(), "unused")})
	require.Equal(t, visible(want), visible(loaded(t, f.get(fromDir(".", name)))))
	assert.NoDirExists(t, f.options.CacheDir)
}

func awkwardChart(t *testing.T) st.Files {
	t.Helper()
	inner := st.Chart("packed", "2.0.0").With(st.Files{"charts/deep-1.0.0.tgz": string(st.Chart("deep", "1.0.0").Archive(t))})
	return st.Chart("web", "1.0.0", "{name: packed, version: 2.x, repository: 'https://charts.invalid'}").With(
		st.Chart("plain", "3.0.0").Under("charts/plain"),
		st.Files{
			".helmignore":             "\ufeff*.bak\n/top.txt\nsecret/\n# comment\n",
			"values.yaml":             "\ufeffgreeting: marked\n",
			"top.txt":                 "ignored",
			"files/top.txt":           "kept",
			"files/old.bak":           "ignored",
			"files/secret/key":        "ignored",
			"files/empty":             "",
			"templates/.hidden":       "ignored",
			"templates/_helpers.tpl":  "kept",
			"charts/_off/Chart.yaml":  "not even YAML: [",
			"charts/.gitkeep":         "",
			"charts/packed-2.0.0.tgz": string(inner.Archive(t)),
		})
}

func TestFolderLoadsAsInHelm(t *testing.T) {
	root := awkwardChart(t).Under("web").With(st.Files{"common/a.txt": "linked", ".git/HEAD": ""}).Write(t, t.TempDir())
	require.NoError(t, os.Symlink("../../common", filepath.Join(root, "web/files/folder")))
	require.NoError(t, os.Symlink(filepath.Join(root, "common/a.txt"), filepath.Join(root, "web/absolute.txt")))
	requireLoadsAsHelm(t, filepath.Join(root, "web"))
}

func TestPublicChartsLoadAsInHelm(t *testing.T) {
	archives, err := filepath.Glob(filepath.Join(testenv.Shared(t, "charts"), "*.tgz"))
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, name := range archives {
		t.Run(filepath.Base(name), func(t *testing.T) { requireLoadsAsHelm(t, name) })
	}
}

func TestContentDigestIgnoresPackagingAndSource(t *testing.T) {
	older := st.Chart("old", "1.0.0").With(st.Chart("db", "1.0.0").Under("charts/db"), st.Files{
		"Chart.yaml":        "# no apiVersion\nversion: 1.0.0\nname: old\n",
		"requirements.yaml": "dependencies: [{name: db, version: 1.x}]\n",
	})
	for _, files := range []st.Files{awkwardChart(t), older} {
		f, dir := newFixture(t, Options{}), files.Write(t, t.TempDir())
		folder := f.get(fromDir(dir, "."))
		assert.Equal(t, folder.ContentDigest, folder.Digest)

		archive := files.Package(t)
		repo := st.NewRepository(t, st.Options{})
		repo.Publish(archive)
		local, served := f.get(fromDir(dir, archive)), f.get(fromRepo(repo.URL, folder.Name, ""))
		assert.Equal(t, folder.ContentDigest, local.ContentDigest)
		assert.Equal(t, folder.ContentDigest, served.ContentDigest)
		assert.Equal(t, local.Digest, served.Digest)

		st.Files{"templates/new.yaml": ""}.Write(t, dir)
		_ = f.fails(fromDir(dir, ".").pinned(folder.Digest), "chart.digest pins")
	}
}

func TestLocalMistakes(t *testing.T) {
	root := st.Chart("web", "1.0.0").Under("checkout/web").With(st.Files{
		"checkout/.git/HEAD": "", "checkout/bad/Chart.yaml": "name: a\nversion: [\n", "outside.txt": "private",
	}).Write(t, t.TempDir())
	f, base := newFixture(t, Options{}), filepath.Join(root, "checkout")
	_ = f.fails(fromDir(base, "wbe"), "wbe does not exist")
	_ = f.fails(fromDir(base, "."), "no Chart.yaml")
	_ = f.fails(fromDir(base, "bad"), "Chart.yaml", "line 2")
	_ = f.fails(fromDir(base, "web/values.yaml"), "not a gzip file")
	for _, target := range []string{"../../outside.txt", filepath.Join(root, "outside.txt")} {
		link := filepath.Join(base, "web/link")
		require.NoError(t, os.Symlink(target, link))
		_ = f.fails(fromDir(base, "web"), "link leaves the checkout")
		require.NoError(t, os.Remove(link))
	}
}

func TestInvalidSpecs(t *testing.T) {
	const nowhere = "https://127.0.0.1:1"
	f := newFixture(t, Options{})
	for want, c := range map[string]v1.Chart{
		"names no source":           {},
		"only the CLI reads":        {Path: "./web"},
		"keep one source":           {Repository: nowhere, Name: "a", Git: nowhere},
		"chart.name is missing":     {Repository: nowhere},
		"only with chart.repo":      {Git: nowhere, Version: "1.0.0"},
		"only with chart.git":       {Repository: nowhere, Name: "a", Ref: "main"},
		"neither a version nor":     {Repository: nowhere, Name: "a", Version: "latest"},
		"64 hex digits":             {Repository: nowhere, Name: "a", Digest: "abc"},
		"not a repository's URL":    {Repository: "file:///charts", Name: "a"},
		`"https://127.0.0.1" is no`: {Repository: "https://me:" + password + "%zz/@127.0.0.1", Name: "a"},
		"leaves the repository":     {Git: nowhere, Path: "a/../.."},
		"needs chart.repository":    {Git: nowhere, Verify: &v1.Verification{Provider: v1.VerifyProvenance}},
		"needs an oci://":           {Repository: nowhere, Name: "a", Verify: &v1.Verification{Provider: v1.VerifyCosign}},
		"use Cosign or Provenance":  {Repository: nowhere, Name: "a", Verify: &v1.Verification{}},
	} {
		assert.ErrorIs(t, f.fails(Request{Chart: c}, want), ErrInvalid, want)
	}
}
