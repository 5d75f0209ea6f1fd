package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/recovery"
	"github.com/chatweir/chatweir/streams"
)

// runner drives one stage in the order that the runner of package streams does: jobs, wakes, input, commit, effects.
type runner struct {
	*node
	unit    step.Unit
	stage   *commit.Stage
	process *process
	effects []*process

	jobs        []func() error
	afterCommit []func()
	force       bool
	poked, idle bool
	// eventsOut stands for how far stage events are published. It trails the log.
	eventsOut uint64
}

func (r *runner) poke(delay time.Duration) {
	if r.poked = true; r.idle {
		r.process.wakeIn(delay)
	}
}

func (r *runner) submit(job func() error) {
	r.jobs = append(r.jobs, job)
	r.poke(0)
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
		r.poked = false
		if err := r.gather(); err != nil {
			return err
		}
		if err := r.commit(); err != nil {
			return err
		}
		if at, ok := r.stage.NextWake(); r.poked {
			r.process.wakeIn(0)
		} else if ok {
			r.process.wakeIn(at.Sub(r.clock()))
		}
		r.idle = true
		if err := r.process.wait(); err != nil {
			return err
		}
		r.idle = false
	}
}

func (r *runner) gather() error {
	jobs := r.jobs
	r.jobs = nil
	for _, job := range jobs {
		if err := job(); err != nil {
			return err
		}
	}
	if err := r.stage.Tick(); err != nil {
		return err
	}
	for {
		in, err := r.input()
		if in == nil {
			return err
		}
		if done, err := steptest.Feed(r.stage, in); !done {
			r.poked = true
			return err
		}
		if r.faulty(0.1) { // the rest has not arrived yet
			r.poked = true
			return nil
		}
	}
}

// input returns what the stage reads next, or nil.
func (r *runner) input() (*commit.Input, error) {
	next, log := r.stage.Cursor().Next, &r.raw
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

func (r *runner) commit() error {
	began, before, force, done := r.now, r.stage.Position().Seq, r.force, r.afterCommit
	r.force, r.afterCommit, r.links[r.unit.Stage].stored = false, nil, 0
	frame, tasks, err := r.stage.Commit(context.Background(), r.eventsOut, force)
	if err != nil {
		return err
	}
	if frame != nil {
		r.eventsOut = pick(r.world, r.eventsOut, before, frame.Last, frame.Last)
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
	for _, task := range tasks {
		p := r.spawn(task.Ctx, r.hop()/4, func() { r.perform(task) })
		p.born = began // when its deadline was set
		r.effects = append(r.effects, p)
	}
	for _, fn := range done {
		fn()
	}
	return nil
}

// perform runs an effect. Unlike the real driver it doesn't look at the lease first, since a node can freeze just after looking.
func (r *runner) perform(task *commit.Task) {
	if task.Ctx.Err() != nil {
		return
	}
	p := r.current
	last := task.Effect(task.Ctx, func(fn step.Step) (result error) {
		settled := false
		r.submit(func() error {
			return r.stage.Post(task, fn, false, func(err error) {
				result, settled = err, true
				p.wakeIn(0)
			})
		})
		for !settled {
			if err := p.wait(); err != nil {
				return err
			}
		}
		return result
	})
	r.submit(func() error { return r.stage.Post(task, last, true, nil) })
}

// commitNow writes a frame even if nothing has changed, and blocks the running process until then.
func (r *runner) commitNow() error {
	p := r.current
	r.submit(func() error {
		r.force, r.afterCommit = true, append(r.afterCommit, func() { p.wakeIn(0) })
		return nil
	})
	return p.wait()
}

func (n *node) trimLogs(covered [record.Stages]commit.Position) {
	var progress [record.Stages]streams.Progress
	for stage, r := range n.runners {
		progress[stage] = streams.Progress{Position: r.stage.Position(), EventsOut: r.eventsOut}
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
