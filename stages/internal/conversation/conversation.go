// Package conversation is the stored record of who said what in a session. The
// stage dispatch writes it, and the stage record reads it for operators.
//
// A conversation is a head and two rings of numbered rows: one for reactions and the messages
// that came during a pause, and one for all else. Each ring keeps its newest rows
// by itself, so a flood during a pause pushes out nothing that was said before it,
// and an append costs the same however long the conversation is. Erasing and expiry leave holes in a ring.
//
// A message that waits behind an earlier run is held beside the rings until its
// turn. So an operator sees it at once, while an agent sees each answer follow its question.
package conversation

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// Prefix starts the keys of heads and rings, which expire. See [RowExpired].
	Prefix = "c"
	// waitingPrefix starts the keys of waiting messages, which last as long as their jobs.
	waitingPrefix = "w"
	// maxTextBytes bounds each text of an entry.
	maxTextBytes = 64 << 10
)

// Entry is one stored message.
type Entry struct {
	schemas.TranscriptEntry
	// Channel, Account and ConversationID are where it was said.
	Channel        string `json:"ch"`
	Account        string `json:"ac"`
	ConversationID string `json:"co,omitempty"`
	// Person is the sender whose erasure takes the entry along: its author, or
	// the one whom it answers, since an answer may repeat what was asked.
	Person string `json:"pe,omitempty"`
	// Ref is the event that it came with, or that it answers.
	Ref string `json:"ref,omitempty"`
	// MessageIDs is set for an entry that was made of several messages, and TextEnds then says where each one's words end in Text.
	MessageIDs []string `json:"ids,omitempty"`
	TextEnds   []int    `json:"ends,omitempty"`

	// InGroup means that an agent needs the author's name beside the text.
	InGroup bool `json:"gr,omitempty"`
	// Opens marks the first entry of an exchange: a run's messages and all that follows until the next run's.
	Opens bool `json:"op,omitempty"`
	// Notice marks chatweir's own words, such as error_reply, which an agent should not learn to imitate.
	Notice bool `json:"no,omitempty"`
	// Unshown marks an answer that was never meant to be shown, as an observer's. Its agent still remembers it.
	Unshown bool `json:"un,omitempty"`
	// Turn is set for a message that waited. It takes the place of Seq in the order that an agent sees.
	Turn uint64 `json:"tu,omitempty"`
}

func (e *Entry) turn() uint64 { return cmp.Or(e.Turn, e.Seq) }

// The rings of a conversation.
const (
	mainRing = iota
	pauseRing
)

// ring holds the rows from first up to, not including, next.
type ring struct{ first, next uint64 }

// head is the row that numbers a conversation's entries.
type head struct {
	// counter is the last number that was given out as a Seq or a Turn.
	counter uint64
	rings   [2]ring
	// sessionKey names the session's row in the stage record.
	sessionKey string
	// partner is the channel, account and sender of the last message, if that was a direct one.
	partner string
}

func headKey(sessionID string) string { return Prefix + sessionID }

func entryKey(sessionID string, ring int, n uint64) string {
	return Prefix + sessionID + "\x00" + string(rune('0'+ring)) + step.Number(n)
}

func waitingKey(sessionID, ref string) string { return waitingPrefix + sessionID + "\x00" + ref }

// RowExpired reports whether a row under [Prefix] or [ReleasedPrefix] was written before a time.
// A head is written with each append, so it outlasts its entries.
func RowExpired(value []byte, before time.Time) bool {
	written, _ := binary.Uvarint(value)
	return int64(written) < before.UnixMilli()
}

func loadHead(r step.Reader, sessionID string) (h head, found bool, err error) {
	data := r.Get(headKey(sessionID))
	if data == nil {
		return h, false, nil
	}
	_, _, in, err := openRow(data)
	h = head{counter: in.Uint(), rings: [2]ring{{in.Uint(), in.Uint()}, {in.Uint(), in.Uint()}}}
	h.sessionKey = string(in.Bytes())
	h.partner = string(in.Rest)
	if err == nil && in.Err != nil {
		err = fmt.Errorf("read a conversation's head: %w", in.Err)
	}
	return h, true, err
}

// Writer changes one conversation within one step.
type Writer struct {
	tx        step.Tx
	sessionID string
	keep      uint64
	head
}

// Open returns the writer of a session's conversation, of which it keeps that many messages.
func Open(tx step.Tx, sessionID string, keep int) (*Writer, error) {
	h, found, err := loadHead(tx, sessionID)
	if err != nil {
		return nil, err
	}
	w := &Writer{tx: tx, sessionID: sessionID, keep: uint64(keep), head: h}
	if !found {
		w.migrate()
	}
	return w, nil
}

// BelongsTo notes the key of the conversation's session. It is stored with the next entry.
func (w *Writer) BelongsTo(sessionKey string) { w.sessionKey = sessionKey }

// SessionKeyOf returns the key of the session that a row under [Prefix] belongs to, or "" if that is not known.
func SessionKeyOf(r step.Reader, rowKey string) string {
	sessionID, _, _ := strings.Cut(strings.TrimPrefix(rowKey, Prefix), "\x00")
	h, _, _ := loadHead(r, sessionID) // an unreadable head names no session
	return h.sessionKey
}

func (w *Writer) saveHead() {
	data := newRow(w.tx.Now(), plainFormat, 32+len(w.sessionKey)+len(w.partner))
	data = codec.AppendUints(data, w.counter, w.rings[0].first, w.rings[0].next, w.rings[1].first, w.rings[1].next)
	w.tx.Set(headKey(w.sessionID), append(codec.AppendBytes(data, w.sessionKey), w.partner...))
}

// Append adds entries to the end.
func (w *Writer) Append(entries ...Entry) { w.appendTo(mainRing, entries) }

// AppendInPause adds entries that must push out nothing that was said: messages during a pause, and reactions.
func (w *Writer) AppendInPause(entries ...Entry) { w.appendTo(pauseRing, entries) }

func (w *Writer) appendTo(which int, entries []Entry) {
	if len(entries) == 0 || (w.keep == 0 && w.counter == 0) {
		return
	}
	for i := range entries {
		w.put(which, w.tx.Now(), &entries[i])
	}
	mainFirst := w.rings[mainRing].first
	for which := range w.rings {
		for r := &w.rings[which]; r.next-r.first > w.keep; r.first++ {
			w.tx.Delete(entryKey(w.sessionID, which, r.first))
		}
	}
	if w.rings[mainRing].first > mainFirst {
		w.trimPauses()
	}
	w.saveHead()
}

// trimPauses removes what was said in pauses before the oldest of the other entries.
func (w *Writer) trimPauses() {
	pause := &w.rings[pauseRing]
	if pause.first == pause.next {
		return
	}
	oldest := w.turnOfFirst(mainRing)
	for ; pause.first < pause.next && w.turnOfFirst(pauseRing) < oldest; pause.first++ {
		w.tx.Delete(entryKey(w.sessionID, pauseRing, pause.first))
	}
}

// turnOfFirst returns the turn of the entry at the start of a ring, or 0 for a hole.
func (w *Writer) turnOfFirst(which int) uint64 {
	key := entryKey(w.sessionID, which, w.rings[which].first)
	if entry, err := parseEntry(key, w.tx.Get(key)); err == nil {
		return entry.turn()
	}
	return 0
}

func (w *Writer) put(which int, written time.Time, e *Entry) {
	w.counter = max(w.counter, e.Seq) + 1
	if e.Seq == 0 {
		e.Seq = w.counter
	} else {
		e.Turn = w.counter
	}
	w.complete(e)
	w.tx.Set(entryKey(w.sessionID, which, w.rings[which].next), encodeEntry(written, e))
	w.rings[which].next++
}

// complete bounds an entry's texts, and fills in what the conversation knows about it.
func (w *Writer) complete(e *Entry) {
	e.bound()
	if e.Time.IsZero() {
		e.Time = w.tx.Now()
	}
	e.Time = e.Time.UTC().Truncate(time.Millisecond)
	place := e.Channel + "\x00" + e.Account + "\x00"
	switch {
	case e.Role == schemas.RoleUser && !e.InGroup:
		w.partner = place + e.Person
	case e.Role == schemas.RoleUser:
		w.partner = ""
	case e.Person == "" && strings.HasPrefix(w.partner, place):
		e.Person = w.partner[len(place):] // what is sent into a direct chat is about the person in it
	}
}

func (e *Entry) bound() {
	e.Text = fit.Text(e.Text, maxTextBytes)
	e.Supplemental = fit.ChangeExcerpts(e.Supplemental, func(excerpt *schemas.Excerpt) { excerpt.Text = fit.Text(excerpt.Text, maxTextBytes) })
}

// Show makes the entry say what a payload does. answered is the message that its reaction goes on, if that is known.
func (e *Entry) Show(payload schemas.Payload, answered string) {
	e.Text, e.Media, e.Buttons, e.Reaction = payload.Text, payload.Media, payload.Buttons, nil
	if payload.React != "" {
		e.Reaction = &schemas.Reaction{Emoji: payload.React, MessageID: answered}
	}
	if payload.Template != nil && e.Text == "" {
		e.Text = "<template: " + payload.Template.Name + ">"
	}
}

// Hold stores a message that waits behind an earlier run, until Release or [Drop]. It
// leaves room in the order for as many overheard messages as will be put before it.
func (w *Writer) Hold(message Entry, overheard int) {
	if w.keep == 0 {
		return
	}
	w.counter += uint64(overheard) + 1
	message.Seq = w.counter
	w.complete(&message)
	w.tx.Set(waitingKey(w.sessionID, message.Ref), encodeEntry(w.tx.Now(), &message))
	w.saveHead()
}

// Release appends the held message of an event, if there is one, after what was overheard before it.
func (w *Writer) Release(ref string, overheard []Entry, opens, inPause bool) error {
	key := waitingKey(w.sessionID, ref)
	data := w.tx.Get(key)
	if data == nil {
		return nil
	}
	message, err := parseEntry(key, data)
	if err != nil {
		return err
	}
	w.tx.Delete(key)
	for i := range overheard {
		overheard[i].Seq = message.Seq - min(message.Seq, uint64(len(overheard)-i))
	}
	entries := append(overheard, *message.Entry)
	entries[0].Opens = opens
	if inPause {
		w.AppendInPause(entries...)
	} else {
		w.Append(entries...)
	}
	return nil
}

// Drop removes the held message of an event.
func Drop(tx step.Tx, sessionID, ref string) { tx.Delete(waitingKey(sessionID, ref)) }
