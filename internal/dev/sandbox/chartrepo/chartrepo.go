// Package chartrepo serves an HTTP chart repository on loopback, from memory, for tests and the demo.
package chartrepo

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"sigs.k8s.io/yaml"
)

// Index is the name of the repository's index file.
const Index = "index.yaml"

// Repository is a running chart repository.
type Repository struct {
	// URL is what spec.chart.repository takes.
	URL string

	server   *httptest.Server
	mutex    sync.Mutex
	entries  map[string][]entry
	files    map[string][]byte
	requests map[string]int
	status   int
}

type entry struct {
	*chart.Metadata

	URLs   []string `json:"urls"`
	Digest string   `json:"digest"`
}

// Start serves an empty repository until Close.
func Start() *Repository {
	r := &Repository{
		entries:  map[string][]entry{},
		files:    map[string][]byte{Index: []byte("apiVersion: v1\nentries: {}\n")},
		requests: map[string]int{},
	}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.URL = r.server.URL
	return r
}

// Close stops the server.
func (r *Repository) Close() {
	r.server.Close()
}

// Add publishes a chart folder or .tgz as NAME-VERSION.tgz, in place of any chart of that name and version.
func (r *Repository) Add(path string) error {
	loaded, err := loader.Load(path)
	if err != nil {
		return fmt.Errorf("load chart %s: %w", path, err)
	}
	archive, err := archiveOf(path, loaded)
	if err != nil {
		return fmt.Errorf("package chart %s: %w", path, err)
	}
	name := loaded.Name()
	version := loaded.Metadata.Version
	file := name + "-" + version + ".tgz"

	r.mutex.Lock()
	defer r.mutex.Unlock()
	others := slices.DeleteFunc(r.entries[name], func(e entry) bool { return e.Version == version })
	r.entries[name] = slices.Insert(others, 0, entry{
		Metadata: loaded.Metadata, URLs: []string{file}, Digest: fmt.Sprintf("%x", sha256.Sum256(archive)),
	})
	r.files[file] = archive
	r.files[Index], err = yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": r.entries})
	return err
}

func archiveOf(path string, loaded *chart.Chart) ([]byte, error) {
	if filepath.Ext(path) == ".tgz" {
		return os.ReadFile(path)
	}
	dir, err := os.MkdirTemp("", "skeg-chart-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	packaged, err := chartutil.Save(loaded, dir)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(packaged)
}

// Requests counts the requests so far for a file, such as Index or web-1.0.0.tgz.
func (r *Repository) Requests(file string) int {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.requests[file]
}

// FailWith answers every request with an HTTP status. Zero ends the outage.
func (r *Repository) FailWith(status int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.status = status
}

func (r *Repository) serve(w http.ResponseWriter, request *http.Request) {
	file := strings.TrimPrefix(request.URL.Path, "/")
	r.mutex.Lock()
	r.requests[file]++
	content := r.files[file]
	status := r.status
	r.mutex.Unlock()

	switch {
	case status != 0:
		http.Error(w, http.StatusText(status), status)
	case content == nil:
		http.NotFound(w, request)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, request, file, time.Time{}, bytes.NewReader(content))
	}
}
