package source

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

func TestPrivateRepository(t *testing.T) {
	repo := st.NewRepository(t, st.Options{ClientCert: true, Username: "me", Password: password}, st.Chart("web", "1.0.0"))
	f, request, all := newFixture(t, Options{}), fromRepo(repo.URL, "web", ""), repo.Credentials()
	f.get(request.with(all))
	f.get(request.with(secret("username", "me", "password", password+"\n",
		"caFile", string(all["ca.crt"]), "certFile", string(all["tls.crt"]), "keyFile", string(all["tls.key"]))))
	inURL := fromRepo(strings.Replace(repo.URL, "://", "://me:"+password+"@", 1), "web", "").with(repo.Credentials("username", "password"))
	f.get(inURL)
	inURL.Chart.Name = "absent"
	_ = f.fails(inURL, "from "+repo.URL+":")

	lacking := []struct {
		credentials map[string][]byte
		want        string
	}{
		{nil, "put that in ca.crt"},
		{repo.Credentials("tls.crt", "tls.key"), "cannot reach " + repo.URL},
		{repo.Credentials("password"), "access was refused (401 Unauthorized)"},
		{repo.Credentials("tls.key"), "not a certificate and its key"},
		{secret("ca.crt", password), "holds no certificate"},
		{secret("passwrod", password), "nothing usable under passwrod"},
		{secret("repositories.yaml", "repositories: "+password), "is malformed"},
	}
	for _, row := range lacking {
		_ = f.fails(request.with(row.credentials), row.want)
	}
	repo.SetDown(true)
	for _, row := range lacking {
		_ = f.restarted().fails(request.with(row.credentials)) // nor does an outage open the cache
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	chart := st.Chart("web", "1.0.0")
	cdn := st.NewRepository(t, st.Options{TLS: true}, chart)
	repo := st.NewRepository(t, st.Options{ClientCert: true, BearerToken: password}, chart)
	credentials := repo.Credentials()
	credentials["ca.crt"] = slices.Concat(credentials["ca.crt"], cdn.Credentials()["ca.crt"])
	request := fromRepo(repo.URL+"?sig="+password, "web", "").with(credentials)
	redirect := func(server *st.Server, part, to string) {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, part) {
				http.Redirect(w, r, to+r.URL.Path, http.StatusFound)
			}
			return strings.Contains(r.URL.Path, part)
		})
	}

	redirect(repo.Server, ".tgz", cdn.URL)
	newFixture(t, Options{}).get(request)
	redirect(repo.Server, ".tgz", st.NewRepository(t, st.Options{}, chart).URL)
	_ = newFixture(t, Options{}).fails(request, "not encrypted")

	repo.Intercept(nil)
	repo.Put("index.yaml", []byte("entries: {web: [{version: 1.0.0, urls: ['"+cdn.URL+"/web-1.0.0.tgz']}]}"))
	newFixture(t, Options{}).get(request)

	registry := st.NewRegistry(t, st.RegistryOptions{Options: st.Options{Username: "me", Password: password}})
	registry.Push(chart)
	cdn.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.Path = "/web-1.0.0.tgz"
		return false
	})
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		blob := strings.Contains(r.URL.Path, "/blobs/") && r.Header.Get("Authorization") != ""
		if blob {
			http.Redirect(w, r, cdn.URL+"/blob", http.StatusTemporaryRedirect)
		}
		return blob
	})
	pull := fromRegistry(registry, "web", "1.0.0")
	pull.Credentials["ca.crt"] = credentials["ca.crt"]
	newFixture(t, Options{}).get(pull)

	require.Len(t, cdn.Requests(""), 3)
	for _, r := range cdn.Requests("") {
		assert.False(t, r.ClientCert)
		assert.Empty(t, r.Header.Get("Authorization"))
		assert.NotContains(t, r.Query+r.Header.Get("Referer"), password)
	}
}

func TestPersonalHelmRepositories(t *testing.T) {
	repo := st.NewRepository(t, st.Options{ClientCert: true, Username: "me", Password: password}, st.Chart("db", "1.0.0"))
	home, args := t.TempDir(), []string{"repo", "add", "team", repo.URL, "--username", "me", "--password", password}
	for key, flag := range map[string]string{"ca.crt": "--ca-file", "tls.crt": "--cert-file", "tls.key": "--key-file"} {
		args = append(args, flag, filepath.Join(st.Files{key: string(repo.Credentials()[key])}.Write(t, home), key))
	}
	st.Helm(t, home, args...)
	t.Setenv("HELM_CONFIG_HOME", home)
	t.Setenv("HELM_REPOSITORY_CONFIG", "")

	f := newFixture(t, Options{UserCredentials: true})
	f.get(fromRepo(repo.URL+"/", "db", ""))
	app := st.Chart("app", "1.0.0", dependency("db", "1.x", "@team")).Write(t, t.TempDir())
	assert.Equal(t, []string{"db@1.0.0"}, subchartsOf(loaded(t, f.get(fromDir(app, ".")))))
	_ = newFixture(t, Options{CacheDir: f.options.CacheDir}).fails(fromRepo(repo.URL+"/", "db", ""), "ca.crt")
}

func TestProxyVariables(t *testing.T) {
	// Loopback is never proxied, so the repository has a name that only the proxy ever sees.
	proxy := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "NO_PROXY": ""} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}
	newFixture(t, Options{}).get(fromRepo("http://charts.invalid", "web", ""))
	assert.Len(t, proxy.Requests(""), 2)
}
