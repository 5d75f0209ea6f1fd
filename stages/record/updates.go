package record

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/question"
	"github.com/chatweir/chatweir/stages/internal/routing"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// catchUpBatches bounds how much of the feeds one step reads before it decides on a question.
const catchUpBatches = 64

// readFeeds applies the next batch of what the outbox and dispatch have committed.
func (m *recorder) readFeeds(tx step.Tx) error { return m.readFeedBatches(tx, 1) }

// catchUp is for a decision on a question, which the outbox may have shown or withdrawn behind a long run of sends.
func (m *recorder) catchUp(tx step.Tx) error { return m.readFeedBatches(tx, catchUpBatches) }

func (m *recorder) readFeedBatches(tx step.Tx, batches int) (err error) {
	for _, feed := range [...]queue.Feed{queue.OutboxFeed, queue.DispatchFeed} {
		more := true
		for read := 0; more && read < batches; read++ {
			more, err = feed.Take(tx, m.State(feed.Writer), func(item []byte) error { return m.applyFed(tx, item) })
			if err != nil {
				return err
			}
		}
		if more {
			tx.Wake("feeds", tx.Now(), step.PumpAgain)
		}
	}
	return nil
}

// applyFed applies one record of a feed. One that fails is quarantined, and the feed goes on.
func (m *recorder) applyFed(tx step.Tx, item []byte) error {
	apply := func(tx step.Tx) error {
		r, err := record.Decode(item)
		if err != nil {
			return err
		}
		return m.applyUpdate(tx, r)
	}
	return step.Isolate(tx, apply, func(tx step.Tx, cause error) error {
		r, err := record.Decode(item)
		if err != nil {
			m.KeepUnreadable(tx, item, cause)
			return nil //nolint:nilerr // it is quarantined
		}
		return m.Fail(tx, r, cause)
	})
}

// Fail keeps an update for inbound.retry, under a ref of its own: it may share its event's with others.
func (m *recorder) Fail(tx step.Tx, r *record.Record, cause error) error {
	if r.Kind != record.Update {
		return m.Base.Fail(tx, r, cause)
	}
	r.Ref = ""
	m.Keep(tx, r, schemas.ReasonRecordFailed, cause.Error())
	return nil
}

func (m *recorder) applyUpdate(tx step.Tx, r *record.Record) error {
	update, err := r.Update.Get()
	switch {
	case err != nil:
		return err
	case update.Sent != nil:
		return m.recordSent(tx, r, update)
	case update.Delivery != nil:
		return m.recordDelivery(tx, r, update)
	case update.Question != nil:
		return m.openQuestion(tx, r, update.Question)
	case update.Handoff != nil:
		return m.handOff(tx, r, update.Handoff)
	case update.Reach != nil:
		tx.Emit(r)
		return nil
	}
	return fmt.Errorf("an update of an unknown sort: %w", step.ErrLaterFormat)
}

// announce passes an update about a session down the log. With an event, it also makes that stage event.
func (m *recorder) announce(tx step.Tx, row *session.Row, event, deliveryID string, update *record.SessionUpdate) {
	r := &record.Record{
		Kind: record.Update, Channel: row.Channel, Account: row.Account, ConversationID: cmp.Or(row.Conversation, row.To), Accepted: tx.Now().UnixMicro(),
	}
	facts := new(record.Facts)
	routeTo(row, r, facts)
	r.Facts.Set(facts)
	r.Update.Set(update)
	if deliveryID != "" {
		r.Deliveries = []string{deliveryID}
	}
	if event != "" {
		r.End(m.Stage, event, "", "")
	}
	tx.Emit(r)
}

// sessionOf returns the session that an update of the outbox is about: the one that it names, else its
// destination's. If there is none, it returns a provisional one that is not stored yet, and false.
func (m *recorder) sessionOf(tx step.Tx, r *record.Record, to, thread string) (row *session.Row, stored bool, err error) {
	if r.SessionKey != "" {
		row, err = session.Load(tx, r.SessionKey)
	}
	if row == nil && err == nil {
		row, err = session.At(tx, session.Destination{Channel: r.Channel, Account: r.Account, To: to, Thread: thread})
	}
	if row != nil || err != nil {
		return row, true, err
	}

	origin, err := m.guessOrigin(tx, r, to, thread)
	if err != nil {
		return nil, false, err
	}
	table := m.routes.Of(m.Roster.Load())
	agent, _ := table.Agents(origin)
	key, parent := table.SessionKey(origin, agent)
	// A send to a person's id finds their session here, although their chat has an id of its own.
	if row, err := session.Load(tx, key); row != nil || err != nil {
		return row, true, err
	}
	row = session.New(tx, key, agent, r.Channel, r.Account)
	row.To, row.Thread, row.Conversation, row.Parent = to, thread, to, parent
	row.Kind, row.Provisional = origin.Conversation.Kind, true
	return row, false, nil
}

// sessionForSend is sessionOf for something that is said there now. The caller saves the row.
func (m *recorder) sessionForSend(tx step.Tx, r *record.Record, to, thread string) (*session.Row, error) {
	row, stored, err := m.sessionOf(tx, r, to, thread)
	if err != nil {
		return nil, err
	}
	if !stored {
		row.Claim(tx)
	}
	row.LastMessage, row.Updated = max(row.LastMessage, tx.Now().UnixMicro()), tx.Now().UnixMilli()
	return row, nil
}

// guessOrigin returns what a message from a destination would probably look like. A send does not say whether it goes to a group.
func (m *recorder) guessOrigin(tx step.Tx, r *record.Record, to, thread string) (routing.Origin, error) {
	guess := &schemas.Event{Conversation: schemas.Conversation{Kind: schemas.Direct, ID: to, ThreadID: thread}}
	around, err := session.At(tx, session.Destination{Channel: r.Channel, Account: r.Account, To: to})
	if around != nil && around.Kind != "" {
		guess.Conversation.Kind, guess.Sender.ID = around.Kind, around.Sender
	} else if account := m.Account(r); account != nil {
		if _, overridden := account.Groups.Overrides[to]; overridden || slices.Contains(account.Groups.Allow, to) {
			guess.Conversation.Kind = schemas.Group
		}
	}
	return machine.OriginOf(r, guess), err
}

// adoptOrCreate returns the session for the first event under a key. If a send
// created one for the same place under a wrong guess, that one moves to the key with all that it holds.
func (m *recorder) adoptOrCreate(tx step.Tx, key string, r *record.Record, facts *record.Facts) (*session.Row, error) {
	row, err := provisionalSession(tx, r, facts)
	if row == nil || err != nil {
		return session.New(tx, key, r.Agent, r.Channel, r.Account), err
	}
	for _, id := range question.OfSession(tx, row.Key) {
		q, err := question.Load(tx, id)
		if err != nil {
			return nil, err
		}
		if q != nil {
			q.Delete(tx)
			q.SessionKey = key
			q.Save(tx)
		}
	}
	if row.Paused() { // the pause was in force before this event
		before := tx.Now().UnixMicro() - 1
		m.Switch(tx, journal.Switch{Time: before, Kind: journal.Pause, Key: row.Key})
		m.Switch(tx, journal.Switch{Time: before, Kind: journal.Pause, Key: key, On: true})
	}
	row.Delete(tx)
	until := row.PausedUntil
	m.setPauseEnd(tx, row, 0)
	row.Key = key
	m.setPauseEnd(tx, row, until)
	row.Claim(tx)
	return row, nil
}

// provisionalSession returns the session that a send created for the place where an event was written, or nil.
func provisionalSession(tx step.Tx, r *record.Record, facts *record.Facts) (*session.Row, error) {
	place := session.Destination{Channel: r.Channel, Account: r.Account, To: r.ConversationID, Thread: facts.Reply.ThreadID}
	row, err := session.At(tx, place)
	if row == nil || !row.Provisional {
		return nil, err
	}
	return row, nil
}

// recordSent puts a send in the session of its destination. A person's reply also ends the wait for one.
func (m *recorder) recordSent(tx step.Tx, r *record.Record, update *record.SessionUpdate) error {
	sent := update.Sent
	row, err := m.sessionForSend(tx, r, sent.To, sent.ThreadID)
	if err != nil {
		return err
	}
	if sent.Author.Kind == schemas.AuthorHuman {
		row.Unread = 0
		if row.State == schemas.SessionNeedsHuman {
			m.setState(tx, row, schemas.SessionPaused)
		}
	}
	row.Save(tx)
	m.passOn(tx, row, r)
	return nil
}

// passOn sends an update of the outbox on to dispatch, which owns the session's conversation.
func (m *recorder) passOn(tx step.Tx, row *session.Row, r *record.Record) {
	facts := new(record.Facts)
	routeTo(row, r, facts)
	r.Facts.Set(facts)
	tx.Emit(r)
}

func (m *recorder) recordDelivery(tx step.Tx, r *record.Record, update *record.SessionUpdate) error {
	change := update.Delivery
	stoppedShort := []schemas.DeliveryStatus{schemas.Failed, schemas.PartialFailed, schemas.Cancelled, schemas.Suppressed}
	// A question that may be showing stays open, so that it can still be answered and ends like any other.
	if slices.Contains(stoppedShort, change.Status) && !change.MayShow {
		if err := m.withdrawQuestion(tx, change.DeliveryID); err != nil {
			return err
		}
	}
	row, stored, err := m.sessionOf(tx, r, change.To, change.ThreadID)
	if stored && err == nil {
		m.passOn(tx, row, r)
	}
	return err
}
