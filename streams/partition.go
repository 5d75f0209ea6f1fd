package streams

import (
	"context"
	crypto "crypto/rand"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Partition is one partition's ten machines, running.
type Partition struct {
	Logs  *Logs
	Store *commit.Store

	runners [record.Stages]*runner
	effects effects
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	// queries is held for reading while the store is read from outside the runners.
	queries sync.RWMutex
}

// Options is what a [Partition] runs on.
type Options struct {
	Logs *Logs
	// Store has caught up with the logs, and Writer has fenced them.
	Store  *commit.Store
	Writer commit.Writer
	// Units has one unit for each stage.
	Units []step.Unit
	// Leased reports whether this node's hold on the partition is fresh.
	Leased func() bool
	// Observe, unless nil, sees each record that makes a stage event, just after its commit. It must be quick, and not keep the record.
	Observe func(record.Stage, *record.Record)
	Logger  *slog.Logger
}

// ErrStopped is the answer of a partition that has stopped on this node.
var ErrStopped = errors.New("the partition has stopped on this node")

// Run starts a partition's machines. Ingest reads nothing until [Partition.Limit] allows it. The caller must Stop it.
func Run(options Options) (*Partition, error) {
	p := &Partition{Logs: options.Logs, Store: options.Store}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.effects = effects{ctx: p.ctx, leased: options.Leased, began: time.Now(), work: make(chan work)}
	events := &publisher{js: p.Logs.Raw.js, arrived: make(chan struct{}, 1)}
	signal(events.arrived)

	for _, unit := range options.Units {
		var seed [32]byte
		crypto.Read(seed[:])
		log := p.Logs.Stages[unit.Stage]
		r := &runner{
			unit: unit, source: p.Logs.source(unit.Stage), effects: &p.effects,
			wakeup: make(chan struct{}, 1), inbox: inbox{room: make(chan struct{}, 1)},
		}
		var err error
		r.Driver, err = driver.Start(unit, commit.Options{
			Store: p.Store, Log: log, Writer: options.Writer, PieceLimit: p.Logs.PieceLimit(),
			Now: time.Now, Random: rand.NewChaCha8(seed), Logger: options.Logger,
			Nudge: func(stage record.Stage) { p.runners[stage].Poke() },
		}, r)
		if err != nil {
			p.cancel(err)
			return nil, err
		}
		r.position = r.Stage.Position()
		r.assembler = commit.Assembler{Next: r.position.Cursor.Next, Reuse: true}
		r.events = &eventLog{
			form: eventForm{unit.Stage, p.Logs.space, p.Logs.PieceLimit()},
			log:  log, arrived: events.arrived, observe: options.Observe, last: r.position.Seq,
		}
		r.events.published.Store(r.position.Published)
		p.runners[unit.Stage], events.logs[unit.Stage] = r, r.events
	}
	for _, r := range p.runners {
		if source, ok := r.unit.Stage.Source(); ok {
			r.inherited = p.runners[source].position.Seq
		}
	}
	for _, r := range p.runners {
		from := r.position.Cursor.Next
		p.Go(r.run)
		p.Go(func(ctx context.Context) error { return r.read(ctx, from) })
	}
	p.Go(events.run)
	return p, nil
}

// Go runs fn until the partition stops. When fn returns, the partition stops.
func (p *Partition) Go(fn func(context.Context) error) {
	p.running.Go(func() { p.cancel(fn(p.ctx)) })
}

// Context ends when the partition stops, with the reason as its cause.
func (p *Partition) Context() context.Context { return p.ctx }

// Stop ends the partition at once. Nothing reads its store after Stop returns.
func (p *Partition) Stop() {
	p.cancel(ErrStopped)
	p.running.Wait()
	p.effects.stop()
	p.queries.Lock() // waits for the queries under way; later ones see that the partition has stopped
	defer p.queries.Unlock()
}

// While returns a context that also ends when the partition stops.
func (p *Partition) While(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.ctx, func() { cancel(ErrStopped) })
	return ctx, func() { stop(); cancel(nil) }
}

// Read runs fn, which reads the store, unless the partition has stopped.
func (p *Partition) Read(fn func() error) error {
	p.queries.RLock()
	defer p.queries.RUnlock()
	if p.ctx.Err() != nil {
		return ErrStopped
	}
	err := fn()
	if fault := p.Store.Err(); fault != nil {
		p.cancel(fault)
	}
	return err
}

// Call puts one page of an op to a stage.
func (p *Partition) Call(ctx context.Context, stage record.Stage, call step.Call) (page step.Page, err error) {
	r := p.runners[stage]
	if !commit.IsCommand(r.unit, call) {
		err = p.Read(func() error {
			page, err = commit.Query(p.Store, r.unit, time.Now(), call)
			return err
		})
		return page, err
	}
	ctx, done := p.While(ctx)
	defer done()
	var answer struct {
		page step.Page
		err  error
	}
	if err := r.await(ctx, driver.Job{Run: func(stage *commit.Stage) error {
		stage.Call(call, func(page step.Page, err error) { answer.page, answer.err = page, err })
		return nil
	}}); err != nil {
		return page, err
	}
	return answer.page, answer.err
}

// Commit runs fn (unless nil) as a step of a stage, and writes a frame even if that changes nothing.
func (p *Partition) Commit(ctx context.Context, stage record.Stage, fn step.Step) error {
	ctx, done := p.While(ctx)
	defer done()
	job := driver.Job{Force: true}
	if fn != nil {
		job.Run = func(stage *commit.Stage) error { return stage.Do(fn) }
	}
	return p.runners[stage].await(ctx, job)
}

// Poke makes every machine look for work, as after a reload.
func (p *Partition) Poke() {
	for _, r := range p.runners {
		r.Poke()
	}
}

// Progress is how far a stage has come, by what is committed.
type Progress struct {
	commit.Position
	// EventsOut is the sequence up to which its stage events are published.
	EventsOut uint64
}

// Progress returns how far each stage has come, and how many raw bytes have been read.
func (p *Partition) Progress() (stages [record.Stages]Progress, rawBytes int64) {
	for stage, r := range p.runners {
		stages[stage] = Progress{r.committed(), r.events.published.Load()}
	}
	return stages, p.runners[record.Ingest].readBytes.Load()
}

// Status returns the machines' part of the partition's status.
func (p *Partition) Status(ctx context.Context) (*schemas.Status, error) {
	ctx, done := p.While(ctx)
	defer done()
	status := &schemas.Status{Partition: p.Logs.Partition, Agents: []schemas.AgentStatus{}, Accounts: []schemas.AccountStatus{}}
	for stage, r := range p.runners {
		if err := r.await(ctx, driver.Job{Run: func(*commit.Stage) error {
			lag := r.lag()
			if source, ok := r.unit.Stage.Source(); ok {
				lag = max(p.runners[source].committed().Seq+1, r.Stage.Cursor().Next) - r.Stage.Cursor().Next
			}
			status.Stages = append(status.Stages, schemas.StageStatus{Stage: record.Stage(stage).String(), Lag: lag, Sequence: r.Stage.Position().Seq, Records: r.records.Load()})
			return r.Stage.Do(func(tx step.Tx) error { return r.unit.Machine.Report(tx, status) })
		}}); err != nil {
			return nil, err
		}
	}
	return status, nil
}
