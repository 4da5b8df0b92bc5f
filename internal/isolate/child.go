package isolate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"time"
)

var (
	errOutOfMemory = errors.New("out of memory")
	errDied        = errors.New("the render process died")

	// The rest of what the runtime prints as it dies is not passed on.
	fatalError = regexp.MustCompile(`(?m)^fatal error: (.*)`)
	// Under the race detector, the heap runs out of addresses first.
	memoryError = regexp.MustCompile(`out of memory|cannot allocate memory|stack overflow|address space collisions`)
)

// child is the parent's side of one process.
type child struct {
	command *exec.Cmd
	in      io.Writer
	// frames is closed once the process has exited.
	frames    chan frame
	lastWords firstBytes
	// retirement ends the child while it is idle.
	retirement *time.Timer
}

func (p *Pool) startChild(ctx context.Context) (*child, error) {
	path, err := p.program()
	if err != nil {
		return nil, err
	}
	c := &child{command: &exec.Cmd{Path: path, Args: []string{"skeg", childFlag}, Env: childEnvironment()}, frames: make(chan frame)}
	c.command.Stderr = &c.lastWords
	if c.in, err = c.command.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := c.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.command.Start(); err != nil {
		return nil, err
	}
	go c.listen(p.codec, bufio.NewReader(out))
	select {
	case _, ready := <-c.frames:
		if !ready {
			return nil, fmt.Errorf("%w (%s)", errDied, c.command.ProcessState)
		}
		return c, nil
	case <-ctx.Done():
		c.stop()
		return nil, ctx.Err()
	}
}

// childEnvironment passes on only what decides the time zone, the cryptography and where races are reported, and what Windows needs to
// start.
func childEnvironment() []string {
	// The second thread is for the gauge and the collector.
	environment := []string{"GOMAXPROCS=2"}
	for _, name := range []string{"TZ", "ZONEINFO", "GODEBUG", "GORACE", "SYSTEMROOT"} {
		if value, set := os.LookupEnv(name); set {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

func (c *child) listen(codec codec, out *bufio.Reader) {
	defer close(c.frames)
	for {
		f, err := codec.read(out)
		if err != nil {
			// One that is exiting keeps its code.
			c.kill()
			_ = c.command.Wait()
			return
		}
		c.frames <- f
	}
}

// write fails only if the process is gone, which frames tells better.
func (c *child) write(data []byte) { _, _ = c.in.Write(data) }

func (c *child) kill() { _ = c.command.Process.Kill() }

// stop returns once the process is gone.
func (c *child) stop() {
	c.kill()
	for open := true; open; {
		_, open = <-c.frames
	}
}

// causeOfDeath may be asked once frames is closed.
func (c *child) causeOfDeath() error {
	cause := c.command.ProcessState.String()
	if fatal := fatalError.FindSubmatch(c.lastWords); fatal != nil {
		cause = string(fatal[1])
	}
	if c.command.ProcessState.ExitCode() == exitOutOfMemory || memoryError.MatchString(cause) {
		return errOutOfMemory
	}
	return fmt.Errorf("%w (%s); if the system killed it, give skeg more memory", errDied, cause)
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	const kept = 4 << 10
	*b = append(*b, data[:min(len(data), kept-len(*b))]...)
	return len(data), nil
}
