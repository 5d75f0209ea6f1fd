package web

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Retry is for a call that only reads, where no outbox stands behind to try
// again. It makes up to four tries, with growing pauses or the one that the
// server asks for, and returns the last error. It gives up at once on a
// rejection, on bad credentials and on an error that has no class.
func Retry(ctx context.Context, call func() error) error {
	const tries = 4
	pauses := NewBackoff(250*time.Millisecond, time.Second)
	for try := 1; ; try++ {
		err := call()
		failure := Failure(err)
		accountDown := failure.WholeAccount && failure.RetryAfter == 0
		if failure.Status == "" || IsRejected(err) || accountDown || try == tries {
			return err
		}
		if Sleep(ctx, max(failure.RetryAfter, pauses.NextBackOff())) != nil {
			return err
		}
	}
}

// NewBackoff returns pauses that double from first up to longest, each varied by a fifth.
func NewBackoff(first, longest time.Duration) backoff.BackOff {
	pauses := &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.2}
	pauses.Reset()
	return pauses
}

// Sleep waits for d. If ctx ends first, it returns the cause of that.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
