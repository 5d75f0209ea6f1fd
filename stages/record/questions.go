package record

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/policy"
	"github.com/chatweir/chatweir/stages/internal/question"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// Invariant: a question that was shown ends exactly once. Each way to end it
// (a click, its time, a reset) needs its row, and deletes that row in the
// commit that announces the ending and passes on its run.

func (m *recorder) settledRetention() time.Duration { return m.Roster.Load().Config.Retention.Settled }

// openQuestion stores a question that the outbox is about to show.
func (m *recorder) openQuestion(tx step.Tx, r *record.Record, asked *record.Question) error {
	if tx.Get(endedQuestionPrefix+asked.DeliveryID) != nil {
		return nil
	}
	q, err := question.Load(tx, asked.DeliveryID)
	if err != nil {
		return err
	}
	if q != nil { // it waits for another attempt, is being sent again, or goes out as a list because the platform refused its buttons
		m.removeQuestion(tx, q)
		q.Question = *asked
		m.storeQuestion(tx, q)
		return nil
	}
	row, err := m.sessionForSend(tx, r, asked.Plan.To, asked.Plan.ThreadID)
	if err != nil {
		return err
	}
	m.storeQuestion(tx, &question.Row{Question: *asked, Channel: r.Channel, Account: r.Account, SessionKey: row.Key})
	row.Questions++
	row.Save(tx)
	m.announce(tx, row, schemas.EventAsked, asked.DeliveryID, new(record.SessionUpdate))
	return nil
}

func (m *recorder) storeQuestion(tx step.Tx, q *question.Row) {
	// The answer comes later than any handle lasts, and is no reply to the message that led to the question.
	q.Plan.Handle, q.Plan.ReplyToID, q.Plan.ReplyToIDFull = "", "", ""
	q.Save(tx)
	m.expiries.Add(tx, q.ExpiresAt, q.DeliveryID)
}

func (m *recorder) removeQuestion(tx step.Tx, q *question.Row) {
	q.Delete(tx)
	m.expiries.Remove(tx, q.ExpiresAt, q.DeliveryID)
}

// sessionOfQuestion returns the session that asked. The sweep spares a session that has open questions.
func sessionOfQuestion(tx step.Tx, q *question.Row) (*session.Row, error) {
	row, err := session.Load(tx, q.SessionKey)
	if row == nil && err == nil {
		err = errNoSession
	}
	return row, err
}

// withdrawQuestion forgets a question that was never shown. A replay opens it again.
func (m *recorder) withdrawQuestion(tx step.Tx, deliveryID string) error {
	q, err := question.Load(tx, deliveryID)
	if q == nil {
		return err
	}
	row, err := sessionOfQuestion(tx, q)
	if err != nil {
		return err
	}
	m.Switch(tx, journal.Switch{Kind: journal.Withdrawal, Key: deliveryID})
	m.removeQuestion(tx, q)
	row.Questions--
	row.Save(tx)
	return nil
}

// endQuestion removes a question and announces how it ended. The caller saves the session's row.
func (m *recorder) endQuestion(tx step.Tx, row *session.Row, q *question.Row, ending *record.QuestionEnding) {
	m.removeQuestion(tx, q)
	machine.Stamp(tx, endedQuestionPrefix+q.DeliveryID)
	row.Questions--
	event := schemas.EventAnswered
	if ending.Expired {
		event = schemas.EventExpired
	}
	asker := *row
	asker.Channel, asker.Account = q.Channel, q.Account
	m.announce(tx, &asker, event, q.DeliveryID, &record.SessionUpdate{Ending: ending})
}

// closeQuestions ends a session's questions with no run.
func (m *recorder) closeQuestions(tx step.Tx, row *session.Row) error {
	if row.Questions == 0 {
		return nil
	}
	for _, id := range question.OfSession(tx, row.Key) {
		q, err := question.Load(tx, id)
		if err != nil {
			return err
		}
		if q != nil {
			m.endQuestion(tx, row, q, &record.QuestionEnding{DeliveryID: id, Expired: true})
		}
	}
	return nil
}

// eraseQuestions closes, with no run, the questions that were put to the erased sender alone.
func (m *recorder) eraseQuestions(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return question.Paged(r, call, func(q *question.Row) (*schemas.Change, error) {
		if q.Channel != call.Channel || q.Account != call.Account {
			return nil, nil
		}
		row, err := session.Load(r, q.SessionKey)
		if row == nil {
			return nil, laterFormatOnly(err)
		}
		inTheirChat := q.Plan.To == call.Sender || (row.Kind == schemas.Direct && row.Sender == call.Sender)
		if !inTheirChat && !slices.Equal(q.Who, []string{call.Sender}) {
			return nil, nil
		}
		if tx != nil {
			m.Switch(tx, journal.Switch{Kind: journal.Withdrawal, Key: q.DeliveryID})
			m.endQuestion(tx, row, q, &record.QuestionEnding{DeliveryID: q.DeliveryID, Expired: true})
			row.Save(tx)
		}
		return machine.Erased(call, q.DeliveryID, "question"), nil
	})
}

// expireQuestion is the alarm of a question that nobody answered. It makes an event, so that the agent learns of it.
func (m *recorder) expireQuestion(tx step.Tx, deliveryID string) error {
	if err := m.catchUp(tx); err != nil {
		return err
	}
	expire := func(tx step.Tx) error {
		q, err := question.Load(tx, deliveryID)
		if q == nil || q.ExpiresAt.After(tx.Now()) {
			return err
		}
		row, err := sessionOfQuestion(tx, q)
		if err != nil {
			return err
		}
		ending := &record.QuestionEnding{DeliveryID: deliveryID, Expired: true}
		m.endQuestion(tx, row, q, ending)
		row.Save(tx)
		r, facts := m.expiryEvent(tx, row, q)
		facts.Answer = ending
		return m.recordRun(tx, r, facts)
	}
	return step.Isolate(tx, expire, func(tx step.Tx, cause error) error {
		question.Discard(tx, deliveryID)
		m.KeepUnreadable(tx, nil, cause)
		return nil
	})
}

// expiryEvent returns an event as assemble would have passed it on. Its message id is the question's delivery id.
func (m *recorder) expiryEvent(tx step.Tx, row *session.Row, q *question.Row) (*record.Record, *record.Facts) {
	event := schemas.Event{
		ID: q.DeliveryID, Timestamp: tx.Now(), Sender: schemas.Sender{ID: row.Sender},
		Conversation: schemas.Conversation{Kind: cmp.Or(row.Kind, schemas.Direct), ID: q.Plan.To, ThreadID: q.Plan.ThreadID},
	}
	if len(q.Who) == 1 {
		event.Sender.ID = q.Who[0]
	}
	r := &record.Record{Ref: tx.NewID(), Channel: q.Channel, Account: q.Account, Accepted: tx.Now().UnixMicro(), Admission: schemas.Dispatch}
	machine.DescribeEvent(r, &event)
	if account := m.Account(r); account == nil || policy.ObservesOnly(&account.Account, &event.Conversation) {
		r.Admission = schemas.ObserveOnly
	}
	r.SetPrompt(record.NewPrompt(channel.Facts{Channel: r.Channel, Account: r.Account, Event: event}))
	facts := &record.Facts{Kind: schemas.KindInteraction, Reply: q.Plan}
	routeTo(row, r, facts)
	return r, facts
}

// recordClick decides whether a click counts. The first that does becomes a run in the session that asked.
func (m *recorder) recordClick(tx step.Tx, r *record.Record, facts *record.Facts) error {
	// A quick click can overtake its question, which the outbox committed before it showed it.
	if err := m.catchUp(tx); err != nil {
		return err
	}
	m.noteQuestion(tx, r)
	q, choice, err := question.ByToken(tx, r.Channel, r.Account, facts.Click.Token)
	switch {
	case err != nil:
		return err
	case q == nil || !tx.Now().Before(q.ExpiresAt):
		m.refuseClick(tx, r, schemas.ReasonQuestionClosed, "No open question has this choice: it was answered, has expired, or was never asked.")
		return nil
	case !q.Asks(r.SenderID):
		m.refuseClick(tx, r, schemas.ReasonNotAsked, "The question is for "+strings.Join(q.Who, ", ")+". Its ask.who names who may answer.")
		return nil
	}
	row, err := sessionOfQuestion(tx, q)
	if err != nil {
		return err
	}
	here := clickedWhereAsked(r, facts, q, row)
	if !here && len(q.Who) == 0 {
		m.refuseClick(tx, r, schemas.ReasonNotAsked, "The question was asked in another conversation.")
		return nil
	}

	facts.Answer = &record.QuestionEnding{DeliveryID: q.DeliveryID, ChoiceID: choice.ID, Label: choice.Label, SenderID: r.SenderID}
	m.endQuestion(tx, row, q, facts.Answer)
	row.Save(tx)
	m.tellClicker(tx, r)

	// A provisional session moves to the key that the click's own place has, as it would for a message.
	moves := row.Provisional && r.ConversationID == row.To && facts.Reply.ThreadID == row.Thread && tx.Get(session.Prefix+r.SessionKey) == nil
	if !moves && session.PersistedKey(r, facts) != row.Key {
		routeTo(row, r, facts)
		facts.Observers = nil
	}
	if !facts.Click.Typed {
		facts.Reply = q.Plan
	}
	facts.Click, r.Preview = nil, parse.Preview(choice.Label)
	return m.recordRun(tx, r, facts)
}

// clickedWhereAsked reports whether a click comes from the question's conversation, by any name that it goes by.
func clickedWhereAsked(r *record.Record, facts *record.Facts, q *question.Row, row *session.Row) bool {
	to := q.Plan.To
	if strings.HasPrefix(to, "#") || strings.HasPrefix(to, "@") { // the platform knew it by a name, and reports clicks by an id
		return true
	}
	if facts.Group != nil {
		return to == r.ConversationID || to == facts.Group.FormerID || to == facts.Reply.NativeChannelID || session.PersistedKey(r, facts) == row.Key
	}
	return to == r.ConversationID || to == r.SenderID || session.PersistedKey(r, facts) == row.Key
}

func (m *recorder) refuseClick(tx step.Tx, r *record.Record, reason, hint string) {
	r.Hint = hint
	m.End(tx, r, schemas.Drop, reason)
	m.tellClicker(tx, r)
}

func (m *recorder) clickAnswerer(r *record.Record) channel.ClickAnswerer {
	if account := m.Account(r); account != nil {
		answerer, _ := account.Adapter.(channel.ClickAnswerer)
		return answerer
	}
	return nil
}

// tellClicker queues word for the connector, if r is a click on a button. A click that has not ended has counted.
func (m *recorder) tellClicker(tx step.Tx, r *record.Record) {
	if r.Facts.IsZero() || r.Reason == schemas.ReasonDuplicate || m.clickAnswerer(r) == nil {
		return
	}
	facts, err := r.Facts.Get()
	if err != nil || facts.Click == nil || facts.Click.Typed {
		return
	}
	word := &record.Record{
		Ref: r.Ref, Channel: r.Channel, Account: r.Account, ConversationID: r.ConversationID, MessageID: r.MessageID, SenderID: r.SenderID, Reason: r.Reason,
	}
	word.Facts.Set(&record.Facts{Click: facts.Click})
	m.clicks.Push(tx, word, r.Ref)
}

func (m *recorder) newClickCallbacks() *machine.Callbacks {
	clicks := m.NewCallbacks(func(ctx context.Context, r *record.Record) (step.Step, error) {
		facts, err := r.Facts.Get()
		answerer := m.clickAnswerer(r)
		if err != nil || answerer == nil {
			return nil, err
		}
		return nil, answerer.AnswerClick(ctx, channel.ClickResult{
			ID: r.MessageID, Handle: facts.Click.Handle, ConversationID: r.ConversationID, SenderID: r.SenderID, Refusal: refusalText(r.Reason),
		})
	})
	clicks.Copies = true
	clicks.Failed = func(_ step.Tx, r *record.Record, _ error) {
		m.Roster.Load().Log.Warn("the connector could not answer a click", "channel", r.Channel, "account", r.Account, "ref", r.Ref)
	}
	return clicks
}

// refusalText is what a person is told of a click that ended for a reason.
func refusalText(reason string) string {
	switch reason {
	case "":
		return ""
	case schemas.ReasonQuestionClosed:
		return "This question is no longer open."
	case schemas.ReasonNotAsked:
		return "This question is for someone else."
	case schemas.ReasonStale, schemas.ReasonAdapterError, schemas.ReasonInternalError:
		return "That didn't go through. Please try again."
	}
	return "You can't answer this question."
}
