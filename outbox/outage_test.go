package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func (w *world) accountStatus() schemas.AccountStatus { return w.Status().Accounts[0] }

func TestAPlatformThatAnswers502LeavesThreeInDoubt(t *testing.T) {
	w := start(t, "")
	down := channel.Unknown("http_502", errors.New("bad gateway"))
	w.script, w.probe = fail(down), func() error { return down }
	var texts []string
	for i := range 20 {
		texts = append(texts, fmt.Sprint("reply ", i))
		w.say("c1", texts[i])
		w.Advance(300 * time.Millisecond)
	}
	w.Restart()
	w.Advance(30 * time.Second)
	status := w.accountStatus()
	w.want("away", []string{status.Away.Code, status.Away.Cause, status.WaitingCode}, "[http_502 bad gateway http_502]")
	w.want("waits for", w.list(filter{Status: []string{"queued"}})[0].WaitsFor, schemas.WaitsForAccount)

	w.script, w.probe = nil, nil
	w.Advance(31 * time.Second)
	w.want("unknown", w.count("unknown"), 3)
	w.shows("c1", texts[3:]...)
}

func TestRepliesOutlastALongOutageInOrder(t *testing.T) {
	for _, chats := range []int{1, 2, 50} {
		for _, restarts := range []bool{false, true} {
			w := start(t, "")
			w.script = fail(channel.NotDispatched("unreachable", nil))
			for _, text := range []string{"a", "b", "c"} {
				for i := range chats {
					w.say(fmt.Sprint("c", i), text)
				}
				w.Advance(10 * time.Minute)
				if restarts {
					w.Restart()
				}
			}
			w.want("away", w.accountStatus().WaitingCode, "unreachable")
			w.script = nil
			w.Advance(time.Minute)
			for i := range chats {
				w.shows(fmt.Sprint("c", i), "a", "b", "c")
			}
		}
	}
}

func TestAnOutageEndsAtExpiry(t *testing.T) {
	w := start(t, "expire_after: 1h")
	w.script = fail(errBusy)
	id := w.say("c1", "a")
	w.Advance(61 * time.Minute)
	w.is(id, "failed expired busy")
}

func TestAQuietAccountRemembersItsFailures(t *testing.T) {
	w := start(t, "")
	w.script, w.probe = fail(errLost), func() error { return errLost }
	for range 6 {
		w.say("c1", "a")
		w.Advance(5 * time.Minute)
	}
	w.want("unknown, queued", []int{w.count("unknown"), w.count("queued")}, "[3 3]")
}

func TestTheCauseOfAnOutageHoldsNoMessageText(t *testing.T) {
	w := start(t, "")
	w.script = func(_ context.Context, c call) (channel.Result, error) {
		return channel.Result{}, channel.AccountDown("refused", errors.New("can't post "+c.Text))
	}
	w.say("c1", "my diagnosis came back")
	w.want("cause", w.accountStatus().Away.Cause, "refused")
}

func TestAHookThatIsAwayGetsOneProbeAtATime(t *testing.T) {
	w := startWith(t, account("", "message_sending"))
	asked, failure := 0, errLost
	w.hook = func(context.Context, schemas.Hook, schemas.HookRequest) (schemas.HookAnswer, error) {
		asked++
		return schemas.HookAnswer{Action: schemas.HookAllow}, failure
	}
	w.sayToMany(1500)
	w.Advance(5 * time.Minute)
	w.want(fmt.Sprint(asked, " calls are few"), asked < 64+100, true)
	w.want("cause", w.accountStatus().HooksAway[schemas.HookMessageSending].Cause, errLost)
	w.want("waits for", w.list(filter{To: "c70"})[0].WaitsFor, schemas.WaitsForHook)
	w.do(ops.OutboxCancel, request{Filter: filter{To: "c70"}})
	failure = nil
	w.Advance(31 * time.Second)
	w.want("sent", w.count("sent"), 1499)
}

func TestAReplyOpOfALaterReleaseStopsTheOutbox(t *testing.T) {
	w := start(t, "")
	reply := w.reply("c1", "a")
	reply.Op = "teleport"
	err := w.TryWrite(record.Dispatch, w.record(reply))
	w.want("stops", errors.Is(err, step.ErrLaterFormat), true)
}

// plant writes keys into the outbox's state, as damage or an earlier release would have.
func (w *world) plant(keys map[string]string) {
	w.T.Helper()
	w.planted = keys
	steptest.Rows[schemas.Change](w.Rig, plantOp, request{})
	w.Restart()
}

func TestARowThatBreaksAStepIsSetAside(t *testing.T) {
	for prefix, want := range map[string]string{"d": "failed internal_error", "s": "unknown internal_error"} {
		for _, paused := range []bool{true, false} { // the review finds it, or its turn comes
			w := start(t, "rate: 1")
			w.say("c0", "uses up the rate")
			w.do(ops.OutboxPause, request{})
			bad := w.say("c1", "a")
			w.say("c1", "b")
			if !paused {
				w.do(ops.OutboxResume, request{})
			}
			w.plant(map[string]string{prefix + bad: "{damaged"})
			w.do(ops.OutboxResume, request{})
			w.Advance(time.Minute)
			w.is(bad, want)
			w.shows("c1", "b")
			w.want("rows under way", w.accountStatus().Deliveries[schemas.Queued], 0)
		}
	}
}

func TestSettledRowsGiveWay(t *testing.T) {
	w := start(t, "")
	w.when(to("gone"), always, fail(errGone))
	w.say("gone", "stays")
	w.say("old", "goes")
	w.Advance(time.Minute)
	keepSince := w.Now
	w.Advance(time.Second)
	w.say("new", "stays")
	w.SetRoom(step.Room{KeepSince: keepSince})
	w.Advance(10 * time.Millisecond)
	w.want("rows", column(w.list(filter{}), func(d schemas.Delivery) string { return d.To }), "[gone new]")
}

func TestPausingAnUnknownAccountIsRefused(t *testing.T) {
	w := start(t, "")
	for _, f := range []filter{{Account: "demo.main"}, {Channel: "demo", Account: "mian"}, {Channel: "dmeo"}} {
		_, err := steptest.Try[schemas.Change](w.Rig, step.Call{Op: ops.OutboxPause, OpRequest: request{Filter: f}})
		_, usage := errors.AsType[step.UsageError](err)
		w.want(fmt.Sprint(f.Channel, " ", f.Account, " is refused"), usage, true)
	}
	w.want("by name alone", w.do(ops.OutboxPause, request{Filter: filter{Account: "main"}}), "[pause]")
	row := w.is(w.say("c1", "a"), "queued")
	w.want("seen, waits for", []string{string(row.Seen), string(row.WaitsFor)}, "[nothing resume]")
}

func TestAReplayCanTakeOnlyTheRowsWithNoCode(t *testing.T) {
	w := start(t, "")
	w.when(to("coded"), 1, fail(errGone))
	w.when(to("bare"), 1, fail(channel.Rejected("", nil)))
	w.say("coded", "a")
	w.say("bare", "b")
	w.want("replay", w.do(ops.OutboxReplay, request{Filter: filter{Reason: "rejected", Without: []string{"code"}}}), "[bare replay rejected]")
}

func TestATraceFindsAReplyThatWasDenied(t *testing.T) {
	w := start(t, "deny_to: [c1]")
	row := w.is(w.say("c1", "a"), "failed admission_rejected deny_to")
	w.want("seen, text", []string{string(row.Seen), row.Text}, "[nothing ]")
	w.want("rows", len(w.list(filter{})), 0)
	w.skip(30 * 24 * time.Hour)
	w.want("rows after the retention", len(steptest.Rows[schemas.Delivery](w.Rig, ops.OutboxList, named(row.ID))), 0)
}

func TestAnOutageDoesNotUseUpTheSearchesForALostSend(t *testing.T) {
	w := start(t, "capabilities: [reconcile]")
	w.script, w.probe = fail(errLost), func() error { return errLost }
	id := w.say("c1", "a")
	w.Advance(10 * time.Minute)
	w.script, w.probe = nil, nil
	w.Advance(time.Minute)
	w.is(id, "sent")
	w.shows("c1", "a")
}

func TestAPreviewsLastEditWaitsOutAnOutage(t *testing.T) {
	w := start(t, "capabilities: [edit]")
	reply := w.reply("c1", "dra")
	reply.Op = record.Preview
	w.write(reply)
	w.script = fail(errBusy)
	reply.Op, reply.Payload.Text = record.Deliver, "draft no more"
	w.write(reply)
	w.Advance(20 * time.Minute)
	w.script = nil
	w.Advance(time.Minute)
	w.shows("c1", "draft no more")
}

func TestRepliesGoOnWhenAHookThatIsAwayIsTakenOff(t *testing.T) {
	w := startWith(t, account("", "message_sending"))
	w.hook = func(context.Context, schemas.Hook, schemas.HookRequest) (schemas.HookAnswer, error) {
		return schemas.HookAnswer{}, channel.ErrAbsent
	}
	w.sayToMany(100)
	w.Advance(time.Minute)
	w.reload(account("", ""))
	w.want("sent", w.count("sent"), 100)
}

func TestReplayingADeniedRowAgainReportsNothingNew(t *testing.T) {
	w := start(t, "")
	w.script = fail(errGone)
	id := w.say("c1", "a")
	w.do(ops.OutboxDeny, request{Filter: filter{To: "c1"}})
	w.do(ops.OutboxReplay, request{})
	w.do(ops.OutboxReplay, request{})
	w.want("events", w.events(id), "[queued failed rejected gone failed admission_rejected denied]")
}

func TestAFailingReceiverSparesRepliesTheDoubt(t *testing.T) {
	w := start(t, "")
	receiverFails := func() {
		steptest.Rows[schemas.Change](w.Rig, ops.Suspect, request{Filter: filter{Channel: "demo", Account: "main"}})
	}
	receiverFails()
	w.is(w.say("c1", "the fault was the receiver's own"), "sent")

	down := channel.Unknown("http_502", errors.New("bad gateway"))
	w.script, w.probe = fail(down), func() error { return down }
	receiverFails()
	w.Advance(2 * time.Minute)
	w.say("c2", "a")
	w.say("c2", "b")
	w.Advance(2 * time.Minute)
	receiverFails()
	w.want("away", w.accountStatus().WaitingCode, "http_502")
	w.script, w.probe = nil, nil
	w.Advance(31 * time.Second)
	w.shows("c2", "a", "b")
}
