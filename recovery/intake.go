package recovery

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams"
)

// intake is what the keeper has decided about new input.
type intake struct {
	// waiting is true while ingest reads nothing. Under load that happens for moments, until the logs are trimmed.
	waiting      atomic.Bool
	waitingSince time.Time
	// paused is true when waiting is more than that. It shows in /readyz, and send requests are refused.
	paused atomic.Bool
	// scrubbing lets ingest read, whatever the store holds.
	scrubbing atomic.Bool
}

const (
	watchIntakeEvery = 50 * time.Millisecond
	// pausedAfter is how long ingest may wait for room before that counts as a pause.
	pausedAfter = 5 * time.Second
)

// IntakePaused reports whether the partition takes no new work, for lack of disk.
func (k *Keeper) IntakePaused() bool { return k.intake.paused.Load() }

// watchIntake lets ingest read as much as the budget has room for, once the later stages have copied it.
func (k *Keeper) watchIntake(context.Context) error {
	if k.intake.scrubbing.Load() {
		k.Running.Limit(streams.Limits{Intake: math.MaxInt64})
		return nil
	}
	disk := k.disk()
	used, limit := disk.Logs+disk.Snapshots+disk.State, k.Budget/2
	if disk.IntakePaused {
		limit -= limit / 16 // so that it doesn't flap
	}
	spareDisk := k.spareDisk(disk)
	room := min(limit-used, spareDisk) - k.Running.Owed()
	// Runs that were accepted long ago can fill the logs too, faster than a snapshot is taken.
	outrun := (used > limit || spareDisk < 0) && disk.Logs-k.logsAfter.Load() > k.Budget/16
	k.Running.Limit(streams.Limits{Intake: room, SlowRuns: outrun})

	waiting := room <= 0
	if !k.intake.waiting.Swap(waiting) {
		k.intake.waitingSince = time.Now()
	}
	paused := waiting && (disk.IntakePaused || spareDisk < 0 || time.Since(k.intake.waitingSince) > pausedAfter)
	switch was := k.intake.paused.Swap(paused); {
	case paused && !was:
		k.Stored.Logger.Warn("intake is paused for lack of disk; accepted work goes on", "used", used, "budget", k.Budget)
	case was && !paused:
		k.Stored.Logger.Info("intake has resumed", "used", used, "budget", k.Budget)
	}
	return nil
}

// spareDisk returns how much of the disk itself is free, beyond what the next snapshot and compaction need.
func (k *Keeper) spareDisk(disk schemas.DiskStatus) int64 {
	return k.freeDisk() - min(k.Budget/4, 64<<20+2*disk.Snapshots)
}

func (k *Keeper) freeDisk() int64 {
	usage, err := k.Stored.FS.GetDiskUsage(k.Stored.Dir)
	if err != nil { // not every file system tells
		return math.MaxInt64
	}
	return int64(usage.AvailBytes)
}
