package sim

import (
	"bytes"
	"fmt"
	"strconv"
	"time"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

var people = []string{"ann", "ann", "bob"}

func (w *world) anAccount() string { return pick(w, plainAccount, plainAccount, richAccount) }

// chat is somebody writing a few messages in one conversation.
func (w *world) chat() {
	account, sender := w.anAccount(), pick(w, people...)
	conversation := schemas.Conversation{Kind: schemas.Direct, ID: sender}
	if w.chance(0.3) {
		conversation = schemas.Conversation{Kind: schemas.Group, ID: pick(w, "team", "team", watchedGroup), ThreadID: pick(w, "", "", "t1")}
	}
	var events [][]byte
	for range pick(w, 1, 1, 2, 3) {
		w.written++
		e := schemas.Event{ID: messageMark + strconv.Itoa(w.written), Sender: schemas.Sender{ID: sender}, Conversation: conversation, Text: "hello"}
		e.Mentions.Mentioned = conversation.Kind == schemas.Group && w.chance(0.75)
		switch w.random.IntN(25) {
		case 0:
			e.Text = pick(w, "/stop", "/new")
		case 1:
			e.Kind = "reaction"
		case 2:
			e.Conversation.ID = "" // malformed
		case 3, 4:
			e.Media = []schemas.Media{inlineFile(e.ID)}
		case 5, 6, 7:
			if account == richAccount { // only a connector's own Ingest may name a file on its platform
				e.Media = []schemas.Media{{Kind: "image", Name: e.ID, Handle: "on the platform"}}
			}
		}
		events = append(events, codec.Marshal(&e))
		if w.chance(0.2) {
			// A platform may deliver a group's message again, as a mention.
			e.Mentions.Mentioned = e.Mentions.Mentioned || (conversation.Kind == schemas.Group && w.chance(0.5))
			w.later(w.between(0, pick(w, 10*time.Millisecond, 5*time.Second)), func() {
				w.inject("duplicate", name(e.ID))
				w.publish(account, codec.Marshal(&e))
			})
		}
	}
	if w.chance(0.5) {
		w.publish(account, events...)
		return
	}
	var delay time.Duration
	for _, e := range events {
		w.later(delay, func() { w.publish(account, e) })
		delay += w.between(0, 600*time.Millisecond)
	}
}

// later is for what must have happened before a run can end.
func (w *world) later(d time.Duration, fn func()) {
	w.open++
	w.after(d, nil, func() {
		w.open--
		fn()
	})
}

// publish stores a raw message. Its trace context is what ties its events' outcomes back to it.
func (w *world) publish(account string, events ...[]byte) {
	message, seq := bytes.Join(events, []byte("\n")), w.raw.Last()+1
	trace := fmt.Sprintf("00-%032x-%016x-00", seq, seq)
	w.say("raw %d on %s: %s", seq, account, message)
	w.raw.Messages = append(w.raw.Messages, message)
	w.inputs = append(w.inputs, &commit.Input{
		First: seq, Last: seq, Records: [][]byte{message},
		Raw: &record.Record{Kind: record.Raw, Channel: chatChannel, Account: account, Accepted: w.clock().UnixMicro(), Traceparent: trace},
	})
	w.accepted = append(w.accepted, &accepted{trace: trace, events: len(events)})
	for _, n := range w.nodes {
		n.arrived(func(stage record.Stage) bool { return stage == record.Ingest })
	}
}

// requestSend is a client that repeats a send request, under one key, until it has an answer.
func (w *world) requestSend() {
	w.written++
	id := requestMark + strconv.Itoa(w.written)
	request := schemas.SendRequest{To: pick(w, "ann", "bob", "team"), IdempotencyKey: id, Payloads: w.compose(id)}
	for _, payload := range request.Payloads {
		for i, inline := range payload.Media { // as the operator API does before it passes a request on
			payload.Media[i] = w.files.add(inline, nil)
		}
	}
	if w.chance(0.2) {
		request.NotBefore = w.clock().Add(w.between(0, 5*time.Second))
	}
	call := step.Call{Op: ops.Send, Body: codec.Marshal(&request)}
	call.Channel, call.Account = chatChannel, w.anAccount()
	answered := false
	var try func()
	try = func() {
		if answered {
			return
		}
		w.later(time.Second, try)
		command(w, call, func(answer *schemas.SendAnswer) {
			answered = !w.faulty(0.2) || answered
			for i, outcome := range answer.PayloadOutcomes {
				d := w.delivery(outcome.DeliveryID)
				d.owed, d.words = true, payloadWords(request.Payloads[i])
				d.isQuestion = len(request.Payloads[i].Buttons) > 0
				d.outOfLine = d.outOfLine || !request.NotBefore.IsZero()
			}
		})
	}
	try()
}
