package recovery

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

const (
	keepEvery = 200 * time.Millisecond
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

// Keeper keeps a running partition within its share of the disk budget.
//
// Half of the share is for the logs, the snapshot and the working state: beyond
// it ingest pauses. A quarter is the raw stream's, which then fills and refuses
// publishers. The last quarter is room for accepted work to drain, and for the next snapshot.
type Keeper struct {
	Stored  *Partition
	Running *streams.Partition
	// Budget is this partition's share of limits.disk.
	Budget int64

	// mu is held while anything is trimmed.
	mu           sync.Mutex
	covered      [record.Stages]commit.Position // by the last snapshot that this keeper took
	trimmedTo    [record.Stages]uint64
	logsAfter    int64 // the least that the logs have held since that snapshot
	nextSnapshot time.Time
	holds        map[string]time.Time // by backup, until when nothing is trimmed
	rawTrimmed   struct {
		at     time.Time
		bytes  int64
		before uint64
	}

	snapshotBytes     atomic.Int64
	paused, scrubbing atomic.Bool
}

// IntakePaused reports whether the partition takes no new work, for lack of disk.
func (k *Keeper) IntakePaused() bool { return k.paused.Load() }

// Disk returns what the partition uses.
func (k *Keeper) Disk() schemas.DiskStatus {
	metrics := k.Running.Store.DB.Metrics()
	disk := schemas.DiskStatus{
		Budget: k.Budget, Raw: k.Running.Logs.Raw.Bytes(), Snapshots: k.snapshotBytes.Load(),
		State: metrics.Total().TablesSize + int64(metrics.WAL.Size), IntakePaused: k.paused.Load(),
	}
	for _, log := range k.Running.Logs.Stages {
		disk.Logs += log.Bytes()
	}
	return disk
}

// Run keeps the partition until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	if _, size, err := k.Stored.Snapshots.List(ctx); err == nil { // else it is known after the next snapshot
		k.snapshotBytes.Store(size)
	}
	// Intake is watched apart, because a large snapshot takes a while.
	k.Running.Go(func(ctx context.Context) error { return every(ctx, keepEvery/4, k.watchIntake) })
	return every(ctx, keepEvery, func() error {
		err := k.keep(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, commit.ErrStateDamaged) {
			k.Stored.Logger.Warn("the logs could not be trimmed; trying again soon", "error", err)
			k.mu.Lock()
			defer k.mu.Unlock()
			k.nextSnapshot = time.Now().Add(5 * time.Second)
			return nil
		}
		return err
	})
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

func (k *Keeper) watchIntake() error {
	disk := k.Disk()
	if k.scrubbing.Load() {
		return nil
	}
	used, limit := disk.Logs+disk.Snapshots+disk.State, k.Budget/2
	if disk.IntakePaused {
		limit -= limit / 16 // so that it doesn't flap
	}
	full := used > limit || k.shortOfDisk(disk)
	if k.paused.Swap(full) == full {
		return nil
	}
	if k.Running.HoldIntake(full); full {
		k.Stored.Logger.Warn("intake is paused for lack of disk; accepted work goes on", "used", used, "budget", k.Budget)
	} else {
		k.Stored.Logger.Info("intake has resumed", "used", used, "budget", k.Budget)
	}
	return nil
}

// shortOfDisk reports whether the disk itself is nearly full, whatever fills it.
func (k *Keeper) shortOfDisk(disk schemas.DiskStatus) bool {
	return k.freeDisk() < min(k.Budget/4, 64<<20+2*disk.Snapshots)
}

func (k *Keeper) freeDisk() int64 {
	usage, err := k.Stored.FS.GetDiskUsage(k.Stored.Dir)
	if err != nil { // not every file system tells
		return math.MaxInt64
	}
	return int64(usage.AvailBytes)
}

func (k *Keeper) keep(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.held() || k.freeDisk() < minFreeToTrim {
		return nil
	}
	if err := k.trimRaw(ctx, false); err != nil {
		return err
	}
	disk := k.Disk()
	k.logsAfter = min(k.logsAfter, disk.Logs)
	room := k.Budget/2 - disk.Snapshots - disk.State - k.logsAfter
	due := min(max(snapshotRatio*disk.Snapshots, minGrowth), max(room/2, k.Budget/64))
	if (disk.Logs-k.logsAfter >= due || disk.IntakePaused) && time.Now().After(k.nextSnapshot) {
		began := time.Now()
		// What has been deleted may be all that stands in the way. But a compaction needs room first.
		if disk.IntakePaused && !k.shortOfDisk(disk) {
			if err := k.compact(ctx); err != nil {
				return err
			}
		}
		if err := k.snapshot(ctx); err != nil {
			return err
		}
		if k.nextSnapshot = time.Now(); disk.IntakePaused {
			k.nextSnapshot = k.nextSnapshot.Add(max(time.Second, 4*time.Since(began)))
		}
	}
	return k.trimLogs(ctx)
}

func (k *Keeper) compact(ctx context.Context) error {
	if err := k.Running.Store.Flush(); err != nil {
		return err
	}
	return k.Running.Store.DB.Compact(ctx, []byte{0}, []byte{0xff}, false)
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
	k.covered, k.logsAfter = covered, k.Disk().Logs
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
