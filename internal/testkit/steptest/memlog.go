package steptest

import (
	"bytes"
	"context"
	"errors"

	"github.com/chatweir/chatweir/internal/engine/commit"
)

// MemLog is a [commit.Log] in memory.
type MemLog struct {
	// Trimmed is how many messages came before Messages.
	Trimmed  uint64
	Messages [][]byte
}

// Append implements [commit.Log].
func (l *MemLog) Append(_ context.Context, after uint64, message []byte) error {
	if after != l.Last() {
		return errors.New("wrong last sequence")
	}
	l.Messages = append(l.Messages, bytes.Clone(message))
	return nil
}

// Last returns the last sequence.
func (l *MemLog) Last() uint64 { return l.Trimmed + uint64(len(l.Messages)) }

// Get implements [commit.Log].
func (l *MemLog) Get(_ context.Context, seq uint64) ([]byte, error) {
	if seq <= l.Trimmed || seq > l.Last() {
		return nil, commit.ErrNoMessage
	}
	return l.Messages[seq-l.Trimmed-1], nil
}

// Bounds implements [commit.Log].
func (l *MemLog) Bounds(context.Context) (first, last uint64, err error) {
	return l.Trimmed + 1, l.Last(), nil
}

// Read implements [commit.Log]. As JetStream does, it starts later if from was trimmed.
func (l *MemLog) Read(_ context.Context, from, through uint64, fn func(uint64, []byte) error) error {
	for seq := max(from, l.Trimmed+1); seq <= min(through, l.Last()); seq++ {
		if err := fn(seq, l.Messages[seq-l.Trimmed-1]); err != nil {
			return err
		}
	}
	return nil
}

// Pause implements [commit.Log].
func (l *MemLog) Pause(ctx context.Context, _ error) error { return ctx.Err() }

// FrameAt returns the first whole frame at or after seq, or nil.
func (l *MemLog) FrameAt(seq uint64) (*commit.Frame, error) {
	for assembler := (commit.Assembler{Next: seq}); assembler.Next <= l.Last(); {
		at := max(assembler.Next, l.Trimmed+1)
		if frame, err := assembler.Add(at, l.Messages[at-l.Trimmed-1]); frame != nil || err != nil {
			return frame, err
		}
	}
	return nil, nil
}
