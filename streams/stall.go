package streams

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/commit"
)

// stallTime is how long a reader waits for a sequence before it asks whether that can be read at all.
const stallTime = 3 * time.Second

// watchStall returns a context that ends with [commit.ErrDamaged] if the awaited sequence
// (0 for none) lies within the log and can't be read. A consumer that meets a corrupt file just falls silent.
func (l *Log) watchStall(ctx context.Context, awaited *atomic.Uint64) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for before := uint64(0); l.filter == "" && sleep(ctx, stallTime) == nil; {
			seq := awaited.Load()
			if seq != 0 && seq == before && l.lost(ctx, seq) {
				cancel(fmt.Errorf("%w: the log has a gap at sequence %d", commit.ErrDamaged, seq))
			}
			before = seq
		}
	})
	return ctx, func() { cancel(nil); watching.Wait() }
}

// lost reports whether a sequence is unreadable though it was within the log both before and after the try.
func (l *Log) lost(ctx context.Context, seq uint64) bool {
	within := func() bool {
		first, last, err := l.Bounds(ctx)
		return errors.Is(err, commit.ErrDamaged) || (err == nil && first <= seq && seq <= last)
	}
	if !within() {
		return false
	}
	_, err := l.Get(ctx, seq)
	return errors.Is(err, commit.ErrNoMessage) && within()
}
