package record

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
	"github.com/chatweir/chatweir/stages/internal/session"
)

var errNoSession = errors.New("the session of a question is gone")

// laterFormatOnly returns err if it must stop the node, and nil for a row that is merely damaged.
func laterFormatOnly(err error) error {
	if errors.Is(err, step.ErrLaterFormat) {
		return err
	}
	return nil
}

// startSweeps lets idle sessions expire. One that is paused stays, or the agent
// would take it back unasked; so does one with an open question.
func (m *recorder) startSweeps(tx step.Tx) {
	sessions := &machine.Expiry{Prefix: session.Prefix, Retention: m.SessionRetention, GivesWay: true}
	sessions.Remove = func(tx step.Tx, key string, value []byte, before time.Time) bool {
		row, err := session.Parse(strings.TrimPrefix(key, session.Prefix), value)
		idle := err == nil && !row.Paused() && row.Questions == 0 && row.Updated < before.UnixMilli()
		if idle {
			row.Release(tx)
			row.Delete(tx)
		}
		return idle
	}
	sessions.Start(tx)

	// These are the destinations that a session had before its last.
	destinations := &machine.Expiry{Prefix: session.DestinationPrefix, Retention: m.SessionRetention}
	destinations.Remove = func(tx step.Tx, key string, sessionKey []byte, _ time.Time) bool {
		gone := tx.Get(session.Prefix+string(sessionKey)) == nil
		if gone {
			tx.Delete(key)
		}
		return gone
	}
	destinations.Start(tx)
}

const sessionsPerMigrationStep = 2048

// migrated is the value under migrationKey once every row is in the present format. Until then it holds the key to go on from.
const migrated = "done"

// migrate rewrites the rows of the first format, a slice at a time, which puts them in the indexes.
// An event that comes sooner does the same for its own session.
func (m *recorder) migrate(tx step.Tx) error {
	place := string(tx.Get(migrationKey))
	if place == migrated {
		return nil
	}
	seen := 0
	for key, value := range tx.Scan(max(session.Prefix, place), step.End(session.Prefix), step.Ascending) {
		if seen == sessionsPerMigrationStep {
			tx.Set(migrationKey, []byte(key))
			tx.Wake(migrationKey, tx.Now(), m.migrate)
			return nil
		}
		seen++
		row, err := session.Parse(strings.TrimPrefix(key, session.Prefix), value)
		if err := laterFormatOnly(err); err != nil {
			return err
		}
		if row != nil && !row.Indexed() {
			m.upgrade(tx, row)
		}
	}
	if seen > 0 || place != "" {
		tx.Set(migrationKey, []byte(migrated))
	}
	return nil
}

// upgrade stores a row of the first format in the present one. Only its key tells what kind of conversation it has.
func (m *recorder) upgrade(tx step.Tx, row *session.Row) {
	row.Kind = schemas.Direct
	for _, kind := range [...]schemas.ConversationKind{schemas.Group, schemas.Channel} {
		if strings.Contains(row.Key, ":"+string(kind)+":") {
			row.Kind = kind
		}
	}
	observes := slices.ContainsFunc(m.Roster.Load().Config.Bindings, func(b config.Binding) bool { return slices.Contains(b.Observers, row.Agent) })
	if rival, _ := session.At(tx, row.Destination()); ownsDestination(row) && (rival == nil || (!observes && rival.Updated <= row.Updated)) {
		row.Claim(tx)
	}
	row.Save(tx)
}

// eraseNames removes the sender's name from their direct sessions, and what an agent said of them in a handoff.
func eraseNames(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return step.Paged(r, call, session.Prefix, func(key string, value []byte) (*schemas.Change, error) {
		row, err := session.Parse(key, value)
		if err != nil || row.Channel != call.Channel || row.Account != call.Account {
			return nil, laterFormatOnly(err)
		}
		// A session has no sender while none of its events has set a route.
		if row.Sender != call.Sender && (row.Sender != "" || !strings.Contains(row.Key+":", ":"+call.Sender+":")) {
			return nil, nil
		}
		before := *row
		row.HandoffReason = ""
		if row.Kind == schemas.Direct {
			row.Name = ""
		}
		if *row == before {
			return nil, nil
		}
		if tx != nil {
			row.Save(tx)
		}
		return machine.Erased(call, row.Key, "session_name"), nil
	})
}
