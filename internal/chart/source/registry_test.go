package source

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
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
			_ = f.fails(withTLS(), "access was refused", "there is no login", "chart.secretRef")
			_ = f.fails(withTLS().pinned(digest), "access was refused")
			_ = f.fails(withTLS("username", "me", "password", password+"x"), "access was refused", "a login was sent")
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

func TestVersionsThatAreNotStrictAreFoundByName(t *testing.T) {
	registry, repo, f := st.NewRegistry(t, st.RegistryOptions{}), st.NewRepository(t, st.Options{}), newFixture(t, Options{})
	for _, version := range []string{"1.2", "1.2.5", "1.3.1", "2024.01.05"} {
		chart := st.Chart("web", "1.0.0").With(st.Files{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: web\nversion: %q\n", version)})
		repo.Add(chart)
		registry.Push(chart)
	}
	for ask, want := range map[string]string{"1.2": "1.2", "1.3": "1.3.1", "2024.01.05": "2024.01.05"} {
		assert.Equal(t, want, f.get(fromRepo(repo.URL, "web", ask)).Version)
		assert.Equal(t, want, f.get(fromRegistry(registry, "web", ask)).Version)
	}
}

func TestRegistryThatSendsNoDigest(t *testing.T) {
	registry := st.NewRegistry(t, st.RegistryOptions{})
	digest := registry.Push(st.Chart("web", "1.0.0"))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		answer := registry.Direct(r.Method, r.URL.Path, "", nil)
		maps.Copy(w.Header(), answer.Header())
		w.Header().Del("Docker-Content-Digest")
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
		return true
	})
	assert.Equal(t, digest, newFixture(t, Options{}).get(fromRegistry(registry, "web", "1.0.0")).Digest)
}

func TestRegistryBehindAMaintenancePage(t *testing.T) {
	registry, f := st.NewRegistry(t, st.RegistryOptions{}), newFixture(t, Options{})
	registry.Push(st.Chart("web", "1.0.0"))
	exact, ranged := fromRegistry(registry, "web", "1.0.0"), fromRegistry(registry, "web", "1.x")
	f.get(exact)
	f.get(ranged)
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = io.WriteString(w, "<html>Back soon</html>")
		return true
	})
	f.pass(maxAge)
	assert.ErrorContains(t, f.get(exact).Stale, "not a registry's")
	assert.ErrorContains(t, f.get(ranged).Stale, "not a registry's")
}

func TestChartInAnImageIndex(t *testing.T) {
	const manifestType, indexType = "application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json"
	registry, f := st.NewRegistry(t, st.RegistryOptions{}), newFixture(t, Options{})
	put := func(tag, mediaType, text string) string {
		require.Equal(t, http.StatusCreated, registry.Direct(http.MethodPut, "/v2/charts/web/manifests/"+tag, mediaType, strings.NewReader(text)).Code)
		return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text)))
	}
	index := func(tag string, digests ...string) string {
		var listed []string
		for _, digest := range digests {
			size := registry.Direct(http.MethodGet, "/v2/charts/web/manifests/"+digest, "", nil).Body.Len()
			listed = append(listed, fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, manifestType, digest, size))
		}
		return put(tag, indexType, fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`, indexType, strings.Join(listed, ",")))
	}
	first, second := registry.Push(st.Chart("web", "1.0.0")), registry.Push(st.Chart("web", "2.0.0"))
	image := put("image", manifestType, `{"schemaVersion": 2, "layers": []}`)
	digest := index("1.0.0", image, first, image)
	c := f.get(fromRegistry(registry, "web", "1.0.0"))
	assert.Equal(t, "1.0.0", c.Version)
	assert.Equal(t, digest, c.Digest, "the digest is the tag's, which is what a signature covers")

	index("2.0.0", first, second)
	_ = f.fails(fromRegistry(registry, "web", "2.0.0"), "several charts; choose one with chart.digest")
	assert.Equal(t, "2.0.0", f.get(fromRegistry(registry, "web", "2.0.0").pinned(second)).Version)
	index("3.0.0", image)
	_ = f.fails(fromRegistry(registry, "web", "3.0.0"), "not a Helm chart")
}

func TestDockerConfigWithSeveralLoginsForOneHost(t *testing.T) {
	registry := st.NewRegistry(t, st.RegistryOptions{Tokens: true, Options: st.Options{Username: "me", Password: password}})
	registry.Push(st.Chart("web", "1.0.0"))
	for right, wrong := range map[string][]string{
		"/charts/web": {"", "/charts", "/charts/web2", "/charts/we", "/a"},
		"/charts/":    {"", "/chart", "/charts/db", "/a"},
		"":            {"/a", "/b", "/c", "/d"},
		"/v2/":        {"/a"},
		"/v1/charts":  {"", "/a"},
	} {
		auths := fmt.Sprintf(`"https://%s%s": {"username": "me", "password": %q}`, registry.Host(), right, password)
		for _, path := range wrong {
			auths += fmt.Sprintf(`, "%s%s": {"username": "other", "password": "wrong"}`, registry.Host(), path)
		}
		newFixture(t, Options{}).get(fromRegistry(registry, "web", "1.0.0").with(secret(".dockerconfigjson", `{"auths": {`+auths+`}}`)))
	}
}

func TestBlobsRedirectedToStorageGetNoToken(t *testing.T) {
	registry := st.NewRegistry(t, st.RegistryOptions{Tokens: true, Options: st.Options{Username: "me", Password: password}})
	registry.Push(st.Chart("web", "1.0.0"))
	storage := st.NewServer(t, st.Options{}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = registry.Direct(http.MethodGet, r.URL.Path, "", nil).Body.WriteTo(w)
	}))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		moved := strings.Contains(r.URL.Path, "/blobs/") && r.Header.Get("Authorization") != ""
		if moved {
			http.Redirect(w, r, storage.URL+r.URL.Path, http.StatusTemporaryRedirect)
		}
		return moved
	})
	newFixture(t, Options{}).get(fromRegistry(registry, "web", "1.0.0"))
	require.Len(t, storage.Requests(""), 1)
	assert.Empty(t, storage.Requests("")[0].Header.Get("Authorization"))
}
