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
	// questionSlack is how long after its expiry a question's ending may take to reach the outbox.
	questionSlack = time.Hour
)

// aged is what the sweep reads of a state.
type aged struct {
	Status   schemas.DeliveryStatus `json:"s"`
	Updated  millis                 `json:"u"`
	Spilled  int                    `json:"sp"`
	Reason   string                 `json:"r"`
	Question *question              `json:"qu"`
}

// settledAt returns the time from which a row's retention counts, or zero if it must stay. An open question keeps its row.
func (row *aged) settledAt() millis {
	switch {
	case row == nil || !(&state{Status: row.Status, Reason: row.Reason}).settled():
		return 0
	case row.Question != nil && row.Question.State == schemas.QuestionOpen:
		return max(row.Updated, row.Question.Expires+millis(questionSlack.Milliseconds()))
	}
	return row.Updated
}

// startSweep begins to forget settled rows. Ids are in order of time, so the
// sweep walks them once and needs no index. Only a row that settles after the
// sweep has passed it gets an entry of its own.
func (m *machine) startSweep(tx step.Tx) {
	m.swept, m.horizon = string(tx.Get(sweptKey)), step.FirstID(tx.Now().Add(clockSlack))
	retention := func() time.Duration { return m.env.Roster.Load().Config.Retention.Settled }
	step.SweepSettled(tx, "sweep", retention, func(tx step.Tx, before time.Time) (bool, error) {
		m.horizon = step.FirstID(tx.Now().Add(clockSlack))
		more := m.sweepRows(tx, before) || sweepLate(tx, before)
		if !more {
			m.forgetIdle(tx)
			sweepJobs(tx, before)
			step.DeleteBefore(tx, refusedPrefix, refusedPrefix+step.FirstID(before))
		}
		return more, nil
	})
}

// expireLate gives a row that settles now an entry, if it needs one.
func (m *machine) expireLate(tx step.Tx, d *delivery) {
	if d.id <= m.swept || d.id > m.horizon {
		markLate(tx, d.id, toMillis(tx.Now()))
	}
}

func markLate(tx step.Tx, id string, settledAt millis) {
	tx.Set(latePrefix+step.Number(uint64(settledAt))+id, []byte{1})
}

func (m *machine) sweepRows(tx step.Tx, before time.Time) (more bool) {
	var run []string
	seen := 0
	for key, value := range tx.Scan(statePrefix+m.swept+"\x00", statePrefix+step.FirstID(before), step.Ascending) {
		row, _ := step.Parse[aged](value) // an unreadable row may be unsent, so it stays
		settledAt := row.settledAt()
		m.swept = key[len(statePrefix):]
		if settledAt != 0 && settledAt < toMillis(before) {
			run = append(run, m.swept)
			dropSpills(tx, m.swept, row.Spilled)
		} else {
			if settledAt != 0 {
				markLate(tx, m.swept, settledAt)
			}
			forget(tx, run)
			run = run[:0]
		}
		seen++
		if seen == sweepRows {
			break
		}
	}
	forget(tx, run)
	if seen > 0 {
		tx.Set(sweptKey, []byte(m.swept))
	}
	return seen == sweepRows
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

func sweepLate(tx step.Tx, before time.Time) (more bool) {
	seen := 0
	for key := range tx.Scan(latePrefix, latePrefix+step.Number(uint64(max(0, toMillis(before)))), step.Ascending) {
		id := key[len(latePrefix)+8:]
		row, _ := step.Load[aged](tx, statePrefix+id)
		tx.Delete(key)
		switch settledAt := row.settledAt(); {
		case settledAt == 0: // it has failed since, and gets another entry when it settles again
		case settledAt >= toMillis(before):
			markLate(tx, id, settledAt)
		default:
			dropSpills(tx, id, row.Spilled)
			forget(tx, []string{id})
		}
		seen++
		if seen == sweepRows {
			return true
		}
	}
	return false
}
