package conversation

import (
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

// ReleasedPrefix starts the keys of the transcripts that the first release stored: under a
// session id a head with a first and a next number, and a numbered row for each exchange.
// Every row starts with the time that it was written. Such a transcript is read where
// it lies, and becomes a conversation when its session is next written to.
const ReleasedPrefix = "t"

// exchange is a message, and the agent's answer if it gave one. Outside direct chats, Asked starts with the sender's name.
type exchange struct {
	Channel string `json:"c"`
	Account string `json:"a"`
	Sender  string `json:"s"`
	Asked   string `json:"q,omitempty"`
	Answer  string `json:"r,omitempty"`
}

func parseExchange(data []byte) (*exchange, time.Time, error) {
	in := codec.Reader{Rest: data}
	written := time.UnixMilli(int64(in.Uint())).UTC()
	parsed, err := step.Parse[exchange](in.Rest)
	return parsed, written, err
}

// readReleased returns the entries of a released transcript, oldest first. Each has the key of its exchange.
func readReleased(r step.Reader, sessionID string) (entries []stored) {
	head := codec.Reader{Rest: r.Get(ReleasedPrefix + sessionID)}
	head.Uint() // when it was written
	for n, next := head.Uint(), head.Uint(); n < next; n++ {
		key := ReleasedPrefix + sessionID + "\x00" + step.Number(n)
		data := r.Get(key)
		if data == nil {
			continue
		}
		old, written, err := parseExchange(data)
		if err != nil {
			continue // as with a damaged entry
		}
		opens := true
		add := func(role schemas.Role, author schemas.Author, text string) {
			if text == "" {
				return
			}
			said := schemas.TranscriptEntry{Role: role, Text: text, Seq: uint64(len(entries) + 1), Time: written, Author: author}
			entry := &Entry{TranscriptEntry: said, Channel: old.Channel, Account: old.Account, Person: old.Sender, Opens: opens}
			entries, opens = append(entries, stored{Entry: entry, key: key, written: written, size: len(text) + 128}), false
		}
		add(schemas.RoleUser, schemas.Author{Kind: schemas.AuthorUser, ID: old.Sender}, old.Asked)
		add(schemas.RoleAssistant, schemas.Author{Kind: schemas.AuthorAgent}, old.Answer)
	}
	return entries
}

// migrate turns the session's released transcript, if it has one, into its conversation.
func (w *Writer) migrate() {
	entries := readReleased(w.tx, w.sessionID)
	if len(entries) == 0 {
		return
	}
	for n, entry := range entries {
		w.tx.Delete(entry.key)
		entry.key = entryKey(w.sessionID, mainRing, uint64(n))
		entry.save(w.tx)
	}
	w.tx.Delete(ReleasedPrefix + w.sessionID)
	w.counter, w.rings[mainRing].next = uint64(len(entries)), uint64(len(entries))
	w.saveHead()
}

// EraseReleased is [Erase] over the transcripts that have not been migrated.
func EraseReleased(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	return step.Paged(r, call, ReleasedPrefix, func(key string, value []byte) (*schemas.Change, error) {
		sessionID, _, isExchange := strings.Cut(key, "\x00")
		if !isExchange {
			return nil, nil
		}
		old, _, err := parseExchange(value)
		if err != nil || old.Channel != call.Channel || old.Account != call.Account || old.Sender != call.Sender {
			return nil, err
		}
		if tx != nil {
			tx.Delete(ReleasedPrefix + key)
		}
		return machine.Erased(call, sessionID, "transcript"), nil
	})
}
