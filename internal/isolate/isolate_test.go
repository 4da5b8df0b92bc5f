package isolate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/limit"
)

// order tells the one task of these tests what to do.
type order struct {
	Verb  string
	Value any `json:"value,omitempty"`
}

func obey() Task[order, any, int, string] {
	return func(_ context.Context, o order, ask func(int) (string, error)) (any, error) {
		switch o.Verb {
		case "pid":
			return os.Getpid(), nil
		case "environment":
			return strings.Join(os.Environ(), " "), nil
		case "ask":
			answer, err := ask(os.Getpid())
			if err != nil {
				return "partial", fmt.Errorf("asked: %w", err)
			}
			return answer, nil
		case "nag":
			for {
				_, _ = ask(0)
			}
		case "spin":
			_, _ = ask(os.Getpid())
			for { //nolint:revive,staticcheck // That is the point.
			}
		case "hold":
			held := make([][]byte, o.Value.(int64))
			for i := range held {
				held[i] = make([]byte, 1<<20)
			}
			_, err := ask(os.Getpid())
			time.Sleep(10 * gaugeInterval)
			return len(held), err
		case "grow":
			for held := []string{}; ; {
				held = append(held, strings.Repeat("x", 1<<20))
			}
		case "leap":
			return len(strings.Repeat("x", 1<<45)), nil
		case "recurse":
			return bottomless(0), nil
		case "shout":
			return nil, errors.New(strings.Repeat("word ", 1<<20))
		case "panic":
			panic("a secret")
		case "exit":
			os.Exit(9)
		}
		return o, nil
	}
}

func bottomless(depth int) int { return bottomless(depth+1) + 1 } //nolint:staticcheck // That is the point.

func TestMain(m *testing.M) {
	Serve(obey())
	os.Exit(m.Run())
}

func newRunner(t testing.TB, memory int64) Runner {
	t.Helper()
	pool, err := NewPool(memory, "--memory")
	require.NoError(t, err)
	return Runner{Pool: pool, Timeout: time.Hour, TimeoutName: "--time"}
}

func run(ctx context.Context, runner Runner, o order, answer func(context.Context, int) (string, error)) (any, error) {
	if answer == nil {
		answer = func(context.Context, int) (string, error) { return "", nil }
	}
	return obey().Run(ctx, runner, Call[order, int, string]{What: "the task", Input: func() (order, error) { return o, nil }, Answer: answer})
}

func pidOf(t *testing.T, runner Runner) int {
	t.Helper()
	pid, err := run(t.Context(), runner, order{Verb: "pid"}, nil)
	require.NoError(t, err)
	return int(pid.(int64))
}

func TestValuesKeepTheirTypes(t *testing.T) {
	t.Parallel()
	runner := newRunner(t, 64<<20)
	for _, value := range []any{
		int64(math.MaxInt64), int64(-1), int64(0), 1.0, 0.0, 1e300, json.Number("1.10"), "1", "", "\xff", false,
		[]any{}, []any{nil}, map[string]any{}, map[string]any{"null": nil, "\xfe": []any{int64(1), 1.0, json.Number("1")}},
	} {
		got, err := run(t.Context(), runner, order{Value: value}, nil)
		require.NoError(t, err)
		assert.Equal(t, map[string]any{"Verb": "", "value": value}, got)
	}
}

func TestAnswersAndErrorsCrossInBothModes(t *testing.T) {
	t.Parallel()
	for _, runner := range []Runner{{}, newRunner(t, 64<<20)} {
		got, err := run(t.Context(), runner, order{Verb: "ask"}, func(context.Context, int) (string, error) { return "yes", nil })
		require.NoError(t, err)
		assert.Equal(t, "yes", got)

		got, err = run(t.Context(), runner, order{Verb: "ask"}, func(context.Context, int) (string, error) { return "", fs.ErrPermission })
		assert.EqualError(t, err, "asked: permission denied")
		assert.ErrorIs(t, err, fs.ErrPermission)
		assert.Equal(t, "partial", got)

		_, err = run(t.Context(), runner, order{Verb: "hold", Value: int64(0)}, func(context.Context, int) (string, error) { return "", limit.Errorf("too much") })
		assert.ErrorIs(t, err, limit.ErrExceeded)

		_, err = run(t.Context(), runner, order{Verb: "panic"}, nil)
		assert.ErrorContains(t, err, "a panic of type string")
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestRunawaysAreStoppedAndThePoolGoesOn(t *testing.T) {
	t.Parallel()
	const tooLarge = "the task was stopped at 64 MiB of memory, which is the limit; look for what grows without end, or raise --memory"
	for verb, want := range map[string]string{
		"spin": "the task was stopped after 200ms, which is the limit; look for an endless or very long loop, or raise --time",
		"grow": tooLarge, "leap": tooLarge, "recurse": tooLarge,
		"nag": "the task was stopped after 10000 lookups, which is the limit; look up a list instead of its items",
	} {
		runner := newRunner(t, 64<<20)
		first, limited := pidOf(t, runner), runner
		if verb == "spin" {
			limited.Timeout = 200 * time.Millisecond
		}
		_, err := run(t.Context(), limited, order{Verb: verb}, nil)
		assert.EqualError(t, err, want, verb)
		assert.ErrorIs(t, err, limit.ErrExceeded, verb)
		assert.NotEqual(t, first, pidOf(t, runner), verb)
	}
}

func TestADeathIsNoLimit(t *testing.T) {
	t.Parallel()
	_, err := run(t.Context(), newRunner(t, 64<<20), order{Verb: "exit"}, nil)
	assert.ErrorContains(t, err, "the render process died (exit status 9)")
	assert.NotErrorIs(t, err, limit.ErrExceeded)
}

func TestALongErrorIsCut(t *testing.T) {
	t.Parallel()
	_, err := run(t.Context(), newRunner(t, 64<<20), order{Verb: "shout"}, nil)
	require.Error(t, err)
	assert.Less(t, len(err.Error()), 70_000)
	assert.True(t, strings.HasSuffix(err.Error(), "word ..."))
}

func TestWaitingForAnAnswerDoesNotCount(t *testing.T) {
	t.Parallel()
	a := &attempt{job: &job{Runner: newRunner(t, 64<<20)}, lane: 2, leaveGate: func() {}}
	assert.NoError(t, a.account(t.Context(), 2*a.Timeout, true))
	assert.ErrorIs(t, a.account(t.Context(), a.Timeout, false), limit.ErrExceeded)
}

func TestALargeTaskGetsTheWholeLimit(t *testing.T) {
	t.Parallel()
	runner := newRunner(t, 160<<20)
	runner.Pool.lanes[0].memory, runner.Pool.lanes[1].memory = 32<<20, 48<<20
	got, err := run(t.Context(), runner, order{Verb: "hold", Value: int64(64)}, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 64, got)
}

func TestLanesFitTheContainer(t *testing.T) {
	t.Parallel()
	for container, want := range map[int64][]int64{0: {128, 256, 512}, 1536: {128, 256, 512}, 768: {64, 128, 256}, 96: {48, 48, 48}} {
		lanes := []*lane{{size: 2, memory: 128 << 20}, {size: 1, memory: 256 << 20}, {size: 1, memory: 512 << 20}}
		last := fit(lanes, container<<20)
		assert.Equal(t, want, []int64{lanes[0].memory >> 20, lanes[1].memory >> 20, last >> 20}, "%d MiB", container)
	}
}

func TestOthersGoOnBesideMoreRunawaysThanSlots(t *testing.T) {
	t.Parallel()
	runner := newRunner(t, 64<<20)
	runner.Pool.lanes[0].turn, runner.Pool.lanes[1].turn = tick, tick
	ctx, cancel := context.WithCancel(t.Context())
	var slow, ended sync.WaitGroup
	for range runner.Pool.lanes[0].size + 4 {
		slow.Add(1)
		ended.Go(func() {
			// Unlike a loop, an answer that never comes holds the slot without using a core.
			_, err := run(OnSlow(ctx, sync.OnceFunc(slow.Done)), runner, order{Verb: "ask"}, func(ctx context.Context, _ int) (string, error) {
				<-ctx.Done()
				return "", ctx.Err()
			})
			assert.ErrorIs(t, err, context.Canceled)
		})
	}
	slow.Wait()
	pidOf(t, runner)
	cancel()
	ended.Wait()
	assert.True(t, runner.Pool.gate.TryAcquire(int64(max(runner.Pool.lanes[0].size/2, 1))))
	for _, l := range runner.Pool.lanes {
		assert.True(t, l.slots.TryAcquire(int64(l.size)), "every slot is free again")
	}
}

func TestInProcessACallEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Plain(func(struct{}) (int, error) {
		cancel()
		<-t.Context().Done()
		return 0, nil
	}).Do(ctx, Runner{}, "", struct{}{})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestAChildGetsNoSecretsFromTheEnvironment(t *testing.T) {
	t.Setenv("SOPS_AGE_KEY", "secret")
	t.Setenv("TZ", "Asia/Tokyo")
	got, err := run(t.Context(), newRunner(t, 64<<20), order{Verb: "environment"}, nil)
	require.NoError(t, err)
	assert.Contains(t, got, "TZ=Asia/Tokyo")
	assert.NotContains(t, got, "SOPS_AGE_KEY")
}
