package streams

import (
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Budgets are limits.disk, limits.events and limits.media, or less if the disk is smaller.
type Budgets struct{ Disk, Events, Media int64 }

const (
	// slackBytes is what a partition can take beyond its budget, because NATS and Pebble free only whole files.
	slackBytes = 64 << 20
	// leastFreeToStart is the room without which the embedded server is not started: it can hang when a write fails.
	leastFreeToStart = 4 << 20
)

// fitInto shrinks the budgets to room bytes together. They share it as their defaults do, and what one doesn't want goes to the others.
func (b Budgets) fitInto(room int64) Budgets {
	const leastBudget = 1 << 20
	weights := map[*int64]int64{&b.Disk: 10, &b.Events: 1, &b.Media: 5}
	for len(weights) > 0 {
		var total int64
		for _, weight := range weights {
			total += weight
		}
		var modest *int64
		for budget, weight := range weights {
			if *budget <= room/total*weight {
				modest = budget
			}
		}
		if modest == nil {
			for budget, weight := range weights {
				*budget = max(leastBudget, room/total*weight)
			}
			return b
		}
		room -= *modest
		delete(weights, modest)
	}
	return b
}

// fitBudgets sets Budgets to what the disk of an embedded server can hold.
func (b *Bus) fitBudgets() error {
	limits := b.config.Limits
	b.Budgets = Budgets{Disk: int64(limits.Disk), Events: int64(limits.Events), Media: int64(limits.Media)}
	usage, err := vfs.Default.GetDiskUsage(b.config.DataDir)
	if err != nil || b.config.NATS.URL != "" {
		return nil //nolint:nilerr // not every file system tells
	}
	if usage.AvailBytes < leastFreeToStart {
		return fmt.Errorf("the disk of data_dir has only %d KiB free; nothing accepted is lost: free some of it, then start chatweir again", usage.AvailBytes>>10)
	}
	room := (int64(usage.AvailBytes) + FolderBytes(b.config.DataDir)) / 10 * 9
	room -= min(slackBytes*int64(b.config.Partitions), room*2/3)
	if fitted := b.Budgets.fitInto(room); fitted != b.Budgets {
		b.Budgets = fitted
		b.log.Warn("the disk is smaller than limits.disk, limits.events and limits.media, so they are reduced", "disk", fitted.Disk, "events", fitted.Events, "media", fitted.Media)
	}
	return nil
}

// FolderBytes returns the size of all that is in a folder. It doesn't count what can't be read.
func FolderBytes(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
