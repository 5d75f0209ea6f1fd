package streams

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/engine/commit"
)

// stallTime is how long a reader waits for a sequence before it asks the log about it.
const stallTime = 3 * time.Second

// errUndelivered means that the log holds a message that its consumer has not brought.
var errUndelivered = errors.New("a delivery was lost")

// watchStall returns a context that ends if the awaited sequence (0 for none) lies within the log and doesn't come: with
// [errUndelivered] if it can be read, else with [commit.ErrDamaged]. A consumer reports neither. It falls silent at a
// corrupt file, and a delivery that died with a server or a link shows only when the next one arrives.
func (l *Log) watchStall(ctx context.Context, awaited *atomic.Uint64) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for before := uint64(0); sleep(ctx, stallTime) == nil; {
			seq := awaited.Load()
			if seq != 0 && seq == before {
				if cause := l.stalled(ctx, seq); cause != nil && awaited.Load() == seq {
					cancel(cause)
				}
			}
			before = seq
		}
	})
	return ctx, func() { cancel(nil); watching.Wait() }
}

// stalled returns why a reader would wait for a sequence in vain, or nil if the log has nothing for it or can't say.
func (l *Log) stalled(ctx context.Context, seq uint64) error {
	if l.filter != "" { // other partitions' messages and trims leave gaps here
		stream, err := l.open(ctx)
		if err != nil {
			return nil //nolint:nilerr // it is asked again
		}
		if _, err := fetch(ctx, stream, seq, jetstream.WithGetMsgSubject(l.filter)); err == nil {
			return errUndelivered
		}
		return nil
	}
	within := func() bool {
		first, last, err := l.Bounds(ctx)
		return errors.Is(err, commit.ErrDamaged) || (err == nil && first <= seq && seq <= last)
	}
	if !within() {
		return nil
	}
	switch _, err := l.Get(ctx, seq); {
	case err == nil:
		return errUndelivered
	case errors.Is(err, commit.ErrNoMessage) && within(): // and so not trimmed meanwhile
		return fmt.Errorf("%w: the log has a gap at sequence %d", commit.ErrDamaged, seq)
	}
	return nil
}
