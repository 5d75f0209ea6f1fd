// Package session is the stored row of a session. The stage record writes it, and others read it.
package session

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const Prefix = "s"

// The statuses of a session.
const (
	sessionActive = "active"
	sessionPaused = "paused"
)

// Row is the stored form of a session. It holds ids and no text.
type Row struct {
	Paused           bool
	Created, Updated int64 // Unix milliseconds

	ID, Agent, Parent, ModelParent string
	// The last route, and the message that set it.
	Channel, Account, To, Thread, Sender, Conversation string
}

// fields lists the strings in their stored order, which grows only at its end.
func (s *Row) fields() [10]*string {
	return [...]*string{&s.ID, &s.Agent, &s.Parent, &s.ModelParent, &s.Channel, &s.Account, &s.To, &s.Thread, &s.Sender, &s.Conversation}
}

func (s *Row) Save(tx step.Tx, key string) {
	data := make([]byte, 1, 128)
	if s.Paused {
		data[0] = 1
	}
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(s.Created)), uint64(s.Updated))
	for _, field := range s.fields() {
		data = codec.AppendBytes(data, *field)
	}
	tx.Set(Prefix+key, data)
}

func Parse(data []byte) (s Row, err error) {
	in, text := codec.Reader{Rest: data}, string(data)
	s.Paused, s.Created, s.Updated = in.Uint() == 1, int64(in.Uint()), int64(in.Uint())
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

// IsPaused reads the record stage's state.
func IsPaused(r step.Reader, key string) bool {
	data := r.Get(Prefix + key)
	return len(data) > 0 && data[0] == 1
}

func (s *Row) View(key string) schemas.Session {
	status := sessionActive
	if s.Paused {
		status = sessionPaused
	}
	return schemas.Session{
		SessionKey: key, SessionID: s.ID, Status: status, Agent: s.Agent,
		ParentSessionKey: s.Parent, ModelParentSessionKey: s.ModelParent,
		Channel: s.Channel, Account: s.Account, To: s.To, ThreadID: s.Thread, SenderID: s.Sender,
		CreatedAt: time.UnixMilli(s.Created).UTC(), UpdatedAt: time.UnixMilli(s.Updated).UTC(),
	}
}

// LastRoute returns a session that has a last route. r reads the record stage's state.
func LastRoute(r step.Reader, sessionKey string) (schemas.Session, bool) {
	row, err := Parse(r.Get(Prefix + sessionKey))
	if err != nil || row.To == "" {
		return schemas.Session{}, false
	}
	return row.View(sessionKey), true
}

// PersistedKey is the key of the session row that an event writes.
func PersistedKey(r *record.Record, facts *record.Facts) string {
	return cmp.Or(facts.Route.PersistedSessionKey, r.SessionKey)
}

// ResumeHint quotes the key for a shell, since it holds a platform's ids.
func ResumeHint(key string) string {
	return "The session is paused. To hand it back to the agent: chatweir sessions resume '" + strings.ReplaceAll(key, "'", `'\''`) + "'"
}
