package streams

import (
	"cmp"
	"context"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
	"github.com/chatweir/chatweir/schemas"
)

// Limits is how the disk budget holds a partition back.
type Limits struct {
	// Intake is by how many bytes new input may yet make the store grow. A partition starts with none.
	Intake int64
	// SlowRuns spaces out dispatch's frames.
	SlowRuns bool
}

// slowRunsPace is the time between dispatch's frames under [Limits.SlowRuns].
const slowRunsPace = 100 * time.Millisecond

// copiesAfter is about how often what a stage's log holds is written again: by each later stage, and into the state.
func copiesAfter(stage record.Stage) int64 { return int64(record.Stages - stage) }

// Limit replaces the partition's limits.
func (p *Partition) Limit(limits Limits) {
	ingest := p.runners[record.Ingest]
	allowance := limits.Intake / (1 + copiesAfter(record.Ingest))
	if before := ingest.allowance.Swap(allowance); before <= 0 && allowance > 0 {
		ingest.Poke()
	}
	p.runners[record.Dispatch].slowed.Store(limits.SlowRuns)
}

// Owed returns about how much the store will grow by when the stages have read what is on its way to them.
func (p *Partition) Owed() (bytes int64) {
	for stage, r := range p.runners {
		if source, ok := record.Stage(stage).Source(); ok {
			bytes += max(0, p.Logs.Stages[source].appended.Load()-r.readBytes.Load()) * copiesAfter(source)
		}
	}
	return bytes
}

// SetRoom tells the machines what the disk budget allows, and returns when their sweeps have removed all that must give way.
func (p *Partition) SetRoom(ctx context.Context, room step.Room) error {
	for _, r := range p.runners {
		r.Submit(driver.Job{Run: func(stage *commit.Stage) error {
			stage.SetRoom(room)
			return nil
		}})
	}
	p.waitFor(ctx, p.runners[:], func(r *runner) bool { return !r.Stage.GivingWay() })
	return context.Cause(ctx)
}

// Removals returns how many rows the machines have deleted since they started.
func (p *Partition) Removals() (sum commit.Removals) {
	for _, r := range p.runners {
		r.mu.Lock()
		sum.All += r.removals.All
		sum.GaveWay += r.removals.GaveWay
		r.mu.Unlock()
	}
	return sum
}

// NeededFiles passes need the media that a stage's waiting and unsettled work has, once all that it has been handed is committed.
func (p *Partition) NeededFiles(ctx context.Context, stage record.Stage, need func([]schemas.Media)) error {
	r := p.runners[stage]
	if err := r.await(ctx, driver.Job{}); err != nil || r.unit.NeededFiles == nil {
		return err
	}
	snapshot := p.Store.Snapshot()
	defer snapshot.Close()
	err := guard.Call(func() error { return r.unit.NeededFiles(p.Store.ReaderAt(snapshot, stage), need) })
	return cmp.Or(p.Store.Err(), err)
}
