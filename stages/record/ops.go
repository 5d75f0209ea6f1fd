package record

import (
	"time"

	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// eachSession pages through the sessions that a call selects.
func eachSession[Row any](r step.Reader, call step.Call, visit func(key string, row *session.Row) (*Row, error)) (step.Page, error) {
	return step.Named(r, call, session.Prefix, func(key string, value []byte) (*Row, error) {
		row, err := session.Parse(value)
		if err != nil {
			return nil, err
		}
		view := row.View(key)
		have := schemas.Filter{
			Status: []string{view.Status}, Channel: row.Channel, Account: row.Account, To: row.To,
			Sender: row.Sender, Conversation: row.Conversation,
		}
		if !step.Matches(call.Filter, have, view.UpdatedAt) {
			return nil, nil
		}
		return visit(key, &row)
	})
}

// sessionChange is an operator's change to sessions.
type sessionChange struct {
	action string
	// skip, unless nil, returns why a row needs no change.
	skip  func(*session.Row) string
	apply func(step.Tx, *session.Row)
}

func (c sessionChange) dryRun(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return c.page(r, nil, call)
}

func (c sessionChange) command(tx step.Tx, call step.Call) (step.Page, error) {
	return c.page(tx, tx, call)
}

func (c sessionChange) page(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return eachSession(r, call, func(key string, row *session.Row) (*schemas.Change, error) {
		change := &schemas.Change{ID: key, Action: c.action, Channel: row.Channel, Account: row.Account, To: row.To}
		if c.skip != nil {
			change.Reason = c.skip(row)
		}
		if change.Reason != "" {
			change.Action = schemas.ActionSkip
		} else if tx != nil {
			c.apply(tx, row)
			row.Updated = tx.Now().UnixMilli()
			row.Save(tx, key)
		}
		return change, nil
	})
}

func resetSessions() sessionChange {
	return sessionChange{action: "reset", apply: func(tx step.Tx, row *session.Row) { row.ID = tx.NewID() }}
}

func pauseSessions(action string, paused bool, already string) sessionChange {
	return sessionChange{
		action: action,
		skip: func(row *session.Row) string {
			if row.Paused == paused {
				return already
			}
			return ""
		},
		apply: func(_ step.Tx, row *session.Row) { row.Paused = paused },
	}
}
