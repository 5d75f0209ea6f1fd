package console_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestReplayAFailedDelivery(t *testing.T) {
	w := newWorld(t)
	w.node.Publish("telegram.support", rig.DM("m1", "blocked-ada", "hello"), rig.DM("m2", "blocked-bob", "other"), rig.DM("m3", "cy", "fine"))
	w.await(2, schemas.Failed)
	w.acceptsAll.Store(true)

	w.visit("")
	w.See(".flow [data-stage=outbox]", "2 rejected")
	w.Click(".concern", "2 failed deliveries")
	w.See(".card tr", "rejected", "forbidden", "telegram.support", "2")
	w.Write("input[name=to]", "blocked-ada"+kb.Enter)
	w.Until("the filter in the URL", `location.search.includes("to=blocked-ada") && location.search.includes("status=failed")`)
	w.Reload()
	w.See(".list footer", "1 shown")
	w.Click(".list tbody input")
	w.Click(".selection button", "Replay")
	w.See(".dialog .groups", "replay", "it is sent again")
	w.wantPosts("blocked-ada")

	w.confirm("Replay 1 delivery")
	w.See(".jobs", "done", "1 of 1 sent")
	w.Click(".tabs a", "Sent")
	w.Click(".list tbody tr", "sent", "re:hello")
	w.See(".drawer .timeline", "attempt 1", "rejected", "attempt 2", "The platform took it as p1")
	w.wantPosts("blocked-ada", "re:hello")
	w.wantPosts("blocked-bob")

	w.Click(".drawer .facts a", "m1")
	w.See(".drawer .timeline", "ingest", "authorize", "finalize", "outbox", "receipt")
	w.visit("actions")
	w.See("tr", "outbox.replay", "console:operator")
}

func TestReplayAllMatchesAndCancel(t *testing.T) {
	w := newWorld(t)
	for i := range 520 { // more than one page of an op
		rig.Must(t, w.node.Conn.Publish("chatweir.send.telegram.support", fmt.Appendf(nil, `{"to":"blocked-%d","text":"hello"}`, i)))
	}
	w.await(520, schemas.Failed)
	w.acceptsAll.Store(true)

	w.visit("outbox?status=failed")
	w.Click(".list footer button", "Next")
	w.See(".list footer", "Page 2 · 50 shown")
	w.Click(".list thead input")
	w.Click(".selection button", "Select all matches")
	w.Click(".selection button", "Replay")
	w.See(".dialog .groups", "520")
	w.node.Publish("telegram.support", rig.DM("late", "lost-late", "not previewed"))
	w.Write("input[name=rate]", "0.01")
	w.confirm("Replay 520 deliveries")
	w.See(".jobs", "running", "1 of 520 sent")
	w.Click(".jobs button", "Cancel replay")
	w.confirm("Cancel 1 replay")
	w.See(".jobs", "1 of 520 sent", "519 not replayed")
	w.visit("actions")
	w.See("tr", "outbox.replay", "0.01 a second", "and 518 more", "520")
	w.SeeCount(2, ".list tbody tr") // the replay and its cancel
	w.Click("tr a", "blocked-")
	w.See(".drawer blockquote", "hello")
	if n := len(w.platform.Posts()); n != 1 {
		t.Errorf("%d posts, want 1", n)
	}
}

func TestDecisions(t *testing.T) {
	w := newWorld(t)
	w.node.Publish("telegram.support", rig.DM("m1", "lost", "where"), schemas.Event{ID: "broken"})
	w.node.Publish("slack.sales", rig.DM("m2", "ada", "good"), rig.DM("m3", "bob", "bad"))
	w.node.Publish("telegram.private", rig.DM("m4", "stranger", "hi"))
	w.await(1, schemas.Unknown)
	w.await(2, schemas.Held)

	w.visit("outbox?status=unknown&status=held")
	for text, steps := range map[string][3]string{
		"re:where": {"Resolve as sent", "Resolve 1 delivery", "sent"},
		"re:good":  {"Approve", "Approve 1 delivery", "sent"},
		"re:bad":   {"Cancel", "Cancel 1 delivery", "cancelled"},
	} {
		w.Click(".list tr", text)
		w.Click(".drawer button", steps[0])
		w.See(".dialog .preview", text)
		w.confirm(steps[1])
		w.See(".drawer .verdict .badge", steps[2])
		w.Press(kb.Escape)
		w.SeeNo(".list tr", text)
	}
	w.wantPosts("ada", "re:good")
	w.wantPosts("bob")

	w.Click("button", "Pause sending")
	w.confirm("Pause")
	w.See(".notice", "Sending is paused")
	w.Click(".notice button", "Resume")
	w.confirm("Resume")
	w.SeeNo(".notice", "Sending is paused")

	w.Click(".pages a", "Pairings")
	w.Click("tr button", "Approve")
	w.confirm("Approve 1 sender")
	w.node.Publish("telegram.private", rig.DM("m5", "stranger", "again"))
	if outcome := w.node.Outcome("m5"); outcome.Admission != schemas.Dispatch {
		t.Errorf("an approved sender's message ended as %+v", outcome)
	}

	w.Click(".pages a", "Sessions")
	w.Click("tr", "stranger")
	w.Click(".drawer button", "Pause")
	w.confirm("Pause 1 session")
	w.node.Publish("telegram.private", rig.DM("m6", "stranger", "anyone?"))
	if outcome := w.node.Outcome("m6"); outcome.Reason != schemas.ReasonPaused {
		t.Errorf("a message to a paused session ended as %+v", outcome)
	}

	w.visit("quarantine")
	w.Click("tr", "invalid")
	w.See(".drawer blockquote", `"broken"`)
	w.Click(".drawer button", "Discard")
	w.confirm("Discard 1 event")
	w.See(".empty", "Nothing is in quarantine")
	w.visit("messages?status=error&status=drop&reason=invalid")
	w.Click(".list tbody tr")
	w.See(".drawer .timeline")
	w.SeeNo(".drawer a", "Retry")
}

func TestUsersTextStaysText(t *testing.T) {
	const script = `<script>window.ran=1</script><img src=x onerror=window.ran=1>`
	w := newWorld(t)
	w.node.Publish("telegram.support", rig.DM("m1", "blocked"+script, script))
	w.node.Publish("telegram.private", named("m2", "stranger", script, "hi"))
	w.await(1, schemas.Failed)
	w.node.Outcome("m2")

	for _, place := range []struct{ page, click, selector, before string }{
		{"messages?message_id=m1", "", "td.wide", ""},
		{"messages?message_id=m1", ".list tbody tr", ".drawer blockquote", ""},
		{"outbox?status=failed", ".list tbody tr", ".drawer blockquote", "re:"},
		{"outbox?status=failed", ".list tbody tr", ".drawer .notice", "may not write to blocked"},
		{"pairings", "", "td.wide", ""},
		{"inbox", ".conversations a", ".bubble", ""},
	} {
		if w.visit(place.page); place.click != "" {
			w.Click(place.click)
		}
		w.See(place.selector, place.before+script)
		if browsertest.Run(w.Browser, chromedp.Evaluate[bool](`"ran" in window || document.querySelector("body script, img[onerror]") !== null`)) {
			t.Errorf("%s made markup of a user's text", place.page)
		}
	}
}

func TestSignInReadOnlyAndKeyboard(t *testing.T) {
	const token = "read-only-0123456789"
	w := newWorld(t)
	b, node := w.browser, w.node
	b.Until("an address bar with no ticket", `location.href === "`+b.Base+`"`)
	node.Publish("telegram.support", rig.DM("m1", "blocked", "hello"))
	w.await(1, schemas.Failed)

	node.Configure(accounts + fmt.Sprintf("http: {listen: %s, tokens: {operator: operator-0123456789, read_only: %s}}", node.HTTP, token))
	rig.Rows[schemas.Change](node, "reload")
	b.See(".gate .notice", "signed out", "was changed")
	b.Open("sign-in?ticket=old")
	b.See(".gate .notice", "That link has been used")
	b.Write("input[name=token]", "x"+kb.Enter)
	b.See(".notice", "not one of this service's tokens")
	b.Press(kb.Backspace + token + kb.Enter)
	b.See(".settings", "read-only")

	b.Press("go")
	b.See(".list tr", "re:hello")
	b.Press("jx")
	b.See(".selection", "1 selected")
	b.Press(kb.Enter)
	b.Click(".drawer button", "Replay")
	b.See(".dialog .groups", "replay")
	b.See(".dialog footer", "needs the operator token")
	b.See(".dialog button:disabled", "Replay 1 delivery")
	b.Press(kb.Escape)
	b.SeeNo(".dialog")
	b.Press(kb.Escape)
	b.Until("focus to be back on the row", `document.activeElement.closest(".list tr") && !location.search`)

	node.Kill()
	b.See(".notice", "chatweir does not answer", "keeps trying")
	node.Start()
	b.SeeNo(".notice", "keeps trying")
	b.Click("button", "Sign out")
	b.See("h1", "Sign in")
}

func TestTryAPolicy(t *testing.T) {
	w := newWorld(t)
	heard, err := w.node.Conn.SubscribeSync("chatweir.>")
	rig.Must(t, err)
	w.visit("try")
	w.See("select[name=address]")
	browsertest.Run(w.Browser, chromedp.Focus("select[name=address]"))
	w.Press("telegram.p")
	w.See(".facts", "pairing")
	w.Write(".composer input", "<b>hi</b>"+kb.Enter)
	w.See(".talk", "pairing required", "Your pairing code is")
	w.Click("button", "Approve in this chat")
	w.See(".theirs .bubble", "<b>hi</b>")

	w.Click("button", "Start over")
	w.See(".composer button:enabled")
	w.Write(".composer input", "again"+kb.Enter)
	w.See(".talk", "pairing required")

	rig.Must(t, w.node.Conn.Flush())
	if message, err := heard.NextMsg(0); err == nil {
		t.Errorf("the real service's NATS carried %s", message.Subject)
	}
	w.visit("pairings?status=approved")
	w.See(".empty", "Nobody has been approved")
}

func TestAnAgentThatIsAway(t *testing.T) {
	browsertest.Need(t)
	t.Parallel()
	node := rig.Start(t, accounts)
	b := asOperator(t, node)
	node.Publish("telegram.support", rig.DM("m1", "ada", "anyone?"))
	b.visit("")
	b.Click("a.concern", "1 agent is away", "helper", "runs wait since")
	b.Click(".list tr", "anyone?")
	b.See(".drawer .notice", "has been away")

	node.Agent("helper")
	b.See(".drawer .verdict", "not seen yet", "the account is away")
	node.Platform()
	b.See(".drawer .verdict", "reply sent")
}
