package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// frameBudget is the default size at which a frame takes no more input.
const frameBudget = 384 << 10

// Stage runs one machine against its log. Its driver offers it inputs, posts,
// calls and the time, then commits; all from one goroutine. After an error
// the Stage is finished, and the partition starts again from its logs.
type Stage struct {
	unit    step.Unit
	options Options
	tx      tx

	position Position
	cursor   Cursor
	record   record.Record // the one being stepped
	answers  []func()
	changes  []byte
	buffers  Buffers
	gaveWay  uint64
}

// Options is what a [Stage] runs on.
type Options struct {
	Store  *Store
	Log    Log
	Writer Writer
	// PieceLimit is the largest message that the log takes.
	PieceLimit int
	// FrameBudget, unless 0, replaces the size at which a frame takes no more input.
	FrameBudget int
	Now         func() time.Time
	Random      rand.Source
	Logger      *slog.Logger
	// Nudge, unless nil, is called after a commit for each stage that the frame asked to pump.
	Nudge func(record.Stage)
}

// Start runs the machine's start-up on a state that has caught up with its fenced log.
func Start(unit step.Unit, options Options) (*Stage, error) {
	base := options.Store.Reader(unit.Stage)
	position, err := PositionOf(base)
	if err != nil {
		return nil, err
	}
	s := &Stage{unit: unit, options: options, position: position, cursor: position.Cursor, tx: tx{
		overlay: newOverlay(base),
		timers:  timers{byKey: map[string]*timer{}},
		stage:   unit.Stage, log: options.Logger, random: rand.New(options.Random), tasks: map[string]*Task{},
	}}
	return s, s.Do(unit.Machine.Start)
}

// Position returns where the stage stood at its last commit.
func (s *Stage) Position() Position { return s.position }

// Cursor returns how far the input has been read, committed or not.
func (s *Stage) Cursor() Cursor { return s.cursor }

// Full reports whether the frame should be committed before it takes more.
func (s *Stage) Full() bool {
	return len(s.tx.records)+s.tx.size >= cmp.Or(s.options.FrameBudget, frameBudget)
}

// Busy reports whether an effect is under way.
func (s *Stage) Busy() bool { return len(s.tx.tasks) > 0 }

// Drain tells the machine to start no new work.
func (s *Stage) Drain() { s.tx.draining = true }

// SetRoom tells the machine what the disk budget allows. If settled things must give way further, their sweeps are due at once.
func (s *Stage) SetRoom(room step.Room) {
	shorter := room.KeepSince.After(s.tx.room.KeepSince) || room.RecordingSince.After(s.tx.room.RecordingSince)
	s.tx.room = room
	if shorter {
		s.tx.hasten(step.SettledWake, s.options.Now())
	}
}

// GivingWay reports whether a sweep of settled things has more to do at present.
func (s *Stage) GivingWay() bool {
	soon := s.options.Now().Add(step.SweepAgain)
	return slices.ContainsFunc(s.tx.heap, func(wake *timer) bool {
		return !wake.at.After(soon) && strings.HasPrefix(wake.key, step.SettledWake)
	})
}

// Removals counts about how many rows have been deleted: All of them, and those that the sweeps of settled things did.
type Removals struct{ All, GaveWay uint64 }

// Removals returns the counts since the stage started.
func (s *Stage) Removals() Removals { return Removals{All: s.tx.removed, GaveWay: s.gaveWay} }

// Do runs a step.
func (s *Stage) Do(fn step.Step) error {
	s.tx.now = s.options.Now().UTC()
	if err := cmp.Or(s.tx.guard(fn), s.tx.fatal); err != nil {
		return errors.Join(s.options.Store.Err(), fmt.Errorf("%s: %w", s.unit.Stage, err))
	}
	return nil
}

// Input is a frame of the log before, or a message of the raw stream.
type Input struct {
	// First and Last are its sequences.
	First, Last uint64
	Records     [][]byte
	// Raw is set for the raw stream. It holds what all the message's events
	// share, and Records their bytes. Only the first event gets its Ref.
	Raw *record.Record
}

// Feed steps through an input until the frame is full. Unless it reports done,
// the same input must be offered again after the commit. Nothing of it is kept.
func (s *Stage) Feed(in *Input) (done bool, err error) {
	if in.First != s.cursor.Next {
		s.cursor = Cursor{Next: in.First}
	}
	s.tx.now = s.options.Now().UTC()
	for ; s.cursor.Skip < uint64(len(in.Records)); s.cursor.Skip++ {
		if s.Full() {
			return false, nil
		}
		r := &s.record
		if err := in.load(r, s.cursor.Skip); errors.Is(err, step.ErrLaterFormat) {
			return false, fmt.Errorf("%s's input at sequence %d: %w", s.unit.Stage, in.Last, err)
		} else if err != nil {
			return false, fmt.Errorf("%w: %s's input at sequence %d: %w", ErrDamaged, s.unit.Stage, in.Last, err)
		}
		cause := s.tx.Try(func(tx step.Tx) error { return s.unit.Machine.Record(tx, r) })
		if errors.Is(cause, step.ErrLaterFormat) {
			return false, fmt.Errorf("%s's input at sequence %d: %w", s.unit.Stage, in.Last, cause)
		}
		if cause != nil {
			_ = in.load(r, s.cursor.Skip) // as it arrived; it was readable a moment ago
			s.options.Logger.Warn("an event failed", "stage", s.unit.Stage, "ref", r.Ref)
			if err := s.Do(func(tx step.Tx) error { return s.unit.Machine.Fail(tx, r, cause) }); err != nil {
				return false, err
			}
		}
	}
	s.cursor = Cursor{Next: in.Last + 1}
	return true, nil
}

func (in *Input) load(r *record.Record, i uint64) error {
	if in.Raw == nil {
		return r.Load(in.Records[i])
	}
	*r = *in.Raw
	if r.Body = in.Records[i]; i > 0 {
		r.Ref = ""
	}
	return nil
}

// Post runs a step that a task posted, or with last the one that it returned.
// committed, unless nil, is called after the commit, or at once with an error if the task was cancelled.
func (s *Stage) Post(task *Task, fn step.Step, last bool, committed func(error)) error {
	if s.tx.tasks[task.Key] != task {
		if committed != nil {
			committed(step.ErrCancelled)
		}
		return nil
	}
	if last {
		delete(s.tx.tasks, task.Key)
		task.cancel(nil)
	}
	if committed != nil {
		s.answers = append(s.answers, func() { committed(nil) })
	}
	if fn == nil {
		return nil
	}
	return s.Do(fn)
}

// NextWake returns when the earliest wake is due.
func (s *Stage) NextWake() (time.Time, bool) {
	if len(s.tx.heap) == 0 {
		return time.Time{}, false
	}
	return s.tx.heap[0].at, true
}

// Tick runs the wakes that are due. Those that they set wait for the next Tick.
func (s *Stage) Tick() error {
	now, newest := s.options.Now(), s.tx.count
	for len(s.tx.heap) > 0 && !s.Full() {
		due := s.tx.heap[0]
		if due.at.After(now) || due.order > newest {
			break
		}
		s.tx.Unwake(due.key)
		removedBefore := s.tx.removed
		if err := s.Do(due.fn); err != nil {
			return err
		}
		if strings.HasPrefix(due.key, step.SettledWake) {
			s.gaveWay += s.tx.removed - removedBefore
		}
	}
	return nil
}

// Commit ends the frame: it pumps the machine, appends the frame to the log,
// applies it to the state, and only then answers callers and returns the tasks
// to start. A frame that changes nothing is not written unless forced, and is
// returned as nil; any other is valid until the next step. published is how far the log's stage events are out.
func (s *Stage) Commit(ctx context.Context, published uint64, force bool) (*Frame, []*Task, error) {
	if err := errors.Join(s.Do(s.unit.Machine.Pump), s.options.Store.Err()); err != nil {
		return nil, nil, err
	}
	var frame *Frame
	s.changes = s.tx.appendChanges(s.changes[:0])
	if force || len(s.changes) > 0 || len(s.tx.ends) > 0 {
		frame = &Frame{Writer: s.options.Writer, Cursor: s.cursor, Published: published, Records: s.takeRecords(), Changes: s.changes}
		pieces := frame.Pieces(s.options.PieceLimit, &s.buffers)
		if err := Append(ctx, s.options.Log, s.position.Seq, frame, pieces); err != nil {
			return nil, nil, fmt.Errorf("commit %s: %w", s.unit.Stage, err)
		}
		var err error
		if s.position, err = s.options.Store.keep(s.unit.Stage, s.position, frame, &s.tx.overlay); err != nil {
			return nil, nil, err
		}
	}
	s.tx.reset()
	for _, answer := range s.answers {
		answer()
	}
	s.answers = nil
	for stage, nudged := range s.tx.nudged {
		if nudged && s.options.Nudge != nil {
			s.options.Nudge(record.Stage(stage))
		}
	}
	clear(s.tx.nudged[:])
	return frame, s.tx.release(ctx), nil
}

func (s *Stage) takeRecords() [][]byte {
	data, records, start := s.tx.records, make([][]byte, len(s.tx.ends)), 0
	for i, end := range s.tx.ends {
		records[i], start = data[start:end:end], end
	}
	s.tx.records, s.tx.ends = s.tx.records[:0], s.tx.ends[:0]
	return records
}
