package machine

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
)

// rowsPerExpiry is how many rows one step of expireRows looks at.
const rowsPerExpiry = 4096

// ExpireRows deletes the rows under prefix that have outlived a retention. It
// walks them a slice at a time, so that writing one needs no index, and
// hurries only while it finds much to delete. Its place is kept under "~"+prefix.
func ExpireRows(tx step.Tx, prefix string, retention func() time.Duration, expired func(value []byte, before time.Time) bool) {
	placeKey := "~" + prefix
	step.Sweep(tx, placeKey, retention, func(tx step.Tx, before time.Time) (bool, error) {
		place := tx.Get(placeKey)
		seen, deleted := 0, 0
		for key, value := range tx.Scan(max(prefix, string(place)), step.End(prefix), step.Ascending) {
			if seen++; seen > rowsPerExpiry {
				tx.Set(placeKey, []byte(key))
				return deleted > rowsPerExpiry/8, nil
			}
			if expired(value, before) {
				tx.Delete(key)
				deleted++
			}
		}
		if place != nil {
			tx.Delete(placeKey)
		}
		return false, nil
	})
}
