package runner

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// rig runs keys of the form "cluster/name", or "name" at home. Each reconcile lasts until the test finishes it.
type rig struct {
	*Runner[string]
	mu      sync.Mutex
	begun   []string
	running map[string]reconcileInTest
}

type reconcileInTest struct{ freeWorker, finish func() }

func withRig(t *testing.T, workers int, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Runner: New[string]("", workers), running: map[string]reconcileInTest{}}
		go r.Run(t.Context(), Controller[string]{Reconcile: r.reconcile, RemoteCluster: func(_ context.Context, key string) string {
			return key[:max(strings.Index(key, "/"), 0)]
		}})
		test(t, r)
	})
}

func (r *rig) reconcile(ctx context.Context, request Request[string]) {
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	r.mu.Lock()
	r.begun = append(r.begun, request.Key)
	r.running[request.Key] = reconcileInTest{request.FreeWorker, finish}
	r.mu.Unlock()
	<-ctx.Done()
}

func (r *rig) add(priority int, keys ...string) {
	for _, key := range keys {
		r.Add(key, 0, priority)
		synctest.Wait()
	}
}

func (r *rig) of(key string) reconcileInTest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running[key]
}

// newlyBegun returns the keys whose reconciles began since the last call.
func (r *rig) newlyBegun() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	begun := r.begun
	r.begun = nil
	return begun
}

func TestKeysWaitForAWorkerInOrderOfPriority(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.add(Routine, "first", "routine")
		r.add(Urgent, "urgent")
		r.add(InProgress, "in progress")
		assert.Equal(t, 3, r.Depth())
		for _, key := range []string{"first", "in progress", "urgent", "routine"} {
			require.Equal(t, []string{key}, r.newlyBegun())
			r.of(key).finish()
		}
	})
}

func TestAFreedWorkerTakesOnlyOtherKeys(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.add(Urgent, "slow", "slow", "other")
		require.Equal(t, []string{"slow"}, r.newlyBegun())
		r.of("slow").freeWorker()
		require.Equal(t, []string{"other"}, r.newlyBegun())
		r.of("other").finish()
		assert.Empty(t, r.newlyBegun())
		r.of("slow").finish()
		assert.Equal(t, []string{"slow"}, r.newlyBegun())
	})
}

func TestRetriesSlowDownUntilTheyAreReset(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		for i, delay := range []time.Duration{200 * time.Millisecond, 400 * time.Millisecond} {
			assert.Equal(t, i == 0, r.Retry("key", Urgent))
			time.Sleep(delay - time.Millisecond)
			assert.Empty(t, r.newlyBegun())
			time.Sleep(time.Millisecond)
			require.Equal(t, []string{"key"}, r.newlyBegun())
			r.of("key").finish()
		}
		r.ResetRetries("key")
		assert.True(t, r.Retry("key", Urgent))
	})
}

func TestASilentClusterHoldsUpOnlyItsOwnKeys(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.add(Routine, "silent/a", "silent/b", "silent/c", "sound/a", "home")
		assert.Equal(t, []string{"silent/a", "silent/b", "home"}, r.newlyBegun(), "all remote clusters share two slots")
		assert.Equal(t, 2, r.Depth())
		time.Sleep(maxSlotHold)
		assert.Equal(t, []string{"sound/a"}, r.newlyBegun())
		time.Sleep(time.Hour)
		assert.Empty(t, r.newlyBegun(), "the silent cluster's places stay taken")
		r.of("silent/a").freeWorker()
		assert.Equal(t, []string{"silent/c"}, r.newlyBegun())
	})
}

func TestAnUrgentKeyOvertakesItsClustersRoutineOnes(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.add(Routine, "far/a", "far/b", "far/edited")
		require.Equal(t, []string{"far/a"}, r.newlyBegun())
		r.add(Urgent, "far/edited")
		assert.Equal(t, []string{"far/edited"}, r.newlyBegun())
	})
}

func TestAnIdleClusterLeavesNothingBehind(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.add(Routine, "far/a")
		r.of("far/a").finish()
		synctest.Wait()
		assert.Empty(t, r.limiter.open)
		assert.Empty(t, r.limiter.routineSlots)
		assert.Zero(t, r.Depth())
	})
}
