package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

// troubled leaves one delivery of each kind, named by its destination, and a platform that works again.
func troubled(t *testing.T) (*world, map[string]string) {
	w, id := start(t, "max_length: 1, expire_after: 1m"), map[string]string{}
	w.when(to("failed"), always, fail(errGone))
	w.when(func(c call) bool { return c.To == "half" && c.Text == "b" }, always, fail(errGone))
	w.when(to("unknown"), always, fail(errLost))
	w.when(to("torn"), always, fail(channel.Partial(channel.Result{MessageIDs: []string{"x"}}, "cut", nil)))
	w.when(to("expired"), always, fail(channel.RateLimited(time.Hour, nil)))
	for _, name := range []string{"sent", "failed", "half", "unknown", "torn", "expired"} {
		id[name] = w.say(name, "a b")
	}
	w.Advance(2 * time.Minute)
	w.script = nil
	return w, id
}

func (w *world) jobs() []string {
	return column(steptest.Rows[schemas.ReplayJob](w.Rig, ops.ReplayList, request{}), func(j schemas.ReplayJob) string {
		return fmt.Sprint(j.ID, " ", j.Status, " ", j.Total, j.Waiting, j.Queued, j.Sent, j.Failed, j.Left)
	})
}

func TestListAndCauses(t *testing.T) {
	w, _ := troubled(t)
	for _, tc := range []struct {
		filter filter
		want   string
	}{
		{filter{Channel: "demo", Account: "main"}, "[sent failed half unknown torn expired]"},
		{filter{Status: []string{"failed", "unknown"}}, "[failed unknown expired]"},
		{filter{Status: []string{"sent", "unknown"}}, "[sent unknown]"},
		{filter{Reason: "rejected", Code: "gone"}, "[failed half]"},
		{filter{To: "half"}, "[half]"},
		{filter{Conversation: "half", Sender: "user-half", Ref: "ref-half", MessageID: "in-half"}, "[half]"},
		{filter{Since: w.Now.Add(-90 * time.Second)}, "[expired]"},
		{filter{Account: "other"}, "[]"},
	} {
		w.want(fmt.Sprint(tc.filter), column(w.list(tc.filter), func(d schemas.Delivery) string { return d.To }), tc.want)
	}
	causes := func(f filter) []string {
		return column(steptest.Rows[schemas.Cause](w.Rig, ops.OutboxCauses, request{Filter: f, Limit: 1}), func(c schemas.Cause) string {
			return words(string(c.Status), c.Reason, fmt.Sprint(c.Count))
		})
	}
	w.want("causes", causes(filter{Code: "gone"}), "[failed rejected 1 partial_failed rejected 1]")
	w.want("counted and scanned causes", causes(filter{}), causes(filter{Until: w.Now}))
	w.want("counts", w.Status().Accounts[0].Deliveries, "map[failed:2 partial_failed:2 unknown:1]")
}

func TestOldestCountsLanesThatWait(t *testing.T) {
	w := start(t, "concurrency: 1")
	w.script = hang
	w.when(to("c1"), 1, fail(channel.RateLimited(time.Hour, nil)))
	began := w.Now
	id := w.say("c1", "a")
	w.Advance(time.Second)
	w.say("c2", "b")
	w.want("oldest", w.Status().Accounts[0].Oldest, began)
	w.do(ops.OutboxCancel, named(id))
	w.want("oldest", w.Status().Accounts[0].Oldest, w.Now)
}

func TestReplay(t *testing.T) {
	w, id := troubled(t)
	const plan = "[failed replay rejected half replay rejected unknown skip unknown torn skip partial expired skip expired]"
	before := w.State(record.Outbox)
	w.want("dry run", w.do(ops.OutboxReplay, request{DryRun: true}), plan)
	for _, c := range steptest.Rows[schemas.Change](w.Rig, ops.OutboxReplay, request{DryRun: true}) {
		w.want("a detail for "+c.To, c.Detail != "", true)
	}
	w.want("state after the dry run", w.State(record.Outbox), before)
	w.want("by id", w.do(ops.OutboxReplay, named(id["sent"], "absent")), "[sent skip sent]")

	told := len(w.sent)
	w.want("replay", w.do(ops.OutboxReplay, request{Job: "j1"}), plan)
	w.shows("half", "a", "b")
	w.want("receipt", len(w.is(id["half"], "sent").Receipt.PlatformMessageIDs), 2)
	w.want("events", w.events(id["failed"]), "[queued failed rejected gone replayed sent]")
	w.want("one more message_sent each", len(w.sent)-told, 2)

	w.do(ops.OutboxReplay, request{Job: "j2", IncludeExpired: true, IncludeUnknown: true})
	w.want("sent", w.count("sent"), 6)
	w.want("jobs", w.jobs(), "[j1 done 2 0 0 2 0 0 j2 done 3 0 0 3 0 0]")
	w.want("causes", steptest.Rows[schemas.Cause](w.Rig, ops.OutboxCauses, request{}), "[]")
}

func TestReplayReconcilesAnUnknown(t *testing.T) {
	w := start(t, "")
	w.script = hang
	w.when(to("found"), 1, w.obeyAndHang)
	w.say("found", "a")
	w.say("lost", "b")
	w.script = nil
	w.Advance(time.Minute)
	w.reload(account("capabilities: [reconcile]", ""))
	w.want("replay", w.do(ops.OutboxReplay, request{}), "[found replay reconcile lost replay reconcile]")
	w.shows("found", "a")
	w.shows("lost", "b")
	w.want("sent", w.count("sent"), 2)
}

func TestAReplayIsAPacedDurableJob(t *testing.T) {
	const n = 1200 // three pages
	w := start(t, "")
	w.script = fail(errGone)
	w.sayToMany(n)
	w.script = nil
	w.want("rows", len(w.do(ops.OutboxReplay, request{Job: "ana", Rate: 10, Actor: "ana"})), n)
	w.want("a second operator", w.do(ops.OutboxReplay, request{Job: "bo"})[0], "c1 skip already_replaying")
	w.Advance(950 * time.Millisecond)
	w.want("jobs", w.jobs(), "[ana running 1200 1190 0 10 0 0]")
	w.Restart()
	w.do(ops.OutboxCancel, named(w.list(filter{To: "c15"})[0].ID))
	w.Advance(time.Second)
	w.want("oldest first", w.posts[19].to, "c20")
	w.want("cancel", w.do(ops.ReplayCancel, named("ana")), "[cancel]")
	w.want("a late page", w.do(ops.OutboxReplay, request{Job: "ana"})[0], "c21 skip job_cancelled")
	w.Advance(time.Minute)
	w.want("jobs", w.jobs(), "[ana cancelled 1200 0 0 20 0 1180]")
	w.do(ops.OutboxReplay, request{Job: "bo"})
	w.want("posts, sent", []int{len(w.posts), w.count("sent")}, []int{n - 1, n - 1})
}

func TestResolveAndCancel(t *testing.T) {
	w, id := troubled(t)
	w.want("resolve", w.do(ops.OutboxResolve, request{IDs: []string{id["sent"], id["unknown"]}, As: "failed"}), "[sent skip sent unknown resolve failed]")
	w.is(id["unknown"], "failed resolved unclassified")
	w.want("it is now safe to replay", w.do(ops.OutboxReplay, named(id["unknown"])), "[unknown replay resolved]")
	w.want("a rejected row", w.do(ops.OutboxResolve, request{IDs: []string{id["failed"]}, As: "sent"}), "[failed skip failed]")
	w.is(id["failed"], "failed rejected gone")
	w.shows("failed")

	w.when(to("c1"), 1, w.slowly(time.Second))
	w.say("c1", "a")
	w.say("c1", "b")
	w.want("cancel", w.do(ops.OutboxCancel, request{}), "[c1 skip sending c1 cancel]")
	w.say("c1", "c")
	w.Advance(time.Second)
	w.shows("c1", "a", "c")
	w.do(ops.OutboxCancel, named(id["expired"]))
	w.is(id["expired"], "cancelled cancelled rate_limited")
}

func TestWrongUsage(t *testing.T) {
	w := start(t, "")
	for name, r := range map[string]request{
		ops.OutboxResolve: {As: "sent"}, ops.OutboxDeny: {}, ops.Erase: {}, ops.OutboxReplay: {Rate: -1},
		ops.OutboxPause: {Filter: filter{To: "c1"}}, ops.OutboxResume: named("x"), ops.OutboxList: {Filter: filter{Status: []string{"lost"}}},
	} {
		_, err := steptest.Try[schemas.Change](w.Rig, step.Call{Op: name, OpRequest: r})
		_, usage := errors.AsType[step.UsageError](err)
		w.want(name+" is refused", usage, true)
	}
}

func TestErase(t *testing.T) {
	w := start(t, "max_length: 6")
	w.script = func(_ context.Context, c call) (channel.Result, error) {
		return channel.Result{Text: "<" + c.Text + ">"}, nil
	}
	sent := w.say("c1", strings.Repeat("secret ", 40))
	w.script = fail(channel.Rejected("bad", errors.New("can't parse secret")))
	failed := w.say("c1", "secret secret")
	w.script = w.slowly(time.Second)
	flying, queued, other := w.say("c1", "secret secret"), w.say("c1", "secret"), w.say("c2", "keep")
	holds := func() bool { return strings.Contains(fmt.Sprint(w.State(record.Outbox)), "secret") }

	erase := request{Filter: filter{Channel: "demo", Account: "main", Sender: "user-c1"}, DryRun: true}
	w.want("dry run", fmt.Sprint(len(w.do(ops.Erase, erase)), holds()), "4 true")
	erase.DryRun = false
	w.want("erase", fmt.Sprint(len(w.do(ops.Erase, erase)), holds()), "4 false")
	w.Advance(time.Minute)
	w.want("afterwards", fmt.Sprint(len(w.do(ops.Erase, erase)), holds()), "0 false")
	w.want("receipt", len(w.is(sent, "sent").Receipt.Parts), 40)
	w.is(failed, "cancelled erased bad")
	w.is(flying, "cancelled erased")
	w.is(queued, "cancelled erased")
	w.want("another's text", w.is(other, "sent").Text, "keep")
	w.shows("c1", "secret")
}

func TestSettledRowsAreForgotten(t *testing.T) {
	w := startWith(t, account("max_length: 2", "")+"retention: {settled: 1h, dedupe: 1h}")
	w.say("c1", "hi")
	w.Advance(4 * time.Hour)
	keys := len(w.State(record.Outbox))

	w.when(to("c50"), 1, fail(errGone))
	w.when(to("c90"), 1, fail(channel.RateLimited(50*time.Minute, nil)))
	w.sayToMany(100)
	w.say("long", strings.Repeat("x", 100))
	odd := w.reply("odd", "hi")
	odd.DeliveryID = "not-by-time"
	w.write(odd)
	w.Advance(59 * time.Minute)
	w.want("rows", len(w.list(filter{})), 102)
	w.Advance(3 * time.Minute)
	w.want("rows", column(w.list(filter{}), func(d schemas.Delivery) string { return d.To }), "[c50 c90]")
	w.Restart()
	w.do(ops.OutboxReplay, request{})
	w.fed()
	w.Advance(4 * time.Hour)
	const feedPositions = 3
	w.want("keys", len(w.State(record.Outbox)), keys+feedPositions)
}

func TestResolveNeedsNoAccount(t *testing.T) {
	w := start(t, "capabilities: [reply_to]")
	w.script = fail(errLost)
	reply := w.reply("c1", "hi")
	reply.Plan.ReplyToID = "m1"
	w.write(reply)
	w.reload("channels: {demo: {other: {connector: fake}}}")
	w.Restart()
	w.do(ops.OutboxResolve, request{IDs: []string{reply.DeliveryID}, As: "sent"})
	w.is(reply.DeliveryID, "sent resolved")
}
