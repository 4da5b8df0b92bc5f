//go:build linux

package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

func TestMain(m *testing.M) {
	ServeRenders()
	os.Exit(m.Run())
}

// BenchmarkRender goes from a fetched chart to parsed objects. cpu-ms/op includes the child processes.
func BenchmarkRender(b *testing.B) {
	isolated, err := NewLimits(time.Minute, 512<<20)
	require.NoError(b, err)
	capabilities, err := render.DefaultCapabilities("1.34.0", nil)
	require.NoError(b, err)
	for _, chart := range []string{"podinfo", "kube-prometheus-stack"} {
		for _, row := range []struct {
			name    string
			limits  Limits
			patched bool
		}{{"in-process", Limits{}, false}, {"child", isolated, false}, {"in-process-patched", Limits{}, true}} {
			b.Run(chart+"/"+row.name, func(b *testing.B) {
				in := resolveRealChart(b, chart, row.limits, row.patched)
				_, err := Render(b.Context(), in, capabilities)
				require.NoError(b, err)
				b.ReportAllocs()
				before := cpuTime(b)
				for b.Loop() {
					_, err := Render(b.Context(), in, capabilities)
					require.NoError(b, err)
				}
				b.ReportMetric(float64((cpuTime(b)-before).Milliseconds())/float64(b.N), "cpu-ms/op")
			})
		}
	}
}

func resolveRealChart(b *testing.B, name string, limits Limits, patched bool) *Inputs {
	b.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(b, "charts"), name+"*.tgz"))
	require.NoError(b, err)
	release := &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "app", Namespace: "apps"}}
	release.Spec.Chart.Path = paths[0]
	if patched {
		release.Spec.CommonMetadata = &v1.Metadata{Labels: map[string]string{"team": "a"}}
		release.Spec.Patches = []v1.Patch{{Target: &v1.Selector{Kind: "Deployment"}, Patch: "spec: {replicas: 2}"}}
	}
	charts, err := source.New(source.Options{CacheDir: b.TempDir()})
	require.NoError(b, err)
	in, err := Offline(Options{Charts: charts, Limits: limits}).Resolve(b.Context(), input.Release{Object: release, Dir: "."}, 0)
	require.NoError(b, err)
	return in
}

// cpuTime adds up this process and its children, living and ended.
func cpuTime(b *testing.B) (sum time.Duration) {
	b.Helper()
	const tick = 10 * time.Millisecond
	all, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(b, err)
	own := strconv.Itoa(os.Getpid())
	for _, path := range all {
		stat, _ := os.ReadFile(path) // It may have ended.
		fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
		if len(fields) < 15 || path != fmt.Sprintf("/proc/%s/stat", own) && fields[1] != own {
			continue
		}
		for _, field := range fields[11:15] {
			ticks, err := strconv.Atoi(field)
			require.NoError(b, err)
			sum += time.Duration(ticks) * tick
		}
	}
	return sum
}
