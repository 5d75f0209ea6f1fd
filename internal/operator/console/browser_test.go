package console_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

const accounts = `
agents: {helper: {type: nats, transcript: 5, attempts: 1}}
channels:
  telegram:
    support: {dm: {policy: open}}
    private: {dm: {policy: pairing}}
  slack:
    sales: {dm: {policy: open}, hooks: [message_sending]}
    team: {dm: {policy: open}, groups: {policy: open}}
`

// world is a running service with its far sides and a browser.
type world struct {
	*browser
	node     *rig.Node
	platform *rig.Platform
	// mended stops the platform from refusing the destinations whose names start with "blocked".
	mended atomic.Bool
}

// newWorld's platform loses its answers about destinations that start with "lost", and its hook holds every reply.
func newWorld(t *testing.T, extra string) *world {
	findChromium(t)
	node := rig.New(t, accounts)
	node.Configure(accounts + strings.ReplaceAll(extra, "LISTEN", node.HTTP))
	node.Start()
	node.Agent("helper")
	w := &world{browser: newBrowser(t, node), node: node, platform: node.Platform()}
	w.platform.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		switch {
		case strings.HasPrefix(part.To, "blocked") && !w.mended.Load():
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "forbidden", Error: "The bot may not write to " + part.To}
		case strings.HasPrefix(part.To, "lost"):
			return &schemas.ConnectorAnswer{Status: schemas.AttemptUnknown, Code: "timeout"}
		}
		return w.platform.Post(part)
	})
	_, err := node.Conn.QueueSubscribe("chatweir.hook.message_sending", "chatweir", func(m *nats.Msg) { _ = m.Respond([]byte(`{"action":"hold"}`)) })
	rig.Must(t, err)
	return w
}

// await waits until n deliveries have reached a status.
func (w *world) await(n int, status schemas.DeliveryStatus) {
	w.t.Helper()
	rig.Eventually(w.t, fmt.Sprint(n, " deliveries to be ", status), func() bool {
		return len(slices.DeleteFunc(w.node.Events("outbox"), func(e schemas.StageEvent) bool { return e.Event != string(status) })) == n
	})
}

func (w *world) wantPosts(to string, want ...string) {
	w.t.Helper()
	if got := w.platform.Texts(to); !slices.Equal(got, want) {
		w.t.Errorf("%s shows %q, want %q", to, got, want)
	}
}

func TestReplayAFailedDelivery(t *testing.T) {
	w := newWorld(t, "")
	w.node.Publish("telegram.support", rig.DM("m1", "blocked-ada", "hello"), rig.DM("m2", "blocked-bob", "other"), rig.DM("m3", "cy", "fine"))
	w.await(2, schemas.Failed)
	w.mended.Store(true)

	w.open("")
	w.see(".flow [data-stage=outbox]", "2 rejected")
	w.click(".concern", "2 failed deliveries")
	w.see(".card tr", "rejected", "forbidden", "telegram.support", "2")
	w.write("input[name=to]", "blocked-ada"+kb.Enter)
	w.until("the filter in the URL", `location.search.includes("to=blocked-ada") && location.search.includes("status=failed")`)
	run(w.browser, chromedp.Reload())
	w.see(".list footer", "1 shown")
	w.click(".list tbody input")
	w.click(".selection button", "Replay")
	w.see(".dialog .groups", "replay", "it is sent again")
	w.wantPosts("blocked-ada")

	w.confirm("Replay 1 delivery")
	w.see(".jobs", "done", "1 of 1 sent")
	w.click(".tabs a", "Sent")
	w.click(".list tbody tr", "sent", "re:hello")
	w.see(".drawer .timeline", "attempt 1", "rejected", "attempt 2", "The platform took it as p1")
	w.wantPosts("blocked-ada", "re:hello")
	w.wantPosts("blocked-bob")

	w.click(".drawer .facts a", "m1")
	w.see(".drawer .timeline", "ingest", "authorize", "finalize", "outbox", "receipt")
	w.open("actions")
	w.see("tr", "outbox.replay", "console:operator")
}

func TestReplayAllMatchesAndCancel(t *testing.T) {
	w := newWorld(t, "")
	var events []schemas.Event
	for i := range 620 { // more than one page of an op
		events = append(events, rig.DM(fmt.Sprint("m", i), fmt.Sprint("blocked-", i), "hello"))
	}
	w.node.Publish("telegram.support", events...)
	w.await(620, schemas.Failed)
	w.mended.Store(true)

	w.open("outbox?status=failed")
	w.click(".list footer button", "Next")
	w.see(".list footer", "Page 2 · 50 shown")
	w.click(".list thead input")
	w.click(".selection button", "Select all matches")
	w.click(".selection button", "Replay")
	w.see(".dialog .groups", "620")
	w.node.Publish("telegram.support", rig.DM("late", "lost-late", "not previewed"))
	w.write("input[name=rate]", "0.01")
	w.confirm("Replay 620 deliveries")
	w.see(".jobs", "running", "1 of 620 sent")
	w.click(".jobs button", "Cancel replay")
	w.confirm("Cancel 1 replay")
	w.see(".jobs", "1 of 620 sent", "619 cancelled")
	if n := len(w.platform.Posts()); n != 1 {
		t.Errorf("%d posts, want 1", n)
	}
}

func TestDecisions(t *testing.T) {
	w := newWorld(t, "")
	w.node.Publish("telegram.support", rig.DM("m1", "lost", "where"), schemas.Event{ID: "broken"})
	w.node.Publish("slack.sales", rig.DM("m2", "ada", "good"), rig.DM("m3", "bob", "bad"))
	w.node.Publish("telegram.private", rig.DM("m4", "stranger", "hi"))
	w.await(1, schemas.Unknown)
	w.await(2, schemas.Held)

	w.open("outbox?status=unknown&status=held")
	for text, steps := range map[string][3]string{
		"re:where": {"Resolve as sent", "Resolve 1 delivery", "sent"},
		"re:good":  {"Approve", "Approve 1 delivery", "sent"},
		"re:bad":   {"Cancel", "Cancel 1 delivery", "cancelled"},
	} {
		w.click(".list tr", text)
		w.click(".drawer button", steps[0])
		w.confirm(steps[1])
		w.see(".drawer .verdict .badge", steps[2])
		w.press(kb.Escape)
		w.seeNo(".list tr", text)
	}
	w.wantPosts("ada", "re:good")
	w.wantPosts("bob")

	w.click("button", "Pause sending")
	w.confirm("Pause")
	w.see(".notice", "Sending is paused")
	w.click(".notice button", "Resume")
	w.confirm("Resume")
	w.seeNo(".notice", "Sending is paused")

	w.click(".pages a", "Pairings")
	w.click("tr button", "Approve")
	w.confirm("Approve 1 sender")
	w.node.Publish("telegram.private", rig.DM("m5", "stranger", "again"))
	if outcome := w.node.Outcome("m5"); outcome.Admission != schemas.Dispatch {
		t.Errorf("an approved sender's message ended as %+v", outcome)
	}

	w.click(".pages a", "Sessions")
	w.click("tr", "stranger")
	w.see(".drawer .talk", "re:again")
	w.click(".drawer button", "Pause")
	w.confirm("Pause 1 session")
	w.node.Publish("telegram.private", rig.DM("m6", "stranger", "anyone?"))
	if outcome := w.node.Outcome("m6"); outcome.Reason != schemas.ReasonPaused {
		t.Errorf("a message to a paused session ended as %+v", outcome)
	}

	w.open("quarantine")
	w.click("tr", "invalid")
	w.click(".drawer button", "Discard")
	w.confirm("Discard 1 event")
	w.see(".empty", "Nothing is in quarantine")
}

func TestUsersTextStaysText(t *testing.T) {
	const script = `<script>window.ran=1</script><img src=x onerror=window.ran=1>`
	w := newWorld(t, "")
	named := rig.DM("m2", "stranger", "hi")
	named.Sender.Name = script
	w.node.Publish("telegram.support", rig.DM("m1", "blocked"+script, script))
	w.node.Publish("telegram.private", named)
	w.await(1, schemas.Failed)
	w.node.Outcome("m2")

	for _, place := range []struct{ page, click, selector, before string }{
		{"messages?message_id=m1", "", "td.wide", ""},
		{"messages?message_id=m1", ".list tbody tr", ".drawer blockquote", ""},
		{"outbox?status=failed", ".list tbody tr", ".drawer blockquote", "re:"},
		{"outbox?status=failed", ".list tbody tr", ".drawer .notice", "may not write to blocked"},
		{"pairings", "", "td.wide", ""},
		{"sessions", ".list tbody tr", ".drawer .bubble", ""},
	} {
		if w.open(place.page); place.click != "" {
			w.click(place.click)
		}
		w.see(place.selector, place.before+script)
		if run(w.browser, chromedp.Evaluate[bool](`"ran" in window || document.querySelector("body script, img[onerror]") !== null`)) {
			t.Errorf("%s made markup of a user's text", place.page)
		}
	}
}

func TestSignInReadOnlyAndKeyboard(t *testing.T) {
	const token = "read-only-0123456789"
	w := newWorld(t, "http: {listen: LISTEN, tokens: {operator: operator-0123456789, read_only: "+token+"}}")
	w.node.Publish("telegram.support", rig.DM("m1", "blocked", "hello"))
	w.await(1, schemas.Failed)

	w.open("")
	w.write("input[name=token]", "x"+kb.Enter)
	w.see(".notice", "not one of http.tokens")
	w.press(kb.Backspace + token + kb.Enter)
	w.see(".settings", "read-only")

	w.press("go")
	w.see(".list tr", "re:hello")
	w.press("jx")
	w.see(".selection", "1 selected")
	w.press(kb.Enter)
	w.click(".drawer button", "Replay")
	w.see(".dialog .groups", "replay")
	w.see(".dialog footer", "needs the operator token")
	w.see(".dialog button:disabled", "Replay 1 delivery")
	w.press(kb.Escape)
	w.seeNo(".dialog")
	w.press(kb.Escape)
	w.until("focus to be back on the row", `document.activeElement.closest(".list tr") && !location.search`)

	w.node.Kill()
	w.see(".notice", "chatweir does not answer", "keeps trying")
	w.node.Start()
	w.seeNo(".notice", "keeps trying")
	w.click("button", "Sign out")
	w.see("h1", "Sign in")
}

func TestTryAPolicy(t *testing.T) {
	w := newWorld(t, "")
	heard, err := w.node.Conn.SubscribeSync("chatweir.>")
	rig.Must(t, err)
	w.open("try")
	w.see("select[name=address]")
	run(w.browser, chromedp.Focus("select[name=address]"))
	w.press("telegram.p")
	w.see(".facts", "pairing")
	w.write(".composer input", "<b>hi</b>"+kb.Enter)
	w.see(".talk", "pairing required", "Your pairing code is")
	w.click("button", "Approve in this chat")
	w.see(".theirs .bubble", "<b>hi</b>")

	w.click("button", "Start over")
	w.see(".composer button:enabled")
	w.write(".composer input", "again"+kb.Enter)
	w.see(".talk", "pairing required")

	rig.Must(t, w.node.Conn.Flush())
	if message, err := heard.NextMsg(0); err == nil {
		t.Errorf("the real service's NATS carried %s", message.Subject)
	}
	w.open("pairings?status=approved")
	w.see(".empty", "Nobody has been approved")
}

func TestAnAbsentAgent(t *testing.T) {
	findChromium(t)
	node := rig.Start(t, accounts)
	b := newBrowser(t, node)
	node.Publish("telegram.support", rig.DM("m1", "ada", "anyone?"))
	b.open("")
	b.see(".concern", "1 agent is absent", "helper")
	b.click(".pages a", "Messages")
	b.click(".tabs a", "Under way")
	b.click(".list tr", "anyone?")
	b.see(".drawer .notice", "is away")

	node.Agent("helper")
	b.see(".drawer .verdict", "done", "reply queued")
	node.Platform()
	b.see(".drawer .verdict", "reply sent")
}
