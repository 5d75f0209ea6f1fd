package streams

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
)

// drainMargin is the time that the outcome of a send may need to be committed, after its time-out.
const drainMargin = time.Second

// Drain lets the work that is under way end, within limit. What is left is in the logs, and goes on at the next start.
//
// No new run starts. The outbox goes on with the replies of the runs under way, but only while a send that
// takes all of sendTimeout would still end within the limit. So a clean stop cuts no send short, and leaves none in doubt.
func (p *Partition) Drain(limit, sendTimeout time.Duration) {
	ctx, cancel := context.WithTimeout(p.ctx, limit)
	defer cancel()
	sending, cancel := context.WithTimeout(ctx, limit-sendTimeout-drainMargin)
	defer cancel()

	inbound, outbound, all := p.runners[:record.Finalize], p.runners[record.Finalize:], p.runners[:]
	idle := func(r *runner) bool { return !r.Stage.Busy() }
	p.runners[record.Ingest].CloseInput()
	startNoWork(inbound)
	p.waitFor(sending, inbound, idle)
	p.waitFor(sending, outbound, func(r *runner) bool {
		return r.Stage.Cursor().Next > p.runners[record.Dispatch].committed().Seq
	})
	startNoWork(outbound)
	p.waitFor(ctx, all, idle)

	// Record how far stage events are out, so that the next owner repeats none.
	ctx, cancel = context.WithTimeout(p.ctx, 2*time.Second)
	defer cancel()
	p.waitFor(ctx, all, func(r *runner) bool {
		r.CloseInput()
		return r.events.caughtUp()
	})
	for stage := range record.Stages {
		_ = p.Commit(ctx, stage, nil) // without it, a few stage events repeat
	}
}

func startNoWork(runners []*runner) {
	for _, r := range runners {
		r.Submit(driver.Job{Run: func(stage *commit.Stage) error {
			stage.Drain()
			return nil
		}})
	}
}

// waitFor returns when cond has held on each runner in order, or ctx ends.
// cond is asked on the runner's goroutine after a commit, since that is when Pump has started work.
func (p *Partition) waitFor(ctx context.Context, runners []*runner, cond func(*runner) bool) {
	for _, r := range runners {
		for {
			met := false
			if r.await(ctx, driver.Job{Done: func() { met = cond(r) }}) != nil {
				return
			}
			if met {
				break
			}
			if web.Sleep(ctx, 5*time.Millisecond) != nil {
				return
			}
		}
	}
}

// settleTime bounds the wait for stages to catch up.
const settleTime = time.Minute

// Settle returns once each stage from first on has read what its source held when the stage before had settled.
// settled, unless nil, is called for each stage in turn, before the next is waited for.
func (p *Partition) Settle(ctx context.Context, first record.Stage, settled func(record.Stage) error) error {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	for _, r := range p.runners[first:] {
		last, err := r.source.last(ctx)
		if err != nil {
			return err
		}
		p.waitFor(ctx, []*runner{r}, func(r *runner) bool { return r.Stage.Cursor().Next > last })
		if ctx.Err() != nil {
			return fmt.Errorf("%s has not caught up with its input; see `chatweir status`", r.unit.Stage)
		}
		if settled == nil {
			continue
		}
		if err := settled(r.unit.Stage); err != nil {
			return err
		}
	}
	return nil
}

// HasUnreadRaw reports whether the raw stream holds a message of this partition that ingest has not stepped through.
func (p *Partition) HasUnreadRaw(ctx context.Context) (bool, error) {
	last, err := p.Logs.Raw.last(ctx)
	if err != nil {
		return false, err
	}
	var next atomic.Uint64
	ingest := p.runners[record.Ingest]
	err = ingest.await(ctx, driver.Job{Done: func() { next.Store(ingest.Stage.Cursor().Next) }})
	return next.Load() <= last, err
}
