package outbox

import (
	"strconv"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// flight is an effect that works on the first delivery of a lane, and holds one of its account's slots.
type flight struct {
	key, id string
	ticket  uint64
	account *account
	work    work
	started time.Time
	// revision is that of the preview's text when it started.
	revision int
	// unansweredUntil is the preview's UnansweredUntil before this edit of a draft.
	unansweredUntil millis
	// call is its number with the peer that it went to: the account's, or a hook's.
	call queue.Call
	peer *queue.Peer
	lane queue.Lane
}

// effectKey names an effect and its time-out. No other wake starts with its mark.
func (m *machine) effectKey() string {
	m.effects++
	return string(strconv.AppendUint(append(make([]byte, 0, 16), '#'), m.effects, 36))
}

func (m *machine) startFlight(tx step.Tx, a *account, d *delivery, w work) *flight {
	f := &flight{key: m.effectKey(), id: d.id, ticket: d.Ticket, account: a, work: w, started: tx.Now(), revision: d.revision(), lane: d.lane()}
	a.flying++
	if w != prepare {
		f.peer, f.call = &a.peer, a.peer.Begin(tx)
	}
	m.flights[d.id], m.rows[d.id] = f, d
	return f
}

// setDeadline cancels a flight at a deadline, and runs late in place of its result.
func setDeadline(tx step.Tx, key string, deadline time.Time, late step.Step) {
	tx.Wake(key, deadline, func(tx step.Tx) error {
		tx.Cancel(key)
		return late(tx)
	})
}

func (m *machine) release(tx step.Tx, f *flight) {
	tx.Unwake(f.key)
	f.account.flying--
	if f.peer != nil {
		f.peer.Abandoned(f.call)
	}
	if m.flights[f.id] == f {
		delete(m.flights, f.id)
		delete(m.rows, f.id)
	}
}

// endFlight returns the step that ends a flight. It runs fn, unless an operator has ended the delivery meanwhile.
func (m *machine) endFlight(f *flight, fn func(step.Tx, *delivery) error) step.Step {
	return func(tx step.Tx) error {
		d, err := m.cached(tx, f.id)
		m.release(tx, f)
		if err == nil && !d.holds(f.ticket) {
			return nil
		}
		if f.account.removed { // the review passes over a delivery in flight
			m.reviewBy(tx, toMillis(tx.Now()))
		}
		return m.isolate(tx, f.id, f.lane, func(tx step.Tx) error {
			if err != nil {
				return err
			}
			return fn(tx, d)
		})
	}
}
