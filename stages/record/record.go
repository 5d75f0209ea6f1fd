// Package record is the stage that keeps the sessions: who answers in each, where
// its replies last went, and which questions are open in it.
//
// It reads three things: the events of assemble's log, and the feeds of the outbox and
// of dispatch. What dispatch or the outbox must know of a change, it passes down its own log.
package record

import (
	"cmp"
	"slices"

	"github.com/chatweir/chatweir/internal/engine/journal"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/queue"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// recorder is the stage record. It writes an event's session, and only an
// event whose session is written can reach an agent.
type recorder struct {
	machine.Base
	routes machine.RouteTables
	// pauses rings when a pause ends by itself, and expiries when a question does.
	pauses, expiries *queue.Schedule
	// clicks holds the clicks whose connectors have yet to hear what came of them.
	clicks *machine.Callbacks
}

// The keys of this stage, beside those of the packages session and question.
const (
	pausePrefix  = "w"
	expiryPrefix = "x"
	// endedQuestionPrefix starts the rows that keep a question from opening again when the outbox repeats it.
	endedQuestionPrefix = "e"
	migrationKey        = "m"
)

// Unit returns a fresh machine, with the ops that it answers.
func Unit(env machine.Env) step.Unit {
	m := &recorder{Base: machine.Base{Env: env, Stage: record.Recording}}
	m.pauses, m.expiries = queue.NewSchedule(pausePrefix, m.endPause), queue.NewSchedule(expiryPrefix, m.expireQuestion)
	m.clicks = m.newClickCallbacks()

	unit := m.WithErase(m.Unit(m), eraseNames, m.eraseQuestions)
	unit.Queries[ops.SessionsList], unit.Queries[ops.SessionsShow] = m.list, m.list
	m.addChanges(unit)
	m.addJournal(unit)
	return unit
}

func (m *recorder) Start(tx step.Tx) error {
	m.pauses.Start(tx)
	m.expiries.Start(tx)
	machine.ExpireStamps(tx, endedQuestionPrefix, m.settledRetention)
	m.clicks.Start(tx)
	m.startSweeps(tx)
	m.SweepNotes(tx)
	if err := m.migrate(tx); err != nil {
		return err
	}
	return m.readFeeds(tx)
}

func (m *recorder) Pump(tx step.Tx) error {
	if err := m.readFeeds(tx); err != nil {
		return err
	}
	return m.clicks.Pump(tx)
}

func (m *recorder) Report(tx step.Tx, status *schemas.Status) error {
	status.NeedsHuman, status.Unread = session.Counts(tx)
	if status.NeedsHuman > 0 {
		status.WaitingSince = session.WaitingSince(tx)
	}
	return m.Base.Report(tx, status)
}

func (m *recorder) Record(tx step.Tx, r *record.Record) error {
	switch {
	case r.Kind == record.Update:
		return m.applyUpdate(tx, r)
	case r.Kind != record.Inbound:
		tx.Emit(r)
		return nil
	case r.Ended():
		m.noteQuestion(tx, r)
		m.tellClicker(tx, r)
		tx.Emit(r)
		return nil
	}
	facts, err := r.Facts.Get()
	switch {
	case err != nil:
		return err
	case facts.NoRun != "":
		return m.recordAmendment(tx, r, facts)
	case facts.Click != nil:
		return m.recordClick(tx, r, facts)
	}
	return m.recordRun(tx, r, facts)
}

// recordRun writes the session of an event that asks for a run, and passes the event on.
func (m *recorder) recordRun(tx step.Tx, r *record.Record, facts *record.Facts) error {
	key, route := session.PersistedKey(r, facts), &facts.Route
	row, err := session.Load(tx, key)
	if err != nil {
		return err
	}
	mustExist := route.CreateIfMissing != nil && !*route.CreateIfMissing
	if row != nil && mustExist {
		m.Note(tx, r, func(note *journal.Note) { note.Session = noteOf(row) })
	}
	if row == nil && mustExist {
		m.FailEvent(tx, r, schemas.ReasonRecordFailed, "the session "+key+" does not exist, and the route forbids creating it")
		return nil
	}
	if row == nil {
		if row, err = m.adoptOrCreate(tx, key, r, facts); err != nil {
			return err
		}
	}
	before, claimed := row.Destination(), row.Indexed() && !row.Provisional
	if err := m.noteEvent(tx, row, r.Agent, r, facts); err != nil {
		return err
	}
	row.Parent, row.ModelParent = cmp.Or(route.ParentSessionKey, row.Parent), cmp.Or(route.ModelParentSessionKey, row.ModelParent)
	if fromPerson(facts) && (facts.Command == "" || row.Paused()) {
		row.Unread++
	}
	if (!claimed || row.Destination() != before) && ownsDestination(row) {
		row.Claim(tx)
	}
	row.Save(tx)
	facts.SessionID = row.ID
	r.Facts.Set(facts)

	if row.Paused() {
		// It is not slimmed: dispatch, which owns the conversation, takes the text from it.
		r.Hint = session.ResumeHint(key)
		r.End(m.Stage, schemas.EventDrop, schemas.Drop, schemas.ReasonPaused)
	} else if err := m.recordObservers(tx, r, facts); err != nil {
		return err
	}
	tx.Emit(r)
	return nil
}

// fromPerson is false for the one event that chatweir makes itself: the news that a question has expired.
func fromPerson(facts *record.Facts) bool { return facts.Answer == nil || !facts.Answer.Expired }

// ownsDestination is false for a group whose replies go elsewhere, such as to a sender in private.
func ownsDestination(row *session.Row) bool {
	return row.To != "" && (row.Kind == schemas.Direct || row.To == row.Conversation)
}

// noteEvent changes a session's row as an event leaves it, for the caller to save.
func (m *recorder) noteEvent(tx step.Tx, row *session.Row, agent string, r *record.Record, facts *record.Facts) error {
	row.Agent, row.Updated = agent, tx.Now().UnixMilli()
	if !fromPerson(facts) {
		return nil
	}
	if !row.Paused() && (facts.Command == record.CommandNew || facts.Command == record.CommandReset) {
		if err := m.reset(tx, row); err != nil {
			return err
		}
	}
	accepted := cmp.Or(r.Accepted, tx.Now().UnixMicro())
	// A platform counts its reply window from when the person wrote, however late that reached us.
	row.LastMessage, row.LastInbound = max(row.LastMessage, accepted), max(row.LastInbound, cmp.Or(facts.WrittenAt, accepted))
	if facts.Answer != nil && !row.Provisional { // it may have been clicked anywhere
		return nil
	}
	row.Provisional = false
	if facts.Group != nil {
		row.Kind, row.Name = facts.Group.Kind, cmp.Or(facts.Group.Label, row.Name)
	} else {
		row.Kind, row.Name = schemas.Direct, cmp.Or(r.SenderName, row.Name)
	}
	if update := facts.Route.UpdateLastRoute; (update == nil || *update) && facts.Reply.To != "" && facts.Reply.Handle == "" {
		row.Channel, row.Account = r.Channel, cmp.Or(facts.Route.Account, r.Account)
		row.To, row.Thread, row.Sender, row.Conversation = facts.Reply.To, facts.Reply.ThreadID, r.SenderID, r.ConversationID
	}
	return nil
}

// recordObservers writes the observers' own sessions, and leaves out those that are paused.
func (m *recorder) recordObservers(tx step.Tx, r *record.Record, facts *record.Facts) error {
	for i := range facts.Observers {
		observer := &facts.Observers[i]
		row, err := session.Load(tx, observer.SessionKey)
		if err != nil {
			return err
		}
		if row == nil {
			row = session.New(tx, observer.SessionKey, observer.Agent, r.Channel, r.Account)
		}
		if err := m.noteEvent(tx, row, observer.Agent, r, facts); err != nil {
			return err
		}
		row.Save(tx)
		if !row.Paused() {
			observer.SessionID = row.ID
		}
	}
	dropAbsentObservers(facts)
	return nil
}

func dropAbsentObservers(facts *record.Facts) {
	facts.Observers = slices.DeleteFunc(facts.Observers, func(o record.Observer) bool { return o.SessionID == "" })
}

// recordAmendment passes on an edit, a reaction or a deletion for dispatch to put in
// the conversation. It creates no session, and does not count as activity.
func (m *recorder) recordAmendment(tx step.Tx, r *record.Record, facts *record.Facts) error {
	row, err := session.Load(tx, session.PersistedKey(r, facts))
	if row == nil && err == nil { // the platform may not have named the sender, by whom a direct session goes
		row, err = session.At(tx, session.Destination{Channel: r.Channel, Account: r.Account, To: r.ConversationID, Thread: facts.Reply.ThreadID})
		if row != nil {
			routeTo(row, r, facts)
		}
	}
	if err != nil {
		return err
	}
	if row == nil {
		r.Hint = "It starts no run, and there is no session here whose conversation it could change."
		m.End(tx, r, schemas.Handled, facts.NoRun)
		return nil
	}
	for i := range facts.Observers {
		own, err := session.Load(tx, facts.Observers[i].SessionKey)
		if err != nil {
			return err
		}
		if own != nil {
			facts.Observers[i].SessionID = own.ID
		}
	}
	dropAbsentObservers(facts)
	facts.SessionID = row.ID
	r.Facts.Set(facts)
	tx.Emit(r)
	return nil
}

// routeTo gives a record to a session, whichever one resolve chose.
func routeTo(row *session.Row, r *record.Record, facts *record.Facts) {
	r.Agent, r.SessionKey = row.Agent, row.Key
	facts.SessionID = row.ID
	facts.Route = schemas.Route{
		Agent: row.Agent, Account: r.Account, SessionKey: row.Key, ParentSessionKey: row.Parent, ModelParentSessionKey: row.ModelParent,
	}
}
