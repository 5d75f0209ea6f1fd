package steptest

import (
	"context"
	"iter"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
)

// effect runs a task as a coroutine: it moves only when it is resumed, so a run repeats exactly.
type effect struct {
	now    func() time.Time
	resume func() (struct{}, bool)
	// kill ends the effect as a crash would: its waits fail, and nothing that it produces counts.
	kill  func()
	yield func(struct{}) bool
	// until is what it waits for; nil if it can go on.
	until func() bool
	// alarm is when a Sleep ends, or zero.
	alarm       time.Time
	woken, done bool
}

type effectKey struct{}

func newEffect(d *driver.Driver, task *commit.Task, now func() time.Time) *effect {
	e := &effect{now: now}
	task.Ctx = context.WithValue(task.Ctx, effectKey{}, e)
	e.resume, e.kill = iter.Pull(func(yield func(struct{}) bool) {
		e.yield = yield
		d.Perform(task, e)
		e.done = true
	})
	return e
}

func (e *effect) runnable() bool { return !e.done && (e.until == nil || e.until()) }

// block yields until cond holds. It fails if the effect is killed meanwhile.
func (e *effect) block(cond func() bool) error {
	e.until = cond
	alive := e.yield(struct{}{})
	e.until = nil
	if !alive {
		return context.Canceled
	}
	return nil
}

// Wait implements [driver.Waiter].
func (e *effect) Wait() error {
	e.woken = false
	return e.block(func() bool { return e.woken })
}

// Wake implements [driver.Waiter].
func (e *effect) Wake() { e.woken = true }

// Wait is how a fake agent or adapter blocks: until cond holds, or with an error when ctx ends.
func Wait(ctx context.Context, cond func() bool) error {
	e := ctx.Value(effectKey{}).(*effect)
	if err := e.block(func() bool { return cond() || ctx.Err() != nil }); err != nil {
		return err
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
	e := ctx.Value(effectKey{}).(*effect)
	alarm := e.now().Add(d)
	e.alarm = alarm
	defer func() { e.alarm = time.Time{} }()
	return Wait(ctx, func() bool { return !e.now().Before(alarm) })
}
