package driver

import (
	"errors"
	"fmt"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
)

// Waiter is how an effect blocks while a step that it posted is being committed.
type Waiter interface {
	// Wait returns after a Wake, or with an error if the effect must end. It may also return early.
	Wait() error
	// Wake is called from within a round.
	Wake()
}

// Perform runs a task's effect to its end, and submits the steps that it posts and returns.
// A task that was cancelled before it could start does not run.
func (d *Driver) Perform(task *commit.Task, waiter Waiter) {
	if task.Ctx.Err() != nil {
		return
	}
	post := func(fn step.Step) error {
		result := make(chan error, 1)
		d.Submit(Job{Run: func(stage *commit.Stage) error {
			return stage.Post(task, fn, false, func(err error) {
				result <- err
				waiter.Wake()
			})
		}})
		for len(result) == 0 {
			if err := waiter.Wait(); err != nil {
				return err
			}
		}
		return <-result
	}

	var last step.Step
	err := guard.Call(func() error {
		last = task.Effect(task.Ctx, post)
		return nil
	})
	if caught, ok := errors.AsType[*guard.PanicError](err); ok {
		last = func(step.Tx) error { return fmt.Errorf("an effect panicked:\n%s", caught.Stack) }
	}
	d.Submit(Job{Run: func(stage *commit.Stage) error { return stage.Post(task, last, true, nil) }})
}
