package isolate

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// running takes an orphan that nobody has reaped for ended.
func running(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(status), "zombie")
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool { return !running(pid) }, time.Minute, 10*time.Millisecond)
}

func TestNoChildOutlivesACancelledCall(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	var pid int
	_, err := run(ctx, newRunner(t, 64<<20), order{Verb: "spin"}, func(_ context.Context, own int) (string, error) {
		pid = own
		time.AfterFunc(tick, cancel)
		return "", nil
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.False(t, running(pid))
}

func TestAChildIsReusedThenReplacedThenRetired(t *testing.T) {
	t.Parallel()
	runner := newRunner(t, 64<<20)
	runner.Pool.idleTime = time.Hour
	first := pidOf(t, runner)
	assert.Equal(t, first, pidOf(t, runner))

	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	runner.Pool.idleTime = time.Millisecond
	second := pidOf(t, runner)
	assert.NotEqual(t, first, second)
	awaitEnd(t, second)
}

// The parent is a copy of the test's binary, whose file is replaced before it starts its child.
func TestAChildStartsWithoutItsFileAndDiesWithItsParent(t *testing.T) {
	const asParent = "ISOLATE_TEST_PARENT"
	if path := os.Getenv(asParent); path != "" {
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.WriteFile(path, []byte("another version"), 0o700))
		_, err := run(t.Context(), newRunner(t, 64<<20), order{Verb: "spin"}, func(_ context.Context, pid int) (string, error) {
			_, err := fmt.Println(pid)
			return "", err
		})
		t.Fatal(err)
	}
	// Not parallel: a process that another test starts meanwhile would hold the copy open for writing.
	program, err := os.ReadFile("/proc/self/exe")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "parent")
	require.NoError(t, os.WriteFile(path, program, 0o700))
	parent := exec.CommandContext(t.Context(), path, "-test.run", t.Name())
	parent.Env = []string{asParent + "=" + path}
	out, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var pid int
	_, err = fmt.Fscanln(bufio.NewReader(out), &pid)
	require.NoError(t, err)
	require.True(t, running(pid))

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	awaitEnd(t, pid)
}
