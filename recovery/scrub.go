package recovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/internal/record"
	"github.com/chatweir/chatweir/internal/step"
	"github.com/chatweir/chatweir/streams"
)

// Scrub removes from the disk all that the state no longer holds: old versions
// in Pebble, old snapshots, frames, and raw messages that were read.
//
// Trimming a stream frees only whole files. So each is first padded past the
// end of its present file, and then trimmed behind the padding.
func (k *Keeper) Scrub(ctx context.Context, channel, account string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.held() {
		return errors.New("a backup is being taken")
	}
	padding := make([]byte, streams.LogBlockBytes)
	for stage := range record.Stages {
		// A row that is written and deleted again takes up the log and leaves nothing in the state.
		err := k.Running.Commit(ctx, stage, func(tx step.Tx) error { tx.Set(paddingKey, padding); return nil })
		if err == nil {
			err = k.Running.Commit(ctx, stage, func(tx step.Tx) error { tx.Delete(paddingKey); return nil })
		}
		if err != nil {
			return err
		}
	}
	if err := k.Running.Settle(ctx); err != nil {
		return err
	}
	padded, _ := k.Running.Progress()
	for _, next := range []func(context.Context) error{k.compact, k.padSnapshots, k.snapshot} {
		if err := next(ctx); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	rawPadded, err := k.Running.Logs.PadRaw(ctx, channel, account, func() error { return k.trimRaw(ctx, true) })
	if err != nil {
		return err
	}
	// Readers and stage events have yet to pass the padding, and other partitions' owners to trim their raw messages.
	errScrubbed := errors.New("scrubbed")
	err = every(ctx, 20*time.Millisecond, func() error {
		if err := errors.Join(k.Running.Commit(ctx, record.Ingest, nil), k.trimRaw(ctx, true), k.trimLogs(ctx)); err != nil {
			return err
		}
		for stage := range record.Stages {
			if k.trimmedTo[stage] < padded[stage].First {
				return nil
			}
		}
		if first, _, err := k.Running.Logs.Raw.Bounds(ctx); err != nil || first < rawPadded {
			return err
		}
		return errScrubbed
	})
	if errors.Is(err, errScrubbed) {
		return nil
	}
	return fmt.Errorf("trim the logs: %w", err)
}

// padSnapshots stores the snapshot 0, which is none. It goes with the old ones when the next is taken.
func (k *Keeper) padSnapshots(ctx context.Context) error {
	return k.Stored.Snapshots.Put(ctx, 0, bytes.NewReader(make([]byte, streams.BlockBytes+1)))
}

// paddingKey is one of the runner's own.
const paddingKey = "\x00padding"
