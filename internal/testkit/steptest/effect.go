package steptest

import (
	"context"
	"iter"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Effect runs a task as a coroutine: it moves only when it is resumed, so a run repeats exactly.
type Effect struct {
	task  *commit.Task
	now   func() time.Time
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
	// until is what it waits for; nil if it can go on.
	until func() bool
	// Alarm is when a Sleep ends, or zero.
	Alarm time.Time
	// post is a step that waits to be handed to the stage.
	post      step.Step
	committed func(error)
	done      bool
}

type effectKey struct{}

// NewEffect prepares a task that a commit released.
func NewEffect(task *commit.Task, now func() time.Time) *Effect {
	e := &Effect{task: task, now: now}
	ctx := context.WithValue(task.Ctx, effectKey{}, e)
	e.next, e.stop = iter.Pull(func(yield func(struct{}) bool) {
		e.yield = yield
		last := task.Effect(ctx, func(fn step.Step) (result error) {
			settled := false
			e.post, e.committed = fn, func(err error) { result, settled = err, true }
			if err := Wait(ctx, func() bool { return settled }); !settled {
				return err
			}
			return result
		})
		e.post, e.committed, e.done = last, nil, true
	})
	return e
}

// Runnable reports whether Resume would get anywhere.
func (e *Effect) Runnable() bool { return !e.done && (e.until == nil || e.until()) }

// Done reports whether the effect has returned.
func (e *Effect) Done() bool { return e.done }

// Resume runs the effect until it waits, posts or returns, and hands the stage what it produced.
func (e *Effect) Resume(stage *commit.Stage) error {
	e.next()
	fn, committed := e.post, e.committed
	e.post, e.committed = nil, nil
	if committed == nil && !e.done {
		return nil
	}
	return stage.Post(e.task, fn, e.done, committed)
}

// Kill ends the effect as a crash would: its waits fail, and nothing that it produces counts.
func (e *Effect) Kill() { e.stop() }

// Wait is how a fake agent or adapter blocks: until cond holds, or with an error when ctx ends.
func Wait(ctx context.Context, cond func() bool) error {
	e := ctx.Value(effectKey{}).(*Effect)
	e.until = func() bool { return cond() || ctx.Err() != nil }
	alive := e.yield(struct{}{})
	if e.until = nil; !alive {
		return context.Canceled
	}
	if cond() {
		return nil
	}
	return context.Cause(ctx)
}

// Hang blocks until ctx ends.
func Hang(ctx context.Context) error { return Wait(ctx, func() bool { return false }) }

// Sleep blocks for a time on the rig's clock, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	e := ctx.Value(effectKey{}).(*Effect)
	alarm := e.now().Add(d)
	e.Alarm = alarm
	defer func() { e.Alarm = time.Time{} }()
	return Wait(ctx, func() bool { return !e.now().Before(alarm) })
}
