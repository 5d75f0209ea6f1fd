package outbox

import (
	"cmp"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

func (m *machine) Record(tx step.Tx, r *record.Record) error {
	if r.Kind == record.Update {
		return m.takeUpdate(tx, r)
	}
	if r.Replies.IsZero() {
		return nil
	}
	replies, err := r.Replies.Get()
	if err != nil {
		return err
	}
	for i := range *replies {
		if err := m.take(tx, r, &(*replies)[i]); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) take(tx step.Tx, r *record.Record, reply *record.Reply) error {
	switch reply.Op {
	case record.Deliver:
		return m.deliver(tx, fromReply(tx, r, reply))
	case record.Preview:
		return m.showPreview(tx, fromReply(tx, r, reply))
	case record.Discard:
		return m.discardPreview(tx, reply.DeliveryID)
	case record.StartTyping:
		m.startTyping(tx, fromReply(tx, r, reply))
	case record.StopTyping:
		m.stopTyping(tx, r.Ref)
	default:
		return fmt.Errorf("the reply op %.32q: %w", reply.Op, step.ErrLaterFormat)
	}
	return nil
}

// Fail keeps the record's new replies as failed rows, which a replay can send.
// What ends a preview or typing is tried again alone, since nothing else would end those.
func (m *machine) Fail(tx step.Tx, r *record.Record, cause error) error {
	if r.Replies.IsZero() {
		return nil
	}
	failure := state{Status: schemas.Failed, Reason: schemas.ReasonInternalError, Error: fit.Text(cause.Error(), maxErrorBytes)}
	replies, unreadable := r.Replies.Get()
	if unreadable != nil {
		replies = new([]record.Reply)
		for _, id := range r.Deliveries {
			emitEvent(tx, &delivery{id: id, body: fromReply(tx, r, &record.Reply{}).body, state: failure}, string(schemas.Failed))
		}
	}
	for i := range *replies {
		reply := &(*replies)[i]
		closes := reply.Op == record.Discard || reply.Op == record.StopTyping || (reply.Op == record.Deliver && tx.Get(statePrefix+reply.DeliveryID) != nil)
		if closes {
			err := tx.Try(func(tx step.Tx) error { return m.take(tx, r, reply) })
			if err == nil {
				continue
			}
		}
		if reply.Op == record.Deliver {
			d := fromReply(tx, r, reply)
			d.state = failure
			if tx.Get(statePrefix+d.id) == nil {
				feedEnd(tx, d)
				m.saveBody(tx, d)
				m.save(tx, d)
			}
			emitEvent(tx, d, string(schemas.Failed))
		}
	}
	return nil
}

func fromReply(tx step.Tx, r *record.Record, reply *record.Reply) *delivery {
	d := &delivery{id: reply.DeliveryID, body: body{
		Channel: r.Channel, Account: cmp.Or(reply.Account, r.Account), Plan: reply.Plan,
		Ref: r.Ref, MessageID: r.MessageID, SenderID: r.SenderID, SessionKey: r.SessionKey, Traceparent: r.Traceparent,
		Accepted: r.Accepted, Created: toMillis(tx.Now()),
		Payload: reply.Payload, Agent: r.Agent, FromAgent: reply.FromAgent, Context: reply.ChannelContext,
	}}
	if d.id == "" {
		d.id = tx.NewID()
	}
	if d.Account != r.Account {
		d.Origin = r.Account
	}
	if r.ConversationID != d.Plan.To {
		d.Conversation = r.ConversationID
	}
	return d
}

func (m *machine) deliver(tx step.Tx, d *delivery) error {
	if d.id <= m.newest {
		known, err := read(tx, d.id)
		if err != nil {
			return err
		}
		if known != nil {
			return m.finishPreview(tx, known, d)
		}
	}
	a := m.account(tx, d.group())
	if refusal := m.admit(tx, a, channel.Live, d); refusal != nil {
		refuseLive(tx, d, refusal)
		return nil
	}
	return m.create(tx, a, d, time.Time{})
}

// refuseLive reports a live rejection, which makes no row. Only its cause is kept, for the trace that names it.
func refuseLive(tx step.Tx, d *delivery, why *refusal) {
	d.Status, d.Reason, d.Code, d.Error, d.Updated = schemas.Failed, schemas.ReasonAdmissionRejected, why.code, why.detail, d.Created
	if d.Ref != "" {
		row := d.row()
		row.Text, row.Payload = "", schemas.Payload{}
		step.Save(tx, refusedPrefix+d.id, row)
	}
	feedEnd(tx, d)
	emitEvent(tx, d, string(schemas.Failed))
}

// create stores an admitted delivery. It joins its lane now, or at due if that is later.
func (m *machine) create(tx step.Tx, a *account, d *delivery, due time.Time) error {
	m.saveBody(tx, d)
	later := due.After(tx.Now())
	if later {
		m.setAlarm(tx, d, due)
	} else {
		due = tx.Now()
		m.join(tx, d)
	}
	d.Expires, d.Fresh = d.Until, toMillis(due)
	m.watchExpiry(tx, d.expiry(a.settings))
	if a.removed {
		m.setStatus(tx, d, schemas.Held, schemas.ReasonAccountRemoved)
		return nil
	}
	d.Boot = m.boot
	m.setStatus(tx, d, schemas.Queued, "")
	if !later {
		m.keepFresh(d)
	}
	if _, hooked := nextHook(a, d); hooked || d.drafting() {
		return nil
	}
	// What can never be sent ends now, and doesn't wait for the connector to be there.
	_, err := m.endIfUnsendable(tx, a, d)
	return err
}
