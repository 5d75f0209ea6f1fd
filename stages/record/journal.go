package record

import (
	"cmp"
	"time"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/question"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// addJournal gives the unit what whatif needs of this stage.
func (m *recorder) addJournal(unit step.Unit) {
	unit.Queries[journal.OpSwitches] = journal.Switches
	unit.Queries[journal.OpSwitchedOn] = pausedSessions
	unit.Queries[journal.OpConversation] = m.conversationThen
	m.OnRelive(unit, m.relive)
}

func pausedSessions(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	// It goes by the rows: in an index, a session that gets a message between two pages would move.
	return step.Paged(r, call, session.Prefix, func(key string, value []byte) (*journal.Switch, error) {
		if !session.StoredAsPaused(value) {
			return nil, nil
		}
		return &journal.Switch{Kind: journal.Pause, Key: key, On: true}, nil
	})
}

func (m *recorder) conversationThen(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	asked, err := step.Body[journal.ConversationRequest](call)
	if err != nil {
		return step.Page{}, err
	}
	if asked.Request.SessionID == "" {
		row, err := session.Load(r, asked.Request.SessionKey)
		if row == nil {
			return step.One(new(journal.Conversation)), err
		}
		asked.Request.SessionID = row.ID
	}
	past, partial, err := conversation.Then(m.State(record.Dispatch), &asked.Request, asked.Ref, asked.Time, asked.Exchanges, conversation.MaxShownBytes)
	return step.One(&journal.Conversation{Transcript: past.Transcript(nil), Partial: partial}), err
}

func noteOf(row *session.Row) *journal.Session {
	return &journal.Session{Key: row.Key, Agent: row.Agent, Provisional: row.Provisional}
}

// noteQuestion notes the open question of a click. It does so for one that was
// refused before it came here too, since another config may let that one through.
func (m *recorder) noteQuestion(tx step.Tx, r *record.Record) {
	if m.RawRetention() == 0 || r.Facts.IsZero() {
		return
	}
	facts, err := r.Facts.Get()
	if err != nil || facts.Click == nil {
		return
	}
	// What is unreadable fails the click itself, and needs no note.
	if q, _, _ := question.ByToken(tx, r.Channel, r.Account, facts.Click.Token); q != nil {
		if row, _ := session.Load(tx, q.SessionKey); row != nil {
			m.Note(tx, r, func(note *journal.Note) { note.Question, note.Session = &q.Question, noteOf(row) })
		}
	}
}

func (m *recorder) relive(tx step.Tx, moment *journal.Moment) error {
	switch change := moment.Switch; {
	case change == nil:
		return m.reliveNote(tx, moment)
	case change.Kind == journal.Withdrawal:
		return m.withdrawQuestion(tx, change.Key)
	case change.Kind != journal.Pause:
		return nil
	}
	row, err := session.Load(tx, moment.Switch.Key)
	if err != nil {
		return err
	}
	if row == nil {
		row = session.New(tx, moment.Switch.Key, "", "", "")
	}
	row.State = schemas.SessionActive
	if moment.Switch.On {
		row.State = schemas.SessionPaused
	}
	row.Save(tx)
	return nil
}

func (m *recorder) reliveNote(tx step.Tx, moment *journal.Moment) error {
	then, asked := moment.Note.Session, moment.Note.Question
	if then == nil {
		return nil
	}
	row, err := session.Load(tx, then.Key)
	if err != nil {
		return err
	}
	if row == nil {
		row = session.New(tx, then.Key, then.Agent, moment.Channel, moment.Account)
	}
	row.Agent = cmp.Or(row.Agent, then.Agent)
	if then.Provisional && asked != nil {
		row.Channel, row.Account, row.To, row.Thread, row.Provisional = moment.Channel, moment.Account, asked.Plan.To, asked.Plan.ThreadID, true
		row.Claim(tx)
	}
	row.Save(tx)
	if asked == nil {
		return nil
	}
	return m.openQuestion(tx, &record.Record{Channel: moment.Channel, Account: moment.Account, SessionKey: then.Key}, asked)
}
