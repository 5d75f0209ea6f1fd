package outbox

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// changeTextBytes is how much of its text the row of an op shows.
const changeTextBytes = 200

func (d *delivery) change(action, reason, detail string) *schemas.Change {
	return &schemas.Change{
		ID: d.id, Action: action, Reason: reason, Detail: detail, Channel: d.Channel, Account: d.Account, To: d.Plan.To,
		Text: fit.Text(d.Payload.Text, changeTextBytes),
	}
}

// skipStatus is the row for a delivery whose status an op doesn't apply to.
func (d *delivery) skipStatus() *schemas.Change {
	return d.change(schemas.ActionSkip, string(d.Status), "its status is "+string(d.Status))
}

// resolve records what an operator found out about a delivery in doubt. It changes no other.
func (m *machine) resolve(r step.Reader, tx step.Tx, now time.Time, call step.Call) (step.Page, error) {
	if len(call.IDs) == 0 || (call.As != schemas.Sent && call.As != schemas.Failed) {
		return step.Page{}, step.UsageError("outbox.resolve needs ids, and as: sent or failed")
	}
	return each(r, call, nil, func(d *delivery) (*schemas.Change, error) {
		if !needsPerson(d.Status) || d.Doubt == nil {
			return d.change(schemas.ActionSkip, string(d.Status), "its status is "+string(d.Status)+", and only an unknown delivery can be resolved"), nil
		}
		// The operator's word is about the part in doubt. Those that were parked behind it were never tried.
		doubted := d.Doubt.Work != postPreview
		goesOn := call.As == schemas.Sent && doubted && d.Next+1 < d.Parts
		change := d.change("resolve", string(call.As), "")
		if goesOn {
			change.Detail = fmt.Sprintf("part %d of %d counts as sent, and those after it are queued", d.Next+1, d.Parts)
		}
		if tx == nil {
			return change, nil
		}

		a, status := m.account(tx, d.group()), call.As
		if status == schemas.Sent && doubted {
			m.recordVisible(tx, a, d, d.Doubt.Work, &outcome{})
			d.Dispatched = false // its message_sent went out when it was parked
		}
		d.Doubt = nil
		if goesOn {
			m.rejoin(tx, a, d)
			m.setStatus(tx, d, d.Status, d.Reason)
			return change, nil
		}
		if status == schemas.Failed && d.visible() {
			status = schemas.PartialFailed
		}
		return change, m.end(tx, a, d, status, schemas.ReasonResolved)
	})
}

// cancel stops deliveries that are under way. Failed and unknown ones, which it
// closes for good, it takes only by their ids or their status.
func (m *machine) cancel(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
	usual := []schemas.DeliveryStatus{schemas.Queued, schemas.Held, schemas.Sending, schemas.Retrying}
	return each(r, call, usual, func(d *delivery) (*schemas.Change, error) {
		status, change := schemas.Cancelled, d.change("cancel", "", "")
		switch {
		case d.undelivered():
			status, change.Detail = schemas.Sent, "the platform had accepted it, so it stays sent, and is no longer listed as failed"
		case settled(d.Status):
			return d.skipStatus(), nil
		case d.open() != nil || (d.complete() && d.visible()):
			return d.change(schemas.ActionSkip, string(schemas.Sending), "the connector has it already"), nil
		case d.Doubt != nil && !d.Status.Ended():
			status, change.Detail = schemas.Unknown, "an earlier attempt may be visible, so it ends as unknown"
		case d.visible():
			change.Detail = "the parts that were sent stay visible"
		}
		if tx == nil {
			return change, nil
		}
		reason := schemas.ReasonCancelled
		if d.undelivered() {
			reason = schemas.ReasonResolved
		}
		return change, m.end(tx, m.account(tx, d.group()), d, status, reason)
	})
}

// approve releases what a hook held. The hook isn't asked again; a later one still is.
func (m *machine) approve(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
	return each(r, call, []schemas.DeliveryStatus{schemas.Held}, func(d *delivery) (*schemas.Change, error) {
		switch {
		case d.Status != schemas.Held:
			return d.skipStatus(), nil
		case d.Reason != schemas.ReasonHeldByHook:
			return d.change(schemas.ActionSkip, d.Reason, "it goes on when its account is back in the config"), nil
		case tx != nil:
			m.rejoin(tx, m.account(tx, d.group()), d)
			m.setStatus(tx, d, d.Status, d.Reason)
		}
		return d.change("approve", "", ""), nil
	})
}

// erase removes the text of the replies to one sender, and of what was sent to
// them unasked. The rows stay as the record of what happened; those not yet sent are cancelled.
func (m *machine) erase(r step.Reader, tx step.Tx, _ time.Time, call step.Call) (step.Page, error) {
	if call.Channel == "" || call.Account == "" || call.Sender == "" {
		return step.Page{}, step.UsageError("erase needs channel, account and sender")
	}
	if tx != nil && m.env.RecordState != nil {
		queue.OutboxFeed.Trim(tx, m.env.RecordState)
	}
	needle := storedForm(call.Sender)
	return step.Paged(r, call, bodyPrefix, func(id string, body []byte) (*schemas.Change, error) {
		if !bytes.Contains(body, needle) {
			return nil, nil
		}
		d, err := parse(id, body, r.Get(statePrefix+id))
		if err != nil || d.Erased || d.Channel != call.Channel || cmp.Or(d.Origin, d.Account) != call.Account || cmp.Or(d.SenderID, d.Plan.To) != call.Sender {
			return nil, err
		}
		change := d.change("erase", "delivery", "")
		change.Text = ""
		if tx != nil {
			err = m.eraseRow(tx, d)
		}
		return change, err
	})
}

func (m *machine) eraseRow(tx step.Tx, d *delivery) error {
	step.EraseFiles(tx, d.Payload.Media)
	d.Payload.Erase()
	d.Erased, d.Context, d.Error, d.Upload, d.Plan.Handle = true, nil, "", nil, ""
	for i := range d.LeftOut {
		d.LeftOut[i].Link = ""
	}
	for i := range d.Reach {
		d.Reach[i].Error = ""
	}
	if q := d.Question; q != nil {
		q.ChoiceID, q.Label, q.Message = "", "", nil
	}
	m.saveBody(tx, d)
	dropChunks(tx, d)
	if d.Preview != nil {
		d.Preview.Posted = ""
	}
	for i := range d.Attempts {
		d.Attempts[i].Error = "" // a platform may quote the text
	}
	all, err := results(tx, d)
	if err != nil {
		return err
	}
	d.Results, d.Spilled = nil, 0
	for _, res := range all {
		res.Text = ""
		addResult(tx, d, res)
	}
	if d.undelivered() { // nothing is left to replay
		return m.end(tx, m.account(tx, d.group()), d, schemas.Sent, schemas.ReasonResolved)
	}
	// An open attempt gets its outcome first, and the delivery ends before its next.
	if settled(d.Status) || d.open() != nil || (d.complete() && d.visible()) {
		m.write(tx, d)
		return nil
	}
	return m.end(tx, m.account(tx, d.group()), d, schemas.Cancelled, schemas.ReasonErased)
}
