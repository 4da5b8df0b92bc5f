package storage

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
)

// Otherwise an operation that has done all its work could never be recorded as finished.
func TestARecordThatFitsWhilePendingFitsWhenFinished(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, noise := rand.New(source), make([]byte, corev1.MaxSecretSize)
	_, _ = source.Read(noise)
	text := base64.StdEncoding.EncodeToString(noise)

	release := &helm.Release{Info: &helm.Info{Status: common.StatusPendingInstall}, Chart: &chart.Chart{}}
	for i := range 1000 {
		release.Hooks = append(release.Hooks, &helm.Hook{Name: fmt.Sprint("hook-", i)})
	}
	const least, step, steps = 700 << 10, 8 << 10, 40
	tooMany := sort.Search(steps, func(n int) bool {
		release.Manifest = text[:least+n*step]
		_, err := EncodeRecord(release)
		return err != nil
	})
	require.True(t, 0 < tooMany && tooMany < steps, "the limit lies in the range that was searched")

	release.Manifest = text[:least+(tooMany-1)*step]
	release.Info.Status, release.Info.Description = common.StatusFailed, text[len(text)-2048:]
	moment := func() time.Time { return time.Unix(1_800_000_000+random.Int64N(3600), random.Int64N(1e9)) }
	for _, hook := range release.Hooks {
		hook.LastRun = helm.HookExecution{StartedAt: moment(), CompletedAt: moment(), Phase: helm.HookPhaseSucceeded}
	}
	stored, err := EncodeRecord(release)
	require.NoError(t, err)
	require.LessOrEqual(t, len(stored), corev1.MaxSecretSize)
}
