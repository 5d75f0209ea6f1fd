package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/outbox"
	"github.com/chatweir/chatweir/schemas"
)

func TestPlainReply(t *testing.T) {
	w := start(t, "")
	w.say("warm", "up")
	frames, keys := w.Logs[record.Outbox].Last(), len(w.State(record.Outbox))
	id := w.say("c1", "hello there")
	w.shows("c1", "hello there")
	row := w.is(id, "sent")
	w.want("receipt", row.Receipt.PlatformMessageIDs, "[p2]")
	w.want("attempt", words(row.Attempts[0].Key, string(row.Attempts[0].Status)), w.calls[1].Key+" sent")
	w.want("origin", words(row.Ref, row.MessageID, row.SenderID), "ref-c1 in-c1 user-c1")
	w.want("events", w.events(id), "[queued sent]")
	w.want("frames", w.Logs[record.Outbox].Last()-frames, 2)
	w.want("keys", len(w.State(record.Outbox))-keys, 3)
	w.want("copies of the text in the log", strings.Count(string(slices.Concat(w.Logs[record.Outbox].Messages...)), "hello there"), 1)
	w.want("told", w.told, "[adapter warm adapter c1]")
}

func (w *world) echoes(to, id string) bool {
	_, _, sent := outbox.Sent(w.Store.Reader(record.Outbox), time.Hour, w.Now, "demo", "main", to, id)
	return sent
}

func TestSentKnowsOurMessagesWhereTheyWent(t *testing.T) {
	w := start(t, "capabilities: [thread]")
	alias, direct, thread := w.reply("user:7", "a"), w.reply("u8", "b"), w.reply("room", "c")
	alias.Plan.NativeChannelID = "D7"
	direct.Plan.NativeChannelID, direct.Plan.Mode = "group", schemas.ReplyDirect
	thread.Plan.ThreadID, thread.Plan.ThreadParentID = "t1", "room"
	w.write(alias, direct, thread)
	w.want("known", []bool{w.echoes("user:7", "p1"), w.echoes("D7", "p1"), w.echoes("u8", "p2"), w.echoes("t1", "p3")}, "[true true true true]")
	w.want("elsewhere", []bool{w.echoes("group", "p2"), w.echoes("u8", "p1")}, "[false false]")
	w.Now = w.Now.Add(2 * time.Hour)
	w.want("after the retention", w.echoes("u8", "p2"), false)
}

func TestBackoffThenFailure(t *testing.T) {
	w := start(t, "backoff: [1s, 10s]")
	w.when(to("c1"), always, fail(errBusy))
	id := w.say("c1", "a")
	w.want("next", w.is(id, "retrying busy").NextAt.After(w.Now), true)
	w.Advance(5 * time.Second)
	w.say("c2", "the platform works, so the fault is that one reply's")
	w.calls, w.told = w.calls[:2], nil
	w.Advance(time.Minute)
	w.is(id, "failed retries_exhausted busy")
	w.want("attempt numbers", column(w.calls, func(c call) int { return c.Attempt }), "[1 2 3]")
	for i, wait := range []time.Duration{time.Second, 10 * time.Second} {
		gap := w.calls[i+1].at.Sub(w.calls[i].at)
		w.want(fmt.Sprint("jitter of ", gap), gap >= wait*8/10 && gap <= wait*12/10+time.Millisecond && gap != wait, true)
		w.want("key", w.calls[i+1].Key, w.calls[0].Key)
	}
	w.want("events", w.events(id), "[queued retrying busy retrying busy failed retries_exhausted busy]")
	w.want("told, with nothing dispatched", w.told, "[]")
}

func TestEachAnswer(t *testing.T) {
	for want, answer := range map[string]script{
		"failed rejected gone":             fail(errGone),
		"failed rejected Bad":              fail(channel.Rejected("Bad request: secret text", nil)),
		"partial_failed partial cut":       fail(channel.Partial(channel.Result{MessageIDs: []string{"x"}}, "cut", nil)),
		"unknown unconfirmed unclassified": func(context.Context, call) (channel.Result, error) { panic("boom") },
		"unknown unconfirmed http_502":     fail(channel.Unknown("http_502", nil)),
		"sent":                             fail(nil),
		"suppressed no_visible_result mute": func(context.Context, call) (channel.Result, error) {
			return channel.Result{Suppressed: true, Code: "mute"}, nil
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := start(t, "")
			w.when(to("c1"), 1, answer)
			id := w.say("c1", "a")
			w.Restart()
			w.Restart()
			w.say("c1", "b")
			w.Advance(time.Hour)
			row := w.is(id, want)
			w.want("attempts", len(row.Attempts), 1)
			w.shows("c1", "b")
			w.want("message_sent", len(w.sent) == 2, row.Status != schemas.Suppressed)
			w.want("success", w.sent[0].Success, row.Status == schemas.Sent || row.Status == schemas.Suppressed)
		})
	}
}

func TestAFailedPartIsRetriedAlone(t *testing.T) {
	w := start(t, "max_length: 1")
	w.when(part(2), 1, fail(errBusy))
	id := w.say("c1", "1 2 3 4")
	w.Advance(2 * time.Second)
	w.shows("c1", "1", "2", "3", "4")
	w.want("receipt", w.is(id, "sent").Receipt.PlatformMessageIDs, "[p1 p2 p3 p4]")
}

func TestLongRepliesKeepAllReceiptsAndFewAttempts(t *testing.T) {
	w := start(t, "max_length: 1")
	row := w.is(w.say("c1", strings.Repeat("x", 600)), "sent")
	w.want("ids", row.Receipt.PlatformMessageIDs, column(w.posts, func(p post) string { return p.id }))
	w.want("parts", []int{len(w.posts), len(row.Attempts), row.Attempts[0].Part, row.Attempts[31].Part}, "[600 32 0 599]")
}

func TestAnAbsentConnectorUsesNoAttempt(t *testing.T) {
	w := start(t, "backoff: [1s]")
	w.away = true
	id := w.say("c1", "a")
	w.Advance(time.Minute)
	w.want("attempts", len(w.is(id, "queued").Attempts), 0)
	w.want("absent", w.Status().Accounts[0].Absent, true)
	w.away = false
	w.Advance(2 * time.Second)
	w.want("attempts", []int{len(w.is(id, "sent").Attempts), w.calls[0].Attempt}, "[1 1]")
}

func TestOldRepliesExpireAtAStart(t *testing.T) {
	w := start(t, "")
	w.away = true
	for range 30 {
		w.say("c1", "old")
	}
	w.Drain()
	w.load(t, account("expire_after: 1h", ""))
	w.Now = w.Now.Add(9 * time.Hour)
	w.say("c1", "fresh")
	w.Now, w.away = w.Now.Add(2*time.Minute), false
	w.Restart()
	w.shows("c1", "fresh")
	w.want("expired", len(w.list(filter{Status: []string{"failed"}, Reason: "expired"})), 30)
}

func TestRepliesExpireWhileNothingCanBeSent(t *testing.T) {
	w := start(t, "expire_after: 1m")
	w.away = true
	first := w.say("c1", "a")
	w.Advance(30 * time.Second)
	second := w.say("c1", "b")
	w.Advance(31 * time.Second)
	w.is(first, "failed expired")
	w.is(second, "queued")
	w.Advance(30 * time.Second)
	w.is(second, "failed expired")
}

func TestMediaGoesFirstAndEachPartWaitsForTheLast(t *testing.T) {
	w := start(t, "max_length: 3, capabilities: [media, reply_to]")
	w.when(part(0), 1, w.slowly(2*time.Second))
	reply := w.reply("c1", "one two")
	reply.Payload.Media, reply.Payload.Silent, reply.Plan.ReplyToID = []schemas.Media{{URL: "cat"}}, true, "m1"
	w.write(reply)
	w.Advance(time.Second)
	w.want("calls", len(w.calls), 1)
	w.Advance(time.Second)
	w.shows("c1", "<cat>", "one", "two")
	w.want("anchor and silence", column(w.calls, func(c call) string { return fmt.Sprint(c.ReplyToID, c.Silent) }), "[m1false false false]")
	w.want("kinds", column(w.is(reply.DeliveryID, "sent").Receipt.Parts, func(p schemas.ReceiptPart) string { return p.Kind }), "[media text text]")
}

func TestWhatCanNeverBeSentEndsAtOnce(t *testing.T) {
	w := start(t, "markup: chat")
	media, thread := w.reply("c1", ""), w.reply("c2", "a")
	media.Payload.Media, thread.Plan.ThreadID = []schemas.Media{{URL: "cat"}}, "t1"
	w.write(media, thread)
	w.is(media.DeliveryID, "failed unsupported media")
	w.is(thread.DeliveryID, "failed unsupported thread")
	w.is(w.say("c3", " \n"), "suppressed empty")
	w.is(w.say("c4", strings.Repeat("<b></b>", 200)), "suppressed empty")
	w.want("calls and message_sent", len(w.calls)+len(w.told), 0)
}

func TestRetryAfterHoldsOnlyItsLane(t *testing.T) {
	w := start(t, "backoff: [100ms], concurrency: 1")
	w.when(to("c1"), 3, fail(channel.RateLimited(5*time.Second, nil)))
	w.say("c1", "a")
	w.say("c1", "b")
	w.say("c2", "c")
	w.shows("c2", "c")
	w.Advance(4900 * time.Millisecond)
	w.Restart()
	w.want("calls", len(w.calls), 2)
	w.Advance(11 * time.Second)
	w.shows("c1", "a", "b")
}

func TestAnAccountThatIsDownGetsOneProbe(t *testing.T) {
	w := start(t, "backoff: [1s, 10s]")
	w.script = func(ctx context.Context, _ call) (channel.Result, error) {
		_ = steptest.Sleep(ctx, 10*time.Millisecond)
		return channel.Result{}, channel.AccountDown("token_revoked", nil)
	}
	w.sayToMany(100)
	w.Advance(time.Second)
	w.want("the first wave, and a probe", len(w.calls), 65)
	w.Restart()
	w.want("calls after a restart", len(w.calls), 65)
	w.Advance(10 * time.Minute)
	w.want("probes are few", len(w.calls) < 65+80, true)
	w.want("code", w.Status().Accounts[0].WaitingCode, "token_revoked")
	w.script = nil
	w.Advance(31 * time.Second)
	w.want("sent", w.count("sent"), 100)
}

func TestRateAndConcurrency(t *testing.T) {
	w := start(t, "concurrency: 3")
	w.script = w.slowly(time.Second)
	w.sayToMany(10)
	w.want("sending, queued", []int{w.count("sending"), w.count("queued"), len(w.calls)}, "[3 7 3]")
	w.Advance(4 * time.Second)
	w.want("sent", w.count("sent"), 10)

	w = start(t, "rate: 10")
	w.sayToMany(100)
	w.Advance(950 * time.Millisecond)
	w.want("in the first second", len(w.calls), 10)
	w.Now = w.Now.Add(time.Minute)
	w.Restart()
	w.want("after a restart", len(w.calls), 11)
	w.Now = w.Now.Add(-time.Hour)
	w.Advance(time.Second)
	w.want("after the clock went back", len(w.calls), 21)
}

func TestLaneRate(t *testing.T) {
	w := start(t, "lane_rate: 1, max_length: 1, concurrency: 1")
	w.say("c1", "a b c")
	w.say("c2", "d")
	w.shows("c1", "a")
	w.shows("c2", "d")
	w.Advance(1500 * time.Millisecond)
	w.shows("c1", "a", "b")
}

func TestLanesAlternate(t *testing.T) {
	w := start(t, "concurrency: 1")
	w.write(w.reply("c1", "a"), w.reply("c1", "b"), w.reply("c1", "c"), w.reply("c2", "x"), w.reply("c2", "y"))
	w.want("order", column(w.posts, func(p post) string { return p.text }), "[a x b y c]")
}

func TestDrainEndsSendsAndStartsNone(t *testing.T) {
	w := startWith(t, account("", "message_sending"))
	hookCancelled := false
	w.hook = func(ctx context.Context, _ schemas.Hook, r schemas.HookRequest) (schemas.HookAnswer, error) {
		if r.To == "hooked" && !hookCancelled {
			hookCancelled = steptest.Hang(ctx) != nil
		}
		return schemas.HookAnswer{Action: schemas.HookAllow}, nil
	}
	w.when(to("c1"), 1, w.slowly(time.Second))
	first, second, hooked := w.say("c1", "a"), w.say("c1", "b"), w.say("hooked", "c")
	w.Drain()
	w.Advance(time.Second)
	w.want("the hook was given up", hookCancelled, true)
	w.is(first, "sent")
	w.is(second, "queued")
	w.Restart()
	w.is(second, "sent")
	w.is(hooked, "sent")
}

func TestPartsKeepTheirThreadAndSplitAcrossARestart(t *testing.T) {
	w := start(t, "max_length: 3, capabilities: [thread]")
	w.when(part(1), 1, fail(errBusy))
	reply := w.reply("c1", "one two six")
	reply.Plan.ThreadID = "t9"
	w.write(reply)
	w.load(t, account("max_length: 100, capabilities: [thread]", ""))
	w.Restart()
	w.Advance(2 * time.Second)
	w.shows("c1", "one", "two", "six")
	w.want("threads", column(w.calls, func(c call) string { return c.ThreadID }), "[t9 t9 t9 t9]")
}

func TestRepliesLeaveThroughTheirAccount(t *testing.T) {
	w := startWith(t, `channels: {demo: {default: {connector: fake}, sales: {connector: fake}}}`)
	w.when(to("c1"), 1, fail(errGone))
	r := w.record(w.reply("c1", "a"))
	r.Account = "sales"
	w.Write(record.Dispatch, r)
	rerouted := w.reply("c2", "b")
	rerouted.Account = "sales"
	w.write(rerouted)
	w.do("outbox.replay", request{})
	w.want("accounts", column(w.calls, func(c call) string { return c.account }), "[sales sales sales]")
}

func TestTextIsRenderedAndSplit(t *testing.T) {
	w := start(t, "max_length: 200")
	code := strings.Repeat("x := compute(1, 2)\n", 60)
	w.say("c1", "```go\n"+code+"```")
	var joined strings.Builder
	for _, text := range w.texts("c1") {
		inner, opens := strings.CutPrefix(text, "```go\n")
		inner, closes := strings.CutSuffix(inner, "```")
		w.want("a whole fence that fits", opens && closes && len(text) <= 200, true)
		joined.WriteString(inner)
	}
	w.want("code", joined.String(), code)

	w = start(t, "max_length: 100, markup: chat")
	rockets := "x" + strings.Repeat("🚀", 120)
	w.say("c1", rockets)
	for _, text := range w.texts("c1") {
		w.want("valid and fits", utf8.ValidString(text) && markup.Length(text) <= 100, true)
	}
	w.want("joined", strings.Join(w.texts("c1"), ""), rockets)
	w.say("c2", "<b>Ready</b><br>Next")
	w.shows("c2", "*Ready*\nNext")
}

func TestLateFinalization(t *testing.T) {
	for name, tc := range map[string]struct {
		then      func(*world)
		state, id string
	}{
		"completes": {func(w *world) { w.Advance(time.Second) }, "sent", "final"},
		"crash":     {func(w *world) { w.Restart() }, "sent", "early"},
		"hangs":     {func(w *world) { w.Advance(time.Minute) }, "sent finalization_failed", "early"},
	} {
		t.Run(name, func(t *testing.T) {
			w := startWith(t, account("", "message_sent"))
			w.script = func(context.Context, call) (channel.Result, error) {
				return channel.Result{MessageIDs: []string{"early"}, Finalization: func(ctx context.Context) (channel.Result, error) {
					if name == "hangs" {
						return hang(ctx, call{})
					}
					return channel.Result{MessageIDs: []string{"final"}, Text: "A!"}, steptest.Sleep(ctx, time.Second)
				}}, nil
			}
			id := w.say("c1", "a")
			w.want("early receipt", w.is(id, "sending").Receipt.PlatformMessageIDs, "[early]")
			w.want("told early", w.told, "[]")
			tc.then(w)
			w.want("receipt", w.is(id, tc.state).Receipt.PrimaryPlatformMessageID, tc.id)
			w.want("told", w.told, "[hook c1 adapter c1]")
			w.want("message_sent", words(w.sent[0].MessageID, w.sent[0].Text), map[string]string{"final": "final A!", "early": "early a"}[tc.id])
			w.want("sends", len(w.calls), 1)
		})
	}
}

func TestARepeatedReplyIsSentOnce(t *testing.T) {
	w := start(t, "")
	reply := w.reply("c1", "a")
	w.write(reply, reply)
	w.Restart()
	w.write(reply)
	w.shows("c1", "a")
}

// breaking fails every record after it has done its work.
type breaking struct{ step.Machine }

func (b breaking) Record(tx step.Tx, r *record.Record) error {
	return errors.Join(b.Machine.Record(tx, r), errors.New("a bug"))
}

func TestAReplyWhoseRecordFailsIsKeptForAReplay(t *testing.T) {
	w := start(t, "")
	w.wrap = func(m step.Machine) step.Machine { return breaking{m} }
	w.Restart()
	id := w.say("c1", "a")
	w.want("events", w.events(id), "[failed internal_error]")
	w.shows("c1")
	w.do("outbox.replay", request{})
	w.shows("c1", "a")
}

func TestAListedRowFitsAMessage(t *testing.T) {
	w := start(t, "")
	w.away = true
	plain, escaped := strings.Repeat("a", schemas.MaxReplyBytes), strings.Repeat("\x1b[0m", schemas.MaxReplyBytes/4)
	w.want("a plain text is whole", w.is(w.say("c1", plain), "queued").Text == plain, true)
	row := w.is(w.say("c2", escaped), "queued")
	start, cut := strings.CutSuffix(row.Text, "…")
	w.want("the text is a marked start of the reply", cut && start != "" && strings.HasPrefix(escaped, start), true)
	w.want("the row leaves room for the rest of a page", len(codec.Marshal(&row)) < 768<<10, true)
}
