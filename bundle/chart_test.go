package bundle_test

import (
	"embed"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmengine "helm.sh/helm/v4/pkg/engine"

	"github.com/skeg-dev/skeg/bundle"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

//go:embed testdata/shop
var embeddedWithoutAll embed.FS

// renderWithHelm runs Helm's own engine, with constants in place of what differs from run to run.
func renderWithHelm(t *testing.T, loaded *chart.Chart, values map[string]any) map[string]string {
	t.Helper()
	sprigKeys := sprig.TxtFuncMap()["keys"].(func(...map[string]any) []string)
	funcs := template.FuncMap{
		"now":  func() time.Time { return time.Unix(0, 0) },
		"keys": func(of ...map[string]any) []string { return slices.Sorted(slices.Values(sprigKeys(of...))) },
	}
	for name := range strings.FieldsSeq("randAlphaNum randAlpha randAscii randNumeric randBytes uuidv4 shuffle bcrypt htpasswd genPrivateKey") {
		funcs[name] = func(...any) string { return name }
	}
	for name := range strings.FieldsSeq("genCA genSelfSignedCert genSignedCert") {
		funcs[name] = func(...any) struct{ Cert, Key string } { return struct{ Cert, Key string }{name, name} }
	}
	require.NoError(t, chartutil.ProcessDependencies(loaded, values))
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common.KubeVersion{Version: "v1.34.0", Major: "1", Minor: "34"}
	top, err := util.ToRenderValuesWithSchemaValidation(loaded, values, common.ReleaseOptions{Name: "app", Namespace: "apps", Revision: 1, IsInstall: true}, capabilities, true)
	require.NoError(t, err)
	rendered, err := helmengine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(t.Context(), loaded, top)
	require.NoError(t, err)
	for _, crd := range loaded.CRDObjects() {
		rendered[crd.Filename] = string(crd.File.Data)
	}
	return rendered
}

// requireAsHelm loads a folder with Helm's loader, and the same files from memory with ours.
func requireAsHelm(t *testing.T, dir string, files tree, values map[string]any) map[string]string {
	t.Helper()
	theirs, err := loader.LoadDir(dir)
	require.NoError(t, err)
	loaded, err := bundle.LoadChart(files.fs(), ".")
	require.NoError(t, err)
	ours, err := loader.LoadFiles(bundle.FilesOf(loaded))
	require.NoError(t, err)
	want, got := renderWithHelm(t, theirs, values), renderWithHelm(t, ours, values)
	require.NotEmpty(t, want)
	require.Len(t, got, len(want))
	for name := range want {
		require.Equal(t, want[name], got[name], name)
	}
	return got
}

func TestAFolderLoadsAsInHelm(t *testing.T) {
	t.Parallel()
	const mark = "\uFEFF"
	files := tree{
		"Chart.yaml":                  mark + chartYAML("app"),
		"values.yaml":                 mark + "colour: red",
		".helmignore":                 "*.bak\nscratch/\n",
		"files/kept.txt":              mark + "kept",
		"files/old.bak":               "ignored",
		"scratch/notes.txt":           "ignored",
		"templates/.swap":             "{{ fail `hidden files are ignored` }}",
		"templates/all.yaml":          mark + `{{ .Values.colour }} {{ range $name, $_ := .Files }}{{ $name }} {{ end }}{{ .Files.Get "files/kept.txt" }}`,
		"charts/packed-1.0.0.tgz":     tree{"packed/Chart.yaml": chartYAML("packed"), "packed/templates/a.yaml": mark + "packed"}.packed(t),
		"charts/open/Chart.yaml":      chartYAML("open"),
		"charts/open/templates/a.tpl": "open",
		"charts/_off/Chart.yaml":      "not a chart",
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files.fs()))
	assert.Equal(t, map[string]string{
		"app/templates/all.yaml":             "red .helmignore files/kept.txt kept",
		"app/charts/packed/templates/a.yaml": "packed",
		"app/charts/open/templates/a.tpl":    "open",
	}, requireAsHelm(t, dir, files, nil))
}

func TestLoadingWritesNoTemporaryFile(t *testing.T) {
	sub := tree{"sub/Chart.yaml": chartYAML("sub")}.packed(t)
	files := tree{"app.tgz": tree{"app/Chart.yaml": chartYAML("app"), "app/charts/sub.tgz": sub}.packed(t)}
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	loaded, err := bundle.LoadChart(files.fs(), "app.tgz")
	require.NoError(t, err)
	unpacked, err := bundle.LoadChart(tree{"Chart.yaml": chartYAML("app"), "charts/sub/Chart.yaml": chartYAML("sub")}.fs(), ".")
	require.NoError(t, err)
	assert.Equal(t, unpacked.Digest(), loaded.Digest(), "packing does not change the digest")
}

func TestRealChartsRenderAsFromHelmsLoader(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob(filepath.Join(testenv.Shared(t, "charts"), "*.tgz"))
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			t.Parallel()
			dir, files := unpack(t, archive)
			values, err := common.ReadValuesFile(strings.TrimSuffix(archive, "tgz") + "values.yaml")
			if !os.IsNotExist(err) {
				require.NoError(t, err)
			}
			requireAsHelm(t, dir, files, values)

			maps.DeleteFunc(files, func(name, _ string) bool { return strings.ContainsAny(path.Base(name)[:1], "_.") })
			_, err = bundle.LoadChart(files.fs(), ".")
			require.ErrorIs(t, err, bundle.ErrNotFullyEmbedded)
		})
	}
}

func unpack(t *testing.T, archive string) (string, tree) {
	t.Helper()
	parent := t.TempDir()
	require.NoError(t, chartutil.ExpandFile(parent, archive))
	entries, err := os.ReadDir(parent)
	require.NoError(t, err)
	dir, files := filepath.Join(parent, entries[0].Name()), tree{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return dir, files
}

func TestEmbeddingWithoutAllIsNoticed(t *testing.T) {
	t.Parallel()
	_, err := bundle.Load(embeddedWithoutAll, "testdata/shop")
	require.ErrorIs(t, err, bundle.ErrNotFullyEmbedded)
	assert.ErrorContains(t, err, `testdata/shop/releases.yaml:1: web: load chart testdata/shop/charts/web: templates/settings.yaml calls the template "web.name"`)
	assert.ErrorContains(t, err, "//go:embed all:")

	for reason, row := range map[string]struct {
		files   tree
		noticed bool
	}{
		"the template action":      {tree{"templates/a.yaml": `{{- template "gone" . }}`}, true},
		"a call inside a pipeline": {tree{"templates/a.yaml": `{{ quote (include "gone" .) }}`}, true},
		"only a subchart lost its": {tree{"templates/_a.tpl": "", "charts/s/Chart.yaml": chartYAML("s"), "charts/s/templates/a.yaml": `{{ include "gone" . }}`}, true},
		"a chart without helpers":  {tree{"templates/a.yaml": `{{ .Release.Name }} # include "prose"`}, false},
		"helpers in a plain file":  {tree{"templates/a.yaml": `{{ include "b" . }}`, "templates/b.tpl": `{{ define "b" }}{{ end }}`}, false},
		"a call in a comment":      {tree{"templates/a.yaml": `{{/* {{ .x }} {{ include "gone" . }} */}}`}, false},
		"a file called by path":    {tree{"templates/a.yaml": `{{ include "app/templates/b.yaml" . }}`, "templates/b.yaml": ""}, false},
		"a dead branch":            {tree{"templates/a.yaml": `{{ if false }}{{ include "gone" . }}{{ end }}`, "templates/_a.tpl": ""}, false},
	} {
		files := row.files.with(tree{"Chart.yaml": chartYAML("app")})
		if _, err := bundle.LoadChart(files.fs(), "."); row.noticed {
			assert.ErrorIs(t, err, bundle.ErrNotFullyEmbedded, reason)
		} else {
			assert.NoError(t, err, reason)
		}
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, files.fs()))
		_, err := bundle.LoadChart(os.DirFS(dir), ".")
		assert.NoError(t, err, "on a disk nothing was dropped: %s", reason)
	}
}
