package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
)

func TestASendThatIsNeverAnswered(t *testing.T) {
	for name, tc := range map[string]struct {
		delivery string
		posted   bool
		state    string
		ops      string
		texts    []string
	}{
		"parked":          {"", true, "unknown unconfirmed", "[send]", []string{"a", "b"}},
		"found":           {"capabilities: [reconcile]", true, "sent", "[send reconcile]", []string{"a", "b"}},
		"lost":            {"capabilities: [reconcile]", false, "sent", "[send reconcile reconcile send]", []string{"a", "b"}},
		"in the window":   {"idempotent_for: 1h, capabilities: [reconcile]", true, "sent", "[send send]", []string{"a", "b"}},
		"past the window": {"idempotent_for: 1ms", true, "unknown unconfirmed", "[send]", []string{"a", "b"}},
		"resend":          {"on_unknown: resend", true, "sent", "[send send]", []string{"a", "a", "b"}},
	} {
		for _, code := range []string{"timeout", "interrupted"} {
			t.Run(name+"/"+code, func(t *testing.T) {
				w := start(t, tc.delivery)
				w.dedupe = name == "in the window"
				if tc.posted {
					w.when(to("c1"), 1, w.obeyAndHang)
				} else {
					w.when(to("c1"), 1, hang)
				}
				id := w.say("c1", "a")
				w.say("c1", "b")
				if code == "interrupted" {
					w.Restart()
				}
				w.Advance(time.Minute)
				state := tc.state
				if state != "sent" {
					state += " " + code
				}
				w.want("first attempt", w.is(id, state).Attempts[0].Code, code)
				w.shows("c1", tc.texts...)
				w.calls = w.calls[:len(w.calls)-1]
				w.want("calls", w.ops(), tc.ops)
				for _, c := range w.calls {
					w.want("key", c.Key, w.calls[0].Key)
				}
				w.want("message_sent", len(w.sent), 2)
			})
		}
	}
}

func TestNotSentCountsOnlyAfterTheDeadline(t *testing.T) {
	w := start(t, "capabilities: [reconcile], timeout: 10s")
	w.when(to("c1"), 1, fail(errLost))
	id := w.say("c1", "a")
	w.Advance(11 * time.Second)
	w.want("calls", w.ops(), "[send reconcile]")
	_, _ = w.obey(w.calls[0]) // it lands late
	w.Advance(time.Minute)
	w.is(id, "sent")
	w.shows("c1", "a")
	w.want("search bound", w.calls[1].FirstAttemptAt, w.calls[0].at)
}

func TestNotSentWaitsForTheLatestDeadlineOfAllAttempts(t *testing.T) {
	w := start(t, "capabilities: [reconcile], timeout: 30s, idempotent_for: 3s, backoff: [2s, 2s, 2s, 2s, 2s, 2s]")
	began := w.Now
	w.when(func(c call) bool { return c.op == "send" && c.at.Sub(began) < 3*time.Second }, always, fail(errLost))
	id := w.say("c1", "a")
	w.Advance(31 * time.Second) // the resends' deadline was the window's end
	_, _ = w.obey(w.calls[0])
	w.Advance(time.Minute)
	w.is(id, "sent")
	w.shows("c1", "a")
}

func TestReconcileHasThreeTries(t *testing.T) {
	w := start(t, "capabilities: [reconcile]")
	w.script = fail(errLost)
	// A reconcile that is told to wait has not said that the part is missing.
	w.when(op("reconcile"), 2, fail(channel.RateLimited(time.Minute, nil)))
	id := w.say("c1", "a")
	w.Advance(time.Hour)
	w.is(id, "unknown unconfirmed unclassified")
	w.want("calls", w.ops(), "[send reconcile reconcile reconcile reconcile reconcile]")
}

func TestARefusedRetryKeepsTheDoubt(t *testing.T) {
	for name, refusal := range map[string]error{"gone": errGone, "busy": errBusy} {
		w := start(t, "idempotent_for: 1h, backoff: [1s]")
		w.script = fail(refusal)
		w.when(to("c1"), 1, fail(errLost))
		id := w.say("c1", "a")
		w.Advance(time.Minute)
		w.is(id, "unknown unconfirmed "+name)
	}
}

func TestAResendEndsWithTheWindow(t *testing.T) {
	w := start(t, "idempotent_for: 10s, backoff: [1m, 1m]")
	w.when(to("c1"), 1, fail(errLost))
	id := w.say("c1", "a")
	w.Advance(10 * time.Second)
	w.is(id, "sent")
	w.want("deadline", w.calls[1].Deadline, w.calls[0].at.Add(10*time.Second))
}

func TestLaterPartsAreParkedWithTheUnknownOne(t *testing.T) {
	w := start(t, "max_length: 1")
	w.when(part(1), 1, w.obeyAndHang)
	id := w.say("c1", "a b c")
	w.away = true
	w.Restart()
	w.is(id, "unknown unconfirmed interrupted")
	w.away = false
	w.Advance(time.Minute)
	w.shows("c1", "a", "b")
	w.do("outbox.resolve", request{IDs: []string{id}, As: "sent"})
	w.shows("c1", "a", "b", "c")
	w.want("receipt parts", len(w.is(id, "sent").Receipt.Parts), 3)
}

func TestACrashLeavesNoMoreUnknownsThanSlots(t *testing.T) {
	w := start(t, "concurrency: 4")
	w.script = hang
	w.sayToMany(50)
	w.script = nil
	w.Restart()
	w.want("unknown, sent", []int{w.count("unknown"), w.count("sent")}, "[4 46]")
}

func TestAnExpiredDoubtIsReconciledButNotResent(t *testing.T) {
	w := start(t, "capabilities: [reconcile], expire_after: 1m")
	w.script = hang
	w.when(to("found"), 1, w.obeyAndHang)
	found, lost := w.say("found", "a"), w.say("lost", "b")
	w.script = func(_ context.Context, c call) (channel.Result, error) { return w.obey(c) }
	w.Now = w.Now.Add(time.Hour)
	w.Restart()
	w.is(found, "sent")
	w.is(lost, "failed expired interrupted")
	w.shows("lost")
}
