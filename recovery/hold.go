package recovery

import (
	"context"
	"errors"
	"maps"
	"time"
)

// holdTime is how long a hold lasts without renewal, so that a backup that dies doesn't fill the disk.
const holdTime = 30 * time.Second

// Hold stops all trimming for a backup. A new hold first takes a snapshot, so that little of the logs is left to copy.
func (k *Keeper) Hold(ctx context.Context, backup string, renew bool) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if held := k.held(); renew && k.holds[backup].IsZero() {
		return errors.New("the partition changed owner or was trimmed during the backup")
	} else if !held {
		if err := k.snapshot(ctx); err != nil {
			return err
		}
		if err := k.trimLogs(ctx); err != nil {
			return err
		}
		k.holds = map[string]time.Time{}
	}
	k.holds[backup] = time.Now().Add(holdTime)
	return nil
}

// Release ends a hold.
func (k *Keeper) Release(backup string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.holds, backup)
}

func (k *Keeper) held() bool {
	maps.DeleteFunc(k.holds, func(_ string, until time.Time) bool { return time.Now().After(until) })
	return len(k.holds) > 0
}
