package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/recovery"
	"github.com/chatweir/chatweir/streams"
)

// runner is the [driver.Host] of one stage on one node. The rounds are those of the service.
type runner struct {
	*node
	*driver.Driver
	unit    step.Unit
	process *process
	effects []*process
	lender  steptest.Lender

	poked, idle bool
	// eventsOut stands for how far stage events are published. It trails the log.
	eventsOut uint64
	// roundBegan is the true time at which the present round began, and so set its effects' deadlines.
	roundBegan time.Duration
	// inputsTaken counts the inputs of the present round.
	inputsTaken int
}

func (r *runner) Poke()             { r.poke(0) }
func (r *runner) EventsOut() uint64 { return r.eventsOut }

func (r *runner) poke(delay time.Duration) {
	r.poked = true
	if r.idle {
		r.process.wakeIn(delay)
	}
}

// arrived tells the stages that which selects that there is something to look at.
func (n *node) arrived(which func(record.Stage) bool) {
	if n.up() {
		for _, r := range n.runners {
			if which(r.unit.Stage) {
				r.poke(n.hop())
			}
		}
	}
}

func (r *runner) run() error {
	for {
		r.poked, r.roundBegan, r.inputsTaken, r.links[r.unit.Stage].stored = false, r.now, 0, 0
		if err := r.Round(context.Background()); err != nil {
			return err
		}
		if at, ok := r.Stage.NextWake(); r.poked {
			r.process.wakeIn(0)
		} else if ok {
			r.process.wakeIn(at.Sub(r.clock()))
		}
		r.idle = true
		if err := r.process.Wait(); err != nil {
			return err
		}
		r.idle = false
	}
}

func (r *runner) Input(uint64) (*commit.Input, error) {
	if r.inputsTaken > 0 && r.faulty(0.1) { // the rest has not arrived yet
		r.poked = true
		return nil, nil
	}
	r.inputsTaken++
	in, err := r.input()
	return r.lender.Lend(in), err
}

// input returns what the stage reads next, or nil.
func (r *runner) input() (*commit.Input, error) {
	next, log := r.Stage.Cursor().Next, &r.raw
	source, fromLog := r.unit.Stage.Source()
	if fromLog {
		log = &r.logs[source].MemLog
	}
	switch {
	case next <= log.Trimmed && r.fenced():
		return nil, commit.ErrFenced
	case next <= log.Trimmed:
		return nil, fmt.Errorf("%s's input was trimmed past sequence %d", r.unit.Stage, next)
	case next > log.Last():
		return nil, nil
	case !fromLog:
		in := *r.inputs[next-1]
		in.Records = r.unit.Split(in.Records[0])
		return &in, nil
	}
	frame, err := log.FrameAt(next)
	if frame == nil {
		return nil, err
	}
	return &commit.Input{First: frame.First, Last: frame.Last, Records: frame.Records}, nil
}

func (r *runner) Committed(frame *commit.Frame, tasks []*commit.Task) error {
	if frame != nil {
		r.eventsOut = pick(r.world, r.eventsOut, frame.First-1, frame.Last, frame.Last)
	}
	if r.MidInput() {
		r.injected["a frame fills within an input"]++
	}
	if frame != nil && r.chance(0.05) { // as when enough changes have gathered
		if err := r.state.Flush(); err != nil {
			return err
		}
	}
	r.effects = slices.DeleteFunc(r.effects, func(p *process) bool {
		if p.ctx.Err() != nil && p.resumed > 0 {
			p.wakeIn(0)
		}
		return p.ctx.Err() != nil
	})
	if len(tasks) > 0 {
		if err := r.reach(beforeEffect, r.unit.Stage); err != nil {
			return err
		}
	}
	// Unlike the service, it doesn't look at the lease before an effect, since a node can freeze just after looking.
	for _, task := range tasks {
		p := r.spawn(task.Ctx, r.hop()/4, func() { r.Perform(task, r.current) })
		p.born = r.roundBegan
		r.effects = append(r.effects, p)
	}
	return nil
}

// commitNow writes a frame even if nothing has changed, and blocks the running process until then.
func (r *runner) commitNow() error {
	p := r.current
	r.Submit(driver.Job{Force: true, Done: p.Wake})
	return p.Wait()
}

func (n *node) trimLogs(covered [record.Stages]commit.Position) {
	var progress [record.Stages]streams.Progress
	for stage, r := range n.runners {
		progress[stage] = streams.Progress{Position: r.Stage.Position(), EventsOut: r.eventsOut}
	}
	for stage := range record.Stages {
		if n.reach(inTrim, stage) != nil || n.sleep(n.hop()) != nil {
			return
		}
		trim(&n.logs[stage].MemLog, recovery.TrimPoint(stage, covered[stage], progress))
		n.lastTrim = n.now
	}
	trim(&n.raw, progress[record.Ingest].Cursor.Next)
	n.inject("trim", n)
}
