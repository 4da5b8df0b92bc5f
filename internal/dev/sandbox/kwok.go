package sandbox

import (
	"errors"
	"sync"
)

const (
	// goCrash is the exit code of a Go program that panics or meets a fatal error.
	goCrash = 2
	// kwokStarts tells a race, which the next start is unlikely to meet, from a crash that will always come.
	kwokStarts = 20
)

// kwok is the program that plays the nodes, started again whenever it crashes.
//
// Its worker for each kind sets up CEL at that kind's first object, and writes to global maps without a lock. Two kinds that
// begin at once can end the process, at the start or at a test's first pod. It keeps no state, so the next one just goes on.
type kwok struct {
	mu      sync.Mutex
	current *process
	// ended says why it will not be started again.
	ended error
}

func (s *Sandbox) startKwok(program string) error {
	start := func() (*process, error) {
		return s.start(program, "--kubeconfig="+systemKubeconfig, "--config=stages.yaml", "--manage-all-nodes",
			"--node-lease-duration-seconds=0", "--cidr=10.244.0.0/16", "--v=WARN")
	}
	first, err := start()
	if err != nil {
		return err
	}
	s.kwok.current = first
	s.cleanups = append(s.cleanups, s.kwok.stop)
	go s.kwok.supervise(first, start)
	return nil
}

func (k *kwok) supervise(running *process, start func() (*process, error)) {
	for starts := 1; running != nil; starts++ {
		<-running.Done()
		running = k.restart(starts, start)
	}
}

// restart returns the successor of a process that has exited, or nil.
func (k *kwok) restart(starts int, start func() (*process, error)) *process {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ended == nil && (k.current.ProcessState.ExitCode() != goCrash || starts == kwokStarts) {
		k.ended = k.current.err()
	}
	if k.ended != nil {
		return nil
	}
	next, err := start()
	if err != nil {
		k.ended = err
		return nil
	}
	k.current = next
	return next
}

func (k *kwok) stop() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ended = errors.New("kwok was stopped")
	k.current.Kill()
	return nil
}

func (k *kwok) err() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.ended
}
