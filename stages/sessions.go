package stages

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const sessionPrefix = "s"

// The statuses of a session.
const (
	sessionActive = "active"
	sessionPaused = "paused"
)

// sessionRow is the stored form of a session. It holds ids and no text.
type sessionRow struct {
	paused           bool
	created, updated int64 // Unix milliseconds

	id, agent, parent, modelParent string
	// The last route, and the message that set it.
	channel, account, to, thread, sender, conversation string
}

// fields lists the strings in their stored order, which grows only at its end.
func (s *sessionRow) fields() [10]*string {
	return [...]*string{&s.id, &s.agent, &s.parent, &s.modelParent, &s.channel, &s.account, &s.to, &s.thread, &s.sender, &s.conversation}
}

func (s *sessionRow) save(tx step.Tx, key string) {
	data := make([]byte, 1, 128)
	if s.paused {
		data[0] = 1
	}
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(s.created)), uint64(s.updated))
	for _, field := range s.fields() {
		data = codec.AppendBytes(data, *field)
	}
	tx.Set(sessionPrefix+key, data)
}

func parseSession(data []byte) (s sessionRow, err error) {
	in, text := codec.Reader{Rest: data}, string(data)
	s.paused, s.created, s.updated = in.Uint() == 1, int64(in.Uint()), int64(in.Uint())
	for _, field := range s.fields() {
		size := len(in.Bytes())
		end := len(data) - len(in.Rest)
		*field = text[end-size : end]
	}
	if in.Err != nil {
		return s, fmt.Errorf("read a session: %w", in.Err)
	}
	return s, nil
}

// sessionIsPaused reads the record stage's state.
func sessionIsPaused(r step.Reader, key string) bool {
	data := r.Get(sessionPrefix + key)
	return len(data) > 0 && data[0] == 1
}

func (s *sessionRow) view(key string) schemas.Session {
	status := sessionActive
	if s.paused {
		status = sessionPaused
	}
	return schemas.Session{
		SessionKey: key, SessionID: s.id, Status: status, Agent: s.agent,
		ParentSessionKey: s.parent, ModelParentSessionKey: s.modelParent,
		Channel: s.channel, Account: s.account, To: s.to, ThreadID: s.thread, SenderID: s.sender,
		CreatedAt: time.UnixMilli(s.created).UTC(), UpdatedAt: time.UnixMilli(s.updated).UTC(),
	}
}

// LastRoute returns a session that has a last route. r reads the record stage's state.
func LastRoute(r step.Reader, sessionKey string) (schemas.Session, bool) {
	row, err := parseSession(r.Get(sessionPrefix + sessionKey))
	if err != nil || row.to == "" {
		return schemas.Session{}, false
	}
	return row.view(sessionKey), true
}

// eachSession pages through the sessions that a call selects.
func eachSession[Row any](r step.Reader, call step.Call, visit func(key string, row *sessionRow) (*Row, error)) (step.Page, error) {
	return step.Named(r, call, sessionPrefix, func(key string, value []byte) (*Row, error) {
		row, err := parseSession(value)
		if err != nil {
			return nil, err
		}
		view := row.view(key)
		have := schemas.Filter{
			Status: []string{view.Status}, Channel: row.channel, Account: row.account, To: row.to,
			Sender: row.sender, Conversation: row.conversation,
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
	skip  func(*sessionRow) string
	apply func(step.Tx, *sessionRow)
}

func (c sessionChange) dryRun(r step.Reader, _ time.Time, call step.Call) (step.Page, error) {
	return c.page(r, nil, call)
}

func (c sessionChange) command(tx step.Tx, call step.Call) (step.Page, error) {
	return c.page(tx, tx, call)
}

func (c sessionChange) page(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return eachSession(r, call, func(key string, row *sessionRow) (*schemas.Change, error) {
		change := &schemas.Change{ID: key, Action: c.action, Channel: row.channel, Account: row.account, To: row.to}
		if c.skip != nil {
			change.Reason = c.skip(row)
		}
		if change.Reason != "" {
			change.Action = schemas.ActionSkip
		} else if tx != nil {
			c.apply(tx, row)
			row.updated = tx.Now().UnixMilli()
			row.save(tx, key)
		}
		return change, nil
	})
}

func resetSessions() sessionChange {
	return sessionChange{action: "reset", apply: func(tx step.Tx, row *sessionRow) { row.id = tx.NewID() }}
}

func pauseSessions(action string, paused bool, already string) sessionChange {
	return sessionChange{
		action: action,
		skip: func(row *sessionRow) string {
			if row.paused == paused {
				return already
			}
			return ""
		},
		apply: func(_ step.Tx, row *sessionRow) { row.paused = paused },
	}
}
