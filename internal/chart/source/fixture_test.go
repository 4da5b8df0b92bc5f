package source

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
)

const (
	maxAge   = time.Hour
	password = "s3cr3t-pa55"
)

// fixture is a Fetcher whose clock moves only when it is read or told to, so that no test
// depends on how fast it runs.
type fixture struct {
	*Fetcher
	t       testing.TB
	elapsed *atomic.Int64
}

func newFixture(t testing.TB, options Options) *fixture {
	t.Helper()
	start, elapsed := time.Now(), &atomic.Int64{}
	options.now = func() time.Time { return start.Add(time.Duration(elapsed.Add(1))) }
	if options.CacheDir == "" {
		options.CacheDir = t.TempDir()
	}
	if options.GitTimeout == 0 {
		options.GitTimeout = 5 * time.Minute
	}
	fetcher, err := New(options)
	require.NoError(t, err)
	return &fixture{fetcher, t, elapsed}
}

// restarted is another process with the same cache folder.
func (f *fixture) restarted() *fixture { return newFixture(f.t, f.options) }

func (f *fixture) pass(d time.Duration) { f.elapsed.Add(int64(d)) }

func (f *fixture) get(r Request) *Chart {
	f.t.Helper()
	c, err := f.Fetch(f.t.Context(), r)
	require.NoError(f.t, err)
	return c
}

func (f *fixture) fails(r Request, parts ...string) error {
	f.t.Helper()
	_, err := f.Fetch(f.t.Context(), r)
	require.Error(f.t, err)
	for _, part := range parts {
		require.ErrorContains(f.t, err, part)
	}
	require.NotContains(f.t, err.Error(), password)
	return err
}

// recovered waits out a retry that runs in the background.
func (f *fixture) recovered(r Request) *Chart {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		c, err := f.Fetch(f.t.Context(), r)
		return err == nil && c.Stale == nil
	}, time.Minute, 10*time.Millisecond)
	return f.get(r)
}

// damage overwrites the middle of every cached file that matches one of the patterns.
func (f *fixture) damage(patterns ...string) {
	f.t.Helper()
	for _, pattern := range patterns {
		names, err := filepath.Glob(f.cache.Path(pattern))
		require.NoError(f.t, err)
		require.NotEmpty(f.t, names, pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			require.NoError(f.t, err)
			clear(data[len(data)/4 : len(data)*3/4])
			require.NoError(f.t, os.Remove(name))
			require.NoError(f.t, os.WriteFile(name, data, 0o600))
		}
	}
}

func fromRepo(url, name, version string) Request {
	return Request{Chart: v1.Chart{Repository: url, Name: name, Version: version}, MaxAge: maxAge}
}

func fromDir(base, path string) Request { return Request{Chart: v1.Chart{Path: path}, BaseDir: base} }

func (r Request) with(credentials map[string][]byte) Request {
	r.Credentials = credentials
	return r
}

func (r Request) pinned(digest string) Request {
	r.Chart.Digest = digest
	return r
}

func (r Request) verified(provider v1.VerificationProvider, key []byte) Request {
	r.Chart.Verify, r.VerifyKeys = &v1.Verification{Provider: provider}, map[string][]byte{"key": key, "note": []byte("no key")}
	return r
}

func secret(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for pair := range slices.Chunk(pairs, 2) {
		data[pair[0]] = []byte(pair[1])
	}
	return data
}

func loaded(t testing.TB, c *Chart) *chart.Chart {
	t.Helper()
	files, err := c.Files()
	require.NoError(t, err)
	result, err := loader.LoadFiles(files)
	require.NoError(t, err)
	return result
}

func fileOf(t testing.TB, c *Chart, name string) string {
	t.Helper()
	files, err := c.Files()
	require.NoError(t, err)
	data, ok := chartfs.Files(files).Get(name)
	require.True(t, ok, "the chart has no %s", name)
	return string(data)
}

// subchartsOf lists every subchart that Helm finds, as parent/name@version.
func subchartsOf(c *chart.Chart) []string {
	var all []string
	for _, sub := range c.Dependencies() {
		all = append(all, sub.Name()+"@"+sub.Metadata.Version)
		for _, nested := range subchartsOf(sub) {
			all = append(all, sub.Name()+"/"+nested)
		}
	}
	slices.Sort(all)
	return all
}
