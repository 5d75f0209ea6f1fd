package recovery

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// holdTime is how long a hold lasts without renewal, so that a backup that dies doesn't fill the disk.
const holdTime = 30 * time.Second

// backups are the backups under way, and until when nothing is trimmed or removed for each.
type backups struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// held reports whether any backup is under way.
func (b *backups) held() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.until, func(_ string, until time.Time) bool { return time.Now().After(until) })
	return len(b.until) > 0
}

// extend lets a hold last for another holdTime, and reports whether it did. With onlyLive, one that has lapsed stays so.
func (b *backups) extend(backup string, onlyLive bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if onlyLive && time.Now().After(b.until[backup]) {
		return false
	}
	if b.until == nil {
		b.until = map[string]time.Time{}
	}
	b.until[backup] = time.Now().Add(holdTime)
	return true
}

// Hold stops all trimming, and the removal of files, for a backup. A new hold first takes a snapshot, so that little of the logs is left to copy.
func (k *Keeper) Hold(ctx context.Context, backup string, renew bool) error {
	if renew {
		if !k.backups.extend(backup, true) {
			return errors.New("the partition changed owner or was trimmed during the backup")
		}
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.backups.held() {
		if err := k.snapshot(ctx); err != nil {
			return err
		}
		if err := k.trimLogs(ctx); err != nil {
			return err
		}
	}
	k.files.mu.Lock() // a sweep under way ends first
	defer k.files.mu.Unlock()
	k.backups.extend(backup, false)
	return nil
}

// Release ends a hold.
func (k *Keeper) Release(backup string) {
	k.backups.mu.Lock()
	defer k.backups.mu.Unlock()
	delete(k.backups.until, backup)
}
