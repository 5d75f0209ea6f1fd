// Package session is the stored row of a session, with its indexes. The stage record writes them, and others read them.
package session

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// Prefix starts the key of a session's row, and the session key ends it.
const Prefix = "s"

// states holds each state at its stored number.
var states = []schemas.SessionState{schemas.SessionActive, schemas.SessionPaused, schemas.SessionNeedsHuman}

// Row is a session. Name and HandoffReason are its only text.
type Row struct {
	Key   string
	State schemas.SessionState
	// Created and Updated are in Unix milliseconds.
	Created, Updated int64

	ID, Agent, Parent, ModelParent string
	// These are the last route, and the message that set it.
	Channel, Account, To, Thread, Sender, Conversation string

	// The first format ended here.

	Kind                          schemas.ConversationKind
	Name, Assignee, HandoffReason string
	// These times are in Unix microseconds, or 0.
	LastMessage, LastInbound, PausedUntil, WaitingSince int64
	// Unread counts the messages that no person has seen, and Questions those that are open.
	Unread, Questions int64
	// Provisional is true for a session that a send created. Its key is a guess until somebody writes from there.
	Provisional bool

	// indexed is how the indexes list the stored row. It is nil for a new row, and for one of the first format.
	indexed *listing
}

// New returns a session that is not stored yet.
func New(tx step.Tx, key, agent, channel, account string) *Row {
	return &Row{Key: key, State: schemas.SessionActive, ID: tx.NewID(), Created: tx.Now().UnixMilli(), Agent: agent, Channel: channel, Account: account}
}

// A row is stored as its state, two times and firstTexts; then its numbers, a flag and laterTexts.
func (s *Row) firstTexts() [10]*string {
	return [...]*string{&s.ID, &s.Agent, &s.Parent, &s.ModelParent, &s.Channel, &s.Account, &s.To, &s.Thread, &s.Sender, &s.Conversation}
}

func (s *Row) numbers() [6]*int64 {
	return [...]*int64{&s.LastMessage, &s.LastInbound, &s.PausedUntil, &s.WaitingSince, &s.Unread, &s.Questions}
}

func (s *Row) laterTexts() [4]*string {
	return [...]*string{(*string)(&s.Kind), &s.Name, &s.Assignee, &s.HandoffReason}
}

// Save writes the row, and keeps the indexes true of it.
func (s *Row) Save(tx step.Tx) {
	data := append(make([]byte, 0, 192), byte(slices.Index(states, s.State)))
	data = codec.AppendUints(data, uint64(s.Created), uint64(s.Updated))
	for _, text := range s.firstTexts() {
		data = codec.AppendBytes(data, *text)
	}
	for _, n := range s.numbers() {
		data = binary.AppendUvarint(data, uint64(*n))
	}
	data = append(data, 0)
	if s.Provisional {
		data[len(data)-1] = 1
	}
	for _, text := range s.laterTexts() {
		data = codec.AppendBytes(data, *text)
	}
	tx.Set(Prefix+s.Key, data)
	s.relist(tx, s.listing())
}

// Delete removes the row, and its place in the indexes.
func (s *Row) Delete(tx step.Tx) {
	tx.Delete(Prefix + s.Key)
	s.relist(tx, nil)
}

// Load returns a session, or nil if there is none.
func Load(r step.Reader, key string) (*Row, error) {
	data := r.Get(Prefix + key)
	if data == nil {
		return nil, nil
	}
	return Parse(key, data)
}

// Parse reads a stored row of any format so far.
func Parse(key string, data []byte) (*Row, error) {
	in, whole := codec.Reader{Rest: data}, string(data)
	readTexts := func(texts []*string) {
		for _, text := range texts {
			size := len(in.Bytes())
			end := len(data) - len(in.Rest)
			*text = whole[end-size : end]
		}
	}
	state := in.Uint()
	s := &Row{Key: key, Created: int64(in.Uint()), Updated: int64(in.Uint())}
	first, later := s.firstTexts(), s.laterTexts()
	readTexts(first[:])
	firstFormat := len(in.Rest) == 0
	if firstFormat {
		s.LastMessage, s.LastInbound = s.Updated*1000, s.Updated*1000
	} else {
		for _, n := range s.numbers() {
			*n = int64(in.Uint())
		}
		s.Provisional = in.Uint() == 1
		readTexts(later[:])
	}
	switch {
	case in.Err != nil:
		return nil, fmt.Errorf("read a session: %w", in.Err)
	case state >= uint64(len(states)) || len(in.Rest) > 0:
		return nil, fmt.Errorf("a session's row: %w", step.ErrLaterFormat)
	}
	s.State = states[state]
	if !firstFormat {
		s.indexed = s.listing()
	}
	return s, nil
}

// Indexed reports whether the row is stored in the present format, and so is in the indexes.
func (s *Row) Indexed() bool { return s.indexed != nil }

// Paused reports whether the agent is kept out of the session.
func (s *Row) Paused() bool { return s.State != schemas.SessionActive }

// IsPaused is [Row.Paused] without decoding the row. r reads the record stage's state.
func IsPaused(r step.Reader, key string) bool { return StoredAsPaused(r.Get(Prefix + key)) }

// StoredAsPaused is IsPaused for a stored row.
func StoredAsPaused(data []byte) bool { return len(data) > 0 && data[0] != 0 }

// View returns the session as operators see it, without its conversation.
func (s *Row) View() schemas.Session {
	at := func(micros int64) time.Time {
		if micros == 0 {
			return time.Time{}
		}
		return time.UnixMicro(micros).UTC()
	}
	status := schemas.SessionActive
	if s.Paused() {
		status = schemas.SessionPaused
	}
	return schemas.Session{
		SessionKey: s.Key, SessionID: s.ID, Status: string(status), Agent: s.Agent,
		State: s.State, HandoffReason: s.HandoffReason, Assignee: s.Assignee, PausedUntil: at(s.PausedUntil),
		Name: s.Name, Kind: s.Kind, Unread: int(s.Unread), LastMessageAt: at(s.LastMessage), LastInboundAt: at(s.LastInbound),
		ParentSessionKey: s.Parent, ModelParentSessionKey: s.ModelParent,
		Channel: s.Channel, Account: s.Account, To: s.To, ThreadID: s.Thread, SenderID: s.Sender,
		CreatedAt: time.UnixMilli(s.Created).UTC(), UpdatedAt: time.UnixMilli(s.Updated).UTC(),
	}
}

// LastRoute returns a session that has a last route. r reads the record stage's state.
func LastRoute(r step.Reader, sessionKey string) (schemas.Session, bool) {
	row, _ := Load(r, sessionKey) // an unreadable row has no route to give
	if row == nil || row.To == "" {
		return schemas.Session{}, false
	}
	return row.View(), true
}

// PersistedKey is the key of the session row that an event writes.
func PersistedKey(r *record.Record, facts *record.Facts) string {
	return cmp.Or(facts.Route.PersistedSessionKey, r.SessionKey)
}

// ResumeHint quotes the key for a shell, since it holds a platform's ids.
func ResumeHint(key string) string {
	return "The session is paused. To hand it back to the agent: chatweir sessions resume '" + strings.ReplaceAll(key, "'", `'\''`) + "'"
}
