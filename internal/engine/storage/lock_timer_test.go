package storage

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// Every sleep in this file is on synctest's clock, and takes no real time.

var errRequestFailed = errors.New("the request failed")

// scriptedWrite is how long one write of the lock takes, and how it ends.
type scriptedWrite struct {
	takes time.Duration
	err   error
}

// scriptedHolder is a lockTimer whose writes follow a script. The last one repeats.
type scriptedHolder struct {
	*lockTimer

	mutex sync.Mutex
	// starts has the second at which each write began.
	starts []int
	// stored is the lock as others see it.
	stored metav1.ObjectMeta
}

// newScriptedHolder makes the first write, which takes the lock.
func newScriptedHolder(t *testing.T, script ...scriptedWrite) *scriptedHolder {
	t.Helper()
	origin := time.Now()
	h := &scriptedHolder{stored: metav1.ObjectMeta{UID: uuid.NewUUID()}}
	h.lockTimer = newLockTimer(func(ctx context.Context) error {
		began := time.Now()
		life := lifeFor(h.latency())
		h.mutex.Lock()
		write := script[min(len(h.starts), len(script)-1)]
		h.starts = append(h.starts, int(began.Sub(origin).Seconds()))
		h.mutex.Unlock()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(write.takes):
		}
		if write.err != nil {
			return write.err
		}
		h.mutex.Lock()
		defer h.mutex.Unlock()
		h.stored.Annotations = map[string]string{
			holderAnnotation: "runner", renewedAnnotation: began.Format(time.RFC3339Nano), lifeAnnotation: strconv.Itoa(int(life.Seconds())),
		}
		h.extend(began, life)
		return nil
	})
	require.NoError(t, h.renew(t.Context()))
	return h
}

func (h *scriptedHolder) seen() (starts []int, stored metav1.ObjectMeta) {
	synctest.Wait()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.starts, h.stored
}

func TestLockRenewalSchedule(t *testing.T) {
	for _, tc := range []struct {
		reason string
		script []scriptedWrite
		starts []int
	}{
		{"a quick server is asked every 3 s", []scriptedWrite{{}}, []int{0, 3, 6, 9, 12}},
		{"a failure is retried after 3 s, not at once", []scriptedWrite{{}, {time.Second, errRequestFailed}, {}}, []int{0, 3, 7, 10, 13}},
		{"a lost lock is not renewed", []scriptedWrite{{}, {}, {err: ErrLockLost}}, []int{0, 3, 6}},
		{"a slow write is followed at once by one that asks for a longer life", []scriptedWrite{{takes: 4 * time.Second}}, []int{0, 4, 13}},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				end := time.Now().Add(14 * time.Second)
				h := newScriptedHolder(t, tc.script...)
				go h.keepAlive(t.Context())
				time.Sleep(time.Until(end))
				starts, _ := h.seen()
				assert.Equal(t, tc.starts, starts)
			})
		})
	}
}

func TestStoringProgressPostponesTheRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newScriptedHolder(t, scriptedWrite{})
		go h.keepAlive(t.Context())
		time.Sleep(2 * time.Second)
		h.extend(time.Now(), shortestLife)
		time.Sleep(4 * time.Second)
		starts, _ := h.seen()
		assert.Equal(t, []int{0, 5}, starts)
	})
}

func TestHoldRenewsOnlyAnExpiredTerm(t *testing.T) {
	const term = shortestLife - safetyMargin
	for _, tc := range []struct {
		reason string
		after  time.Duration
		script []scriptedWrite
		writes int
		want   error
	}{
		{"within the term it needs no write", term - time.Millisecond, []scriptedWrite{{}}, 1, nil},
		{"the term ends a margin before the lock's life", term, []scriptedWrite{{}}, 2, nil},
		{"a failed renewal fails it", term, []scriptedWrite{{}, {err: errRequestFailed}}, 2, errRequestFailed},
		{"a write that outlasts its term is repeated with a longer life", term, []scriptedWrite{{}, {takes: 20 * time.Second}}, 3, nil},
		{"three writes that outlast the longest life end it", term, []scriptedWrite{{}, {takes: longestLife}}, 4, errSlowRenewal},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newScriptedHolder(t, tc.script...)
				time.Sleep(tc.after)
				require.ErrorIs(t, h.hold(t.Context()), tc.want)
				starts, _ := h.seen()
				assert.Len(t, starts, tc.writes)
			})
		})
	}
}

func TestHoldAwaitsTheRenewalInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := time.Now()
		h := newScriptedHolder(t, scriptedWrite{}, scriptedWrite{takes: 10 * time.Second})
		go h.keepAlive(t.Context())
		time.Sleep(11 * time.Second)

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, h.hold(impatient), context.DeadlineExceeded)
		require.NoError(t, h.hold(t.Context()))
		assert.Equal(t, 13*time.Second, time.Since(origin), "the renewal began after 3 s and took 10")
	})
}

func TestAnEndedLockIsNeitherHeldNorRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newScriptedHolder(t, scriptedWrite{})
		h.end()
		require.ErrorIs(t, h.hold(t.Context()), ErrLockLost)
		h.keepAlive(t.Context())
		starts, _ := h.seen()
		assert.Len(t, starts, 1)
	})
}

// This is the lock's promise: by the time that an observer may take over, the holder has stopped for the whole margin.
func TestTheHolderStopsBeforeAnObserverTakesOver(t *testing.T) {
	for _, latency := range []time.Duration{0, 900 * time.Millisecond, 4 * time.Second, 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			good := scriptedWrite{takes: latency}
			h := newScriptedHolder(t, good, good, good, good, scriptedWrite{err: errRequestFailed})
			go h.keepAlive(t.Context())
			var lastHeld time.Time
			for deadline := time.Now().Add(time.Hour); ; time.Sleep(100 * time.Millisecond) {
				require.True(t, time.Now().Before(deadline), "the lock never expires at a latency of %s", latency)
				starts, stored := h.seen()
				held := h.term.Load().lasts()
				if held {
					lastHeld = time.Now()
				}
				if liveHolder(stored, time.Now()) != "" {
					continue
				}
				require.GreaterOrEqual(t, time.Since(lastHeld), safetyMargin, "at a latency of %s", latency)
				if len(starts) > 4 {
					require.False(t, lastHeld.IsZero(), "the lock was never held at a latency of %s", latency)
					return
				}
			}
		})
	}
}

func TestAwaitExpiry(t *testing.T) {
	held := func(version, renewed, life string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			ResourceVersion: version, Annotations: map[string]string{holderAnnotation: "runner", renewedAnnotation: renewed, lifeAnnotation: life},
		}
	}
	for _, tc := range []struct {
		reason string
		// The lock is first until 5 s have passed, and then it is later, or cannot be read.
		first, later metav1.ObjectMeta
		readErr      error
		want         error
		after        time.Duration
	}{
		{"a silent holder gets its whole life", held("1", "a", ""), held("1", "a", ""), nil, nil, shortestLife + lookEvery},
		{"or the longer one that it asked for", held("1", "a", "45"), held("1", "a", "45"), nil, nil, 45*time.Second + lookEvery},
		{"a renewal ends the wait at once", held("1", "a", ""), held("2", "b", ""), nil, ErrLocked, 5 * time.Second},
		{"a lock that was given up needs a new plan", held("1", "a", ""), metav1.ObjectMeta{ResourceVersion: "2"}, nil, ErrStale, 5 * time.Second},
		{"a failed read is no expiry", held("1", "a", ""), metav1.ObjectMeta{}, errRequestFailed, errRequestFailed, 5 * time.Second},
		{"the caller's deadline ends it", held("1", "a", "300"), held("1", "a", "300"), nil, context.DeadlineExceeded, time.Minute},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				origin := time.Now()
				tc.first.UID = uuid.NewUUID()
				tc.later.UID = tc.first.UID
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				err := awaitExpiry(ctx, "1", func(context.Context) (metav1.ObjectMeta, error) {
					if time.Since(origin) < 5*time.Second {
						return tc.first, nil
					}
					return tc.later, tc.readErr
				})
				require.ErrorIs(t, err, tc.want)
				assert.Equal(t, tc.after, time.Since(origin))
			})
		})
	}
}
