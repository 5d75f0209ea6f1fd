package whatif

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/driver"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// stage is the [driver.Host] of one machine that is playing.
type stage struct {
	*driver.Driver
	player *player
	unit   step.Unit
	// now is the stage's clock, and horizon the time in Unix microseconds up to which it may run.
	now     time.Time
	horizon int64

	// queue holds the inputs that wait: earliest first, and in their order within one instant.
	queue  []input
	pushed uint64
	// latest holds the times of the last inputs that it was given. There are several, since one that was retried may lie far ahead.
	latest [32]int64
	// switches are those that it has yet to take, oldest first. note is that of the event in hand.
	switches []*journal.Switch
	note     *journal.Note

	poked bool
	tasks []*commit.Task
}

func startStage(p *player, unit step.Unit) (s *stage, err error) {
	unit.Machine = withFewSweeps{unit.Machine}
	s = &stage{player: p, unit: unit, now: p.span.playFrom}
	s.Driver, err = driver.Start(unit, commit.Options{
		Store: p.store, Log: noLog{}, PieceLimit: 1 << 20, Now: func() time.Time { return s.now },
		Random: rand.NewPCG(1, uint64(unit.Stage)), Logger: slog.New(slog.DiscardHandler),
	}, s)
	return s, err
}

func (s *stage) push(e *event, data []byte, at int64) {
	s.pushed++
	s.latest[s.pushed%uint64(len(s.latest))] = at
	place := sort.Search(len(s.queue), func(i int) bool { return s.queue[i].at > at })
	s.queue = slices.Insert(s.queue, place, input{event: e, data: data, at: at})
}

// wakeIsNext returns the time of the stage's next wake, if that comes before its next input and the horizon.
func (s *stage) wakeIsNext() (time.Time, bool) {
	wake, ok := s.Stage.NextWake()
	return wake, ok && wake.UnixMicro() <= s.horizon && (len(s.queue) == 0 || wake.UnixMicro() <= s.queue[0].at)
}

func (s *stage) hasInput() bool { return len(s.queue) > 0 && s.queue[0].at <= s.horizon }

func (s *stage) runUntil(ctx context.Context, horizon int64) error {
	s.horizon = horizon
	for ctx.Err() == nil {
		// What a full frame left over belongs to the present time, so the clock stands until that is done.
		busy := s.poked || s.MidInput()
		if wake, next := s.wakeIsNext(); next && !busy {
			s.now = later(s.now, wake)
		} else if !busy && !s.hasInput() {
			return nil
		}
		s.poked = false
		if err := s.Round(ctx); err != nil {
			return err
		}
		// No adapter or store is there to wait for, and no effect of these stages posts.
		for _, task := range s.tasks {
			s.Perform(task, nil)
		}
		s.tasks = nil
	}
	return context.Cause(ctx)
}

// Input moves the clock to the next record, and first lets the machine take in what it knew by then.
func (s *stage) Input(next uint64) (*commit.Input, error) {
	if _, wakeFirst := s.wakeIsNext(); wakeFirst || !s.hasInput() {
		return nil, nil
	}
	in := s.queue[0]
	s.queue = s.queue[1:]
	s.now = later(s.now, time.UnixMicro(in.at))
	for len(s.switches) > 0 && s.switches[0].Time < in.at {
		if err := s.relive(&journal.Moment{Switch: s.switches[0]}); err != nil {
			return nil, err
		}
		s.switches = s.switches[1:]
	}
	s.note = in.event.note(s.unit.Stage)
	if s.note != nil && (len(s.note.Rows) > 0 || s.note.Session != nil) {
		r, err := record.Decode(in.data)
		if err == nil {
			err = s.relive(&journal.Moment{Channel: r.Channel, Account: r.Account, Note: s.note})
		}
		if err != nil {
			return nil, err
		}
	}
	return &commit.Input{First: next, Last: next, Records: [][]byte{in.data}}, nil
}

func (s *stage) relive(moment *journal.Moment) error {
	return s.Stage.Do(func(tx step.Tx) error {
		_, err := s.unit.Commands[journal.OpRelive](tx, step.Call{Op: journal.OpRelive, Body: codec.Marshal(moment)})
		return err
	})
}

func (s *stage) Committed(frame *commit.Frame, tasks []*commit.Task) error {
	s.tasks = append(s.tasks, tasks...)
	if frame == nil {
		return nil
	}
	for _, data := range frame.Records {
		if err := s.player.passOn(s.unit.Stage, data); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) Poke()           { s.poked = true }
func (*stage) EventsOut() uint64 { return 0 }

// input is a record that waits for its time.
type input struct {
	event *event
	data  []byte
	at    int64
}

// noLog takes every frame and keeps none: nothing that is played needs to outlive a crash.
type noLog struct{ commit.Log }

func (noLog) Append(context.Context, uint64, []byte) error { return nil }

// withFewSweeps keeps a machine from walking its rows for old ones each minute. On recorded time it would do so thousands
// of times a run, and a row that stays too long changes no outcome. What is settled is never swept. The rest is swept
// each hour, since a stranger's message counts the pairing requests, and must not meet all that the span has made.
type withFewSweeps struct{ step.Machine }

func (m withFewSweeps) Start(tx step.Tx) error { return m.Machine.Start(sweepPacer{tx}) }

type sweepPacer struct{ step.Tx }

func (tx sweepPacer) Wake(key string, at time.Time, fn step.Step) {
	switch {
	case strings.HasPrefix(key, step.SettledWake):
	case strings.HasPrefix(key, "~"):
		tx.Tx.Wake(key, tx.Now().Add(time.Hour), func(tx step.Tx) error { return fn(sweepPacer{tx}) })
	default:
		tx.Tx.Wake(key, at, fn)
	}
}
