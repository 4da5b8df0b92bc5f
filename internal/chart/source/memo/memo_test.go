package memo

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

// source counts its loads. All time here is synctest's.
type source struct {
	loads atomic.Int32
	takes time.Duration
	err   error
}

func (s *source) query() Query[int32] {
	takes, err := s.takes, s.err
	return Query[int32]{MaxAge: time.Hour, Load: func(ctx context.Context, _ int32) (int32, error) {
		n := s.loads.Add(1)
		select {
		case <-time.After(takes):
			return n, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}}
}

func TestOneCallerGivingUpFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, s := New[int32](1, time.Now), &source{takes: time.Minute}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := table.Get(impatient, s.query())
		require.ErrorIs(t, err, context.DeadlineExceeded)
		got, err := table.Get(t.Context(), s.query())
		require.NoError(t, err)
		assert.EqualValues(t, 1, got.Value)
	})
}

func TestRefreshDuringALoadLoadsOnceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, s := New[int32](1, time.Now), &source{takes: time.Minute}
		for i := range 5 {
			go func() {
				q := s.query()
				q.NotBefore = time.Now()
				got, err := table.Get(t.Context(), q)
				assert.NoError(t, err)
				assert.EqualValues(t, min(i+1, 2), got.Value)
			}()
			time.Sleep(time.Second)
		}
		time.Sleep(time.Hour)
		assert.EqualValues(t, 2, s.loads.Load())
	})
}

func TestHangingSourceHoldsNoCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, s := New[int32](1, time.Now), &source{}
		_, err := table.Get(t.Context(), s.query())
		require.NoError(t, err)
		time.Sleep(time.Hour)

		s.takes, s.err = 30*time.Second, fault.ErrUnavailable
		var waited time.Duration
		for range 1000 {
			start := time.Now()
			got, err := table.Get(t.Context(), s.query())
			require.NoError(t, err)
			require.Error(t, got.Stale)
			require.EqualValues(t, 1, got.Value)
			waited += time.Since(start)
			time.Sleep(time.Second)
		}
		attempts := s.loads.Load() - 1
		assert.InDelta(t, 14, attempts, 2, "attempts back off")
		assert.Equal(t, s.takes+time.Duration(attempts-1)*patience, waited, "only the first is waited for in full")
		time.Sleep(time.Hour)
	})
}

func TestTableIsBounded(t *testing.T) {
	table, s := New[int32](2, time.Now), &source{}
	for _, key := range []string{"a", "b", "a", "c", "a", "b"} {
		q := s.query()
		q.Key = key
		_, err := table.Get(t.Context(), q)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 4, s.loads.Load())
}

func TestPanicIsAnError(t *testing.T) {
	_, err := New[int](1, time.Now).Get(t.Context(), Query[int]{Load: func(context.Context, int) (int, error) { panic("bad data") }})
	require.ErrorContains(t, err, "bad data")
}
