package preflight

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/kinds"
)

// sighting is what preflight remembers of a message for the dedupe retention.
// The first format stored awaitsMention alone, and the other fields then read as empty.
type sighting struct {
	// awaitsMention is true while a copy of the message that adds a mention may still run.
	awaitsMention bool
	// content is a digest of the message's latest version.
	content []byte
	// sender and thread say where a deletion of the message, or a reaction to it, belongs.
	sender, thread string
	// refs are the events that brought the message and its edits, 16 bytes each.
	refs []byte
}

// maxSightingRefs bounds the row of a message that is edited again and again.
const maxSightingRefs = 16

func (s *sighting) encode() []byte {
	data := make([]byte, 1, 64)
	if s.awaitsMention {
		data[0] = 1
	}
	data = codec.AppendBytes(codec.AppendBytes(data, s.content), s.sender)
	return codec.AppendBytes(codec.AppendBytes(data, s.thread), s.refs)
}

func (s *sighting) addRef(ref string) {
	if id, err := uuid.Parse(ref); err == nil && len(s.refs) < maxSightingRefs*len(id) {
		s.refs = append(s.refs, id[:]...)
	}
}

func (s *sighting) listRefs() (refs []string) {
	const size = len(uuid.UUID{})
	for rest := s.refs; len(rest) >= size; rest = rest[size:] {
		refs = append(refs, uuid.UUID(rest[:size]).String())
	}
	return refs
}

func seenKey(r *record.Record, kind schemas.EventKind, id, revision string) string {
	return step.Key(r.Channel, r.Account, r.ConversationID, string(kind), id, revision)
}

func (m *preflight) recall(tx step.Tx, r *record.Record, key string) (sighting, bool) {
	data, seen := m.seen.Get(tx, tx.Now(), key)
	if seen {
		m.NoteEntry(tx, r, m.seen, key)
	}
	in := codec.Reader{Rest: data}
	return sighting{in.Uint() == 1, in.Bytes(), string(in.Bytes()), string(in.Bytes()), in.Bytes()}, seen
}

// firstTime notes a key as seen, and reports whether it is new.
func (m *preflight) firstTime(tx step.Tx, r *record.Record, key string) bool {
	_, seen := m.recall(tx, r, key)
	if !seen {
		m.seen.Put(tx, key, nil)
	}
	return !seen
}

// novelty is how an event compares with those that came before it.
type novelty int

const (
	fresh novelty = iota
	// repeated is a copy, and unchanged a new revision that says the same.
	repeated
	unchanged
	// twin is a second copy of a message that adds a mention which the first lacked.
	twin
	edited
	// editedLate is an edit of a message that is too old to compare it with.
	editedLate
	// editedByOther is an edit that claims a message of another sender.
	editedByOther
)

// compare notes an event as seen, and returns what is new about it.
func (m *preflight) compare(tx step.Tx, r *record.Record, e *schemas.Event, needsMention bool) novelty {
	if identity := kinds.Of(e).Identity; identity != nil {
		if m.firstTime(tx, r, seenKey(r, e.Kind, e.ID, e.Revision)+identity(e)) {
			return fresh
		}
		return repeated
	}

	key, content := seenKey(r, e.Kind, e.ID, ""), digest(e)
	before, seen := m.recall(tx, r, key)
	newRevision := e.Edited
	if e.Revision != "" {
		newRevision = m.firstTime(tx, r, seenKey(r, e.Kind, e.ID, e.Revision))
	}
	// An event that is no message, such as a poll's vote, has no content to compare.
	same := bytes.Equal(before.content, content) && (e.Kind == "" || e.Kind == schemas.KindCommand)
	mentioned := e.Mentions.Mentioned || e.Mentions.Implicit
	result := fresh
	switch {
	case seen && (same || !newRevision) && before.awaitsMention && mentioned:
		result = twin
	case !newRevision && (seen || e.Revision != ""):
		return repeated
	case seen && before.sender != "" && before.sender != e.Sender.ID:
		return editedByOther
	case same:
		return unchanged
	case !e.OriginalTimestamp.IsZero() && len(before.content) == 0 && (seen || tx.Now().Sub(e.OriginalTimestamp) > m.seen.Retention()):
		result = editedLate
	case seen || e.Edited:
		result = edited
	}
	now := sighting{needsMention && !mentioned, content, e.Sender.ID, e.Conversation.ThreadID, before.refs}
	now.addRef(r.Ref)
	m.seen.Put(tx, key, now.encode())
	return result
}

// digest sums up what a message says. It leaves out the ids of files and the
// signatures in their addresses, which platforms renew while the message stays the same.
func digest(e *schemas.Event) []byte {
	data := codec.AppendBytes(codec.AppendBytes(make([]byte, 0, 256), e.Text), e.TextForAgent)
	for _, file := range e.Media {
		address, _, _ := strings.Cut(file.URL, "?")
		for _, field := range [...]string{file.Kind, file.Name, file.Path, address} {
			data = codec.AppendBytes(data, field)
		}
		data = binary.AppendVarint(data, file.Size)
	}
	sum := sha256.Sum256(data)
	return sum[:8]
}

// locate gives an event that is about an earlier message what the platform may have left out:
// that message's thread and, for a deletion, its sender and the events that brought it, or the delivery that sent it.
func (m *preflight) locate(tx step.Tx, r *record.Record, e *schemas.Event, facts *record.Facts, messageID string) {
	message, seen := m.recall(tx, r, seenKey(r, "", messageID, ""))
	if !seen {
		message, _ = m.recall(tx, r, seenKey(r, schemas.KindCommand, messageID, ""))
	}
	if facts.Deleted != nil {
		deliveryID, thread, _ := m.Sent(tx.Now(), r.Channel, r.Account, r.ConversationID, messageID)
		facts.Deleted.DeliveryID, message.thread = deliveryID, cmp.Or(thread, message.thread)
	}
	if e.Conversation.ThreadID == "" {
		e.Conversation.ThreadID = message.thread
	}
	if facts.Deleted != nil {
		facts.Deleted.Refs = message.listRefs()
		if message.sender != "" {
			e.Sender, r.SenderID, r.SenderName = schemas.Sender{ID: message.sender}, message.sender, ""
		}
	}
	r.Event.Set(e)
	r.Facts.Set(facts)
}
