package streams

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// intakePace is ingest's pause after a frame that took several raw messages of one event. Each of those cost a sync, and
// nine more logs that sync a frame for every few of them would slow the publishers. A lone message never waits.
const intakePace = 5 * time.Millisecond

// runner drives one stage: it gathers whatever arrived during the last commit into the next frame.
type runner struct {
	unit    step.Unit
	stage   *commit.Stage
	source  *Log
	events  *eventLog
	effects *effects

	inbox  inbox
	wakeup chan struct{}

	mu sync.Mutex
	// jobs holds at most one entry for each effect under way, and one for each caller.
	jobs     []func() error
	position commit.Position

	// Only the runner's own goroutine touches these.
	pending     []arrival // taken from the inbox and not yet opened
	assembler   commit.Assembler
	input       *commit.Input // opened and not yet fed whole
	lone        int           // inputs of one record in this frame
	force       bool
	closed      bool // it reads no more input
	afterCommit []func()

	held     atomic.Bool // the input waits
	records  atomic.Uint64
	rawBytes atomic.Int64
}

func (r *runner) poke() { signal(r.wakeup) }

// submit queues a job for the runner's goroutine.
func (r *runner) submit(job func() error) {
	r.mu.Lock()
	r.jobs = append(r.jobs, job)
	r.mu.Unlock()
	r.poke()
}

// do runs fn on the runner's goroutine, and returns once the frame that it was part of is committed.
func (r *runner) do(ctx context.Context, fn func() error) error {
	done := make(chan struct{})
	r.submit(func() error {
		r.afterCommit = append(r.afterCommit, func() { close(done) })
		return fn()
	})
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-done:
		return nil
	}
}

func (r *runner) committed() commit.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position
}

func (r *runner) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var armed time.Time
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.wakeup:
		case <-timer.C:
			armed = time.Time{}
		}
		if err := r.gather(); err != nil {
			return err
		}
		full := r.stage.Full()
		if full {
			r.poke()
		}
		if err := r.commit(ctx); err != nil {
			return err
		}
		if r.unit.Stage == record.Ingest && r.lone > 1 && !full {
			time.Sleep(intakePace)
		}
		r.lone = 0
		if at, ok := r.stage.NextWake(); ok && (armed.IsZero() || at.Before(armed)) {
			// Wakes are in wall-clock time, which can jump: so look again at least each second.
			wait := min(time.Until(at), time.Second)
			armed = time.Now().Add(wait)
			timer.Reset(wait)
		}
	}
}

// gather fills a frame. Results come before wakes, so that an answer which is in beats its time-out.
func (r *runner) gather() error {
	r.mu.Lock()
	jobs := r.jobs
	r.jobs = nil
	r.mu.Unlock()
	for i, job := range jobs {
		if r.stage.Full() {
			r.mu.Lock()
			r.jobs = append(jobs[i:], r.jobs...)
			r.mu.Unlock()
			return nil
		}
		if err := job(); err != nil {
			return err
		}
	}
	if err := r.stage.Tick(); err != nil {
		return err
	}
	for !r.held.Load() && !r.closed {
		if r.input == nil {
			var err error
			if r.input, err = r.nextInput(); r.input == nil {
				return err
			}
		}
		if done, err := r.stage.Feed(r.input); !done {
			return err
		}
		if len(r.input.Records) == 1 {
			r.lone++
		}
		r.input = nil
	}
	return nil
}

func (r *runner) commit(ctx context.Context) error {
	began := time.Now()
	frame, tasks, err := r.stage.Commit(ctx, r.events.published.Load(), r.force)
	if err != nil {
		return err
	}
	r.force = false
	if frame != nil {
		r.effects.confirm(began)
		r.mu.Lock()
		r.position = r.stage.Position()
		r.mu.Unlock()
		r.records.Add(uint64(len(frame.Records)))
	}
	for _, task := range tasks {
		r.effects.start(r, task)
	}
	if frame != nil {
		if err := r.events.add(frame); err != nil {
			return err
		}
	}
	for _, fn := range r.afterCommit {
		fn()
	}
	r.afterCommit = nil
	return nil
}

// lag returns how many messages of the source are unread. It runs on the runner's goroutine.
func (r *runner) lag() uint64 {
	r.inbox.mu.Lock()
	defer r.inbox.mu.Unlock()
	unread := r.inbox.unread + uint64(len(r.inbox.inputs)+len(r.pending))
	if r.input != nil {
		unread++
	}
	return unread
}
