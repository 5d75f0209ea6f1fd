package recovery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
	"github.com/chatweir/chatweir/streams/chats"
	"github.com/chatweir/chatweir/streams/files"
)

const (
	keepEvery      = 200 * time.Millisecond
	keepFilesEvery = 2 * time.Second
	choreRetry     = 5 * time.Second
	// manyRemovals of rows make a compaction worth its cost.
	manyRemovals = 256
	// A snapshot is due when the logs have grown by snapshotRatio times the last
	// one, so that its cost per event is constant, and by minGrowth, so that small ones aren't frequent.
	snapshotRatio = 8
	minGrowth     = 256 << 20
	// Read raw messages are trimmed once there are rawTrimBytes of them, or after rawTrimEvery.
	rawTrimBytes = 16 << 20
	rawTrimEvery = 10 * time.Second
	// A trim writes before it frees, and NATS can deadlock if that write fails.
	minFreeToTrim = 1 << 20
)

// Keeper keeps a running partition within its share of the disk budget, and its files within theirs.
//
// Half of the share is for the logs, the snapshot and the working state. Settled things give way before that is
// used up; if waiting work alone fills it, ingest pauses. A quarter is the raw stream's, which then fills and
// refuses publishers. The last quarter is room for accepted work to drain, and for the next snapshot.
type Keeper struct {
	Stored  *Partition
	Running *streams.Partition
	// Budget is this partition's share of limits.disk.
	Budget int64
	Files  *files.Bucket
	// Chats, unless nil, holds the chat logs, which an erase reaches too.
	Chats *chats.Store
	// Retention returns that of the present config.
	Retention func() config.Retention
	// SoleWriterSince, unless zero, is since when no other process can have written to the store.
	SoleWriterSince time.Time

	// mu is held while anything is trimmed or compacted.
	mu           sync.Mutex
	covered      [record.Stages]commit.Position // by the last snapshot that this keeper took
	trimmedTo    [record.Stages]uint64
	nextSnapshot time.Time
	rawTrimmed   struct {
		at     time.Time
		bytes  int64
		before uint64
	}
	compacted struct {
		at       time.Time
		took     time.Duration
		removals commit.Removals
		// unsnapshotted is true until a snapshot shows what it freed.
		unsnapshotted bool
		// fruitless is how many in a row have freed next to nothing.
		fruitless int
	}

	snapshotBytes atomic.Int64
	logsAfter     atomic.Int64 // the least that the logs have held since the last snapshot

	backups   backups
	intake    intake
	givingWay givingWay
	files     fileKeeping
}

// Disk returns what the partition uses.
func (k *Keeper) Disk(ctx context.Context) schemas.DiskStatus {
	disk := k.disk()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	usage, _ := k.Files.Usage(ctx) // the rest of a status is worth having without it
	disk.Media, disk.Files, disk.MediaBudget = usage.Bytes, usage.Files, k.Files.Budget
	if since := time.UnixMilli(k.givingWay.keptSince.Load()); time.Since(since) < k.longestRetention() {
		disk.KeptSince = since.UTC()
	}
	if since := time.UnixMilli(k.files.keptSince.Load()); time.Since(since) < k.Retention().Media {
		disk.MediaKeptSince = since.UTC()
	}
	return disk
}

// disk is the part of Disk that needs no request.
func (k *Keeper) disk() schemas.DiskStatus {
	metrics := k.Running.Store.DB.Metrics()
	disk := schemas.DiskStatus{
		Budget: k.Budget, Raw: k.Running.Logs.Raw.Bytes(), Snapshots: k.snapshotBytes.Load(),
		State: metrics.Total().TablesSize + int64(metrics.WAL.Size), IntakePaused: k.IntakePaused(),
	}
	for _, log := range k.Running.Logs.Stages {
		disk.Logs += log.Bytes()
	}
	return disk
}

// Run keeps the partition until ctx ends. Its chores run side by side, because each can take a while.
func (k *Keeper) Run(ctx context.Context) error {
	if _, size, err := k.Stored.Snapshots.List(ctx); err == nil { // else it is known after the next snapshot
		k.snapshotBytes.Store(size)
	}
	k.Running.Go(k.chore(watchIntakeEvery, "intake could not be watched", k.watchIntake))
	if err := k.loadRoom(ctx); err != nil {
		return err
	}
	k.Running.Go(k.chore(keepEvery, "settled rows could not give way", k.giveWay))
	k.Running.Go(k.chore(keepFilesEvery, "old files could not be removed", k.keepFiles))
	k.Running.Go(func(ctx context.Context) error { return k.Files.ServeRoom(ctx, k.makeRoom) })
	return k.chore(keepEvery, "the logs could not be trimmed", k.keepLogs)(ctx)
}

// chore returns a loop that repeats work until the partition stops. Only a damaged state ends it earlier.
func (k *Keeper) chore(interval time.Duration, failure string, work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var retryAt time.Time
		return every(ctx, interval, func() error {
			if time.Now().Before(retryAt) {
				return nil
			}
			err := work(ctx)
			if err == nil || ctx.Err() != nil || errors.Is(err, commit.ErrStateDamaged) {
				return err
			}
			k.Stored.Logger.Warn(failure+"; trying again soon", "error", err)
			retryAt = time.Now().Add(choreRetry)
			return nil
		})
	}
}

func every(ctx context.Context, interval time.Duration, fn func() error) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if err := fn(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
}

// keepLogs compacts the state and takes a snapshot when those are due, and trims the logs behind the snapshot.
func (k *Keeper) keepLogs(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.backups.held() || k.freeDisk() < minFreeToTrim {
		return nil
	}
	if err := k.trimRaw(ctx, false); err != nil {
		return err
	}
	if err := k.trimLogs(ctx); err != nil {
		return err
	}
	if err := k.Running.Store.Flatten(ctx); err != nil {
		return err
	}
	disk, waiting := k.disk(), k.intake.waiting.Load()
	k.logsAfter.Store(min(k.logsAfter.Load(), disk.Logs))
	// What has been deleted may be all that stands in the way.
	if disk.IntakePaused && k.compactionDue() {
		if err := k.compact(ctx); err != nil {
			return err
		}
	} else if waiting && int64(k.Running.Store.DB.Metrics().WAL.Size) > k.Budget/64 {
		if err := k.Running.Store.DB.Flush(); err != nil {
			return err
		}
	}

	// A partition that waits with nothing to gain takes no snapshot, so a pause is idle.
	room := k.Budget/2 - disk.Snapshots - disk.State - k.logsAfter.Load()
	due := min(max(snapshotRatio*disk.Snapshots, minGrowth), max(room/2, k.Budget/64))
	if waiting {
		due = k.Budget / 256
	}
	worthIt := disk.Logs-k.logsAfter.Load() >= due || (waiting && k.compacted.unsnapshotted)
	if !worthIt || time.Now().Before(k.nextSnapshot) {
		return nil
	}
	began := time.Now()
	if err := k.snapshot(ctx); err != nil {
		return err
	}
	if disk.IntakePaused {
		k.nextSnapshot = time.Now().Add(time.Since(began))
	}
	return k.trimLogs(ctx)
}

// compactionDue reports whether enough has been deleted since the last compaction to pay for one, and the disk has room for it.
func (k *Keeper) compactionDue() bool {
	last, now := &k.compacted, k.Running.Removals()
	since := time.Since(last.at)
	switch {
	case k.spareDisk(k.disk()) < 0 && k.freeDisk() < 2*k.disk().State:
		return false
	case now.GaveWay-last.removals.GaveWay >= notableRemovals:
		return true
	case now.All-last.removals.All >= manyRemovals<<min(last.fruitless, 4):
		return since > max(time.Second, 4*last.took)
	}
	return last.at.IsZero() || (now.All > last.removals.All && since > max(5*time.Second, 100*last.took)<<min(last.fruitless, 4))
}

func (k *Keeper) compact(ctx context.Context) error {
	began, removals, before := time.Now(), k.Running.Removals(), k.disk().State
	if err := k.Running.Store.Flush(); err != nil {
		return err
	}
	if err := k.Running.Store.DB.Compact(ctx, []byte{0}, []byte{0xff}, false); err != nil {
		return err
	}
	last := &k.compacted
	last.at, last.took, last.removals = time.Now(), time.Since(began), removals
	// Pebble's own compactions may have freed some since the last snapshot, which is about as large as the state then was.
	if max(before, k.snapshotBytes.Load())-k.disk().State > k.Budget/256 {
		last.unsnapshotted, last.fruitless = true, 0
	} else {
		last.fruitless++
	}
	return nil
}

func (k *Keeper) snapshot(ctx context.Context) error {
	// The commits that follow prove that all before the mark is ours or a former owner's.
	removeOlder, err := k.Running.Logs.Snapshots.Mark(ctx)
	if err != nil {
		return err
	}
	// A stage that read only what didn't concern it has not committed its cursor, which would hold up trimming.
	for stage := range record.Stages {
		if err := k.Running.Commit(ctx, stage, nil); err != nil {
			return err
		}
	}
	covered, err := k.Stored.Snapshot(ctx, k.Running.Store)
	if err != nil {
		return err
	}
	k.covered, k.compacted.unsnapshotted = covered, false
	k.logsAfter.Store(k.disk().Logs)
	removal := removeOlder(ctx)
	_, size, err := k.Stored.Snapshots.List(ctx)
	k.snapshotBytes.Store(size)
	return errors.Join(removal, err)
}

// TrimPoint returns the first sequence of a stage's log that must be kept: it
// is behind the snapshot's frame, every reader's cursor and the stage events.
func TrimPoint(stage record.Stage, snapshot commit.Position, progress [record.Stages]streams.Progress) uint64 {
	keep := min(snapshot.First, progress[stage].EventsOut+1)
	for reader := range record.Stages {
		if source, ok := reader.Source(); ok && source == stage {
			keep = min(keep, progress[reader].Cursor.Next)
		}
	}
	return keep
}

func (k *Keeper) trimLogs(ctx context.Context) error {
	progress, _ := k.Running.Progress()
	for stage := range record.Stages {
		if keep := TrimPoint(stage, k.covered[stage], progress); keep > k.trimmedTo[stage] {
			if err := k.Running.Logs.Stages[stage].Trim(ctx, keep); err != nil {
				return err
			}
			k.trimmedTo[stage] = keep
		}
	}
	return nil
}

// trimRaw needs no snapshot: what ingest has committed is in its own log.
func (k *Keeper) trimRaw(ctx context.Context, now bool) error {
	progress, read := k.Running.Progress()
	before, last := progress[record.Ingest].Cursor.Next, &k.rawTrimmed
	due := now || read-last.bytes >= min(rawTrimBytes, k.Budget/64) || time.Since(last.at) >= rawTrimEvery
	if before == last.before || !due {
		return nil
	}
	if err := k.Running.Logs.Raw.Trim(ctx, before); err != nil {
		return err
	}
	last.at, last.bytes, last.before = time.Now(), read, before
	return nil
}
