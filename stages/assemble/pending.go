package assemble

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/machine"
)

const (
	chatPrefix           = "c"
	pendingMessagePrefix = "h"

	// A pending message is cut to the first two, and a run gets the newest that fit the third.
	maxPendingText  = 8 << 10
	maxPendingName  = 256
	maxPendingBytes = 128 << 10
)

// chatRow is what assemble knows of one conversation, or one thread of it.
// Its pending messages are rows of their own, so that adding one rewrites no other.
type chatRow struct {
	key string
	// written is the time of its last message, and changed when that came by; in Unix milliseconds.
	written, changed uint64
	// The pending messages have the numbers from first up to next. Erasure and expiry leave gaps.
	first, next uint64
}

// pendingMessage is a group message that no run has seen yet.
type pendingMessage struct {
	schemas.HistoryEntry
	// Merged lists the messages of a burst, if it was one.
	Merged []string `json:"merged,omitempty"`
	// Kept is when it was stored, in Unix milliseconds.
	Kept int64 `json:"kept"`
}

func loadChat(r step.Reader, rec *record.Record, e *schemas.Event) chatRow {
	key := machine.ChatKey(rec, &e.Conversation)
	return parseChat(key, r.Get(chatPrefix+key))
}

func parseChat(key string, data []byte) chatRow {
	in := codec.Reader{Rest: data}
	return chatRow{key, in.Uint(), in.Uint(), in.Uint(), in.Uint()}
}

func (c *chatRow) save(tx step.Tx, written time.Time) {
	data := make([]byte, 0, 24)
	data = codec.AppendUints(data, uint64(max(0, written.UnixMilli())), uint64(tx.Now().UnixMilli()), c.first, c.next)
	tx.Set(chatPrefix+c.key, data)
}

func (c *chatRow) previous() time.Time {
	if c.written == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(c.written))
}

func (c *chatRow) hasPending() bool { return c.first < c.next }

func (c *chatRow) pendingKey(n uint64) string { return pendingMessagePrefix + c.key + step.Number(n) }

// keepNewest forgets all but the last n pending messages.
func (c *chatRow) keepNewest(tx step.Tx, n int) {
	for ; c.next-c.first > uint64(n); c.first++ {
		tx.Delete(c.pendingKey(c.first))
	}
}

func (c *chatRow) addPending(tx step.Tx, limit int, e *schemas.Event, merged []string, allowed bool) {
	text := strings.TrimSpace(clipPending(cmp.Or(e.TextForAgent, e.Text), maxPendingText) + " " + channel.MediaPlaceholder(e.Media))
	if text == "" {
		return
	}
	name := func(s string) string { return clipPending(s, maxPendingName) }
	sender := schemas.Sender{
		ID: e.Sender.ID, Name: name(e.Sender.Name), Username: name(e.Sender.Username), Tag: name(e.Sender.Tag),
		DisplayLabel: name(e.Sender.DisplayLabel), IsBot: e.Sender.IsBot,
	}
	step.Save(tx, c.pendingKey(c.next), &pendingMessage{
		HistoryEntry: schemas.HistoryEntry{MessageID: e.ID, Sender: sender, Text: text, Timestamp: e.Timestamp, SenderAllowed: &allowed},
		Merged:       merged,
		Kept:         tx.Now().UnixMilli(),
	})
	c.next++
	c.keepNewest(tx, limit)
}

// forgetPending removes a deleted message from the pending history. If it was merged with others, they go with it.
func (c *chatRow) forgetPending(tx step.Tx, messageID string) {
	c.forgetIf(tx, func(m *pendingMessage) bool { return m.MessageID == messageID || slices.Contains(m.Merged, messageID) })
}

// forgetVersions removes the earlier versions of an edited message, unless they were merged with others.
func (c *chatRow) forgetVersions(tx step.Tx, messageID string) {
	c.forgetIf(tx, func(m *pendingMessage) bool { return m.MessageID == messageID && len(m.Merged) == 0 })
}

func (c *chatRow) forgetIf(tx step.Tx, unwanted func(*pendingMessage) bool) {
	for n := c.first; n < c.next; n++ {
		message, _ := step.Load[pendingMessage](tx, c.pendingKey(n)) // an unreadable one is left for the sweep
		if message != nil && unwanted(message) {
			tx.Delete(c.pendingKey(n))
		}
	}
}

func clipPending(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fit.Text(s, limit) + "…"
}

// takePending clears the pending history and returns it, oldest first. It
// leaves out the run's own messages, which a twin or an edit finds there, and
// of an edited message it keeps the last version.
func (c *chatRow) takePending(tx step.Tx, limit int, ownIDs []string, ownText string) (history []schemas.HistoryEntry, err error) {
	c.keepNewest(tx, limit)
	known, size := slices.Clone(ownIDs), 0
	for n := c.next; n > c.first; n-- {
		data := tx.Get(c.pendingKey(n - 1))
		size += len(data)
		if data == nil || size > maxPendingBytes {
			continue
		}
		message, err := step.Parse[pendingMessage](data)
		if err != nil {
			return nil, err
		}
		if slices.Contains(message.Merged, ownIDs[0]) {
			// The rest of its burst is still news.
			lines := strings.Replace("\n"+message.Text+"\n", "\n"+ownText+"\n", "\n", 1)
			message.Text = strings.Trim(lines, "\n")
		} else if len(message.Merged) == 0 && slices.Contains(known, message.MessageID) {
			continue
		}
		known, history = append(known, message.MessageID), append(history, message.HistoryEntry)
	}
	c.keepNewest(tx, 0)
	slices.Reverse(history)
	return history, nil
}

// sweepChats forgets old pending messages, and the conversations that have been quiet as long.
func sweepChats(tx step.Tx, retention func() time.Duration) {
	machine.ExpireSettled(tx, chatPrefix, retention, func(value []byte, before time.Time) bool {
		return int64(parseChat("", value).changed) < before.UnixMilli()
	})
	machine.ExpireSettled(tx, pendingMessagePrefix, retention, func(value []byte, before time.Time) bool {
		message, err := step.Parse[pendingMessage](value)
		return err != nil || message.Kept < before.UnixMilli()
	})
}

func erasePending(r step.Reader, tx step.Tx, call step.Call) (step.Page, error) {
	prefix := pendingMessagePrefix + step.Key(call.Channel, call.Account)
	return step.Paged(r, call, prefix, func(key string, value []byte) (*schemas.Change, error) {
		message, err := step.Parse[pendingMessage](value)
		if err != nil || message.Sender.ID != call.Sender {
			return nil, err
		}
		if tx != nil {
			tx.Delete(prefix + key)
		}
		return machine.Erased(call, message.MessageID, "pending_history"), nil
	})
}
