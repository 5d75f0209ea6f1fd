package stages

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// recorder is the stage record. It writes an event's session, and only an
// event whose session is written can reach an agent.
type recorder struct{ base }

func newRecorder(env Env) step.Unit {
	m := &recorder{base{Env: env, stage: record.Recording}}
	unit := m.withErase(m.unit(m))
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
	expireRows(tx, sessionPrefix, m.sessionRetention, func(value []byte, before time.Time) bool {
		row, err := parseSession(value)
		return err == nil && !row.paused && row.updated < before.UnixMilli()
	})
	return nil
}

func (b *base) sessionRetention() time.Duration { return b.Roster.Load().Config.Retention.Sessions }

// persistedKey is the key of the session row that an event writes.
func persistedKey(r *record.Record, facts *record.Facts) string {
	return cmp.Or(facts.Route.PersistedSessionKey, r.SessionKey)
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
	key, route := persistedKey(r, facts), &facts.Route
	if route.CreateIfMissing != nil && !*route.CreateIfMissing && tx.Get(sessionPrefix+key) == nil {
		m.fail(tx, r, schemas.ReasonRecordFailed, "the session "+key+" does not exist, and the route forbids creating it")
		return nil
	}
	row, err := touchSession(tx, key, r.Agent, r, facts)
	if err != nil {
		return err
	}
	row.parent, row.modelParent = cmp.Or(route.ParentSessionKey, row.parent), cmp.Or(route.ModelParentSessionKey, row.modelParent)
	row.save(tx, key)
	facts.SessionID = row.id
	r.Facts.Set(facts)

	if row.paused {
		// It is not slimmed: dispatch, which owns the transcript, takes the text from it.
		r.Hint = resumeHint(key)
		r.End(m.stage, schemas.EventDrop, schemas.Drop, schemas.ReasonPaused)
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
		if row.save(tx, observer.SessionKey); !row.paused {
			observer.SessionID = row.id
		}
	}
	facts.Observers = slices.DeleteFunc(facts.Observers, func(o record.Observer) bool { return o.SessionID == "" })
	return nil
}

// touchSession returns a session's row as the event leaves it, for the caller to save.
func touchSession(tx step.Tx, key, agent string, r *record.Record, facts *record.Facts) (row sessionRow, err error) {
	now := tx.Now().UnixMilli()
	if data := tx.Get(sessionPrefix + key); data == nil {
		row = sessionRow{id: tx.NewID(), created: now, channel: r.Channel, account: r.Account}
	} else if row, err = parseSession(data); err != nil {
		return row, err
	} else if !row.paused && (facts.Command == record.CommandNew || facts.Command == record.CommandReset) {
		row.id = tx.NewID()
	}
	row.agent, row.updated = agent, now
	if update := facts.Route.UpdateLastRoute; (update == nil || *update) && facts.Reply.To != "" {
		row.channel, row.account = r.Channel, cmp.Or(facts.Route.Account, r.Account)
		row.to, row.thread, row.sender, row.conversation = facts.Reply.To, facts.Reply.ThreadID, r.SenderID, r.ConversationID
	}
	return row, nil
}

// resumeHint quotes the key for a shell, since it holds a platform's ids.
func resumeHint(key string) string {
	return "The session is paused. To hand it back to the agent: chatweir sessions resume '" + strings.ReplaceAll(key, "'", `'\''`) + "'"
}

func (m *recorder) list(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return eachSession(r, call, func(key string, row *sessionRow) (*schemas.Session, error) {
		view := row.view(key)
		if call.Op != ops.SessionsShow {
			return &view, nil
		}
		var err error
		view.Transcript, err = readTranscript(m.State(record.Dispatch), row.id, allExchanges, maxShownTranscript)
		return &view, err
	})
}
