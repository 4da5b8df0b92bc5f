package source

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/source/sourcetest"
)

func fromRegistry(r *st.Registry, name, version string) Request {
	request := fromRepo(r.Repository, name, version).with(r.Credentials())
	request.Chart.PlainHTTP = strings.HasPrefix(r.URL, "http://")
	return request
}

func TestRegistryVersions(t *testing.T) {
	registry, f := st.NewRegistry(t, st.RegistryOptions{}), newFixture(t, Options{})
	digests := map[string]string{}
	for _, v := range []string{"1.2.3+build.4", "v1.3.0", "2.0.0-rc.1"} {
		digests[v] = registry.Push(st.Chart("web", v))
	}
	for _, tag := range []string{"latest", "sha256-abc.sig", "20240101"} {
		registry.Tag("web", "2.0.0-rc.1", tag)
	}

	assert.Equal(t, digests["1.2.3+build.4"], f.get(fromRegistry(registry, "web", "1.2.3+build.4")).Digest)
	assert.Empty(t, registry.Requests("tags/list"), "an exact version needs no listing")
	for ask, want := range map[string]string{"": "v1.3.0", "1.x": "v1.3.0", "1.3.0": "v1.3.0", "~1.2": "1.2.3+build.4"} {
		c := f.get(fromRegistry(registry, "web", ask))
		assert.Equal(t, want, loaded(t, c).Metadata.Version, ask)
		assert.Equal(t, digests[want], c.Digest, ask)
	}
	assert.Len(t, registry.Requests("tags/list"), 3, "one listing, of three pages")

	_ = f.fails(fromRegistry(registry, "web", "1.9.0"), "no version matches 1.9.0; the newest are 2.0.0-rc.1, v1.3.0, 1.2.3+build.4")
	_ = f.fails(fromRegistry(registry, "wbe", "1.0.0"), "no repository charts/wbe")
	assert.ErrorIs(t, f.fails(fromRegistry(registry, "web:1.0.0", ""), "apart from the name"), ErrInvalid)
	_ = f.fails(fromRepo(registry.Repository, "web", ""), "chart.plainHTTP")
}

func TestRepushedTagAndDigests(t *testing.T) {
	registry, f := st.NewRegistry(t, st.RegistryOptions{}), newFixture(t, Options{})
	first, request := registry.Push(st.Chart("web", "1.0.0")), fromRegistry(registry, "web", "1.0.0")
	f.get(request)
	asked := len(registry.Requests(""))
	f.pass(maxAge)
	f.get(request)
	require.Len(t, registry.Requests(""), asked+1)
	assert.Equal(t, http.MethodHead, registry.Requests("")[asked].Method, "a check does not count as a pull")

	second := registry.Push(st.Chart("web", "1.0.0").With(st.Files{"values.yaml": "greeting: again\n"}))
	f.pass(maxAge)
	c := f.get(request)
	assert.Equal(t, second, c.Digest)
	assert.Equal(t, "1.0.0", c.Version)
	assert.Equal(t, "greeting: again\n", fileOf(t, c, "values.yaml"))

	assert.Equal(t, "greeting: hello\n", fileOf(t, newFixture(t, Options{}).get(request.pinned(first)), "values.yaml"))
	_ = f.fails(fromRegistry(registry, "web", "2.x").pinned(first), "pins version 1.0.0")
	_ = f.fails(request.pinned("sha256:"+strings.Repeat("0", 64)), "no manifest sha256:000")

	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/blobs/") {
			return false
		}
		blob := registry.Direct(http.MethodGet, r.URL.Path, "", nil).Body.Bytes()
		blob[4]++ // the gzip header's time, so that the archive still unpacks
		_, _ = w.Write(blob)
		return true
	})
	_ = newFixture(t, Options{}).fails(request, "the registry's data is not sha256:")
}

func TestRegistryLogins(t *testing.T) {
	for _, tokens := range []bool{false, true} {
		t.Run(fmt.Sprint("tokens=", tokens), func(t *testing.T) {
			registry := st.NewRegistry(t, st.RegistryOptions{Tokens: tokens, Options: st.Options{ClientCert: true, Username: "me", Password: password}})
			registry.Push(st.Chart("web", "1.0.0"))
			f, request := newFixture(t, Options{}), fromRegistry(registry, "web", "1.x")
			digest := f.get(request).Digest
			registry.ExpireTokens()
			f.Refresh()
			assert.NoError(t, f.get(request).Stale)

			withTLS := func(pairs ...string) Request {
				credentials := registry.Credentials("username", "password")
				maps.Copy(credentials, secret(pairs...))
				return request.with(credentials)
			}
			f.get(withTLS(".dockerconfigjson", string(registry.DockerConfig())))
			_ = f.fails(withTLS(), "access was refused", "chart.secretRef")
			_ = f.fails(withTLS().pinned(digest), "access was refused")
			_ = f.fails(withTLS("username", "me", "password", password+"x"), "access was refused")
			_ = f.fails(withTLS(".dockerconfigjson", strings.Replace(string(registry.DockerConfig()), "127.0.0.1", "other.invalid", 1)), "access was refused")
			_ = f.fails(withTLS(".dockerconfigjson", password), "is malformed")
		})
	}
}

func TestAmbientRegistryLogins(t *testing.T) {
	registry := st.NewRegistry(t, st.RegistryOptions{Tokens: true, Options: st.Options{Username: "me", Password: password}})
	registry.Push(st.Chart("web", "1.0.0"))
	request := fromRegistry(registry, "web", "1.0.0").with(nil)
	helped := fmt.Sprintf(`{"credHelpers": {%q: "skegtest"}}`, registry.Host())
	home := st.Files{
		"config.json":                helped,
		"docker-credential-skegtest": "#!/bin/sh\necho >>\"$0.runs\"\necho '{\"Username\": \"me\", \"Secret\": \"" + password + "\"}'\n",
	}.Write(t, t.TempDir())
	helper := filepath.Join(home, "docker-credential-skegtest")
	require.NoError(t, os.Chmod(helper, 0o700))
	t.Setenv("PATH", home)
	t.Setenv("DOCKER_CONFIG", home)
	t.Setenv("HELM_CONFIG_HOME", home)
	t.Setenv("HELM_REGISTRY_CONFIG", "")

	f := newFixture(t, Options{DockerConfig: true})
	f.get(request)
	registry.ExpireTokens()
	f.Refresh()
	f.get(request)
	tenant := newFixture(t, Options{CacheDir: f.options.CacheDir})
	_ = tenant.fails(request, "access was refused")
	_ = tenant.fails(request.with(secret(".dockerconfigjson", helped)), "access was refused")
	runs, err := os.ReadFile(helper + ".runs")
	require.NoError(t, err)
	assert.Len(t, runs, 2, "the helper runs again when a token expires, and never for a Secret")

	require.NoError(t, os.Remove(helper))
	_ = newFixture(t, Options{DockerConfig: true}).fails(request, "credential helper is installed")

	st.Files{"registry/config.json": string(registry.DockerConfig())}.Write(t, home)
	newFixture(t, Options{UserCredentials: true}).get(request)
}

func TestIndexThatPointsIntoARegistry(t *testing.T) {
	registry := st.NewRegistry(t, st.RegistryOptions{Options: st.Options{Username: "me", Password: password}})
	chart := st.Chart("web", "1.0.0")
	registry.Push(chart)
	repo, f := st.NewRepository(t, st.Options{}, chart), newFixture(t, Options{})
	index, err := os.ReadFile(filepath.Join(repo.Dir, "index.yaml"))
	require.NoError(t, err)
	repo.Put("index.yaml", []byte(strings.Replace(string(index), "web-1.0.0.tgz", registry.Repository+"/web:1.0.0", 1)))
	request := fromRepo(repo.URL, "web", "")
	request.Chart.PlainHTTP = true
	assert.Contains(t, string(index), f.get(request.with(secret(".dockerconfigjson", string(registry.DockerConfig())))).Digest[len("sha256:"):])
	_ = f.fails(request, "access was refused")
}
