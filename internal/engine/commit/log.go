package commit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// Log is one stage's log.
type Log interface {
	// Append stores a message if the log's last sequence is after. Whatever
	// its error, the message may have been stored, or may be yet.
	Append(ctx context.Context, after uint64, message []byte) error
	// Get returns the message at seq, or [ErrNoMessage].
	Get(ctx context.Context, seq uint64) ([]byte, error)
	// Bounds returns the first and the last sequence. In an empty log, first is last+1.
	Bounds(ctx context.Context) (first, last uint64, err error)
	// Read calls fn with each message from one sequence through another.
	Read(ctx context.Context, from, through uint64, fn func(seq uint64, message []byte) error) error
	// Pause waits before another try after err. Its error ends the trying.
	Pause(ctx context.Context, err error) error
}

var (
	// ErrNoMessage means that a log has nothing readable at a sequence.
	ErrNoMessage = errors.New("no message at that sequence")
	// ErrFenced means that another writer has taken the log over.
	ErrFenced = errors.New("another node has taken the partition over")
)

// Append commits the pieces of a frame behind the sequence after, and notes in the frame where it landed.
//
// A publish that failed can still land, and one that was refused may have been
// refused because of its own earlier try. So the same bytes are offered at the
// same place until they are acknowledged or that place is readable: our bytes
// there mean committed, any others mean fenced. There is no duplicate window.
func Append(ctx context.Context, log Log, after uint64, frame *Frame, pieces [][]byte) error {
	frame.First = after + 1
	for _, piece := range pieces {
		if err := appendPiece(ctx, log, after, piece); err != nil {
			return err
		}
		after++
	}
	frame.Last, frame.Hash = after, Hash(pieces[len(pieces)-1])
	return nil
}

func appendPiece(ctx context.Context, log Log, after uint64, piece []byte) error {
	for {
		failure := log.Append(ctx, after, piece)
		if failure == nil {
			return nil
		}
		switch stored, err := log.Get(ctx, after+1); {
		case err == nil && bytes.Equal(stored, piece):
			return nil
		case err == nil:
			return ErrFenced
		case errors.Is(err, ErrNoMessage):
			if first, last, err := log.Bounds(ctx); err == nil && first > after+1 {
				return ErrFenced // only another owner trims past our place
			} else if err == nil && last < after {
				return fmt.Errorf("%w: the log ends at sequence %d, after acknowledging %d", ErrDamaged, last, after)
			}
		}
		if err := log.Pause(ctx, failure); err != nil {
			return err
		}
	}
}

// Fence takes a log over with an empty frame, and returns that frame's
// sequence. From then on no earlier writer can commit.
func Fence(ctx context.Context, log Log, writer Writer) (uint64, error) {
	for {
		_, last, err := log.Bounds(ctx)
		if err == nil {
			fence := &Frame{Writer: writer, Fence: true}
			if err = Append(ctx, log, last, fence, fence.Pieces(pieceHeader, nil)); !errors.Is(err, ErrFenced) {
				return fence.Last, err
			}
		}
		if err := log.Pause(ctx, err); err != nil {
			return 0, err
		}
	}
}
