package streams

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Under load, the first and the last stage let input gather before their next frame, since each frame costs a sync,
// and one of ingest's costs seven. A frame of one record causes no wait, and calls and the results of effects never wait.
const (
	// gatherPerRecord is the wait for each record of the frame before. So it dies away below 2,000 events a second.
	gatherPerRecord, longestGather = 500 * time.Microsecond, 100 * time.Millisecond
	// gatherForPublishers is ingest's least wait after several raw messages of one event each.
	// Each of those cost its publisher a sync, for which the logs should leave the disk free.
	gatherForPublishers = 5 * time.Millisecond
)

// runner is the [driver.Host] of one stage in the service. It has the goroutine that makes the rounds, and the real clock.
type runner struct {
	*driver.Driver
	unit    step.Unit
	source  *Log
	events  *eventLog
	effects *effects

	inbox  inbox
	wakeup chan struct{}

	mu       sync.Mutex
	position commit.Position
	removals commit.Removals

	// Only the runner's own goroutine touches these.
	pending    []arrival // taken from the inbox and not yet opened
	assembler  commit.Assembler
	roundBegan time.Time
	loneInputs int       // inputs of one record in this round
	inputAt    time.Time // no input is taken before it

	records atomic.Uint64
	// readBytes counts the input that has been opened, less that of a log which an earlier owner wrote: up to inherited.
	readBytes atomic.Int64
	inherited uint64
	// allowance is how many more raw bytes ingest may read, and slowed is [Limits.SlowRuns].
	allowance atomic.Int64
	slowed    atomic.Bool
}

// run makes a round whenever one is due, until ctx ends or a round fails.
func (r *runner) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var armedFor time.Time
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.wakeup:
		case <-timer.C:
			armedFor = time.Time{}
		}
		if next := r.roundBegan.Add(slowRunsPace); r.slowed.Load() && time.Now().Before(next) {
			armedFor = next
			timer.Reset(time.Until(next))
			continue
		}
		r.roundBegan, r.loneInputs = time.Now(), 0
		if err := r.Round(ctx); err != nil {
			return err
		}
		if due, ok := r.nextRound(); ok && (armedFor.IsZero() || due.Before(armedFor)) {
			// Wakes are in wall-clock time, which can jump: so look again at least each second.
			wait := min(time.Until(due), time.Second)
			armedFor = time.Now().Add(wait)
			timer.Reset(wait)
		}
	}
}

// nextRound returns when a round is due even if nothing arrives.
func (r *runner) nextRound() (due time.Time, ok bool) {
	due, ok = r.Stage.NextWake()
	if r.inputAt.After(r.roundBegan) && (!ok || r.inputAt.Before(due)) {
		return r.inputAt, true
	}
	return due, ok
}

// Poke implements [driver.Host].
func (r *runner) Poke() { signal(r.wakeup) }

// EventsOut implements [driver.Host].
func (r *runner) EventsOut() uint64 { return r.events.published.Load() }

// Input implements [driver.Host].
func (r *runner) Input(uint64) (*commit.Input, error) {
	if r.inputAt.After(r.roundBegan) || (r.unit.Stage == record.Ingest && r.allowance.Load() <= 0) {
		return nil, nil
	}
	in, err := r.nextInput()
	if in != nil && len(in.Records) == 1 {
		r.loneInputs++
	}
	return in, err
}

// Committed implements [driver.Host].
func (r *runner) Committed(frame *commit.Frame, tasks []*commit.Task) error {
	if frame != nil {
		r.effects.confirm(r.roundBegan)
		r.mu.Lock()
		r.position, r.removals = r.Stage.Position(), r.Stage.Removals()
		r.mu.Unlock()
		r.records.Add(uint64(len(frame.Records)))
	}
	for _, task := range tasks {
		r.effects.start(r, task)
	}
	if frame == nil {
		return nil
	}
	caughtUp := len(r.pending) == 0 && !r.MidInput() && !r.inputAt.After(r.roundBegan)
	if wait := gatherTime(r.unit.Stage, len(frame.Records), r.loneInputs); wait > 0 && caughtUp {
		r.inputAt = time.Now().Add(wait)
	}
	return r.events.add(frame)
}

// gatherTime returns how long a stage takes no input after a frame of so many records, made of so many inputs of one record.
func gatherTime(stage record.Stage, records, loneInputs int) (wait time.Duration) {
	if (stage == record.Ingest || stage == record.Finalize) && records > 1 {
		wait = min(time.Duration(records)*gatherPerRecord, longestGather)
	}
	if stage == record.Ingest && loneInputs > 1 {
		wait = max(wait, gatherForPublishers)
	}
	return wait
}

// await submits a job, and returns once the frame that it was part of is committed.
func (r *runner) await(ctx context.Context, job driver.Job) error {
	committed, done := make(chan struct{}), job.Done
	job.Done = func() {
		if done != nil {
			done()
		}
		close(committed)
	}
	r.Submit(job)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-committed:
		return nil
	}
}

// committed returns where the stage stood at its last commit. Any goroutine may call it.
func (r *runner) committed() commit.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position
}

// lag returns how many messages of the source are unread. It runs on the runner's goroutine.
func (r *runner) lag() uint64 {
	r.inbox.mu.Lock()
	defer r.inbox.mu.Unlock()
	unread := r.inbox.unread + uint64(len(r.inbox.inputs)+len(r.pending))
	if r.MidInput() {
		unread++
	}
	return unread
}
