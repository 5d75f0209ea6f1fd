package step

import (
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// Room is what the disk budget leaves to a partition's machines. Its zero value sets no limit.
type Room struct {
	// KeepSince is the time before which settled things give way, whatever their retention.
	KeepSince time.Time
	// RecordingSince is the same for the events that retention.raw keeps. They give way first.
	RecordingSince time.Time
	// Quarantine is how many bytes of failed events one stage may keep, or 0 for any number.
	Quarantine int64
}

// SweepFunc forgets a bounded share of what is older than before, and reports whether more is due.
type SweepFunc func(tx Tx, before time.Time) (more bool, err error)

// SettledWake starts the keys of the wakes that the driver runs early when a time of the [Room] moves.
const SettledWake = "\x00settled"

// Sweep runs fn now and then, often enough that rows outlive a retention by little.
// It is for what must last its whole retention, such as seen ids.
func Sweep(tx Tx, key string, retention func() time.Duration, fn SweepFunc) {
	var run Step
	run = func(tx Tx) error {
		keep := retention()
		more, err := fn(tx, tx.Now().Add(-keep))
		pause := min(max(keep/4, time.Second), time.Minute)
		if more {
			pause = SweepAgain
		}
		tx.Wake(key, tx.Now().Add(pause), run)
		return err
	}
	tx.Wake(key, tx.Now().Add(time.Second), run)
}

// SweepAgain is the pause of a sweep that has more to do.
const SweepAgain = time.Millisecond

// SweepSettled is [Sweep] for what gives way when the disk budget is short: settled rows, traces, idle sessions.
// before is then later than the retention alone would make it, and fn runs at once. It must report more
// until all that is older is gone, since the keeper measures the store when the sweeps have come to rest.
func SweepSettled(tx Tx, key string, retention func() time.Duration, fn SweepFunc) {
	Sweep(tx, SettledWake+key, retention, func(tx Tx, before time.Time) (bool, error) {
		if since := tx.Room().KeepSince; since.After(before) {
			before = since
		}
		return fn(tx, before)
	})
}

const (
	// ErasedFilePrefix starts the keys that name files to erase.
	ErasedFilePrefix = "\x00erased-file"
	// ErasingKey is set while there are such keys, so that finding none costs no scan.
	ErasingKey = "\x00erasing"
)

// EraseFiles has the stored files among media removed before the erase that is under way is answered.
// The wish is part of the frame, so it outlives a crash. Expiry needs no call: files have their own retention.
func EraseFiles(tx Tx, media []schemas.Media) {
	for _, file := range media {
		if file.ID != "" {
			tx.Set(ErasedFilePrefix+file.ID, []byte{1})
			tx.Set(ErasingKey, []byte{1})
		}
	}
}
