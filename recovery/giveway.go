package recovery

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// givingWay is how far the keeper has shortened the retention of settled things.
type givingWay struct {
	room step.Room
	// keptSince is room.KeepSince in Unix milliseconds, but moves only when something has given way. It is what status shows.
	keptSince atomic.Int64
	// notBefore and patience space out the tries while nothing settled is left, as behind a large backlog.
	notBefore time.Time
	patience  time.Duration
}

const (
	// The state may take one part in stateShare of the budget before settled things give way. With its
	// snapshot it then takes two fifths, which leaves the logs a tenth before intake waits.
	stateShare = 5
	// The failed events of one stage may take one part in quarantineShare.
	quarantineShare = 64
	// leastKept is how long even settled things are kept, so that a caller who waits for an outcome sees it.
	leastKept = 2 * time.Second
	// notableRemovals is more than the sweeps delete for their own bookkeeping.
	notableRemovals = 8
	// keptSinceKey holds keptSince in ingest's state, so that status still shows it after a restart.
	keptSinceKey = "\x00kept-since"
)

// loadRoom tells the machines of a partition that has just started what the budget allows.
func (k *Keeper) loadRoom(ctx context.Context) error {
	g := &k.givingWay
	if stored := k.Running.Store.Reader(record.Ingest).Get(keptSinceKey); stored != nil {
		g.keptSince.Store(int64(step.ParseNumber(string(stored))))
		g.room.KeepSince = time.UnixMilli(g.keptSince.Load()).UTC()
	}
	g.room.Quarantine = k.Budget / quarantineShare
	return k.Running.SetRoom(ctx, g.room)
}

// longestRetention is that of the things that give way.
func (k *Keeper) longestRetention() time.Duration {
	retention := k.Retention()
	return max(retention.Settled, retention.Traces, retention.Sessions)
}

func (k *Keeper) stateTooLarge() bool {
	tables, limit := k.Running.Store.DB.Metrics().Total().TablesSize, k.Budget/stateShare
	return tables > limit || (k.IntakePaused() && tables+k.snapshotBytes.Load() > 2*limit)
}

// giveWay has the oldest recorded events, and then the oldest settled things, forgotten while the state is over its share of the budget.
func (k *Keeper) giveWay(ctx context.Context) error {
	g := &k.givingWay
	if time.Now().Before(g.notBefore) || !k.stateTooLarge() {
		return nil
	}
	// What has been deleted already may be all that is too much.
	if err := k.reclaimState(ctx); err != nil || !k.stateTooLarge() {
		return err
	}
	// New events are recorded all the time, so the recording counts as used up once little more than leastKept is left of it.
	if raw := k.Retention().Raw; raw > 0 {
		if removed, err := k.shorten(ctx, &g.room.RecordingSince, raw); err != nil {
			return err
		} else if removed && time.Since(g.room.RecordingSince) > 2*leastKept {
			return k.reclaimState(ctx)
		}
		if err := k.reclaimState(ctx); err != nil || !k.stateTooLarge() {
			return err
		}
	}
	removed, err := k.shorten(ctx, &g.room.KeepSince, k.longestRetention())
	if err != nil {
		return err
	}
	if !removed {
		g.patience = min(max(2*g.patience, time.Second), 30*time.Second)
		g.notBefore = time.Now().Add(g.patience)
		return nil
	}
	g.patience = 0
	if err := k.noteKeptSince(ctx); err != nil {
		return err
	}
	return k.reclaimState(ctx)
}

// shorten moves one of the room's times on until the machines have removed something, and reports whether they have.
// The keeper doesn't know how old their rows are, so it cuts a quarter off the time that is kept, again and again.
func (k *Keeper) shorten(ctx context.Context, since *time.Time, retention time.Duration) (removed bool, err error) {
	for before := k.Running.Removals().GaveWay; ; {
		now := time.Now().UTC()
		kept := max(leastKept, min(retention, now.Sub(*since))/4*3)
		if next := now.Add(-kept); next.After(*since) {
			*since = next
		}
		if err := k.Running.SetRoom(ctx, k.givingWay.room); err != nil {
			return false, err
		}
		removed = k.Running.Removals().GaveWay-before >= notableRemovals
		if removed || kept == leastKept {
			return removed, nil
		}
	}
}

// noteKeptSince shows in status, and in the log the first time, that settled things have given way.
func (k *Keeper) noteKeptSince(ctx context.Context) error {
	since := k.givingWay.room.KeepSince
	last := k.givingWay.keptSince.Swap(since.UnixMilli())
	if time.Since(time.UnixMilli(last)) > k.longestRetention() {
		k.Stored.Logger.Warn("limits.disk is too small for the retention, so the oldest settled deliveries, traces and idle sessions give way",
			"kept", time.Since(since).Round(time.Second).String())
	}
	return k.Running.Commit(ctx, record.Ingest, func(tx step.Tx) error {
		tx.Set(keptSinceKey, []byte(step.Number(uint64(since.UnixMilli()))))
		return nil
	})
}

// reclaimState has Pebble drop what has been deleted, unless too little has been since the last time to be worth its cost.
func (k *Keeper) reclaimState(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.compactionDue() {
		return nil
	}
	return k.compact(ctx)
}
