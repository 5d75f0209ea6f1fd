package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
)

// stageLog is a stage's log as the cluster holds it, and what follows from all the frames that it ever held.
type stageLog struct {
	steptest.MemLog
	assembler commit.Assembler
	// frames are the whole ones, also those that were trimmed.
	frames []*commit.Frame
	// state is their changes, applied with no Pebble.
	state map[string][]byte
}

func (l *stageLog) newest() *commit.Frame { return l.frames[len(l.frames)-1] }

func trim(l *steptest.MemLog, keep uint64) {
	if keep > l.Trimmed+1 {
		l.Messages, l.Trimmed = l.Messages[keep-1-l.Trimmed:], keep-1
	}
}

// store is a publish that reaches the cluster.
func (w *world) store(stage record.Stage, after uint64, message []byte) error {
	l := &w.logs[stage]
	if w.sabotage.noFence {
		after = l.Last()
	}
	if err := l.Append(context.Background(), after, message); err != nil {
		return err
	}
	frame, err := l.assembler.Add(l.Last(), message)
	if frame != nil {
		l.frames = append(l.frames, frame)
		err = errors.Join(frame.EachChange(l.change), w.witness(stage, frame))
		for _, n := range w.nodes {
			n.arrived(func(reader record.Stage) bool { source, ok := reader.Source(); return ok && source == stage })
		}
	}
	if err != nil {
		w.fail(sound, "the log of %s: %v", stage, err)
	}
	return nil
}

func (l *stageLog) change(op commit.ChangeOp, key, value []byte) error {
	switch op {
	case commit.Set:
		l.state[string(key)] = value
	case commit.Delete:
		delete(l.state, string(key))
	case commit.DeleteRange:
		maps.DeleteFunc(l.state, func(k string, _ []byte) bool { return k >= string(key) && (len(value) == 0 || k < string(value)) })
	}
	return nil
}

// link is a node's way to a log.
//
// Only an append, and the Get that follows a failed one, takes time or draws a
// random number. So the history doesn't depend on how much a takeover has to
// read, which could vary with when Pebble chose to sync.
type link struct {
	*steptest.MemLog
	node  *node
	stage record.Stage
	// failed is true from a failed append until the next Get.
	failed bool
	// stored counts the pieces of the frame under way.
	stored int
}

var errTimedOut = errors.New("timed out")

func (l *link) String() string { return l.node.String() + " " + l.stage.String() }

func (l *link) Append(_ context.Context, after uint64, message []byte) (err error) {
	defer func() { l.failed = err != nil }()
	w, at := l.node.world, beforeAppend
	if l.stored > 0 {
		at = betweenPieces
	}
	if err := l.node.reach(at, l.stage); err != nil {
		return err
	}
	message = bytes.Clone(message)
	travel, patience, answer, heard := w.hop(), time.Duration(0), errTimedOut, true
	if w.faulty(0.02) {
		patience, heard = w.between(10*time.Millisecond, 3*time.Second), false
		fault := pick(w, "lost append", "lost acknowledgement", "late acknowledgement", "append lands after its time-out")
		switch w.inject(fault, l); fault {
		case "lost append":
			return cmp.Or(w.sleep(patience), errTimedOut)
		case "late acknowledgement":
			heard = true
		case "append lands after its time-out":
			travel = patience + w.between(0, pick(w, 2*time.Millisecond, 5*time.Second))
		}
	}
	w.open++
	w.after(travel, nil, func() { // it lands even if its writer has died
		w.open--
		if err := w.store(l.stage, after, message); heard {
			answer = err
		}
	})
	if heard {
		patience += travel + w.hop()
	}
	if err := w.sleep(patience); err != nil || answer != nil {
		return cmp.Or(err, answer)
	}
	l.stored++
	if frame := w.logs[l.stage].frames; len(frame) > 0 && frame[len(frame)-1].Last == after+1 {
		return l.node.reach(beforeApply, l.stage)
	}
	return nil
}

func (l *link) Get(ctx context.Context, seq uint64) ([]byte, error) {
	w, retrying := l.node.world, l.failed
	if l.failed = false; retrying {
		if err := w.sleep(w.hop()); err != nil {
			return nil, err
		}
		if w.faulty(0.4) {
			w.inject("a frame is not readable yet", l)
			return nil, pick(w, commit.ErrNoMessage, errTimedOut)
		}
	}
	return l.MemLog.Get(ctx, seq)
}

func (l *link) Pause(context.Context, error) error { return l.node.sleep(20 * time.Millisecond) }

// objectStore is a node's way to the snapshots. As with a link, reading takes no time.
type objectStore struct{ *node }

func (s objectStore) List(context.Context) (numbers []uint64, size int64, err error) {
	numbers = slices.Sorted(maps.Keys(s.snapshots))
	slices.Reverse(numbers)
	return numbers, 0, nil
}

// Put shows a part of the snapshot before the whole, as NATS does.
func (s objectStore) Put(_ context.Context, number uint64, data io.Reader) error {
	whole, err := io.ReadAll(data)
	if err = cmp.Or(err, s.sleep(s.hop())); err != nil {
		return err
	}
	s.snapshots[number] = whole[:int(s.random.Float64()*float64(len(whole)))]
	if err := cmp.Or(s.reach(inSnapshot, record.Stages), s.sleep(s.hop())); err != nil {
		return err
	}
	if s.faulty(0.2) {
		s.inject("a snapshot is acknowledged and cut short", s.node)
		return nil
	}
	s.snapshots[number] = whole
	return nil
}

func (s objectStore) Open(_ context.Context, number uint64) io.Reader {
	return bytes.NewReader(s.snapshots[number])
}

func (s objectStore) Delete(_ context.Context, number uint64) error {
	if err := s.sleep(s.hop()); err != nil {
		return err
	}
	delete(s.snapshots, number)
	return nil
}

// directLog is a way to a log that takes no time and never fails.
type directLog struct {
	*steptest.MemLog
	world *world
	stage record.Stage
}

func (l directLog) Append(_ context.Context, after uint64, message []byte) error {
	return l.world.store(l.stage, after, message)
}
