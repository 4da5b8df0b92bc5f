package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/dev/sandbox/tools"
)

var errPortTaken = errors.New("port taken")

// Child is a process that does not outlive this one.
type Child struct {
	*exec.Cmd

	done chan struct{}
}

// StartChild starts cmd. On Linux the kernel kills it when this process dies, however that happens.
func StartChild(cmd *exec.Cmd) (*Child, error) {
	child := &Child{Cmd: cmd, done: make(chan struct{})}
	tieToParent(cmd)
	started := make(chan error)
	go func() {
		// The kernel watches the thread that forked, so that thread has to live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(child.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState holds the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", filepath.Base(cmd.Path), err)
	}
	return child, nil
}

// Done is closed once the process has exited and ProcessState is set.
func (c *Child) Done() <-chan struct{} {
	return c.done
}

// Kill ends the process at once and waits until it is gone.
func (c *Child) Kill() {
	_ = c.Process.Kill() // Fails only when the process has exited already.
	<-c.done
}

// process is a program of the control plane.
type process struct {
	*Child

	log string
}

// run starts a program that must live as long as the sandbox.
func (s *Sandbox) run(program string, args ...string) error {
	started, err := s.start(program, args...)
	if err != nil {
		return err
	}
	s.processes = append(s.processes, started)
	// Nothing here is worth a graceful shutdown, which takes the API server up to a minute.
	s.cleanups = append(s.cleanups, func() error { started.Kill(); return nil })
	return nil
}

func (s *Sandbox) start(program string, args ...string) (*process, error) {
	log, err := os.Create(s.path(filepath.Base(program) + ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(program, args...) //nolint:noctx // It runs until Stop, not until Start returns.
	cmd.Dir = s.Dir
	// The user's proxies, kubeconfig and ETCD_* settings stay out. GOGC trades memory for CPU.
	cmd.Env = []string{"HOME=" + s.Dir, "GOGC=300"}
	cmd.Stdout = log
	cmd.Stderr = log
	child, err := StartChild(cmd)
	if err != nil {
		return nil, err
	}
	return &process{Child: child, log: log.Name()}, nil
}

// RestartAPIServer kills the API server, starts it again on the same address, and waits until it is ready.
// It works only on a sandbox that this process started.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	at := slices.IndexFunc(s.processes, func(p *process) bool { return tools.Program(filepath.Base(p.Path)) == tools.APIServer })
	if at < 0 {
		return errors.New("this process did not start the sandbox")
	}
	old := s.processes[at]
	old.Kill()
	s.processes = slices.Delete(s.processes, at, at+1)
	if err := s.run(old.Path, old.Args[1:]...); err != nil {
		return err
	}
	return s.await(ctx, "the API server", s.ready)
}

// err is nil while the process runs.
func (p *process) err() error {
	select {
	case <-p.Done():
	default:
		return nil
	}
	const tail = 2000
	log, err := os.ReadFile(p.log)
	if strings.Contains(string(log), "address already in use") {
		err = errPortTaken
	}
	return errors.Join(err, fmt.Errorf("%s ended (%s):\n%s", filepath.Base(p.Path), p.ProcessState, log[max(0, len(log)-tail):]))
}
