package isolate

import (
	"context"
	"errors"
	"sync"
	"time"
)

const tick = 50 * time.Millisecond

var errMustYield = errors.New("the task must make way for others")

// attempt is one run of a job in one child.
type attempt struct {
	*job
	// lane is the one whose slot it holds.
	lane      int
	leaveGate func()
	child     *child
	// elapsed is all its time, and worked that without the waits for answers.
	elapsed, worked time.Duration
	asked           int
	// answering is set while the child waits for an answer.
	answering chan outcome[any]
	refusals  []error
}

func (a *attempt) run(ctx context.Context) error {
	defer func() {
		a.Pool.lanes[a.lane].slots.Release(1)
		a.leaveGate()
	}()
	// Reading the input may be slow too, if the chart must be fetched again.
	slowInput := time.AfterFunc(gateTime, a.leaveGate)
	in, err := a.input()
	if slowInput.Stop(); err != nil {
		return err
	}
	request, err := a.Pool.codec.encode(head{Kind: kindTask, Task: a.task, Memory: a.Pool.lanes[a.lane].memory}, in)
	if err != nil {
		return err
	}
	if a.child, err = a.Pool.take(ctx); err != nil {
		return err
	}
	// This also ends a write to a child that has stopped reading.
	spare := context.AfterFunc(ctx, a.child.kill)
	a.child.write(request)
	result, err := a.await(ctx)
	if spare() && err == nil {
		a.Pool.keep(a.child)
	} else {
		a.child.stop()
	}
	if err == nil {
		err = a.Pool.codec.decode(result.body, a.output)
	}
	if err != nil || result.Failure == nil {
		return err
	}
	if n := result.Failure.Refusal; n > 0 && n <= len(a.refusals) {
		result.Failure.cause = a.refusals[n-1]
	}
	return result.Failure
}

// await serves the child until it has a result or must be stopped.
func (a *attempt) await(ctx context.Context) (frame, error) {
	var answerer sync.WaitGroup
	defer answerer.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ticker := time.NewTicker(tick)
	last := time.Now()
	defer ticker.Stop()
	for {
		var err error
		waited := a.answering != nil
		select {
		case f, alive := <-a.child.frames:
			switch a.asked++; {
			case !alive:
				return f, a.child.causeOfDeath()
			case f.Kind == kindResult:
				return f, nil
			case a.asked > maxQuestions:
				return f, a.tooCurious()
			}
			a.leaveGate()
			answering := make(chan outcome[any], 1)
			a.answering = answering
			answerer.Go(func() { answering <- a.guardedAnswer(ctx, f.body) })
		case answer := <-a.answering:
			err = a.reply(answer)
			a.answering = nil
		case <-ticker.C:
		}
		// Time in which this process did not run either, as on a machine that was suspended, is not the task's.
		now := time.Now()
		if err == nil {
			err = a.account(ctx, min(now.Sub(last), 2*tick), waited)
		}
		if last = now; err != nil {
			return frame{}, err
		}
	}
}

// guardedAnswer runs on a goroutine of its own, where no caller could recover a panic.
func (a *attempt) guardedAnswer(ctx context.Context, question []byte) (answer outcome[any]) {
	answer.value, answer.err = Plain(func(question []byte) (any, error) { return a.answer(ctx, question) }).guarded(ctx, question, nil)
	return answer
}

func (a *attempt) reply(answer outcome[any]) error {
	h := head{Kind: kindAnswer, Failure: failureOf(answer.err)}
	if namesLimit(answer.err) {
		return answer.err
	}
	if answer.err != nil {
		a.refusals = append(a.refusals, answer.err)
		h.Failure.Refusal = len(a.refusals)
	}
	return a.tell(h, answer.value)
}

func (a *attempt) tell(h head, body any) error {
	data, err := a.Pool.codec.encode(h, body)
	if err == nil {
		a.child.write(data)
	}
	return err
}

// account adds time, and moves a task whose turn is over to the next lane. If that is full, the task stays
// until another wants its place.
func (a *attempt) account(ctx context.Context, passed time.Duration, waited bool) error {
	if a.elapsed += passed; !waited {
		a.worked += passed
	}
	if a.elapsed >= gateTime {
		a.leaveGate()
	}
	here := a.Pool.lanes[a.lane]
	switch {
	case a.worked >= a.Timeout:
		return a.tooLong()
	case here.turn == 0 || a.elapsed < here.turn:
		return nil
	}
	notifySlow(ctx)
	if next := a.Pool.lanes[a.lane+1]; next.slots.TryAcquire(1) {
		here.slots.Release(1)
		a.lane++
		return a.tell(head{Kind: kindMemory, Memory: next.memory}, nil)
	}
	if here.waiting.Load() > 0 {
		return errMustYield
	}
	return nil
}
