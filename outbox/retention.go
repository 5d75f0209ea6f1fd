package outbox

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	sweepRows = 4096
	// shortRun is the number of rows below which single deletes are cheaper than a range.
	shortRun = 32
	// clockSlack is how far ahead an id's time may be before the sweep by id is too late for it.
	clockSlack = time.Hour
)

// aged is what the sweep reads of a state.
type aged struct {
	Status  schemas.DeliveryStatus `json:"s"`
	Updated millis                 `json:"u"`
	Spilled int                    `json:"sp"`
}

// startSweep begins to forget settled rows. Ids are in order of time, so the
// sweep walks them once and needs no index. Only a row that settles after the
// sweep has passed it gets an entry of its own.
func (m *machine) startSweep(tx step.Tx) {
	m.swept, m.horizon = string(tx.Get(sweptKey)), step.FirstID(tx.Now().Add(clockSlack))
	retention := func() time.Duration { return m.env.Roster.Load().Config.Retention.Settled }
	step.Sweep(tx, "sweep", retention, func(tx step.Tx, before time.Time) (bool, error) {
		m.horizon = step.FirstID(tx.Now().Add(clockSlack))
		if more, err := m.sweepRows(tx, before); more || err != nil {
			return more, err
		}
		if more, err := sweepLate(tx, before); more || err != nil {
			return more, err
		}
		m.forgetIdle(tx)
		return false, sweepJobs(tx, before)
	})
}

// expireLate gives a row that settles now an entry, if it needs one.
func (m *machine) expireLate(tx step.Tx, d *delivery) {
	if d.id <= m.swept || d.id > m.horizon {
		markLate(tx, d.id, at(tx.Now()))
	}
}

func markLate(tx step.Tx, id string, settledAt millis) {
	tx.Set(latePrefix+step.Number(uint64(settledAt))+id, []byte{1})
}

func (m *machine) sweepRows(tx step.Tx, before time.Time) (more bool, err error) {
	var run []string
	seen := 0
	for key, value := range tx.Scan(statePrefix+m.swept+"\x00", statePrefix+step.FirstID(before), step.Ascending) {
		row, err := step.Parse[aged](value)
		if err != nil {
			return false, err
		}
		m.swept = key[len(statePrefix):]
		if settled(row.Status) && row.Updated < at(before) {
			run = append(run, m.swept)
			dropSpills(tx, m.swept, row.Spilled)
		} else {
			if settled(row.Status) {
				markLate(tx, m.swept, row.Updated)
			}
			forget(tx, run)
			run = run[:0]
		}
		if seen++; seen == sweepRows {
			break
		}
	}
	if forget(tx, run); seen > 0 {
		tx.Set(sweptKey, []byte(m.swept))
	}
	return seen == sweepRows, nil
}

// forget deletes rows that have no other between them.
func forget(tx step.Tx, ids []string) {
	for _, prefix := range [...]string{bodyPrefix, statePrefix} {
		if len(ids) >= shortRun {
			tx.DeleteRange(prefix+ids[0], prefix+ids[len(ids)-1]+"\x00")
			continue
		}
		for _, id := range ids {
			tx.Delete(prefix + id)
		}
	}
}

func dropSpills(tx step.Tx, id string, spilled int) {
	for n := range spilled {
		tx.Delete(spillKey(id, n))
	}
}

func sweepLate(tx step.Tx, before time.Time) (more bool, err error) {
	seen := 0
	for key := range tx.Scan(latePrefix, latePrefix+step.Number(uint64(max(0, at(before)))), step.Ascending) {
		id := key[len(latePrefix)+8:]
		row, err := step.Load[aged](tx, statePrefix+id)
		if err != nil {
			return false, err
		}
		if tx.Delete(key); row != nil {
			dropSpills(tx, id, row.Spilled)
			forget(tx, []string{id})
		}
		if seen++; seen == sweepRows {
			return true, nil
		}
	}
	return false, nil
}
