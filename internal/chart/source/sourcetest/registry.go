package sourcetest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/require"
)

const tagsPerPage = 2

// RegistryOptions say what a registry demands and offers.
type RegistryOptions struct {
	Options
	// Tokens makes clients trade their login for a token, instead of sending it each time.
	Tokens bool
	// Referrers serves the referrers API. Without it, clients use the fallback tag.
	Referrers bool
}

// Registry is go-containerregistry's registry, with logins and with tag lists in pages of two.
type Registry struct {
	*Server
	// Repository is the value for chart.repository.
	Repository string

	t       testing.TB
	options RegistryOptions
	store   http.Handler
	token   atomic.Pointer[string]
}

// NewRegistry starts an empty registry. Without TLS, it needs chart.plainHTTP.
func NewRegistry(t testing.TB, options RegistryOptions) *Registry {
	t.Helper()
	r := &Registry{t: t, options: options}
	r.store = registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(options.Referrers))
	r.ExpireTokens()
	server := options.Options
	if options.Tokens {
		server.Username = ""
		server.Password = ""
	}
	r.Server = NewServer(t, server, http.HandlerFunc(r.serve))
	if options.Username != "" {
		r.credentials["username"] = []byte(options.Username)
		r.credentials["password"] = []byte(options.Password)
	}
	r.Repository = "oci://" + r.Host() + "/charts"
	return r
}

// ExpireTokens ends every token that was handed out.
func (r *Registry) ExpireTokens() {
	token := rand.Text()
	r.token.Store(&token)
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	token := *r.token.Load()
	switch {
	case request.URL.Path == "/token" && r.options.admits(request):
		_, _ = fmt.Fprintf(w, `{"token": %q}`, token)
	case r.options.Tokens && request.Header.Get("Authorization") != "Bearer "+token:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token",service="test"`, r.URL))
		w.WriteHeader(http.StatusUnauthorized)
	case strings.HasSuffix(request.URL.Path, "/tags/list"):
		r.serveTags(w, request)
	default:
		r.store.ServeHTTP(w, request)
	}
}

// serveTags adds the Link header, which the implementation leaves out.
func (r *Registry) serveTags(w http.ResponseWriter, request *http.Request) {
	all := r.Direct(http.MethodGet, request.URL.Path, "", nil)
	var list struct {
		Tags []string `json:"tags"`
	}
	if all.Code != http.StatusOK || json.Unmarshal(all.Body.Bytes(), &list) != nil {
		r.store.ServeHTTP(w, request)
		return
	}
	list.Tags = slices.DeleteFunc(list.Tags, func(tag string) bool { return tag <= request.URL.Query().Get("last") })
	if len(list.Tags) > tagsPerPage {
		list.Tags = list.Tags[:tagsPerPage]
		w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s>; rel="next"`, request.URL.Path, list.Tags[tagsPerPage-1]))
	}
	_ = json.NewEncoder(w).Encode(list)
}

// Direct makes a request of the registry's store, with no login and no record.
func (r *Registry) Direct(method, path, contentType string, body io.Reader) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(r.t.Context(), method, path, body)
	request.Header.Set("Content-Type", contentType)
	response := httptest.NewRecorder()
	r.store.ServeHTTP(response, request)
	return response
}

// Tag gives a chart's manifest, named by tag or digest, another tag.
func (r *Registry) Tag(chart, reference, tag string) {
	r.t.Helper()
	manifests := "/v2/charts/" + chart + "/manifests/"
	manifest := r.Direct(http.MethodGet, manifests+reference, "", nil)
	require.Equal(r.t, http.StatusOK, manifest.Code)
	require.Equal(r.t, http.StatusCreated, r.Direct(http.MethodPut, manifests+tag, manifest.Header().Get("Content-Type"), manifest.Body).Code)
}

// DockerConfig is a Docker configuration with the registry's login.
func (r *Registry) DockerConfig() []byte {
	login := base64.StdEncoding.EncodeToString([]byte(r.options.Username + ":" + r.options.Password))
	return fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, r.Host(), login)
}

// Push runs `helm push` on a chart, and returns the manifest's digest.
func (r *Registry) Push(chart Files) string {
	r.t.Helper()
	return r.PushArchive(filepath.Join(Files{"chart.tgz": string(chart.Archive(r.t))}.Write(r.t, r.t.TempDir()), "chart.tgz"))
}

// PushArchive is Push for an archive, and the provenance file beside it.
func (r *Registry) PushArchive(archive string) string {
	r.t.Helper()
	home := r.t.TempDir()
	args := []string{"push", archive, r.Repository}
	for key, flag := range map[string]string{"ca.crt": "--ca-file", "tls.crt": "--cert-file", "tls.key": "--key-file"} {
		if data, ok := r.credentials[key]; ok {
			args = append(args, flag, filepath.Join(Files{key: string(data)}.Write(r.t, home), key))
		}
	}
	if strings.HasPrefix(r.URL, "http://") {
		args = append(args, "--plain-http")
	}
	// Always a configuration, or helm would ask the system's keychain.
	Files{"registry/config.json": string(r.DockerConfig())}.Write(r.t, home)
	digest := regexp.MustCompile(`sha256:[0-9a-f]{64}`).FindString(Helm(r.t, home, args...))
	require.NotEmpty(r.t, digest)
	return digest
}
