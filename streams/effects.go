package streams

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/step"
)

const (
	// maxIdleWorkers goroutines are kept between effects, with the stacks that they have grown.
	maxIdleWorkers = 512
	// confirmedFor is how long a commit shows that this node still owns the partition.
	confirmedFor = time.Second
)

// effects runs a partition's effects. The machines bound how many there are.
type effects struct {
	ctx context.Context
	// leased reports whether this node's lease is fresh.
	leased    func() bool
	began     time.Time
	confirmed atomic.Int64 // when the newest commit started, since began

	work    chan work
	idle    atomic.Int32
	workers sync.WaitGroup
}

type work struct {
	runner *runner
	task   *commit.Task
}

func (e *effects) confirm(at time.Time) { e.confirmed.Store(int64(at.Sub(e.began))) }

func (e *effects) start(r *runner, task *commit.Task) {
	select {
	case e.work <- work{r, task}:
	default:
		e.workers.Go(func() { e.worker(work{r, task}) })
	}
}

func (e *effects) worker(w work) {
	for open := true; open; e.idle.Add(-1) {
		if e.run(w); e.idle.Add(1) > maxIdleWorkers {
			open = false
		} else {
			w, open = <-e.work
		}
	}
}

func (e *effects) run(w work) {
	r, task := w.runner, w.task
	// A node that was frozen after its commit must not act on it: another may own the partition by now.
	for !e.leased() && time.Since(e.began)-time.Duration(e.confirmed.Load()) > confirmedFor {
		if sleep(task.Ctx, 20*time.Millisecond) != nil {
			return
		}
	}
	if task.Ctx.Err() != nil {
		return
	}
	post := func(fn step.Step) error {
		committed := make(chan error, 1)
		r.submit(func() error { return r.stage.Post(task, fn, false, func(err error) { committed <- err }) })
		select {
		case err := <-committed:
			return err
		case <-e.ctx.Done():
			return context.Cause(e.ctx)
		}
	}
	var last step.Step
	if err := step.Guard(func() error { last = task.Effect(task.Ctx, post); return nil }); err != nil {
		last = func(step.Tx) error { return fmt.Errorf("an effect panicked:\n%s", err.(*step.PanicError).Stack) } //nolint:errorlint // Guard returns it bare
	}
	r.submit(func() error { return r.stage.Post(task, last, true, nil) })
}

// stop waits for the workers, but not for long: an adapter may ignore its context. No runner may start one after it.
func (e *effects) stop() {
	close(e.work)
	done := make(chan struct{})
	go func() { e.workers.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}
