package sourcetest

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// Repository is a chart repository. It serves the files in Dir, with ETags.
type Repository struct {
	*Server
	Dir string

	t       testing.TB
	mu      sync.Mutex
	entries map[string]indexEntry // by file name
}

type indexEntry struct {
	APIVersion string   `json:"apiVersion"`
	Name       string   `json:"name"`
	Version    string   `json:"version"`
	Digest     string   `json:"digest"`
	URLs       []string `json:"urls"`
}

// NewRepository starts a repository with the given charts.
func NewRepository(t testing.TB, options Options, charts ...Files) *Repository {
	t.Helper()
	r := &Repository{Dir: t.TempDir(), t: t, entries: map[string]indexEntry{}}
	r.Server = NewServer(t, options, http.HandlerFunc(r.serve))
	r.Add(charts...)
	return r
}

func (r *Repository) serve(w http.ResponseWriter, request *http.Request) {
	if data, err := os.ReadFile(filepath.Join(r.Dir, filepath.Clean(request.URL.Path))); err == nil {
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
	}
	http.FileServer(http.Dir(r.Dir)).ServeHTTP(w, request)
}

// Add publishes charts, or replaces those of the same version. It runs no program.
func (r *Repository) Add(charts ...Files) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, chart := range charts {
		var entry indexEntry
		require.NoError(r.t, yaml.Unmarshal([]byte(chart["Chart.yaml"]), &entry))
		archive := chart.Archive(r.t)
		name := entry.Name + "-" + entry.Version + ".tgz"
		entry.Digest = fmt.Sprintf("%x", sha256.Sum256(archive))
		entry.URLs = []string{name}
		r.entries[name] = entry
		r.Put(name, archive)
	}
	index := struct {
		APIVersion string                  `json:"apiVersion"`
		Entries    map[string][]indexEntry `json:"entries"`
	}{"v1", map[string][]indexEntry{}}
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		entry := r.entries[name]
		index.Entries[entry.Name] = append(index.Entries[entry.Name], entry)
	}
	data, err := yaml.Marshal(index)
	require.NoError(r.t, err)
	r.Put("index.yaml", data)
}

// Publish copies in archives with their provenance files, and runs `helm repo index`.
// A later Add lists only the charts that were added.
func (r *Repository) Publish(archives ...string) {
	r.t.Helper()
	for _, archive := range archives {
		data, err := os.ReadFile(archive)
		require.NoError(r.t, err)
		r.Put(filepath.Base(archive), data)
		if provenance, err := os.ReadFile(archive + ".prov"); err == nil {
			r.Put(filepath.Base(archive)+".prov", provenance)
		}
	}
	Helm(r.t, r.t.TempDir(), "repo", "index", r.Dir)
}

// Put writes one file, so that no request sees half of it.
func (r *Repository) Put(name string, data []byte) {
	r.t.Helper()
	Files{name + ".new": string(data)}.Write(r.t, r.Dir)
	require.NoError(r.t, os.Rename(filepath.Join(r.Dir, name+".new"), filepath.Join(r.Dir, name)))
}
