// Package record is the stage that keeps the sessions.
package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// recorder is the stage record. It writes an event's session, and only an
// event whose session is written can reach an agent.
type recorder struct{ machine.Base }

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &recorder{machine.Base{Env: env, Stage: record.Recording}}
	unit := m.WithErase(m.Unit(m))
	unit.Queries[ops.SessionsList], unit.Queries[ops.SessionsShow] = m.list, m.list
	for op, change := range map[string]sessionChange{
		ops.SessionsReset:  resetSessions(),
		ops.SessionsPause:  pauseSessions("pause", true, "already_paused"),
		ops.SessionsResume: pauseSessions("resume", false, "not_paused"),
	} {
		unit.Queries[op], unit.Commands[op] = change.dryRun, change.command
	}
	return unit
}

func (m *recorder) Start(tx step.Tx) error {
	// A paused session stays: if it expired, the agent would take it back unasked.
	machine.ExpireRows(tx, session.Prefix, m.SessionRetention, func(value []byte, before time.Time) bool {
		row, err := session.Parse(value)
		return err == nil && !row.Paused && row.Updated < before.UnixMilli()
	})
	return nil
}

func (m *recorder) Record(tx step.Tx, r *record.Record) error {
	if r.Kind != record.Inbound || r.Ended() {
		tx.Emit(r)
		return nil
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return err
	}
	key, route := session.PersistedKey(r, facts), &facts.Route
	if route.CreateIfMissing != nil && !*route.CreateIfMissing && tx.Get(session.Prefix+key) == nil {
		m.FailEvent(tx, r, schemas.ReasonRecordFailed, "the session "+key+" does not exist, and the route forbids creating it")
		return nil
	}
	row, err := touchSession(tx, key, r.Agent, r, facts)
	if err != nil {
		return err
	}
	row.Parent, row.ModelParent = cmp.Or(route.ParentSessionKey, row.Parent), cmp.Or(route.ModelParentSessionKey, row.ModelParent)
	row.Save(tx, key)
	facts.SessionID = row.ID
	r.Facts.Set(facts)

	if row.Paused {
		// It is not slimmed: dispatch, which owns the transcript, takes the text from it.
		r.Hint = session.ResumeHint(key)
		r.End(m.Stage, schemas.EventDrop, schemas.Drop, schemas.ReasonPaused)
	} else if err := recordObservers(tx, r, facts); err != nil {
		return err
	}
	tx.Emit(r)
	return nil
}

// recordObservers writes the observers' own sessions, and leaves out those that are paused.
func recordObservers(tx step.Tx, r *record.Record, facts *record.Facts) error {
	for i := range facts.Observers {
		observer := &facts.Observers[i]
		row, err := touchSession(tx, observer.SessionKey, observer.Agent, r, facts)
		if err != nil {
			return err
		}
		if row.Save(tx, observer.SessionKey); !row.Paused {
			observer.SessionID = row.ID
		}
	}
	facts.Observers = slices.DeleteFunc(facts.Observers, func(o record.Observer) bool { return o.SessionID == "" })
	return nil
}

// touchSession returns a session's row as the event leaves it, for the caller to save.
func touchSession(tx step.Tx, key, agent string, r *record.Record, facts *record.Facts) (row session.Row, err error) {
	now := tx.Now().UnixMilli()
	if data := tx.Get(session.Prefix + key); data == nil {
		row = session.Row{ID: tx.NewID(), Created: now, Channel: r.Channel, Account: r.Account}
	} else if row, err = session.Parse(data); err != nil {
		return row, err
	} else if !row.Paused && (facts.Command == record.CommandNew || facts.Command == record.CommandReset) {
		row.ID = tx.NewID()
	}
	row.Agent, row.Updated = agent, now
	if update := facts.Route.UpdateLastRoute; (update == nil || *update) && facts.Reply.To != "" {
		row.Channel, row.Account = r.Channel, cmp.Or(facts.Route.Account, r.Account)
		row.To, row.Thread, row.Sender, row.Conversation = facts.Reply.To, facts.Reply.ThreadID, r.SenderID, r.ConversationID
	}
	return row, nil
}

func (m *recorder) list(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return eachSession(r, call, func(key string, row *session.Row) (*schemas.Session, error) {
		view := row.View(key)
		if call.Op != ops.SessionsShow {
			return &view, nil
		}
		var err error
		view.Transcript, err = conversation.Read(m.State(record.Dispatch), row.ID, conversation.AllExchanges, conversation.MaxShownBytes)
		return &view, err
	})
}
