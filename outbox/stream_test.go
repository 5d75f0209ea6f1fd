package outbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

const editable = "streaming: preview, max_length: 8, capabilities: [edit, delete, media]"

// run is a streamed reply to c1.
type run struct {
	*world
	id string
}

func (w *world) run() run { return run{w, w.newID()} }

func (r run) tell(op record.ReplyOp, text string, media ...schemas.Media) {
	reply := r.reply("c1", text)
	reply.Op, reply.DeliveryID, reply.Payload.Media = op, r.id, media
	r.write(reply)
}

func TestAPreviewBecomesTheFirstPart(t *testing.T) {
	r := start(t, editable).run()
	r.tell(record.Preview, "one")
	r.shows("c1", "one")
	r.want("its echo is known", r.echoes("c1", "p1"), true)
	r.is(r.say("c1", "notice"), "sent")
	r.Restart()
	r.tell(record.Preview, "one two")
	r.shows("c1", "one two", "notice")
	r.tell(record.Deliver, "One two three", schemas.Media{URL: "cat"})
	r.shows("c1", "One two", "notice", "three", "<cat>")
	r.want("receipt", r.is(r.id, "sent").Receipt.PlatformMessageIDs, "[p1 p3 p4]")
	r.want("events", r.events(r.id), "[queued sent]")
	r.want("message_sent", len(r.sent), 2)
}

func TestAPreviewEndsThoughItsLastRecordFails(t *testing.T) {
	for last, shown := range map[record.ReplyOp][]string{record.Deliver: {"final"}, record.Discard: nil} {
		r := start(t, editable).run()
		r.tell(record.Preview, "draft")
		r.wrap = func(m step.Machine) step.Machine { return breaking{m} }
		r.Restart()
		r.tell(last, "final")
		r.shows("c1", shown...)
	}
}

func TestDraftsThatComeDuringACallAreMerged(t *testing.T) {
	r := start(t, "streaming: preview, markup: chat, capabilities: [edit]").run()
	r.script = r.slowly(time.Second)
	long := strings.Repeat("word ", 200)
	for _, text := range []string{"a", "ab", long} {
		r.tell(record.Preview, text)
	}
	r.Advance(1500 * time.Millisecond)
	r.tell(record.Deliver, "done")
	r.Advance(time.Minute)
	r.want("texts", column(r.calls, func(c call) string { return c.op + c.Text }), []string{"senda", "edit" + long, "editdone"})
	r.want("edits have keys of their own", r.calls[1].Key != r.calls[2].Key && r.calls[0].Key != r.calls[2].Key, true)
}

func TestADraftThatMayStillLandHoldsTheFinalEditBack(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := start(t, editable+", timeout: 10s").run()
		r.when(op("edit"), 1, hang)
		r.tell(record.Preview, "a")
		r.tell(record.Preview, "ab")
		if crash {
			r.Restart()
		}
		r.tell(record.Preview, "abc") // its answer says nothing about the edit before
		r.tell(record.Deliver, "final")
		r.Advance(11 * time.Second)
		_, _ = r.obey(r.calls[1]) // it lands late
		r.Advance(2 * time.Second)
		r.is(r.id, "sent")
		r.shows("c1", "final")
	}
}

func TestTheFinalEditFails(t *testing.T) {
	for name, tc := range map[string]struct {
		answer     error
		state, ops string
		texts      []string
	}{
		"rejected":       {errGone, "sent", "[send edit send delete]", []string{"final"}},
		"not dispatched": {errBusy, "sent", "[send edit edit]", []string{"final"}},
		"unknown":        {errLost, "unknown unconfirmed unclassified", "[send edit]", []string{"draft"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, editable).run()
			r.dedupe = true
			r.when(op("edit"), 1, fail(tc.answer))
			r.tell(record.Preview, "draft")
			r.tell(record.Deliver, "final")
			r.Advance(time.Hour)
			r.is(r.id, tc.state)
			r.want("calls", r.ops(), tc.ops)
			r.shows("c1", tc.texts...)
			r.do(ops.OutboxReplay, request{IncludeUnknown: true})
			r.shows("c1", "final")
		})
	}
}

func TestACrashDuringThePreviewsPostMakesNoSecondMessage(t *testing.T) {
	for delivery, want := range map[string][2]string{
		"capabilities: [edit]":                     {"unknown unconfirmed interrupted", "draft"},
		"capabilities: [edit, reconcile]":          {"sent", "final"},
		"capabilities: [edit], idempotent_for: 1h": {"sent", "final"},
	} {
		r := start(t, delivery).run()
		r.dedupe = true
		r.when(op("send"), 1, r.obeyAndHang)
		r.tell(record.Preview, "draft")
		r.Restart()
		r.tell(record.Preview, "again")
		r.tell(record.Deliver, "final")
		r.Advance(time.Minute)
		r.is(r.id, want[0])
		r.shows("c1", want[1])
	}
}

func TestARefusedPreviewCostsOnlyThePreview(t *testing.T) {
	r := start(t, editable).run()
	r.when(op("send"), 1, fail(errGone))
	r.tell(record.Preview, "a")
	r.tell(record.Preview, "ab")
	r.tell(record.Deliver, "abc")
	r.is(r.id, "sent")
	r.want("calls", r.ops(), "[send send]")
}

func TestAPreviewWithNoTextToBecomeIsDeleted(t *testing.T) {
	for state, end := range map[string]func(run){
		"suppressed no_visible_result": func(r run) { r.tell(record.Discard, "") },
		"suppressed empty":             func(r run) { r.tell(record.Deliver, " ") },
		"sent":                         func(r run) { r.tell(record.Deliver, "", schemas.Media{URL: "cat"}) },
	} {
		r := start(t, editable).run()
		r.when(op("send"), 1, r.slowly(time.Second))
		r.when(op("delete"), 1, hang)
		r.tell(record.Preview, "draft")
		end(r)
		r.Advance(time.Second)
		r.Restart()
		r.is(r.id, state)
		r.want("visible", r.texts("c1"), map[bool]string{true: "[<cat>]", false: "[]"}[state == "sent"])
	}
}

func TestAPreviewThatIsErasedDuringItsPostEnds(t *testing.T) {
	r := start(t, editable).run()
	r.when(op("send"), 1, r.slowly(time.Second))
	r.tell(record.Preview, "draft")
	row := r.list(filter{})[0]
	r.do(ops.Erase, request{Filter: filter{Channel: row.Channel, Account: row.Account, Sender: row.SenderID}})
	r.tell(record.Deliver, "final")
	r.Advance(time.Minute)
	r.is(r.id, "cancelled erased")
	r.want("calls", r.ops(), "[send]")
}

func TestHooksTurnPreviewsOff(t *testing.T) {
	r := startWith(t, account(editable, "message_sending")).run()
	r.hook = func(context.Context, schemas.Hook, schemas.HookRequest) (schemas.HookAnswer, error) {
		return schemas.HookAnswer{Action: schemas.HookCancel}, nil
	}
	r.tell(record.Preview, "secret")
	r.tell(record.Deliver, "secret")
	r.want("calls", r.ops(), "[]")
}

func TestTypingAlwaysStops(t *testing.T) {
	typing := func(w *world, to string, op record.ReplyOp) {
		w.write(record.Reply{Op: op, Plan: schemas.ReplyPlan{To: to}})
	}
	for name, end := range map[string]func(*world){
		"asked":  func(w *world) { typing(w, "c1", record.StopTyping) },
		"crash":  func(w *world) { w.Restart() },
		"drain":  func(w *world) { w.Drain() },
		"pause":  func(w *world) { w.do(ops.OutboxPause, request{}) },
		"forgot": func(w *world) { w.Advance(time.Hour) },
		"absent": func(w *world) {
			w.away = true
			w.Restart()
			w.away = false
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, "capabilities: [typing]")
			keys := len(w.State(record.Outbox))
			typing(w, "c1", record.StartTyping)
			w.Advance(9 * time.Second)
			w.want("typing", w.typing, "[c1 true c1 true c1 true]")
			end(w)
			w.Advance(time.Minute)
			w.want("the end", w.typing[len(w.typing)-2:], "[c1 true c1 false]")
			w.do(ops.OutboxResume, request{})
			w.want("keys", len(w.State(record.Outbox)), keys)
		})
	}

	w := start(t, "capabilities: [typing]")
	typing(w, "slow", record.StartTyping)
	typing(w, "slow", record.StopTyping)
	w.want("the stop waits for the start", w.typing, "[slow true]")
	w.Advance(time.Second)
	w.want("typing", w.typing, "[slow true slow false]")

	w = start(t, "")
	typing(w, "c1", record.StartTyping)
	w.want("without the capability", w.typing, "[]")
}

func TestAnUnknownFinalEditIsOnlyEverRepeated(t *testing.T) {
	for state, second := range map[string]error{"sent": nil, "unknown unconfirmed gone": errGone} {
		r := start(t, "capabilities: [edit, delete, reconcile]").run()
		r.when(op("edit"), 1, fail(second))
		r.when(op("edit"), 1, r.obeyAndHang)
		r.tell(record.Preview, "draft")
		r.tell(record.Deliver, "final")
		r.Advance(time.Hour)
		r.is(r.id, state)
		r.want("calls", r.ops(), "[send edit reconcile reconcile edit]")
	}
}
