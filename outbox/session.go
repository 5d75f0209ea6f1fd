package outbox

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// lateReplies is how long after a takeover a reply from before it may still reach the outbox.
	// A later reply to an old message is an operator's retry, and is sent.
	lateReplies = time.Minute
	// takeoverRetention outlasts a review of any backlog, and a reply's wait for approval.
	takeoverRetention = 30 * 24 * time.Hour
)

// takeUpdate follows news from the stage record. Most of it is only for dispatch.
func (m *machine) takeUpdate(tx step.Tx, r *record.Record) error {
	update, err := r.Update.Get()
	switch {
	case err != nil:
		return err
	case update.Ending != nil:
		return m.closeQuestion(tx, update.Ending)
	case update.Reach != nil:
		return m.takeReport(tx, r, update.Reach)
	case update.State != nil && update.State.TakesOver():
		m.silenceAgent(tx, r.SessionKey, cmp.Or(r.Accepted, tx.Now().UnixMicro()))
	}
	return nil
}

// silenceAgent drops a session's unsent replies to the messages that were accepted up to a time, in
// microseconds. No index leads from a session to its rows, so each is dropped when it is next checked.
func (m *machine) silenceAgent(tx step.Tx, sessionKey string, takenOver int64) {
	if takenOver <= m.takeoverTime(tx, sessionKey) {
		return
	}
	m.takeovers.Put(tx, sessionKey, binary.AppendVarint(nil, takenOver))
	m.reviewBy(tx, toMillis(tx.Now()))
}

func (m *machine) takeoverTime(tx step.Tx, sessionKey string) int64 {
	stored, _ := m.takeovers.Get(tx, tx.Now(), sessionKey)
	micros, _ := binary.Varint(stored)
	return micros
}

// silenced reports whether a person took the session over before this reply of its agent was out.
// A reply that an operator has replayed is wanted.
func (m *machine) silenced(tx step.Tx, d *delivery) bool {
	if !d.FromAgent || d.SessionKey == "" || d.Job != "" || d.complete() || d.discarded() {
		return false
	}
	takenOver := m.takeoverTime(tx, d.SessionKey)
	return takenOver != 0 && d.Accepted <= takenOver && d.Created.time().Before(time.UnixMicro(takenOver).Add(lateReplies))
}

// dropSilenced ends a silenced reply, and reports false if it first has a preview to delete.
func (m *machine) dropSilenced(tx step.Tx, a *account, d *delivery) (ended bool, err error) {
	switch {
	case d.Doubt != nil:
		return true, m.end(tx, a, d, schemas.Unknown, schemas.ReasonTakenOver)
	case d.Preview == nil || d.Preview.MessageID == "" || d.visible():
		return true, m.end(tx, a, d, schemas.Cancelled, schemas.ReasonTakenOver)
	}
	d.Preview.Discarded = schemas.ReasonTakenOver
	m.closePreview(tx, d)
	return false, nil
}

// author returns who wrote the payload.
func (b *body) author() schemas.Author {
	switch {
	case b.Author != nil:
		return *b.Author
	case b.FromAgent:
		return schemas.Author{Kind: schemas.AuthorAgent, Name: b.Agent}
	}
	return schemas.Author{Kind: schemas.AuthorSystem}
}

// feed passes news of a delivery to the stage record, for the session on that account.
func feed(tx step.Tx, d *delivery, account string, update *record.SessionUpdate) {
	r := &record.Record{
		Kind: record.Update, Channel: d.Channel, Account: account, ConversationID: cmp.Or(d.Conversation, d.Plan.To),
		Agent: d.Agent, SessionKey: d.SessionKey, SenderID: d.SenderID, Accepted: tx.Now().UnixMicro(),
	}
	r.Update.Set(update)
	if asked := update.Question; asked != nil && asked.Numbered {
		queue.OutboxFeed.AppendAbout(tx, asked.Plan.To, r) // a typed answer may reach preflight before the stage record has read this
	} else {
		queue.OutboxFeed.Append(tx, r)
	}
}

// feedSent adds a send request's payload to its conversation when it falls due.
func feedSent(tx step.Tx, d *delivery) {
	if !d.Record || d.Recorded || d.Payload.Empty() {
		return
	}
	d.Recorded = true
	sent := &record.Sent{DeliveryID: d.id, To: d.Plan.To, ThreadID: d.Plan.ThreadID, Author: d.author(), Payload: d.Payload}
	feed(tx, d, d.Account, &record.SessionUpdate{Sent: sent})
}

// feedChange says that the person did not see a delivery as it was written. Either status or shown may be empty.
func feedChange(tx step.Tx, d *delivery, status schemas.DeliveryStatus, shown *schemas.Payload) {
	isReply := d.Ref != "" && d.SessionKey != ""
	if !isReply && !d.Recorded && d.Question.row() == nil {
		return
	}
	change := &record.DeliveryChange{DeliveryID: d.id, To: d.Plan.To, ThreadID: d.Plan.ThreadID, Status: status, Payload: shown, MayShow: d.choicesMayShow()}
	feed(tx, d, cmp.Or(d.Origin, d.Account), &record.SessionUpdate{Delivery: change})
}

// feedEnd reports an end, unless it is the usual one: sent whole, at the first go.
func feedEnd(tx step.Tx, d *delivery) {
	status, shown := d.Status, d.shownPayload()
	if failed := len(d.failedParts()); status == schemas.Sent && failed > 0 {
		status = schemas.Failed
		if failed < d.Parts {
			status = schemas.PartialFailed
		}
	}
	if status == schemas.Sent && !d.MarkedUnseen && shown == nil {
		return
	}
	d.MarkedUnseen = status != schemas.Sent
	feedChange(tx, d, status, shown)
	if status != schemas.Sent && status != schemas.Unknown {
		d.withdrawQuestion()
	}
}

// shownPayload returns a sent payload less the files that were left out, or nil if none was.
func (d *delivery) shownPayload() *schemas.Payload {
	omitsFile := slices.ContainsFunc(d.LeftOut, func(o omission) bool { return o.What == schemas.CanMedia })
	if d.Status != schemas.Sent || d.Erased || !omitsFile {
		return nil
	}
	shown := d.Payload
	shown.Media = nil
	for i, item := range d.Payload.Media {
		if omitted := d.omittedFile(i); omitted == nil || omitted.Link != "" {
			shown.Media = append(shown.Media, item)
		}
	}
	return &shown
}

// windowClosed reports whether a delivery's session shows that the platform no longer takes a free-form message for it.
func (m *machine) windowClosed(tx step.Tx, a *account, d *delivery) bool {
	windower, ok := a.settings.Adapter.(channel.ReplyWindower)
	if !ok || d.Payload.Template != nil || d.SessionKey == "" {
		return false
	}
	opened := tx.Now().Add(-windower.ReplyWindow())
	if d.Ref != "" && d.Accepted > opened.UnixMicro() {
		return false
	}
	session, found := m.env.LastRoute(d.SessionKey)
	return found && session.To == d.Plan.To && !session.LastInboundAt.IsZero() && session.LastInboundAt.Before(opened)
}
