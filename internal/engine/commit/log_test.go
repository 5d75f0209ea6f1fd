package commit_test

import (
	"context"
	"errors"
	"testing"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
)

// flaky is a log whose appends go wrong as its script says, one entry each.
type flaky struct {
	steptest.MemLog
	script []func(store func() error) error
}

func (l *flaky) Append(ctx context.Context, after uint64, message []byte) error {
	store := func() error { return l.MemLog.Append(ctx, after, message) }
	if len(l.script) == 0 {
		return store()
	}
	next := l.script[0]
	l.script = l.script[1:]
	return next(store)
}

func appendOne(log commit.Log, after uint64) error {
	frame := &commit.Frame{Writer: commit.Writer{1}}
	return commit.Append(context.Background(), log, after, frame, frame.Pieces(100, nil))
}

func TestAppendCommitsExactlyOnce(t *testing.T) {
	lost := func(func() error) error { return context.DeadlineExceeded }
	unacknowledged := func(store func() error) error { return errors.Join(store(), context.DeadlineExceeded) }
	landsBeforeTheRetry := func(store func() error) error { _ = store(); return store() }
	for name, script := range map[string][]func(func() error) error{
		"lost": {lost, lost}, "unacknowledged": {unacknowledged}, "late": {lost, landsBeforeTheRetry},
	} {
		log := &flaky{script: script}
		if err := appendOne(log, 0); err != nil || log.Last() != 1 {
			t.Errorf("%s: %d frames, %v, want 1", name, log.Last(), err)
		}
	}
}

func TestFenceRefusesTheFormerWriter(t *testing.T) {
	log := new(steptest.MemLog)
	if seq, err := commit.Fence(t.Context(), log, commit.Writer{2}); seq != 1 || err != nil {
		t.Fatalf("Fence() = %d, %v", seq, err)
	}
	if err := appendOne(log, 0); !errors.Is(err, commit.ErrFenced) || log.Last() != 1 {
		t.Errorf("behind a fence: %v", err)
	}
	if err := appendOne(&steptest.MemLog{Trimmed: 9}, 3); !errors.Is(err, commit.ErrFenced) {
		t.Errorf("behind a fence that was trimmed: %v", err)
	}
	if err := appendOne(log, 5); !errors.Is(err, commit.ErrDamaged) {
		t.Errorf("on a log that lost its end: %v", err)
	}
}
