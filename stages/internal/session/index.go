package session

import (
	"encoding/binary"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// In these indexes a key is the prefix, a time as a [step.Number], and the session key.
const (
	// ActivityIndex lists every session by its last message.
	ActivityIndex = "a"
	// AttendedIndex does so for the few that are paused, need a person or have one assigned.
	AttendedIndex = "n"
	// waitingIndex lists those that need a person, by when they began to.
	waitingIndex = "h"
)

const (
	// DestinationPrefix starts the rows that hold the key of the session at a destination.
	// One may outlive its session, until the sweep finds it.
	DestinationPrefix = "d"
	countsKey         = "c"
)

// listing is all that the indexes and the counts know of a session.
type listing struct {
	lastMessage, waitingSince    int64
	attended, needsHuman, unread bool
}

func (s *Row) listing() *listing {
	return &listing{
		lastMessage: s.LastMessage, waitingSince: s.WaitingSince,
		attended: s.Paused() || s.Assignee != "", needsHuman: s.State == schemas.SessionNeedsHuman, unread: s.Paused() && s.Unread > 0,
	}
}

// keys returns the session's key in each index, or "" for one that leaves it out. l may be nil.
func (l *listing) keys(sessionKey string) (keys [3]string) {
	if l == nil {
		return keys
	}
	latest := step.Number(uint64(l.lastMessage))
	keys[0] = ActivityIndex + latest + sessionKey
	if l.attended {
		keys[1] = AttendedIndex + latest + sessionKey
	}
	if l.needsHuman {
		keys[2] = waitingIndex + step.Number(uint64(l.waitingSince)) + sessionKey
	}
	return keys
}

// counts returns what the session adds to the two counts. l may be nil.
func (l *listing) counts() (needsHuman, unread int) {
	if l != nil && l.needsHuman {
		needsHuman = 1
	}
	if l != nil && l.unread {
		unread = 1
	}
	return needsHuman, unread
}

var present = []byte{1}

// relist moves the session in the indexes, or with nil takes it out of them.
func (s *Row) relist(tx step.Tx, next *listing) {
	oldKeys := s.indexed.keys(s.Key)
	for i, key := range next.keys(s.Key) {
		if oldKeys[i] != key && oldKeys[i] != "" {
			tx.Delete(oldKeys[i])
		}
		if oldKeys[i] != key && key != "" {
			tx.Insert(key, present)
		}
	}
	oldWaiting, oldUnread := s.indexed.counts()
	if waiting, unread := next.counts(); waiting != oldWaiting || unread != oldUnread {
		allWaiting, allUnread := Counts(tx)
		data := binary.AppendUvarint(nil, uint64(allWaiting+waiting-oldWaiting))
		tx.Set(countsKey, binary.AppendUvarint(data, uint64(allUnread+unread-oldUnread)))
	}
	s.indexed = next
}

// Counts returns how many sessions need a person, and how many that the agent does not answer have unread messages.
func Counts(r step.Reader) (needsHuman, unread int) {
	in := codec.Reader{Rest: r.Get(countsKey)}
	return int(in.Uint()), int(in.Uint())
}

// WaitingSince returns when the session that has needed a person longest began to, or the zero time.
func WaitingSince(r step.Reader) time.Time {
	for key := range step.Under(r, waitingIndex) {
		return time.UnixMicro(int64(step.ParseNumber(key))).UTC()
	}
	return time.Time{}
}

// Destination is a conversation, or one thread of it, as a send names it.
type Destination struct{ Channel, Account, To, Thread string }

func (d Destination) key() string {
	return DestinationPrefix + step.Key(d.Channel, d.Account, d.To, d.Thread)
}

// Destination returns the session's last route.
func (s *Row) Destination() Destination { return Destination{s.Channel, s.Account, s.To, s.Thread} }

// Claim makes the session the one that sends to its last route join.
func (s *Row) Claim(tx step.Tx) { tx.Set(s.Destination().key(), []byte(s.Key)) }

// Release gives up the session's claim on its last route.
func (s *Row) Release(tx step.Tx) {
	if key := s.Destination().key(); string(tx.Get(key)) == s.Key {
		tx.Delete(key)
	}
}

// At returns the session that has claimed a destination, or nil.
func At(r step.Reader, d Destination) (*Row, error) {
	key := r.Get(d.key())
	if key == nil {
		return nil, nil
	}
	return Load(r, string(key))
}
