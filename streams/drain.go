package streams

import (
	"context"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
)

// Drain lets the work that is under way end, within a time limit. What is left
// is in the logs, and goes on at the next start.
//
// Runs get the first half of the time to themselves, while the outbox still
// sends their replies. Then no new send starts, so that none is open at the end.
func (p *Partition) Drain(limit time.Duration) {
	ctx, cancel := context.WithTimeout(p.ctx, limit)
	defer cancel()
	firstHalf, cancel := context.WithTimeout(ctx, limit/2)
	defer cancel()

	inbound, all := p.runners[:record.Finalize], p.runners[:]
	drain := func(runners []*runner) {
		for _, r := range runners {
			r.submit(func() error {
				r.stage.Drain()
				r.closed = r.unit.Stage == record.Ingest
				return nil
			})
		}
	}
	drain(inbound)
	p.waitFor(firstHalf, inbound, func(r *runner) bool { return !r.stage.Busy() })
	p.waitFor(firstHalf, all[record.Finalize:], func(r *runner) bool {
		return r.stage.Cursor().Next > p.runners[record.Dispatch].committed().Seq
	})
	drain(all)
	p.waitFor(ctx, all, func(r *runner) bool { return !r.stage.Busy() })

	// Record how far stage events are out, so that the next owner repeats none.
	ctx, cancel = context.WithTimeout(p.ctx, 2*time.Second)
	defer cancel()
	p.waitFor(ctx, all, func(r *runner) bool { r.closed = true; return r.events.caughtUp() })
	for stage := range record.Stages {
		_ = p.Commit(ctx, stage, nil) // without it, a few stage events repeat
	}
}

// waitFor returns when cond has held on each runner in order, or ctx ends.
func (p *Partition) waitFor(ctx context.Context, runners []*runner, cond func(*runner) bool) {
	for _, r := range runners {
		for {
			met := new(bool)
			// Asked after the commit, since that is when Pump starts work.
			err := r.do(ctx, func() error {
				r.afterCommit = append([]func(){func() { *met = cond(r) }}, r.afterCommit...)
				return nil
			})
			if err != nil {
				return
			}
			if *met {
				break
			}
			_ = sleep(ctx, 5*time.Millisecond) // the next round sees its end
		}
	}
}

// Settle returns once each stage has read what its source held when the stage before had settled.
func (p *Partition) Settle(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for stage, r := range p.runners {
		last, err := r.source.last(ctx)
		if err != nil {
			return err
		}
		if p.waitFor(ctx, p.runners[stage:stage+1], func(r *runner) bool { return r.stage.Cursor().Next > last }); ctx.Err() != nil {
			return fmt.Errorf("%s has not caught up with its input; see `chatweir status`", r.unit.Stage)
		}
	}
	return nil
}
