// Package driver is the one loop that runs a machine. The service, the machine
// tests and the simulator all call [Driver.Round], so what the tests prove is
// what the service does. It has no goroutine or clock of its own: its [Host]
// decides when a round is made and where an effect runs.
package driver

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Host is the world around a driver.
type Host interface {
	// Input returns the input that starts at the sequence next, or nil if it has not arrived.
	// It may overwrite the input before, which has been stepped through by then.
	Input(next uint64) (*commit.Input, error)
	// EventsOut returns the sequence of the stage's log up to which its stage events are published.
	EventsOut() uint64
	// Committed ends a round. frame is nil if nothing had to be written, and is valid only during
	// the call. The host starts each task, by calling [Driver.Perform] where that may block.
	Committed(frame *commit.Frame, tasks []*commit.Task) error
	// Poke asks for another round soon. It is called from wherever [Driver.Submit] is.
	Poke()
}

// Job is work for a stage that comes from outside its log: an effect's result, an operator's call.
type Job struct {
	// Run, unless nil, runs within a round. Its error ends the driver.
	Run func(*commit.Stage) error
	// Force makes that round write a frame even if nothing has changed.
	Force bool
	// Done, unless nil, is called once that round's frame is committed.
	Done func()
}

// Driver runs one stage. Rounds are made one at a time, and only they may use Stage.
type Driver struct {
	Stage *commit.Stage
	host  Host

	mu sync.Mutex
	// jobs holds at most one entry for each effect under way, and one for each caller.
	jobs []Job

	closed atomic.Bool

	input *commit.Input // taken from the host, and not yet stepped through
	force bool
	done  []func()
}

// Start runs a machine's start-up, whose writes are committed by the first round.
func Start(unit step.Unit, options commit.Options, host Host) (*Driver, error) {
	stage, err := commit.Start(unit, options)
	if err != nil {
		return nil, err
	}
	return &Driver{Stage: stage, host: host}, nil
}

// Submit queues a job for the next round that has room for it. Any goroutine may call it.
func (d *Driver) Submit(job Job) {
	d.mu.Lock()
	d.jobs = append(d.jobs, job)
	d.mu.Unlock()
	d.host.Poke()
}

// CloseInput makes the stage read no more input. Any goroutine may call it.
func (d *Driver) CloseInput() { d.closed.Store(true) }

// MidInput reports whether an input has been taken from the host and not yet stepped through.
func (d *Driver) MidInput() bool { return d.input != nil }

// Round makes one frame: it runs the jobs, then the wakes that are due, then as
// much input as fits, commits, and hands the host the effects to start. Jobs come
// before wakes, so that an answer which is in beats its time-out.
//
// The next round is due when the host is poked, when input arrives, or at
// Stage.NextWake. After an error the driver is finished.
func (d *Driver) Round(ctx context.Context) error {
	if err := d.runJobs(); err != nil {
		return err
	}
	if err := d.Stage.Tick(); err != nil {
		return err
	}
	if err := d.readInput(); err != nil {
		return err
	}
	if d.Stage.Full() {
		d.host.Poke() // something may have been left for the next frame
	}

	force, done := d.force, d.done
	d.force, d.done = false, nil
	frame, tasks, err := d.Stage.Commit(ctx, d.host.EventsOut(), force)
	if err != nil {
		return err
	}
	if err := d.host.Committed(frame, tasks); err != nil {
		return err
	}
	for _, fn := range done {
		fn()
	}
	return nil
}

func (d *Driver) runJobs() error {
	d.mu.Lock()
	jobs := d.jobs
	d.jobs = nil
	d.mu.Unlock()

	for i, job := range jobs {
		if d.Stage.Full() {
			d.mu.Lock()
			d.jobs = append(jobs[i:], d.jobs...)
			d.mu.Unlock()
			return nil
		}
		d.force = d.force || job.Force
		if job.Done != nil {
			d.done = append(d.done, job.Done)
		}
		if job.Run == nil {
			continue
		}
		if err := job.Run(d.Stage); err != nil {
			return err
		}
	}
	return nil
}

func (d *Driver) readInput() error {
	for !d.closed.Load() && !d.Stage.Full() {
		if d.input == nil {
			input, err := d.host.Input(d.Stage.Cursor().Next)
			if err != nil || input == nil {
				return err
			}
			d.input = input
		}
		whole, err := d.Stage.Feed(d.input)
		if err != nil || !whole {
			return err
		}
		d.input = nil
	}
	return nil
}
