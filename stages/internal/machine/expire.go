package machine

import (
	"encoding/binary"
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// rowsPerExpiry is how many rows one step of an [Expiry] looks at.
const rowsPerExpiry = 4096

// Expiry removes the rows under a prefix that have outlived a retention. It walks
// them a slice at a time, so that writing one needs no index, and hurries only
// while it finds much to remove. Its place is kept under "~"+Prefix.
type Expiry struct {
	Prefix    string
	Retention func() time.Duration
	// GivesWay is true for rows that go sooner when the disk budget is short.
	GivesWay bool
	// Remove is given each row. It removes one that is older than before, and reports whether it did.
	Remove func(tx step.Tx, key string, value []byte, before time.Time) bool

	// walkedFor is the room's KeepSince at the start of the last walk that it called for.
	walkedFor time.Time
	hurrying  bool
}

// Start begins the walking.
func (e *Expiry) Start(tx step.Tx) {
	if e.GivesWay {
		step.SweepSettled(tx, e.placeKey(), e.Retention, e.walk)
	} else {
		step.Sweep(tx, e.placeKey(), e.Retention, e.walk)
	}
}

func (e *Expiry) placeKey() string { return "~" + e.Prefix }

// roomShrank reports whether rows must give way that no walk has looked for yet.
func (e *Expiry) roomShrank(tx step.Tx) bool {
	return e.GivesWay && tx.Room().KeepSince.After(e.walkedFor)
}

func (e *Expiry) walk(tx step.Tx, before time.Time) (more bool, err error) {
	place := tx.Get(e.placeKey())
	from := max(e.Prefix, string(place))
	if e.roomShrank(tx) && !e.hurrying {
		from, e.walkedFor, e.hurrying = e.Prefix, tx.Room().KeepSince, true
	}
	seen, removed := 0, 0
	for key, value := range tx.Scan(from, step.End(e.Prefix), step.Ascending) {
		if seen == rowsPerExpiry {
			tx.Set(e.placeKey(), []byte(key))
			return e.hurrying || removed > rowsPerExpiry/8, nil
		}
		seen++
		if e.Remove(tx, key, value, before) {
			removed++
		}
	}
	if place != nil {
		tx.Delete(e.placeKey())
	}
	e.hurrying = false
	return e.roomShrank(tx), nil
}

// ExpireRows starts an [Expiry] that deletes each row for which expired is true.
func ExpireRows(tx step.Tx, prefix string, retention func() time.Duration, expired func(value []byte, before time.Time) bool) {
	(&Expiry{Prefix: prefix, Retention: retention, Remove: deleteIf(expired)}).Start(tx)
}

// ExpireSettled is [ExpireRows] for rows that give way when the disk budget is short.
func ExpireSettled(tx step.Tx, prefix string, retention func() time.Duration, expired func(value []byte, before time.Time) bool) {
	(&Expiry{Prefix: prefix, Retention: retention, GivesWay: true, Remove: deleteIf(expired)}).Start(tx)
}

// Stamp writes a row that holds nothing but the time.
func Stamp(tx step.Tx, key string) { tx.Set(key, binary.AppendVarint(nil, tx.Now().UnixMilli())) }

// ExpireStamps is [ExpireSettled] for the rows that [Stamp] writes.
func ExpireStamps(tx step.Tx, prefix string, retention func() time.Duration) {
	ExpireSettled(tx, prefix, retention, func(value []byte, before time.Time) bool {
		written, _ := binary.Varint(value)
		return written < before.UnixMilli()
	})
}

func deleteIf(expired func([]byte, time.Time) bool) func(step.Tx, string, []byte, time.Time) bool {
	return func(tx step.Tx, key string, value []byte, before time.Time) bool {
		if !expired(value, before) {
			return false
		}
		tx.Delete(key)
		return true
	}
}
