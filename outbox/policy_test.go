package outbox_test

import (
	"context"
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/schemas"
)

// closers are the ways to make admission reject c1, by the code that each gives.
var closers = map[string]func(*world){
	"disabled": func(w *world) { w.reload(account("enabled: false", "message_sending")) },
	"deny_to":  func(w *world) { w.reload(account("deny_to: [c1], capabilities: [reconcile]", "message_sending")) },
	"denied":   func(w *world) { w.do(ops.OutboxDeny, request{Filter: filter{To: "c1"}}) },
	"adapter": func(w *world) {
		w.admit = func(channel.Phase, channel.Destination) error { panic("no") }
	},
}

func TestALiveRejectionMakesNoRow(t *testing.T) {
	for code, closeIt := range closers {
		w := start(t, "")
		closeIt(w)
		id := w.say("c1", "a")
		w.want("events", w.events(id), "[failed admission_rejected "+code+"]")
		w.want("rows, calls, message_sent", len(w.list(filter{}))+len(w.calls)+len(w.told), 0)
	}
}

func TestTheReviewOfALongBacklogYieldsToSends(t *testing.T) {
	const waiting = 3000
	w := start(t, "")
	w.when(func(c call) bool { return c.To == "c1" }, 1, hang) // which keeps the others in their lane
	var backlog []record.Reply
	for range waiting {
		backlog = append(backlog, w.reply("c1", "a"))
	}
	w.write(backlog...)
	w.do(ops.OutboxPause, request{})
	backlog = backlog[:0]
	for range 100 { // a send in each frame, for longer than the whole review would take
		backlog = append(backlog, w.reply("c2", "b"))
	}
	w.write(backlog...)
	w.load(t, account("deny_to: [c1]", ""))
	w.do(ops.OutboxResume, request{})
	if failed := w.count("failed"); w.count("sent") != 100 || failed == 0 || failed > waiting-500 {
		t.Errorf("%d are sent and %d rejected; want all sends first, and the review part of the way", w.count("sent"), failed)
	}

	rejectedDuring := func(sendsPerTenth int) int {
		before := w.count("failed")
		for range 20 {
			backlog = backlog[:0]
			for range sendsPerTenth {
				backlog = append(backlog, w.reply("c2", "b"))
			}
			w.write(backlog...)
			w.Advance(100 * time.Millisecond)
		}
		return w.count("failed") - before
	}
	if light, heavy := rejectedDuring(1), rejectedDuring(50); light < 10*64 || heavy < 64 || heavy > 4*64 {
		t.Errorf("in two seconds %d are rejected beside light traffic and %d beside heavy; want some twenty pages, and then a few", light, heavy)
	}
	w.Advance(2 * time.Second)
	w.want("rejected, once nothing is sent", w.count("failed"), waiting-1)
}

func TestRecoveryRejectsWhileNothingCanBeSent(t *testing.T) {
	for code, closeIt := range closers {
		w := start(t, "capabilities: [reconcile]")
		w.script = hang
		open := w.say("c1", "a")
		w.do(ops.OutboxPause, request{})
		var backlog []record.Reply
		for range 600 { // more than a page of the review
			backlog = append(backlog, w.reply("c1", "b"))
		}
		w.write(backlog...)
		w.send(`{"to":"c1","text":"later","not_before":"2030-01-01T00:00:00Z"}`)
		closeIt(w)
		w.Restart()
		w.is(open, "failed admission_rejected "+code)
		w.want("failed", w.Status().Accounts[0].Deliveries, "map[failed:602]")
		w.want("calls", w.ops(), "[send]")

		w.admit = nil
		w.reload(account("", ""))
		w.do(ops.OutboxAllow, request{Filter: filter{To: "c1"}})
		w.want("the doubt is kept", w.do(ops.OutboxReplay, named(open)), "[c1 skip unknown]")
	}
}

func TestTheAdapterIsAskedInEachPhase(t *testing.T) {
	w := start(t, "")
	var phases []channel.Phase
	refuse := false
	w.admit = func(phase channel.Phase, _ channel.Destination) error {
		if phases = append(phases, phase); refuse {
			return errors.New("closed")
		}
		return nil
	}
	w.when(to("c1"), 1, fail(errBusy))
	w.when(to("c2"), 1, fail(errLost))
	w.say("c1", "a")
	w.Advance(2 * time.Second)
	w.want("phases", phases, "[live]")
	id := w.say("c2", "b")
	refuse = true
	w.want("replay", w.do(ops.OutboxReplay, request{IncludeUnknown: true}), "[c2 skip admission_rejected]")
	w.want("error", w.is(id, "failed admission_rejected adapter").Error, "closed")
	w.want("phases", phases, "[live live recovery]")
}

func TestARemovedAccountHoldsItsDeliveries(t *testing.T) {
	w := start(t, "")
	w.when(to("c1"), 1, w.slowly(time.Second))
	first, second := w.say("c1", "a"), w.say("c1", "b")
	w.when(to("c2"), 1, func(ctx context.Context, _ call) (channel.Result, error) {
		return channel.Result{}, errors.Join(steptest.Sleep(ctx, time.Second), errBusy)
	})
	flying := w.say("c2", "x")
	w.reload(`channels: {demo: {other: {connector: fake}}}`)
	third := w.say("c1", "c")
	w.Advance(time.Minute)
	w.is(first, "sent")
	w.is(second, "held account_removed")
	w.is(flying, "held account_removed busy")
	w.want("approve", w.do(ops.OutboxApprove, named(third)), "[c1 skip account_removed]")
	w.Restart()
	w.reload(account("", ""))
	w.shows("c1", "a", "b", "c")
	w.shows("c2", "x")
	w.want("events", w.events(third), "[held account_removed queued sent]")
}

func TestPauseAndDenyByScope(t *testing.T) {
	w := startWith(t, `channels: {demo: {main: {connector: fake}, sales: {connector: fake}}}`)
	main := filter{Channel: "demo", Account: "main"}
	paused := func() []bool {
		return column(w.Status().Accounts, func(a schemas.AccountStatus) bool { return a.Paused })
	}
	w.want("dry run", w.do(ops.OutboxPause, request{DryRun: true}), "[pause]")
	w.want("paused", paused(), "[false false]")
	w.want("pause", w.do(ops.OutboxPause, request{}), "[pause]")
	w.want("again", w.do(ops.OutboxPause, request{Filter: main}), "[skip unchanged]")
	w.say("c1", "a")
	w.Restart()
	w.shows("c1")
	w.do(ops.OutboxResume, request{Filter: main})
	w.shows("c1", "a")
	w.want("paused", paused(), "[false true]")

	w.do(ops.OutboxDeny, request{Filter: filter{To: "c1"}})
	main.To = "c1"
	w.do(ops.OutboxAllow, request{Filter: main})
	w.want("denied", column(w.Status().Accounts, func(a schemas.AccountStatus) []string { return a.Denied }), "[[] [c1]]")
	w.is(w.say("c1", "b"), "sent")
}

// restored starts the outbox as after a restore.
type restored struct{ step.Machine }

func (r restored) Start(tx step.Tx) error {
	return errors.Join(outbox.PauseAll(tx), r.Machine.Start(tx))
}

func TestARestoredOutboxIsPaused(t *testing.T) {
	w := start(t, "")
	w.wrap = func(m step.Machine) step.Machine { return restored{m} }
	w.Restart()
	id := w.say("c1", "a")
	w.is(id, "queued")
	w.do(ops.OutboxResume, request{})
	w.is(id, "sent")
}

func TestHooks(t *testing.T) {
	w := startWith(t, account("", "reply_payload_sending, message_sending, message_sent"))
	asked := 0
	w.hook = func(_ context.Context, name schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error) {
		if asked++; name == schemas.HookReplyPayloadSending {
			return schemas.HookAnswer{Action: "rewrite", Text: r.Text + "!" + string(r.ChannelContext)}, nil
		}
		return schemas.HookAnswer{Action: schemas.HookAction(r.To)}, nil
	}
	w.when(to("allow"), 1, fail(errBusy))
	allowed := w.reply("allow", "a")
	allowed.ChannelContext = []byte(`{"k":1}`)
	w.write(allowed)
	w.Restart()
	w.Advance(2 * time.Second)
	w.want("hooks asked, with a retry and a restart", asked, 2)
	w.want("message_sent", w.sent[0].Text, `a!{"k":1}`)

	notice := w.reply("Allow", "notice")
	notice.FromAgent = false
	w.write(notice)
	w.shows("Allow", "notice")
	w.is(w.say("cancel", "b"), "suppressed cancelled_by_hook")
	emptied := w.send(`{"to":"rewrite","text":"c"}`)
	w.want("emptied", words(emptied.Reason, string(emptied.PayloadOutcomes[0].Hook)), "empty message_sending")

	held := w.say("hold", "d")
	w.Now = w.Now.Add(1000 * time.Hour)
	w.Restart()
	w.is(held, "held held_by_hook")
	w.want("approve", w.do(ops.OutboxApprove, request{}), "[hold approve]")
	w.shows("hold", "d!")
	w.want("told", w.told, "[hook allow adapter allow hook Allow adapter Allow hook hold adapter hold]")
}

func TestAPayloadWaitsForItsHook(t *testing.T) {
	for name, broken := range map[string]func(context.Context) (schemas.HookAnswer, error){
		"error":    func(context.Context) (schemas.HookAnswer, error) { return schemas.HookAnswer{}, errLost },
		"panic":    func(context.Context) (schemas.HookAnswer, error) { panic("boom") },
		"nonsense": func(context.Context) (schemas.HookAnswer, error) { return schemas.HookAnswer{Action: "maybe"}, nil },
		"silence":  func(ctx context.Context) (schemas.HookAnswer, error) { return schemas.HookAnswer{}, steptest.Hang(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			w := startWith(t, account("backoff: []", "message_sending"))
			hookWorks := false
			w.hook = func(ctx context.Context, _ schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error) {
				if r.To == "c1" && !hookWorks {
					return broken(ctx)
				}
				return schemas.HookAnswer{Action: schemas.HookAllow}, nil
			}
			id := w.say("c1", "a")
			w.is(w.say("c2", "b"), "sent")
			w.Advance(5 * time.Minute)
			w.is(id, "queued hook_failed")
			hookWorks = true
			w.Advance(time.Minute)
			w.is(id, "sent")
		})
	}
}

func TestAPayloadThatNoHookCanTakeFailsAndFreesItsLane(t *testing.T) {
	w := startWith(t, account("", "message_sending"))
	refusal := channel.Rejected("too_large", nil)
	w.hook = func(_ context.Context, _ schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error) {
		if r.Text == "huge" && refusal != nil {
			return schemas.HookAnswer{}, refusal
		}
		return schemas.HookAnswer{Action: schemas.HookRewrite, Text: "checked " + r.Text}, nil
	}
	w.is(w.say("c1", "huge"), "failed rejected too_large")
	w.is(w.say("c1", "next"), "sent")
	refusal = nil
	w.do("outbox.replay", request{})
	w.shows("c1", "checked next", "checked huge")
}

// counting counts the keys that a machine's Start reads.
type counting struct {
	step.Machine
	step.Tx
	reads *int
}

func (c counting) Start(tx step.Tx) error {
	c.Tx = tx
	return c.Machine.Start(c)
}

func (c counting) Get(key string) []byte {
	*c.reads++
	return c.Tx.Get(key)
}

func (c counting) Scan(lo, hi string, order step.Order) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for key, value := range c.Tx.Scan(lo, hi, order) {
			if *c.reads++; !yield(key, value) {
				return
			}
		}
	}
}

func TestAStartDoesNotReadTheBacklog(t *testing.T) {
	w := start(t, "")
	w.do(ops.OutboxPause, request{})
	w.sayToMany(1000)
	reads := 0
	w.wrap = func(m step.Machine) step.Machine { return counting{Machine: m, reads: &reads} }
	w.Restart()
	w.want("a few reads", reads > 0 && reads < 20, true)
}
