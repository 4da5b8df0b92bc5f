package isolate

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/skeg-dev/skeg/internal/limit"
)

// childFlag is a child's only argument. A program that does not call Serve refuses it.
const childFlag = "--serve-renders"

// Served is a [Task] of any types.
type Served interface {
	name() string
	serve(s *server, input []byte) (any, error)
}

// Serve returns at once, unless a [Pool] started this process. Then it runs tasks for as long as its parent wants.
func Serve(tasks ...Served) {
	if len(os.Args) != 2 || os.Args[1] != childFlag {
		return
	}
	// Ctrl-C reaches the whole group, and the parent decides what ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	// Helm's libraries log to the default logger, and some of their messages quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	volunteerForOOMKill()
	// Most of what stays alive is the tables that packages build as they start, which every collection must walk.
	debug.SetGCPercent(200)
	s := &server{out: os.Stdout, frames: make(chan frame)}
	os.Stdout = os.Stderr
	var err error
	if s.codec, err = newCodec(); err != nil {
		os.Exit(1)
	}
	go s.listen(bufio.NewReader(os.Stdin))
	_ = s.send(head{Kind: kindReady}, nil) // It fails only if the parent is gone.
	for request := range s.frames {
		s.run(tasks, request)
		s.gauge.rest()
	}
}

// server is the child's side of the conversation.
type server struct {
	codec  codec
	out    io.Writer
	frames chan frame
	gauge  gauge
}

// listen ends the process when the parent's end of the pipe closes, which it does however the parent dies.
func (s *server) listen(in *bufio.Reader) {
	for {
		f, err := s.codec.read(in)
		switch {
		case err != nil:
			os.Exit(0)
		case f.Kind == kindMemory:
			s.gauge.allow(f.Memory)
		default:
			s.frames <- f
		}
	}
}

func (s *server) run(tasks []Served, request frame) {
	defer s.gauge.watch(request.Memory)()
	var out any
	err := fmt.Errorf("no task takes %s", request.Task)
	for _, task := range tasks {
		if task.name() == request.Task {
			out, err = task.serve(s, request.body)
		}
	}
	if err := s.send(head{Kind: kindResult, Failure: failureOf(err)}, out); err != nil {
		_ = s.send(head{Kind: kindResult, Failure: failureOf(err)}, nil)
	}
}

func (s *server) send(h head, body any) error {
	data, err := s.codec.encode(h, body)
	if len(data) > maxReply {
		return limit.Errorf("the result is larger than %d MiB, which is the limit; split the release", maxReply>>20)
	}
	if err == nil {
		_, err = s.out.Write(data)
	}
	return err
}

func (t Task[In, Out, Q, A]) serve(s *server, input []byte) (any, error) {
	var in In
	if err := s.codec.decode(input, &in); err != nil {
		return nil, err
	}
	return t.guarded(context.Background(), in, func(question Q) (answer A, err error) {
		if err := s.send(head{Kind: kindQuestion}, question); err != nil {
			return answer, err
		}
		reply := <-s.frames
		if reply.Failure != nil {
			return answer, reply.Failure
		}
		err = s.codec.decode(reply.body, &answer)
		return answer, err
	})
}
