package isolate

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/skeg-dev/skeg/internal/limit"
)

const maxQuestions = 10_000

// Runner says where tasks run. With the zero value they run in this process and without limits:
// a call returns when its context ends, but the task goes on until it is done.
type Runner struct {
	Pool *Pool
	// Timeout bounds a task's own time, without that which it waits for its turn or for an answer.
	Timeout time.Duration
	// TimeoutName is the setting that raises Timeout.
	TimeoutName string
}

// Task is a function that may ask its caller questions. All four types must be plain data with exported fields,
// and no two tasks may have the same In. Out reaches the caller even beside an error.
type Task[In, Out, Question, Answer any] func(ctx context.Context, in In, ask func(Question) (Answer, error)) (Out, error)

// Plain makes a task of a function that asks nothing.
func Plain[In, Out any](do func(In) (Out, error)) Task[In, Out, struct{}, struct{}] {
	return func(_ context.Context, in In, _ func(struct{}) (struct{}, error)) (Out, error) { return do(in) }
}

// Call is one use of a task. A task that has to make way for others is started again, so both functions must bear that.
type Call[In, Question, Answer any] struct {
	// What is the subject of an error about a limit, such as "the render".
	What string
	// Input is called when the task's turn has come, so that one that waits holds no memory.
	Input func() (In, error)
	// Answer is never called concurrently, or after Run has returned. An error of its that names a limit ends the task.
	Answer func(context.Context, Question) (Answer, error)
}

// Do runs a task that asks nothing.
func (t Task[In, Out, Q, A]) Do(ctx context.Context, runner Runner, what string, in In) (Out, error) {
	return t.Run(ctx, runner, Call[In, Q, A]{What: what, Input: func() (In, error) { return in, nil }})
}

// Run runs the task. Of its error there remain the text, whether it names a limit, and an error of Answer that it wraps.
// When Run returns, no child works on the task any more.
func (t Task[In, Out, Q, A]) Run(ctx context.Context, runner Runner, call Call[In, Q, A]) (out Out, err error) {
	if runner.Pool == nil {
		return t.runHere(ctx, call)
	}
	err = runner.Pool.run(ctx, &job{
		Runner: runner, what: call.What, task: t.name(),
		input:  func() (any, error) { return call.Input() },
		output: &out,
		answer: func(ctx context.Context, encoded []byte) (any, error) {
			var question Q
			if err := runner.Pool.codec.decode(encoded, &question); err != nil {
				return nil, err
			}
			return call.Answer(ctx, question)
		},
	})
	return out, err
}

func (Task[In, Out, Q, A]) name() string { return reflect.TypeFor[In]().String() }

type outcome[T any] struct {
	value T
	err   error
}

func (t Task[In, Out, Q, A]) runHere(ctx context.Context, call Call[In, Q, A]) (out Out, err error) {
	in, err := call.Input()
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	questions := make(chan Q)
	answers := make(chan outcome[A], 1)
	done := make(chan outcome[Out], 1)
	go func() {
		out, err := t.guarded(ctx, in, func(question Q) (none A, err error) {
			select {
			case questions <- question:
				answer := <-answers
				return answer.value, answer.err
			case <-ctx.Done():
				return none, ctx.Err()
			}
		})
		done <- outcome[Out]{out, err}
	}()
	for {
		select {
		case question := <-questions:
			answer, err := call.Answer(ctx, question)
			if answers <- (outcome[A]{answer, err}); namesLimit(err) {
				return out, err
			}
		case result := <-done:
			return result.value, result.err
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
}

// guarded turns a panic into an error. Only the runtime's own words are passed on, since others may quote the input.
func (t Task[In, Out, Q, A]) guarded(ctx context.Context, in In, ask func(Q) (A, error)) (out Out, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ RuntimeError() }:
			err = fmt.Errorf("skeg failed on this input: %v; please report it", cause)
		default:
			err = fmt.Errorf("skeg failed on this input with a panic of type %T; please report it", cause)
		}
	}()
	return t(ctx, in, ask)
}

type slowKey struct{}

// OnSlow returns a context under which notify is called when a task turns out to be long or large.
// It may be called more than once and concurrently, and must not block.
func OnSlow(ctx context.Context, notify func()) context.Context {
	return context.WithValue(ctx, slowKey{}, notify)
}

func notifySlow(ctx context.Context) {
	if notify, ok := ctx.Value(slowKey{}).(func()); ok {
		notify()
	}
}

// job is a call without its types.
type job struct {
	Runner
	what, task string
	input      func() (any, error)
	output     any
	answer     func(context.Context, []byte) (any, error)
}

func (j *job) tooLong() error {
	return limit.Errorf("%s was stopped after %s, which is the limit; look for an endless or very long loop, or raise %s", j.what, j.Timeout,
		j.TimeoutName)
}

func (j *job) tooLarge() error {
	return limit.Errorf("%s was stopped at %d MiB of memory, which is the limit; look for what grows without end, or raise %s",
		j.what, j.Pool.memory>>20, j.Pool.memoryName)
}

func (j *job) tooCurious() error {
	return limit.Errorf("%s was stopped after %d lookups, which is the limit; look up a list instead of its items", j.what, maxQuestions)
}
