package commit

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/guard"
)

// Task is an effect that a machine asked for.
type Task struct {
	Key    string
	Effect step.Effect
	// Ctx is set once the task is released.
	Ctx    context.Context
	cancel context.CancelCauseFunc
}

// tx is the one [step.Tx] of a stage. It is emptied by each commit.
type tx struct {
	overlay
	timers
	stage    record.Stage
	log      *slog.Logger
	now      time.Time
	random   *rand.Rand
	lastID   uint64
	draining bool
	room     step.Room
	nudged   [record.Stages]bool
	// fatal is an error that no rollback cures.
	fatal error

	records []byte // back to back
	ends    []int  // where each record ends

	tasks     map[string]*Task // the ones that are still wanted, started or not
	starting  []*Task
	displaced []displaced
}

// displaced is what tasks held under a key before Go or Cancel.
type displaced struct {
	key  string
	task *Task
}

type txMark struct {
	overlay                          overlayMark
	bytes, ends, starting, displaced int
}

func (t *tx) Now() time.Time   { return t.now }
func (t *tx) Rand() *rand.Rand { return t.random }
func (t *tx) Draining() bool   { return t.draining }
func (t *tx) Room() step.Room  { return t.room }

func (t *tx) Nudge(stage record.Stage) { t.nudged[stage] = true }

func (t *tx) NewID() string {
	// 48 bits of milliseconds and a 12-bit counter, which borrows from the future when it overflows.
	t.lastID = max(t.lastID+1, uint64(t.now.UnixMilli())<<12)
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], t.lastID>>12<<16|0x7000|t.lastID&0xfff)
	binary.BigEndian.PutUint64(id[8:], t.random.Uint64()>>2|1<<63)
	return id.String()
}

func (t *tx) Emit(r *record.Record) {
	r.Passed[t.stage] = t.now.UnixMicro()
	t.records = r.Append(t.records)
	t.ends = append(t.ends, len(t.records))
}

func (t *tx) Go(key string, effect step.Effect) {
	task := &Task{Key: key, Effect: effect}
	t.displaced = append(t.displaced, displaced{key, t.tasks[key]})
	t.tasks[key], t.starting = task, append(t.starting, task)
}

func (t *tx) Cancel(key string) {
	if task := t.tasks[key]; task != nil {
		t.displaced = append(t.displaced, displaced{key, task})
		delete(t.tasks, key)
	}
}

func (t *tx) Try(fn step.Step) error {
	mark := t.mark()
	err := t.guard(fn)
	if err != nil {
		t.rollback(mark)
	}
	return err
}

func (t *tx) guard(fn step.Step) error {
	err := guard.Call(func() error { return fn(t) })
	if caught, ok := errors.AsType[*guard.PanicError](err); ok {
		t.log.Error("a step panicked", "stage", t.stage, "stack", string(caught.Stack))
	}
	if errors.Is(err, step.ErrLaterFormat) {
		t.fatal = err
	}
	return err
}

func (t *tx) mark() txMark {
	return txMark{t.overlay.mark(), len(t.records), len(t.ends), len(t.starting), len(t.displaced)}
}

func (t *tx) rollback(to txMark) {
	t.overlay.rollback(to.overlay)
	for i := len(t.displaced) - 1; i >= to.displaced; i-- {
		if d := t.displaced[i]; d.task == nil {
			delete(t.tasks, d.key)
		} else {
			t.tasks[d.key] = d.task
		}
	}
	t.records, t.ends = t.records[:to.bytes], t.ends[:to.ends]
	t.starting, t.displaced = t.starting[:to.starting], t.displaced[:to.displaced]
}

// release cancels the tasks that are no longer wanted, and returns those to start.
func (t *tx) release(ctx context.Context) (start []*Task) {
	for _, d := range t.displaced {
		if d.task != nil && d.task.cancel != nil {
			d.task.cancel(step.ErrCancelled)
		}
	}
	for _, task := range t.starting {
		if t.tasks[task.Key] == task {
			task.Ctx, task.cancel = context.WithCancelCause(ctx)
			start = append(start, task)
		}
	}
	clear(t.starting)
	clear(t.displaced)
	t.starting, t.displaced = t.starting[:0], t.displaced[:0]
	return start
}
