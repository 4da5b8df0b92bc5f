package source

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

func TestRepositoryVersions(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("early", "0.1.0-rc.1"))
	for _, v := range []string{"1.2.0", "1.10.0", "v1.3.0", "2.0.0-rc.1", "1.4.0+b.9", "1.4.0+b.10"} {
		repo.Add(st.Chart("web", v))
	}
	f := newFixture(t, Options{})
	for _, row := range []struct{ ask, want, reason string }{
		{"", "1.10.0", "the newest stable, by number"},
		{"1.2.0", "1.2.0", "exact"},
		{"~1.3", "v1.3.0", "a v prefix is a version too"},
		{"1.3.0", "v1.3.0", "and need not be typed"},
		{">=2.0.0-0", "2.0.0-rc.1", "a range can ask for pre-releases"},
		{"1.4.0+b.9", "1.4.0+b.9", "a named build"},
		{"1.4.0", "1.4.0+b.10", "the newest build"},
	} {
		c := f.get(fromRepo(repo.URL, "web", row.ask))
		assert.Equal(t, row.want, c.Version, row.reason)
		assert.Equal(t, "7", c.AppVersion)
		assert.Equal(t, row.want, loaded(t, c).Metadata.Version, row.reason)
	}
	assert.Len(t, repo.Requests("index.yaml"), 1)

	assert.NotErrorIs(t, f.fails(fromRepo(repo.URL, "web", "3.x"), "no version matches 3.x", "2.0.0-rc.1, 1.10.0"), ErrInvalid)
	_ = f.fails(fromRepo(repo.URL, "web", "1.4.0+b.8"), "no version matches")
	_ = f.fails(fromRepo(repo.URL, "wbe", ""), "no such chart; the nearest are web")
	_ = f.fails(fromRepo(repo.URL, "early", ""), "only pre-releases", "0.1.0-rc.1")
	_ = f.fails(fromRepo(repo.URL+"/elsewhere", "web", ""), "no index.yaml", "check the repository's URL")
}

func TestFiftyReleasesShareOneDownload(t *testing.T) {
	var charts []st.Files
	for i := range 25 {
		charts = append(charts, st.Chart(fmt.Sprint("c", i), "1.0.0"))
	}
	repo := st.NewRepository(t, st.Options{}, charts...)
	f := newFixture(t, Options{})
	var all sync.WaitGroup
	for i := range 50 {
		all.Go(func() {
			c, err := f.Fetch(t.Context(), fromRepo(repo.URL, fmt.Sprint("c", i/2), []string{"1.0.0", "1.x"}[i%2]))
			if assert.NoError(t, err) {
				assert.Equal(t, fmt.Sprint("c", i/2), c.Name)
			}
		})
	}
	all.Wait()
	assert.Len(t, repo.Requests("index.yaml"), 1)
	assert.Len(t, repo.Requests(".tgz"), 25)

	require.NoError(t, os.RemoveAll(f.options.CacheDir))
	f.get(fromRepo(repo.URL, "c1", "1.x"))
	assert.Len(t, repo.Requests(""), 26, "within MaxAge a fetch needs neither the disk nor the server")
	assert.NoDirExists(t, f.options.CacheDir)
}

func TestRevalidation(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	f, newest := newFixture(t, Options{}), fromRepo(repo.URL, "web", "")
	indexes := func() int { return len(repo.Requests("index.yaml")) }
	f.get(newest)

	f.pass(maxAge)
	f.get(newest)
	f.restarted().get(newest)
	require.Equal(t, 3, indexes())
	for _, r := range repo.Requests("index.yaml")[1:] {
		assert.NotEmpty(t, r.Header.Get("If-None-Match"), "a request is conditional, after a restart too")
	}
	assert.Len(t, repo.Requests(".tgz"), 1)

	repo.Add(st.Chart("web", "1.1.0"))
	assert.Equal(t, "1.0.0", f.get(newest).Version, "the index is young enough")
	assert.Equal(t, "1.1.0", f.get(fromRepo(repo.URL, "web", "1.1.0")).Version, "a missing version revalidates")
	for range 5 {
		_ = f.fails(fromRepo(repo.URL, "web", "9.0.0"))
	}
	assert.Equal(t, 4, indexes(), "but not again so soon")

	repo.Add(st.Chart("web", "1.2.0"))
	f.RefreshChart(fromRepo(repo.URL+"/other", "web", "").Chart)
	assert.Equal(t, "1.0.0", f.get(newest).Version, "another source was refreshed")
	f.RefreshChart(newest.Chart)
	assert.Equal(t, "1.2.0", f.get(newest).Version)

	repo.Add(st.Chart("web", "1.3.0"))
	for range 5 {
		f.Refresh()
	}
	assert.Equal(t, "1.3.0", f.get(newest).Version)
	f.get(fromRepo(repo.URL, "web", "1.1.0"))
	assert.Equal(t, 6, indexes(), "refreshes fold into one")
	kept, err := filepath.Glob(f.cache.Path("*.index"))
	require.NoError(t, err)
	assert.Len(t, kept, 1, "old indexes do not pile up")
}

func TestAgeCountsFromTheIndex(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("a", "1.0.0"), st.Chart("b", "1.0.0"))
	f := newFixture(t, Options{})
	f.get(fromRepo(repo.URL, "a", ""))
	f.pass(maxAge - time.Minute)
	f.get(fromRepo(repo.URL, "b", ""))
	repo.Add(st.Chart("b", "1.1.0"))
	f.pass(2 * time.Minute)
	assert.Equal(t, "1.1.0", f.get(fromRepo(repo.URL, "b", "")).Version)

	once := fromRepo(repo.URL, "b", "")
	once.MaxAge = 0
	f.pass(100 * maxAge)
	f.get(once)
	assert.Len(t, repo.Requests("index.yaml"), 2, "MaxAge 0 checks once per Fetcher")
}

func TestLastModifiedIsTrustedOnlyOnceItsSecondHasPassed(t *testing.T) {
	const earlier, later = "Mon, 02 Jan 2006 15:04:05 GMT", "Mon, 02 Jan 2006 15:04:06 GMT"
	assert.Empty(t, lastModified(http.Header{"Last-Modified": {later}, "Date": {later}}))

	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	repo.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		modified, _ := http.ParseTime(earlier)
		assert.NoError(t, os.Chtimes(filepath.Join(repo.Dir, "index.yaml"), modified, modified))
		http.FileServer(http.Dir(repo.Dir)).ServeHTTP(w, r)
		return true
	})
	f := newFixture(t, Options{})
	f.get(fromRepo(repo.URL, "web", ""))
	f.restarted().get(fromRepo(repo.URL, "web", ""))
	assert.Equal(t, earlier, repo.Requests("index.yaml")[1].Header.Get("If-Modified-Since"))
}

func TestDigests(t *testing.T) {
	first := st.Chart("web", "1.0.0")
	repo := st.NewRepository(t, st.Options{}, first, st.Chart("web", "1.1.0"), st.Chart("swapped", "1.0.0"))
	f := newFixture(t, Options{})
	c := f.get(fromRepo(repo.URL, "web", "1.0.0"))
	assert.Equal(t, fmt.Sprintf("sha256:%x", sha256.Sum256(first.Archive(t))), c.Digest)
	assert.Equal(t, "1.0.0", f.get(fromRepo(repo.URL, "web", "1.x").pinned(c.Digest)).Version, "a pin holds within a range")

	repo.Add(first.With(st.Files{"values.yaml": "greeting: changed\n"}))
	f.Refresh()
	assert.NotEqual(t, c.ContentDigest, f.get(fromRepo(repo.URL, "web", "1.0.0")).ContentDigest, "a republished version is noticed")
	_ = f.fails(fromRepo(repo.URL, "web", "1.0.0").pinned(c.Digest), "chart.digest pins "+c.Digest)

	published := st.Chart("web", "1.2.0")
	repo.Add(published)
	f.pass(time.Minute)
	pin := fmt.Sprintf("sha256:%x", sha256.Sum256(published.Archive(t)))
	assert.Equal(t, "1.2.0", f.get(fromRepo(repo.URL, "web", "1.x").pinned(pin)).Version, "a new pin is found at once")

	repo.Put("swapped-1.0.0.tgz", first.Archive(t))
	_ = f.fails(fromRepo(repo.URL, "swapped", ""), "but the index says")
}

func TestArchiveURLs(t *testing.T) {
	repo := st.NewRepository(t, st.Options{})
	archive := st.Chart("web", "1.0.0").Archive(t)
	for _, row := range []struct{ listed, path, query string }{
		{"files/a.tgz", "/stable/files/a.tgz", "sig=1"},
		{"../b.tgz", "/b.tgz", "sig=1"},
		{"/top/c.tgz?own=2", "/top/c.tgz", "own=2"},
		{repo.URL + "/d.tgz", "/d.tgz", ""},
	} {
		repo.Put("stable/index.yaml", fmt.Appendf(nil, `{"entries": {"web": [{"version": "1.0.0", "urls": [%q]}]}}`, row.listed))
		repo.Put(row.path, archive)
		newFixture(t, Options{}).get(fromRepo(repo.URL+"/stable?sig=1", "web", ""))
		require.Len(t, repo.Requests(row.path), 1, row.listed)
		assert.Equal(t, row.query, repo.Requests(row.path)[0].Query, row.listed)
	}
}

func TestBadRepositories(t *testing.T) {
	list := func(url string) string { return "entries:\n  web:\n  - {version: 1.0.0, urls: ['" + url + "']}\n" }
	good := st.Chart("web", "1.0.0").Archive(t)
	for _, row := range []struct{ reason, index, archive, want string }{
		{"a web page", "<html>Back soon</html>", "", "not a chart repository's index"},
		{"an empty file", "", "", "not a chart repository's index"},
		{"no archive", list("gone.tgz"), "", "404 Not Found, though the index lists it"},
		{"a local file", list("file:///chart.tgz"), "", "unusable URL"},
		{"not gzip", list("web.tgz"), "<html>", "the archive is broken"},
		{"cut short", list("web.tgz"), string(good[:len(good)/2]), "the archive is broken"},
		{"no chart", list("web.tgz"), string(st.Files{"a": "b"}.Archive(t)), "no Chart.yaml"},
		{"no subchart", list("web.tgz"), string(st.Chart("web", "1.0.0", "{name: db}").Archive(t)), "dependency db is declared"},
	} {
		t.Run(row.reason, func(t *testing.T) {
			repo := st.NewRepository(t, st.Options{})
			repo.Put("index.yaml", []byte(row.index))
			repo.Put("web.tgz", []byte(row.archive))
			err := newFixture(t, Options{}).fails(fromRepo(repo.URL, "web", ""), "chart web from "+repo.URL, row.want)
			assert.NotContains(t, err.Error(), "\n")
		})
	}
}

func TestOversizedDownloadsAreRefused(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	repo.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasPrefix(r.URL.Path, "/huge/"):
			w.Header().Set("Content-Length", fmt.Sprint(maxIndexSize+1))
		case strings.HasSuffix(r.URL.Path, ".tgz"):
			for err, chunk := error(nil), make([]byte, 1<<20); err == nil; {
				_, err = w.Write(chunk)
			}
		default:
			return false
		}
		return true
	})
	f := newFixture(t, Options{})
	_ = f.fails(fromRepo(repo.URL+"/huge", "web", ""), "index.yaml: it is larger than 256 MiB")
	_ = f.fails(fromRepo(repo.URL, "web", ""), "web-1.0.0.tgz: it is larger than 50 MiB")
	assert.Less(t, f.cache.Size(""), int64(1<<20), "nothing of them stays")
}

func TestDamagedCacheHeals(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("a", "1.0.0"), st.Chart("b", "1.0.0"))
	f := newFixture(t, Options{})
	a := f.get(fromRepo(repo.URL, "a", ""))

	f.damage("*.files")
	assert.Equal(t, "a", loaded(t, a).Name())
	f.damage("*.index")
	assert.Equal(t, "b", f.get(fromRepo(repo.URL, "b", "")).Name)
	require.NoError(t, os.RemoveAll(f.options.CacheDir))
	assert.Equal(t, "a", loaded(t, a).Name())
	f.damage("*")
	assert.Equal(t, "a", loaded(t, f.restarted().get(fromRepo(repo.URL, "a", ""))).Name())
}

func TestUnwritableCache(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	file := filepath.Join(st.Files{"file": ""}.Write(t, t.TempDir()), "file")
	_ = newFixture(t, Options{CacheDir: file}).fails(fromRepo(repo.URL, "web", ""), "--cache-dir")
}

func TestArchiveIsAskedForAsHelmAsks(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("web", "1.0.0"))
	newFixture(t, Options{}).get(fromRepo(repo.URL, "web", ""))
	st.Helm(t, t.TempDir(), "pull", "web", "--repo", repo.URL, "--destination", t.TempDir())
	requests := repo.Requests(".tgz")
	require.Len(t, requests, 2)
	assert.Equal(t, requests[1].Header.Get("Accept"), requests[0].Header.Get("Accept"))
}
