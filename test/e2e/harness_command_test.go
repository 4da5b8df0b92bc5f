package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// skeg runs skeg to its end. Follow it with ok or fails.
func (h *harness) skeg(args ...string) result {
	h.t.Helper()
	return h.startSkeg(args...).wait()
}

// helm runs helm 4 to its end.
func (h *harness) helm(args ...string) result {
	h.t.Helper()
	return h.tool("helm").runHelm(args...)
}

// helm3 runs helm 3 to its end.
func (h *harness) helm3(args ...string) result {
	h.t.Helper()
	return h.tool("helm3").runHelm(args...)
}

// startSkeg runs skeg in the background.
func (h *harness) startSkeg(args ...string) *process {
	h.t.Helper()
	return h.start("skeg", h.skegPath(), args...)
}

// plan runs `skeg plan -o json` with more arguments. The plan may be blocked.
func (h *harness) plan(args ...string) plan.Plan {
	h.t.Helper()
	run := h.skeg(append([]string{"plan", "-o", "json"}, args...)...)
	var decoded plan.Plan
	decoder := json.NewDecoder(strings.NewReader(run.stdout))
	decoder.DisallowUnknownFields()
	require.NoError(h.t, decoder.Decode(&decoded), "%s", run)
	return decoded
}

// planRelease plans a file that declares one release.
func (h *harness) planRelease(file string) plan.Release {
	h.t.Helper()
	releases := h.plan("-f", file).Releases
	require.Len(h.t, releases, 1)
	return releases[0]
}

// startOperator runs `skeg operator` as the user "operator" until the test ends, and prints its log if the test fails.
// It serves only h.namespace, which is also its own namespace. A flag in args replaces the default of that name;
// on h.in("") it serves all namespaces, which suits only a test that runs alone.
func (h *harness) startOperator(args ...string) *process {
	h.t.Helper()
	command := []string{"operator"}
	for _, flag := range [][2]string{
		{"--kubeconfig", h.kubeconfig("operator")},
		{"--allow-namespace", h.namespace},
		{"--operator-namespace", h.id},
		{"--listen", "127.0.0.1:0"},
		{"--cache-dir", filepath.Join(h.dir, ".operator-cache")},
	} {
		given := slices.ContainsFunc(args, func(arg string) bool { return arg == flag[0] || strings.HasPrefix(arg, flag[0]+"=") })
		if !given && flag[1] != "" {
			command = append(command, flag[:]...)
		}
	}
	operator := h.start("operator", h.skegPath(), append(command, args...)...)
	h.t.Cleanup(func() {
		if h.t.Failed() {
			h.t.Logf("log of the operator:\n%s", operator.output())
		}
	})
	return operator
}

func (h *harness) skegPath() string {
	h.t.Helper()
	path, err := skegBinary()
	require.NoError(h.t, err)
	return path
}

// kubeconfig writes a kubeconfig for the program's user, with h.namespace as its default.
func (h *harness) kubeconfig(program string) string {
	h.t.Helper()
	user := sandbox.User{Name: h.user(program), Groups: []string{sandbox.AdminGroup}, Namespace: h.namespace}
	if h.identity != nil {
		user.Groups = h.identity.Groups
	}
	path := filepath.Join(h.dir, ".home", "kubeconfig-"+rand.String(8))
	require.NoError(h.t, h.box.WriteKubeconfig(path, user))
	return path
}

// start runs a program in h.dir, as its own user and with a HOME of the test's own. It is killed when the test ends.
func (h *harness) start(program, path string, args ...string) *process {
	h.t.Helper()
	p := &process{h: h, line: program + " " + strings.Join(args, " ")}
	cmd := exec.CommandContext(context.WithoutCancel(h.t.Context()), path, args...)
	cmd.Dir = h.dir
	cmd.Env = append([]string{
		"HOME=" + filepath.Join(h.dir, ".home"), "KUBECONFIG=" + h.kubeconfig(program),
		"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir(),
	}, h.env...)
	cmd.Env = append(cmd.Env, h.failOnRaces(p.line))
	if dir := os.Getenv(coverEnv); dir != "" {
		cmd.Env = append(cmd.Env, "GOCOVERDIR="+dir)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(h.stdin), &p.stdout, &p.stderr
	cmd.WaitDelay = waitTimeout
	var err error
	p.child, err = sandbox.StartChild(cmd)
	require.NoError(h.t, err)
	h.t.Cleanup(p.end)
	return p
}

// process is a command that may still be running.
type process struct {
	h              *harness
	line           string
	child          *sandbox.Child
	stdout, stderr lockedBuffer
}

// wait returns once the process has exited. The time limit starts here and not with the process,
// because an operator must outlast subtests that queue for their turn.
func (p *process) wait() result {
	p.h.t.Helper()
	select {
	case <-p.child.Done():
	case <-time.After(commandTimeout):
		p.kill()
		p.h.t.Errorf("waited %s in vain for %s to exit:\n%s", commandTimeout, p.line, p.output())
	}
	return result{t: p.h.t, line: p.line, stdout: p.stdout.String(), stderr: p.stderr.String(), code: p.child.ProcessState.ExitCode()}
}

// interrupt presses Ctrl-C and waits for the exit.
func (p *process) interrupt() result {
	p.h.t.Helper()
	return p.signal(os.Interrupt)
}

// stop sends SIGTERM, as the kubelet does, and waits for the exit.
func (p *process) stop() result {
	p.h.t.Helper()
	return p.signal(syscall.SIGTERM)
}

func (p *process) signal(signal os.Signal) result {
	p.h.t.Helper()
	require.NoError(p.h.t, p.child.Process.Signal(signal), "%s\n%s", p.line, p.output())
	p.h.waitFor(p.line+" to exit", func() bool { return !p.running() })
	return p.wait()
}

// end kills a process that outlives its test. One that measures coverage is asked to stop first, since it writes that as it exits.
func (p *process) end() {
	if os.Getenv(coverEnv) != "" && p.child.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.child.Done():
		case <-time.After(slowWait):
		}
	}
	p.kill()
}

// kill is kill -9.
func (p *process) kill() {
	p.child.Kill()
}

func (p *process) running() bool {
	select {
	case <-p.child.Done():
		return false
	default:
		return true
	}
}

// output returns stdout and then stderr, so far.
func (p *process) output() string {
	return p.stdout.String() + p.stderr.String()
}

func (p *process) waitForOutput(text string) {
	p.h.t.Helper()
	p.h.waitUntil(func() (bool, string) {
		running, output := p.running(), p.output()
		found := strings.Contains(output, text)
		require.True(p.h.t, found || running, "%s ended without printing %q:\n%s", p.line, text, output)
		return found, fmt.Sprintf("%s to print %q:\n%s", p.line, text, output)
	})
}

// result is a finished command. The code of a process that a signal killed is -1.
type result struct {
	t              *testing.T
	line           string
	stdout, stderr string
	code           int
}

// ok requires exit code 0.
func (r result) ok() result {
	r.t.Helper()
	return r.exits(0)
}

// fails requires exit code 1, and each of the texts in the output.
func (r result) fails(texts ...string) result {
	r.t.Helper()
	r.exits(1)
	for _, text := range texts {
		require.Contains(r.t, r.output(), text)
	}
	return r
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want exit code %d from %s", code, r)
	}
	return r
}

func (r result) output() string {
	return r.stdout + r.stderr
}

func (r result) String() string {
	return fmt.Sprintf("%s\nexit code: %d\nstdout:\n%s\nstderr:\n%s", r.line, r.code, r.stdout, r.stderr)
}

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
