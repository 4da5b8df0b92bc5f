package source

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

const (
	indexSize        = 100_000_000
	versionsPerChart = 500
	releases         = 50
)

// BenchmarkLargeIndex has 50 releases ask at once for 50 different charts in a 100 MB index.
func BenchmarkLargeIndex(b *testing.B) {
	dir := b.TempDir()
	writeLargeIndex(b, dir)
	server := st.NewServer(b, st.Options{}, http.FileServer(http.Dir(dir)))
	var grown uint64
	for b.Loop() {
		f := newFixture(b, Options{})
		grown = max(grown, peakGrowth(func() {
			var all sync.WaitGroup
			for i := range releases {
				all.Go(func() {
					_, err := f.Fetch(b.Context(), fromRepo(server.URL, fmt.Sprint("chart-", i), "1.x"))
					assert.NoError(b, err)
				})
			}
			all.Wait()
		}))
	}
	b.ReportMetric(float64(grown)/(1<<20), "MiB-more")
	b.ReportMetric(float64(len(server.Requests("index.yaml")))/float64(b.N), "downloads/op")
}

// BenchmarkSettledFetch is what a reconcile pays when nothing has to be checked.
func BenchmarkSettledFetch(b *testing.B) {
	repo := st.NewRepository(b, st.Options{}, st.Chart("web", "1.0.0"))
	f, request := newFixture(b, Options{}), fromRepo(repo.URL, "web", "1.x")
	f.get(request)
	for b.Loop() {
		f.get(request)
	}
}

func writeLargeIndex(b *testing.B, dir string) {
	b.Helper()
	file, err := os.Create(filepath.Join(dir, "index.yaml"))
	require.NoError(b, err)
	w := bufio.NewWriter(file)
	size, _ := w.WriteString("apiVersion: v1\nentries:\n")
	for i := 0; size < indexSize; i++ {
		name := fmt.Sprint("chart-", i)
		archive := st.Chart(name, fmt.Sprintf("1.%d.0", versionsPerChart-1)).Archive(b)
		st.Files{fmt.Sprintf("%s-1.%d.0.tgz", name, versionsPerChart-1): string(archive)}.Write(b, dir)
		_, _ = fmt.Fprintf(w, "  %s:\n", name)
		for v := range versionsPerChart {
			n, _ := fmt.Fprintf(w, "  - apiVersion: v2\n    created: \"2024-01-01T00:00:00Z\"\n    description: %0200d\n    digest: %x\n"+
				"    maintainers:\n    - name: team\n    name: %s\n    urls:\n    - %[3]s-1.%d.0.tgz\n    version: 1.%[4]d.0\n",
				v, sha256.Sum256(archive), name, v)
			size += n
		}
	}
	require.NoError(b, w.Flush())
	require.NoError(b, file.Close())
}

// peakGrowth samples the memory that the process holds from the system while work runs.
func peakGrowth(work func()) uint64 {
	held := func() uint64 {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64() - samples[1].Value.Uint64()
	}
	debug.FreeOSMemory()
	before, done := held(), make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for peak := before; ; peak = max(peak, held()) {
		select {
		case <-done:
			return max(peak, held()) - before
		case <-time.After(time.Millisecond):
		}
	}
}
