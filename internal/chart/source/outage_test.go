package source

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

func answerWith(server *st.Server, part string, status int, retryAfter string) {
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) {
			return false
		}
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		return true
	})
}

func TestOutageServesTheLastGoodChart(t *testing.T) {
	chart := st.Chart("web", "1.0.0")
	repo, registry, git := st.NewRepository(t, st.Options{}, chart), st.NewRegistry(t, st.RegistryOptions{}), st.NewGit(t)
	registry.Push(chart)
	git.Init("repo").Commit(chart)
	gitServer := git.HTTP(st.Options{})
	for server, request := range map[*st.Server]Request{
		repo.Server: fromRepo(repo.URL, "web", "1.x"), registry.Server: fromRegistry(registry, "web", "1.x"), gitServer: fromGit(gitServer.URL+"/repo", "", ""),
	} {
		f := newFixture(t, Options{})
		good := f.get(request)
		server.SetDown(true)
		f.pass(maxAge)
		for _, f := range []*fixture{f, f.restarted()} {
			c := f.get(request)
			require.ErrorContains(t, c.Stale, "cannot reach "+server.URL)
			assert.Equal(t, []string{good.Digest, good.ContentDigest, good.Commit}, []string{c.Digest, c.ContentDigest, c.Commit})
			assert.Equal(t, "web", loaded(t, c).Name())
		}
		fresh := newFixture(t, Options{})
		assert.NotErrorIs(t, fresh.fails(request, "cannot reach"), ErrInvalid)

		asked := len(server.Requests(""))
		for range 20 {
			assert.Error(t, f.get(request).Stale)
			_ = fresh.fails(request)
		}
		assert.Len(t, server.Requests(""), asked, "a dead source is left alone for a while")

		server.SetDown(false)
		f.pass(time.Minute)
		f.recovered(request)

		answerWith(server, "", http.StatusForbidden, "")
		f.Refresh()
		_ = f.fails(request, "access was refused")
		server.SetDown(true)
		f.Refresh()
		_ = f.fails(request, "cannot reach")
		_ = f.restarted().fails(request, "cannot reach")
	}
}

func TestOutageOfTheNewArchiveKeepsTheOldChart(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	f, request := newFixture(t, Options{}), fromRepo(repo.URL, "web", "")
	f.get(request)
	repo.Add(st.Chart("web", "1.1.0"))
	answerWith(repo.Server, ".tgz", http.StatusBadGateway, "")
	f.Refresh()
	c := f.get(request)
	assert.Equal(t, "1.0.0", c.Version)
	require.ErrorContains(t, c.Stale, "502 Bad Gateway")

	repo.Intercept(nil)
	f.Refresh()
	assert.Equal(t, "1.1.0", f.recovered(request).Version)
}

func TestOutageWithAnEmptiedCache(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	f, request := newFixture(t, Options{}), fromRepo(repo.URL, "web", "")
	good := f.get(request)
	repo.SetDown(true)
	require.NoError(t, os.RemoveAll(f.options.CacheDir))
	f.pass(maxAge)
	c := f.get(request)
	assert.Equal(t, good.ContentDigest, c.ContentDigest)
	require.Error(t, c.Stale)
	_, err := c.Files()
	require.ErrorContains(t, err, "cannot reach")
}

func TestRetryAfter(t *testing.T) {
	for _, header := range []string{"600", time.Now().Add(20 * time.Minute).UTC().Format(http.TimeFormat)} {
		repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
		f, request := newFixture(t, Options{}), fromRepo(repo.URL, "web", "")
		answerWith(repo.Server, "", http.StatusTooManyRequests, header)
		_ = f.fails(request, "429 Too Many Requests; try again after 20")

		repo.Intercept(nil)
		f.pass(9 * time.Minute)
		f.Refresh()
		_ = f.fails(request, "429")
		_ = f.fails(fromRepo(repo.URL+"/other", "web", ""), "429")
		assert.Len(t, repo.Requests(""), 1, "the pause holds for the whole server, and against a refresh")

		f.pass(12 * time.Minute)
		f.recovered(request)
	}
}

func TestShortRetryAfterIsSatOut(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	repo.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		repo.Intercept(nil)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	newFixture(t, Options{}).get(fromRepo(repo.URL, "web", ""))
	assert.Len(t, repo.Requests("index.yaml"), 2)
}
