package outbox_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

var seeds = flag.Uint64("seeds", 20, "how many random histories to try")

// Whatever fails and whatever operators do short of forcing an unknown, no part
// shows twice, a status tells the truth, and the counters agree with the rows.
func TestRandomHistories(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { randomHistory(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func randomHistory(t *testing.T, rng *rand.Rand) {
	kind := []string{"capabilities: [edit, delete]", "capabilities: [edit, delete, reconcile]", "capabilities: [edit, delete], idempotent_for: 20s"}[rng.IntN(3)]
	hooks := []string{"", "", "message_sending"}[rng.IntN(3)]
	config := account("max_length: 5, concurrency: 2, timeout: 3s, backoff: [1s, 2s], expire_after: 2m, "+kind, hooks)
	w := startWith(t, config)
	w.dedupe = strings.Contains(kind, "idempotent")
	w.hook = func(ctx context.Context, _ schemas.Hook, _ schemas.HookRequest) (schemas.HookAnswer, error) {
		action := []schemas.HookAction{"allow", "allow", "allow", "hold", "cancel", "?"}[rng.IntN(6)]
		return schemas.HookAnswer{Action: action}, steptest.Sleep(ctx, time.Duration(rng.IntN(2))*time.Second)
	}
	answers := []script{
		fail(errBusy), fail(errGone), fail(errLost), hang, w.obeyAndHang, w.slowly(time.Second), w.slowly(time.Second),
		fail(channel.RateLimited(time.Second, nil)), fail(channel.AccountDown("down", nil)),
	}
	w.script = func(ctx context.Context, c call) (channel.Result, error) {
		if i := rng.IntN(2 * len(answers)); i < len(answers) && (i > 0 || c.op != "reconcile") { // errBusy from a reconcile would be a lie
			return answers[i](ctx, c)
		}
		return w.obey(c)
	}

	var runs []record.Reply
	closeRun := func(op record.ReplyOp) {
		runs[0].Op, runs[0].Payload.Text = op, strings.Replace(runs[0].Payload.Text, "?", "a", 1)
		w.write(runs[0])
		runs = runs[1:]
	}
	lane := func() string { return fmt.Sprint("c", rng.IntN(3)) }
	for n := range 150 {
		switch pick := rng.IntN(24); {
		case pick < 5:
			w.say(lane(), fmt.Sprintf("a%03d b%03d", n, n))
		case pick < 7:
			draft := w.reply(lane(), fmt.Sprintf("?%03d b%03d", n, n))
			draft.Op = record.Preview
			w.write(draft)
			runs = append(runs, draft)
		case pick < 9 && len(runs) > 0:
			closeRun([]record.ReplyOp{record.Deliver, record.Deliver, record.Discard}[rng.IntN(3)])
		case pick == 9 && len(runs) > 0:
			runs[0].Payload.Text += " "
			w.write(runs[0])
		case pick == 10:
			w.Restart()
		case pick == 11:
			w.away = rng.IntN(4) == 0
		case pick == 12:
			w.do(ops.OutboxReplay, request{Rate: float64(rng.IntN(3)), IncludeExpired: true})
		case pick == 13:
			w.do([]string{ops.OutboxCancel, ops.OutboxApprove, ops.OutboxApprove, ops.OutboxDeny, ops.OutboxAllow, ops.OutboxAllow}[rng.IntN(6)], request{Filter: filter{To: lane()}})
		case pick == 14:
			w.do([]string{ops.OutboxPause, ops.OutboxResume, ops.OutboxResume, ops.ReplayCancel}[rng.IntN(4)], request{})
		case pick == 15:
			w.reload([]string{config, config, config, "channels: {demo: {other: {connector: fake}}}"}[rng.IntN(4)])
		case pick == 16 && rng.IntN(4) == 0:
			w.do(ops.Erase, request{Filter: filter{Channel: "demo", Account: "main", Sender: "user-" + lane()}})
		default:
			w.Advance(time.Duration(rng.IntN(3000)) * time.Millisecond)
		}
	}
	for len(runs) > 0 {
		closeRun(record.Deliver)
	}
	w.away = false
	w.reload(config)
	w.do(ops.OutboxResume, request{})
	w.Advance(10 * time.Minute)
	w.audit()
}

func (w *world) audit() {
	counts := map[schemas.DeliveryStatus]int{}
	for _, d := range w.list(filter{}) {
		var keys, texts []string
		for _, p := range w.posts {
			if strings.HasPrefix(p.key, d.ID) && !strings.HasPrefix(p.text, "?") {
				keys, texts = append(keys, p.key), append(texts, strings.TrimSpace(p.text))
			}
		}
		about := fmt.Sprintf("%s, %s %s, shows %q", d.ID, d.Status, d.Reason, texts)
		w.want(about+": ended", d.Status.Ended() || d.Reason == "held_by_hook", true)
		w.want(about+": no key twice", len(slices.Compact(keys)), len(texts))
		switch {
		case d.Text == "" || d.Reason == "admission_rejected": // erased, or not looked into
		case d.Status == schemas.Sent:
			w.want(about, texts, strings.Fields(d.Text))
		case d.Status == schemas.Failed || d.Status == schemas.Suppressed:
			w.want(about, len(texts), 0)
		}
		if !slices.Contains([]schemas.DeliveryStatus{schemas.Sent, schemas.Suppressed, schemas.Cancelled}, d.Status) {
			counts[d.Status]++
		}
	}
	w.want("counters", w.Status().Accounts[0].Deliveries, counts)
	troubles := 0
	for _, c := range steptest.Rows[schemas.Cause](w.Rig, ops.OutboxCauses, request{}) {
		troubles += c.Count
	}
	w.want("causes", troubles, counts[schemas.Failed]+counts[schemas.PartialFailed]+counts[schemas.Unknown])
	for _, j := range steptest.Rows[schemas.ReplayJob](w.Rig, ops.ReplayList, request{}) {
		w.want(fmt.Sprintf("%+v adds up", j), j.Queued+j.Sent+j.Failed+j.Unknown+j.Cancelled+j.Left, j.Total)
	}
	for key := range w.State(record.Outbox) {
		w.want(fmt.Sprintf("%q is left in a lane or alarm", key), strings.HasPrefix(key, "ql") || key[0] == 'l' || key[0] == 'z', false)
	}
}
