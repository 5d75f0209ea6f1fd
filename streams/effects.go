package streams

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/commit"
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

// worker runs one effect after another, until enough other workers are idle.
func (e *effects) worker(w work) {
	waiter := &workerWaiter{ctx: e.ctx, woken: make(chan struct{}, 1)}
	for open := true; open; e.idle.Add(-1) {
		if e.awaitOwnership(w.task.Ctx) == nil {
			w.runner.Perform(w.task, waiter)
		}
		if e.idle.Add(1) > maxIdleWorkers {
			open = false
		} else {
			w, open = <-e.work
		}
	}
}

// awaitOwnership keeps a node that was frozen after its commit from acting on it: another may own the partition by now.
func (e *effects) awaitOwnership(ctx context.Context) error {
	for !e.leased() && time.Since(e.began)-time.Duration(e.confirmed.Load()) > confirmedFor {
		if err := web.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// workerWaiter is a worker's [driver.Waiter]. ctx ends when the partition stops.
type workerWaiter struct {
	ctx   context.Context
	woken chan struct{}
}

func (w *workerWaiter) Wake() { signal(w.woken) }

func (w *workerWaiter) Wait() error {
	select {
	case <-w.woken:
		return nil
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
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
