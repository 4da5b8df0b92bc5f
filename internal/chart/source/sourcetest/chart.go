// Package sourcetest runs chart sources on loopback for tests: a chart repository, an OCI registry,
// and git over smart HTTP, SSH and git://. It runs the helm and git programs, and touches only
// the test's temporary folders.
package sourcetest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// Files maps slash-separated names to contents.
type Files map[string]string

// Chart returns a small chart with one ConfigMap. Each dependency is a YAML mapping on one line.
func Chart(name, version string, dependencies ...string) Files {
	metadata := fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\nappVersion: \"7\"\n", name, version)
	if len(dependencies) > 0 {
		metadata += "dependencies:\n"
	}
	for _, d := range dependencies {
		metadata += "- " + d + "\n"
	}
	return Files{
		"Chart.yaml":  metadata,
		"values.yaml": "greeting: hello\n",
		"templates/configmap.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-{{ .Chart.Name }}\n" +
			"data:\n  greeting: {{ .Values.greeting | quote }}\n  version: {{ .Chart.Version | quote }}\n",
	}
}

// With returns the files with others added or replaced.
func (f Files) With(others ...Files) Files {
	all := maps.Clone(f)
	for _, other := range others {
		maps.Copy(all, other)
	}
	return all
}

// Under returns the files moved into a folder.
func (f Files) Under(dir string) Files {
	moved := Files{}
	for name, data := range f {
		moved[path.Join(dir, name)] = data
	}
	return moved
}

// Write writes the files below dir, and returns dir.
func (f Files) Write(t testing.TB, dir string) string {
	t.Helper()
	for name, data := range f {
		name = filepath.Join(dir, filepath.FromSlash(name))
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o750))
		require.NoError(t, os.WriteFile(name, []byte(data), 0o600))
	}
	return dir
}

// Archive packs the files as they are, without the checks of `helm package`.
func (f Files) Archive(t testing.TB) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(f[name]))}))
		_, err := w.Write([]byte(f[name]))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	require.NoError(t, zipped.Close())
	return packed.Bytes()
}

// Package runs `helm package` with the flags, and returns the archive's path.
func (f Files) Package(t testing.TB, flags ...string) string {
	t.Helper()
	out := t.TempDir()
	Helm(t, t.TempDir(), append([]string{"package", f.Write(t, t.TempDir()), "--destination", out}, flags...)...)
	archives, err := filepath.Glob(filepath.Join(out, "*.tgz"))
	require.NoError(t, err)
	require.Len(t, archives, 1)
	return archives[0]
}

// Helm runs the helm CLI with its configuration and cache in home, and returns what it printed.
func Helm(t testing.TB, home string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Helm(t), args...)
	cmd.Env = []string{"HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_CACHE_HOME=" + home, "HELM_DATA_HOME=" + home}
	return run(t, cmd)
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, out)
	return string(bytes.TrimSpace(out))
}
