package record

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// A session changes state like this:
//
//	active      ─ an operator pauses it ─────────────────▶ paused
//	active      ─ the agent hands it off ────────────────▶ needs_human
//	needs_human ─ a person takes it over, or answers ────▶ paused
//	either      ─ it is resumed, or its pause runs out ──▶ active

const maxHandoffReason = 1024

var stateEvents = map[schemas.SessionState]string{
	schemas.SessionActive: schemas.EventResumed, schemas.SessionPaused: schemas.EventPaused, schemas.SessionNeedsHuman: schemas.EventNeedsHuman,
}

// setState moves a session to another state and announces it. The caller saves the row.
func (m *recorder) setState(tx step.Tx, row *session.Row, to schemas.SessionState) {
	from := row.State
	if paused := to != schemas.SessionActive; paused != row.Paused() {
		m.Switch(tx, journal.Switch{Kind: journal.Pause, Key: row.Key, On: paused})
	}
	row.State, row.WaitingSince, row.Updated = to, 0, tx.Now().UnixMilli()
	switch to {
	case schemas.SessionActive:
		row.HandoffReason, row.Assignee, row.Unread = "", "", 0
		m.setPauseEnd(tx, row, 0)
	case schemas.SessionNeedsHuman:
		row.WaitingSince, row.Unread = tx.Now().UnixMicro(), max(row.Unread, 1)
	}
	m.announce(tx, row, stateEvents[to], "", &record.SessionUpdate{State: &record.StateChange{From: from, To: to}})
}

// setPauseEnd sets when a pause ends by itself, in Unix microseconds, or with 0 that it doesn't.
func (m *recorder) setPauseEnd(tx step.Tx, row *session.Row, until int64) {
	if row.PausedUntil != 0 {
		m.pauses.Remove(tx, time.UnixMicro(row.PausedUntil), row.Key)
	}
	row.PausedUntil = until
	if until != 0 {
		m.pauses.Add(tx, time.UnixMicro(until), row.Key)
	}
}

// endPause is the alarm of a pause that has run out.
func (m *recorder) endPause(tx step.Tx, key string) error {
	return m.Isolate(tx, nil, func(tx step.Tx) error {
		row, err := session.Load(tx, key)
		if row == nil || row.PausedUntil == 0 || row.PausedUntil > tx.Now().UnixMicro() {
			return err
		}
		m.setState(tx, row, schemas.SessionActive)
		row.Save(tx)
		return nil
	})
}

// handOff pauses a session whose agent has asked for a person. Dispatch holds
// the session's runs until it sees a State, so one is sent even if nothing changes.
func (m *recorder) handOff(tx step.Tx, r *record.Record, handoff *record.Handoff) error {
	row, err := session.Load(tx, r.SessionKey)
	if err != nil {
		return err
	}
	if row == nil { // it gave way while the run waited
		row = session.New(tx, r.SessionKey, r.Agent, r.Channel, r.Account)
		row.LastMessage = tx.Now().UnixMicro()
	}
	row.HandoffReason = fit.Text(handoff.Reason, maxHandoffReason)
	if row.Paused() {
		m.announce(tx, row, "", "", &record.SessionUpdate{State: &record.StateChange{From: row.State, To: row.State}})
	} else {
		m.setState(tx, row, schemas.SessionNeedsHuman)
	}
	row.Save(tx)
	return nil
}

// reset starts a session afresh, and closes its questions. The caller saves the row.
func (m *recorder) reset(tx step.Tx, row *session.Row) error {
	if err := m.closeQuestions(tx, row); err != nil {
		return err
	}
	m.Switch(tx, journal.Switch{Kind: journal.Reset, Key: row.Key, Was: row.ID})
	row.ID, row.Unread = tx.NewID(), 0
	return nil
}
