package wiring

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

var plainly schemas.OpRequest

func TestAHandoffWaitsForAPersonWhoThenAnswers(t *testing.T) {
	w := start(t, open)
	w.publish(dm("ana", "help"))
	since := w.Now
	w.Restart()
	w.ends(dm("ana", "anyone?"), "drop paused")
	s, status := w.session(keyOf("ana")), w.Status()
	want(t, "the session", []any{s.State, s.Status, s.HandoffReason, s.Name, s.Unread}, []any{schemas.SessionNeedsHuman, "paused", "wants a person", "ANA Smith", 2})
	want(t, "status", []any{status.NeedsHuman, status.Unread, status.WaitingSince}, []any{1, 1, since})

	w.send(`{"session_key":"` + keyOf("ana") + `","text":"I refunded you","author":{"kind":"human","name":"Kim"}}`)
	s, status = w.session(keyOf("ana")), w.Status()
	want(t, "the session", []any{s.State, s.Unread, s.Preview, s.PreviewAuthor}, []any{schemas.SessionPaused, 0, "I refunded you", "human"})
	want(t, "status", []int{status.NeedsHuman, status.Unread}, []int{0, 0})

	w.change(ops.SessionsResume, plainly, keyOf("ana"))
	w.publish(dm("ana", "thanks"))
	want(t, "what the agent is told", said(w.lastRequest().Transcript), []string{"user help", "agent re:help", "user anyone?", "human I refunded you"})
	want(t, "the chat", w.shown(), []string{"re:help", "I refunded you", "re:thanks"})
	want(t, "stage events", w.sessionEvents(), []string{"needs_human", "paused", "resumed"})
}

func TestAPauseCancelsTheRunAndEndsByItself(t *testing.T) {
	w := start(t, open)
	w.publish(dm("ana", "slow"))
	w.change(ops.SessionsPause, schemas.OpRequest{For: schemas.Duration(time.Hour), AssignTo: "Kim"}, keyOf("ana"))
	w.change(ops.SessionsPause, schemas.OpRequest{For: schemas.Duration(2 * time.Hour)}, keyOf("ana"))
	want(t, "until", w.session(keyOf("ana")).PausedUntil, w.Now.Add(2*time.Hour))
	w.held = false
	w.Advance(90 * time.Minute)
	w.Restart()
	want(t, "Kim's", w.listed(schemas.Filter{Assignee: "kim"}), []string{"ana"})
	w.Advance(30 * time.Minute)
	s := w.session(keyOf("ana"))
	want(t, "the session", []any{s.State, s.Assignee, s.PausedUntil.IsZero()}, []any{schemas.SessionActive, "", true})
	want(t, "the chat", w.shown(), nil)
	want(t, "stage events", w.sessionEvents(), []string{"paused", "assigned", "resumed"})
}

func TestASendJoinsTheSessionOfItsDestination(t *testing.T) {
	for name, tc := range map[string]struct {
		to     string
		answer schemas.Event
	}{
		"by the chat's id":   {"chat-ana", dm("ana", "yes")},
		"by the person's id": {"ana", dm("ana", "yes")},
		"to a group":         {"g1", inGroup("ana", "yes", true)},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, open)
			w.send(`{"to":"` + tc.to + `","text":"Still on for 3?"}`)
			w.send(`{"to":"` + tc.to + `","text":"unrecorded","record":false}`)
			w.Restart()
			w.publish(tc.answer)
			want(t, "what the agent is told", said(w.lastRequest().Transcript), []string{"system Still on for 3?"})
			w.send(`{"to":"` + tc.to + `","text":"Good"}`)
			want(t, "sessions", len(w.listed(schemas.Filter{})), 1)
			want(t, "preview", w.session(w.lastRequest().SessionKey).Preview, "Good")
		})
	}
}

func TestSessionsAreListedByActivityFilteredAndSearched(t *testing.T) {
	w := start(t, open)
	for _, event := range []schemas.Event{dm("ana", "my Parcel is lost"), dm("bo", "help"), inGroup("cy", "hi", true), dm("di", "hi"), dm("ana", "hello?")} {
		w.Advance(time.Millisecond)
		w.publish(event)
	}
	w.change(ops.SessionsAssign, schemas.OpRequest{AssignTo: "Kim"}, keyOf("di"))
	want(t, "all", w.listed(schemas.Filter{}), []string{"ana", "di", "g1", "bo"})
	want(t, "needs a person", w.listed(schemas.Filter{State: []string{"needs_human"}}), []string{"bo"})
	want(t, "active", w.listed(schemas.Filter{Status: []string{"active"}}), []string{"ana", "di", "g1"})
	want(t, "Kim's", w.listed(schemas.Filter{Assignee: "Kim"}), []string{"di"})
	want(t, "by text", w.listed(schemas.Filter{Search: "parcel"}), []string{"ana"})
	want(t, "by a person's name", w.listed(schemas.Filter{Search: "di smith"}), []string{"di"})
	want(t, "by a group's name", w.listed(schemas.Filter{Search: "OPS"}), []string{"g1"})
	want(t, "traces by name and text", len(w.traces(schemas.Filter{SenderName: "ana s", Search: "parcel"})), 1)

	w.change(ops.SessionsRead, plainly, keyOf("bo"))
	want(t, "unread", []int{w.session(keyOf("bo")).Unread, w.Status().Unread}, []int{0, 0})

	for _, sender := range []string{"ana", "bo"} {
		w.change(ops.Erase, schemas.OpRequest{Filter: schemas.Filter{Channel: "demo", Account: "main", Sender: sender}})
	}
	w.wantNowhere("ANA Smith", "wants a person")
}

func (w *world) wantNowhere(texts ...string) {
	w.T.Helper()
	w.Advance(2 * time.Second)
	for stage := range record.Stages {
		for key, value := range w.State(stage) {
			for _, text := range texts {
				if strings.Contains(value, text) {
					w.T.Errorf("%s still holds %q under %q", stage, text, key)
				}
			}
		}
	}
}

func TestIdleSessionsAndTracesGiveWay(t *testing.T) {
	w := start(t, plainText)
	w.plantOldSessions(4200) // more than one step of a sweep looks at
	w.publishMany(50)
	w.publish(dm("waits", "help"))
	w.publish(dm("asked", "ask"))
	w.Advance(time.Minute)
	w.publish(dm("recent", "hi"))
	w.SetRoom(step.Room{KeepSince: w.Now.Add(-time.Second)})
	w.Advance(time.Second)
	want(t, "sessions that are not paused", len(w.listed(schemas.Filter{State: []string{"active"}})), 2)
	want(t, "needs a person", w.listed(schemas.Filter{State: []string{"needs_human"}}), []string{"waits"})
	want(t, "traces", len(w.traces(schemas.Filter{})), 1)
	if rows := len(w.State(record.Recording)); rows > 30 {
		t.Errorf("the stage record still has %d rows", rows)
	}
}

// publishMany starts sessions with the senders u0, u1 and so on.
func (w *world) publishMany(n int) {
	var lines []byte
	for i := range n {
		event := dm(fmt.Sprint("u", i), fmt.Sprint("where is order ", i, "?"))
		event.ID = "first"
		lines = append(codec.Append(lines, &event), '\n')
		if i%1000 == 999 || i == n-1 {
			w.Now = w.Now.Add(time.Millisecond)
			w.Publish("demo", "main", lines)
			lines, w.requests, w.platform.posts = nil, nil, nil
		}
	}
}

// plantOldSessions stores rows of the first format for the senders u0, u1 and so on, newest first. Every thousandth is paused.
func (w *world) plantOldSessions(sessions int) {
	var rows []string
	for i := range sessions {
		peer, updated := fmt.Sprint("u", i), uint64(w.Now.UnixMilli())-uint64(i)
		row := binary.AppendUvarint(binary.AppendUvarint([]byte{byte(min(i%1000, 1) ^ 1)}, updated), updated)
		for _, field := range []string{"id-" + peer, "helper", "", "", "demo", "main", "chat-" + peer, "", peer, "chat-" + peer} {
			row = codec.AppendBytes(row, field)
		}
		rows = append(rows, "s"+keyOf(peer), string(row))
	}
	w.change("plant", plainly, rows...)
}

func TestSessionsOfTheFirstFormatAreMigrated(t *testing.T) {
	w := start(t, open)
	const sessions = 3000
	w.plantOldSessions(sessions)
	w.Restart()

	all := w.listed(schemas.Filter{})
	want(t, "listed", []any{len(all), all[0], all[sessions-1]}, []any{sessions, "u0", "u2999"})
	want(t, "paused", w.listed(schemas.Filter{State: []string{"paused"}}), []string{"u0", "u1000", "u2000"})
	want(t, "a search over several pages", w.listed(schemas.Filter{Search: "direct:u2999"}), []string{"u2999"})
	w.send(`{"to":"chat-u7","text":"hello again"}`)
	s := w.session(keyOf("u7"))
	want(t, "id and preview", []string{s.SessionID, s.Preview}, []string{"id-u7", "hello again"})
}

func TestEditsDeletionsAndReactionsChangeTheConversation(t *testing.T) {
	w := start(t, open+", edits: update")
	first, second := w.publish(dm("ana", "a first")), w.publish(dm("ana", "slow"))
	w.held = false
	w.Rig.Run()
	edit := dm("ana", "the first")
	edit.ID, edit.Revision = first, "2"
	w.ends(edit, "handled edited")
	reaction := dm("ana", "")
	reaction.Kind, reaction.Reaction = schemas.KindReaction, &schemas.Reaction{Emoji: "👍", MessageID: "p1"}
	w.ends(reaction, "handled reaction")
	w.ends(schemas.Event{Kind: schemas.KindLifecycle, Conversation: edit.Conversation, Deleted: &schemas.Deletion{MessageID: second}}, "handled deleted")

	want(t, "runs", len(w.requests), 2)
	entries := w.session(keyOf("ana")).Transcript
	want(t, "the edited entry", []any{entries[0].Text, entries[0].Edited}, []any{"the first", true})
	want(t, "the reaction", entries[len(entries)-1].Reaction, &schemas.Reaction{Emoji: "👍", MessageID: "p1", ToSelf: true})
	for _, entry := range entries {
		want(t, "an entry of the deleted message is left", entry.MessageID == second && entry.Text != "", false)
	}
	want(t, "the deleted message's trace", w.traces(schemas.Filter{MessageID: second})[0].Preview, "")
}

func TestADeletedReplyLeavesTheConversation(t *testing.T) {
	w := start(t, open)
	w.publish(dm("ana", "one"))
	w.publish(dm("ana", "two"))
	before := w.session(keyOf("ana")).Transcript
	want(t, "entries", len(before), 4)
	w.ends(schemas.Event{Kind: schemas.KindLifecycle, Conversation: dm("ana", "").Conversation, Deleted: &schemas.Deletion{MessageID: "p1"}}, "handled deleted")
	want(t, "what is left", w.session(keyOf("ana")).Transcript, []schemas.TranscriptEntry{before[0], before[2], before[3]})
}

func TestADeletionAfterTheDedupeRetentionStillCounts(t *testing.T) {
	w := start(t, open)
	id := w.publish(dm("ana", "regretted"))
	w.Now = w.Now.Add(100 * time.Hour)
	w.ends(schemas.Event{Kind: schemas.KindLifecycle, Conversation: dm("ana", "").Conversation, Deleted: &schemas.Deletion{MessageID: id}}, "handled deleted")
	want(t, "the trace", w.traces(schemas.Filter{MessageID: id})[0].Preview, "")
	for _, entry := range w.session(keyOf("ana")).Transcript {
		want(t, "the entry is left", entry.Text == "regretted", false)
	}
}

func TestOnlyWhoeverStartedARunMayStopIt(t *testing.T) {
	w := start(t, open)
	id := w.publish(inGroup("ana", "slow", true))
	w.ends(inGroup("bo", "/stop", false), "drop command_denied")
	w.ends(inGroup("ana", "/stop", false), "handled command")
	want(t, "the run", w.traces(schemas.Filter{MessageID: id})[0].Reason, schemas.ReasonCancelled)
}

func TestARevokedSendersWaitingMessagesAreNotAnswered(t *testing.T) {
	w := start(t, "dm: {policy: pairing}")
	ana := schemas.OpRequest{Filter: schemas.Filter{Sender: "ana"}}
	w.publish(dm("ana", "hi"))
	w.change(ops.PairingApprove, ana)
	w.publish(dm("ana", "slow"))
	id := w.publish(dm("ana", "waiting"))
	w.change(ops.PairingRevoke, ana)
	w.held = false
	w.Rig.Run()
	want(t, "the waiting message", w.traces(schemas.Filter{MessageID: id})[0].Reason, schemas.ReasonRevoked)
}

// BenchmarkInbox opens the first page of the list, and one thread, among 100,000 sessions (2,000 with -short).
func BenchmarkInbox(b *testing.B) {
	sessions := 100_000
	if testing.Short() {
		sessions = 2000
	}
	w := start(b, open)
	w.publishMany(sessions)
	for i := range 100 {
		w.publish(dm("u1", fmt.Sprint("and another thing, number ", i)))
		w.publish(dm(fmt.Sprint("u", 2+i), "help"))
	}
	unit := w.units[record.Recording]
	list := schemas.OpRequest{NewestFirst: true, Limit: 50}
	waiting := list
	waiting.State = []string{"needs_human"}
	search := list
	search.Search = "no such text"
	for _, query := range []struct {
		name string
		call step.Call
		rows int
	}{
		{"list", step.Call{Op: ops.SessionsList, OpRequest: list}, 50},
		{"needs_human", step.Call{Op: ops.SessionsList, OpRequest: waiting}, 50},
		{"thread", step.Call{Op: ops.SessionsShow, OpRequest: schemas.OpRequest{IDs: []string{keyOf("u1")}}}, 1},
		{"page_of_a_search", step.Call{Op: ops.SessionsList, OpRequest: search}, 0},
	} {
		b.Run(query.name, func(b *testing.B) {
			for b.Loop() {
				if page, err := commit.Query(w.Store, unit, w.Now, query.call); err != nil || len(page.Rows) != query.rows {
					b.Fatalf("%d rows, %v", len(page.Rows), err)
				}
			}
		})
	}
}

func TestASessionKnowsWhenItsPersonWroteALateMessage(t *testing.T) {
	w := start(t, open)
	write := func(id string, ago time.Duration) schemas.Session {
		event := dm("ana", "hi")
		event.ID, event.Timestamp = id, w.Now.Add(-ago)
		w.publish(event)
		return steptest.Rows[schemas.Session](w.Rig, ops.SessionsList, schemas.OpRequest{})[0]
	}
	late := write("late", 3*time.Hour)
	want(t, "the last message", late.LastMessageAt, w.Now)
	want(t, "when the person wrote", late.LastInboundAt, w.Now.Add(-3*time.Hour))
	want(t, "after an even older message", write("older", 4*time.Hour).LastInboundAt, late.LastInboundAt)
	want(t, "with a clock that is a little behind", write("prompt", time.Second).LastInboundAt, w.Now)
}
