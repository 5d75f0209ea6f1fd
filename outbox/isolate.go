package outbox

import (
	"strings"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// isolate runs work on one delivery. If that fails or panics, the delivery ends as
// internal_error and the others go on. lane is zero where only the row can name it.
func (m *machine) isolate(tx step.Tx, id string, lane queue.Lane, work step.Step) error {
	return step.Isolate(tx, work, func(tx step.Tx, cause error) error {
		m.env.Roster.Load().Log.Error("a delivery broke a step of the outbox, and is set aside", "delivery_id", id)
		if f := m.flights[id]; f != nil {
			tx.Cancel(f.key)
			m.release(tx, f)
		}
		delete(m.rows, id)
		return m.setAside(tx, id, lane, cause)
	})
}

func (m *machine) setAside(tx step.Tx, id string, lane queue.Lane, cause error) error {
	d := m.salvage(tx, id, lane)
	if d == nil {
		m.reviewBy(tx, toMillis(tx.Now())) // the review finds it by its lane
		return nil
	}
	if lane.Group != "" {
		if first, _ := parseItem(m.lanes.First(tx, lane)); first == id {
			m.lanes.Done(tx, lane)
			d.InLane = false
		}
	}
	if d.Status.Ended() {
		return nil
	}
	d.interrupt(tx.Now())
	d.Code, d.Error, d.Dispatched = "", fit.Text(cause.Error(), maxErrorBytes), false
	return m.end(tx, m.account(tx, d.group()), d, d.statusOfFailure(), schemas.ReasonInternalError)
}

// salvage returns as much of a row as can be read. It returns nil if not even its account is known.
func (m *machine) salvage(tx step.Tx, id string, lane queue.Lane) *delivery {
	d := &delivery{id: id}
	if !parseBody(tx.Get(bodyPrefix+id), &d.body) {
		if lane.Group == "" {
			return nil
		}
		d.body = body{}
		d.Channel, d.Account, _ = strings.Cut(lane.Group, ".")
		d.Plan.To, _, _ = strings.Cut(lane.Key, "\x00")
		m.saveBody(tx, d)
	}
	if codec.Unmarshal(tx.Get(statePrefix+id), &d.state) != nil { // then nothing says that it wasn't sent
		now := toMillis(tx.Now())
		d.state = state{Status: schemas.Queued, Doubt: &doubt{Since: d.Created, Deadline: now}}
	}
	d.filed = d.filing()
	return d
}
