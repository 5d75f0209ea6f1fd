package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

// scrubWait bounds each wait of a scrub for others: readers, stage events, and other partitions' owners.
const scrubWait = time.Minute

// Settle returns once the stages have read all that was accepted before it.
func (k *Keeper) Settle(ctx context.Context) error {
	if k.IntakePaused() {
		unread, err := k.Running.HasUnreadRaw(ctx)
		if err != nil {
			return err
		}
		if unread {
			return errors.New("intake is paused for lack of disk, so text in unread messages can't be reached; let waiting work drain or cancel it, or raise limits.disk")
		}
	}
	return k.Running.Settle(ctx, record.Ingest, nil)
}

// Scrub removes from the disk all that the state no longer holds: old versions
// in Pebble, old snapshots, frames, raw messages that were read, and the files of the person who was erased.
//
// Trimming a stream frees only whole files. So each is first padded past the
// end of its present file, and then trimmed behind the padding.
func (k *Keeper) Scrub(ctx context.Context, person schemas.Filter) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.backups.held() {
		return errBackupRunning
	}
	if err := k.scrubFiles(ctx, person); err != nil {
		return err
	}
	if k.Chats != nil && person.Sender != "" {
		if err := k.Chats.Erase(ctx, person.Channel, person.Account, person.Sender); err != nil {
			return err
		}
	}
	// The padding is gone in a moment. If it paused intake, nothing would read the raw stream's.
	k.intake.scrubbing.Store(true)
	defer k.intake.scrubbing.Store(false)
	for _, next := range []func(context.Context) error{k.scrubLogs, k.scrubState} {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return k.scrubRaw(ctx, person.Channel, person.Account)
}

// paddingKey is one of the runner's own.
const paddingKey = "\x00padding"

// scrubLogs leaves only a new snapshot, and logs that begin after the erasure.
func (k *Keeper) scrubLogs(ctx context.Context) error {
	padding := make([]byte, streams.LogBlockBytes)
	rand.Read(padding) // frames are compressed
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
	padded, _ := k.Running.Progress()
	settle := func(ctx context.Context) error { return k.Running.Settle(ctx, record.Ingest, nil) }
	for _, next := range []func(context.Context) error{settle, k.Running.Logs.Snapshots.Pad, k.snapshot} {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return await(ctx, "stage events are behind, so the logs can't be trimmed", func(ctx context.Context) (bool, error) {
		err := k.trimLogs(ctx)
		for stage := range record.Stages {
			if k.trimmedTo[stage] < padded[stage].First {
				return false, err
			}
		}
		return true, err
	})
}

// scrubState has Pebble write every table anew. A compaction alone passes over
// a table that nothing overlaps, though a reader may have kept old versions in it.
func (k *Keeper) scrubState(ctx context.Context) error {
	db := k.Running.Store.DB
	levels, err := db.SSTables()
	if err != nil {
		return err
	}
	// No row is a range key, so this deletes nothing, and overlaps every table.
	if err := db.RangeKeyDelete([]byte{0}, []byte{0xff}, pebble.NoSync); err != nil {
		return err
	}
	if err := k.compact(ctx); err != nil {
		return err
	}
	return await(ctx, "the state's old files are still in use", func(context.Context) (bool, error) {
		files, err := k.Stored.FS.List(k.Stored.Dir)
		return !slices.ContainsFunc(slices.Concat(levels...), func(table pebble.SSTableInfo) bool {
			return slices.Contains(files, table.BackingSSTNum.String()+".sst")
		}), err
	})
}

func (k *Keeper) scrubRaw(ctx context.Context, channel, account string) error {
	trim := func(ctx context.Context) error {
		// Padding makes no event, so ingest has no cause to commit its cursor.
		return errors.Join(k.Running.Commit(ctx, record.Ingest, nil), k.trimRaw(ctx, true))
	}
	padding, cancel := context.WithTimeout(ctx, scrubWait)
	defer cancel()
	padded, err := k.Running.Logs.PadRaw(padding, channel, account, trim)
	if err != nil {
		return err
	}
	return await(ctx, "a partition has not read or trimmed its raw messages, which share files with these", func(ctx context.Context) (bool, error) {
		if err := trim(ctx); err != nil {
			return false, err
		}
		return k.Running.Logs.FreeRaw(ctx, padded)
	})
}

// await polls until done, and fails with why after scrubWait.
func await(ctx context.Context, why string, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, scrubWait)
	defer cancel()
	errDone := errors.New("done")
	err := every(ctx, 50*time.Millisecond, func() error {
		ok, err := done(ctx)
		if ok && err == nil {
			return errDone
		}
		return err
	})
	switch {
	case errors.Is(err, errDone):
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s; see `chatweir status`", why)
	}
	return err
}
