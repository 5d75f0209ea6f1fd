package console_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestAChangeCoversExactlyWhatIsShown(t *testing.T) {
	w := newWorld(t)
	w.node.Publish("telegram.support", append(many(4, "blocked-"), many(2, "mute-")...)...)
	w.node.Publish("slack.team", rig.DM("m1", "lost", "where"))
	w.await(6, schemas.Failed)
	w.await(1, schemas.Unknown)
	w.acceptsAll.Store(true)

	// A cause that has no code doesn't stand for every code.
	w.visit("outbox?status=failed")
	w.Click(".card:not(.list) tr:not(:has(.id)) button", "Replay")
	w.confirm("Replay 2 deliveries")
	w.await(2, schemas.Sent)

	// A cause's row is narrowed by every filter of the page.
	w.visit("outbox?to=blocked-1")
	w.Click(".card:not(.list) tr button", "Replay")
	w.confirm("Replay 1 delivery")
	w.await(3, schemas.Sent)
	w.wantPosts("blocked-1", "re:hello")

	// Resolving leaves a failed row of the selection alone.
	w.visit("outbox?status=failed&status=unknown")
	w.Click(".list thead input")
	w.See(".selection", "4 selected")
	w.Click(".selection button", "Resolve as sent")
	w.See(".dialog .groups li", "3", "skip", "not unknown")
	w.confirm("Resolve 1 delivery")
	w.SeeCount(3, ".list tbody tr")
	w.visit("actions")
	w.Click("tr", "outbox.resolve", "as sent", "lost on slack.team")

	// A pause takes an account as tables show it, and refuses a typo.
	w.visit("outbox?account=telegram.helpdesk")
	w.Click("button", "Pause sending")
	w.See(".dialog .notice", "helpdesk")
	w.See(".dialog button:disabled", "Pause")
	w.Choose(".dialog select", "telegram.support")
	w.confirm("Pause")
	w.Open("outbox?account=Telegram.Support")
	w.See(".notice", "Sending is paused on telegram.support.")
	w.node.Publish("telegram.support", rig.DM("m2", "ada", "paused?"))
	w.node.Publish("slack.team", rig.DM("m3", "bob", "and here?"))
	w.visit("messages")
	w.See("tr", "paused?", "not seen yet", "sending is paused")
	w.See("tr:has(.good)", "and here?", "done")
	w.See("tr", "blocked-2", "nothing seen", "reply failed")
	w.wantPosts("ada")

	// The service makes the change, and its answer is lost.
	w.visit("outbox?to=blocked-2")
	w.Click(".card:not(.list) tr button", "Replay")
	w.Script(`const real = fetch;
		window.fetch = async (url, options) => {
			const answer = await real(url, options);
			if (url.endsWith("outbox.replay") && !options.body.includes("dry_run")) throw new TypeError("lost");
			return answer;
		}`)
	w.Click(".dialog footer button", "Replay 1 delivery")
	w.See(".dialog .notice", "may have been made")
	w.SeeNo(".dialog", "nothing has changed yet")

	w.Script("history.back()")
	w.SeeNo(".dialog")
}

func TestPairings(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"Ada", "Bob", "Cy", "Dee"} {
		w.node.Publish("telegram.private", named("m-"+name, "id-"+name, name, "hi"))
		w.node.Outcome("m-" + name)
	}
	w.visit("pairings")
	w.SeeCount(4, ".list tbody tr")

	// A colleague approves Ada while the dialog that refuses her is open.
	w.Write("input[name=search]", "ada"+kb.Enter)
	w.SeeCount(1, ".list tbody tr")
	w.Click("tr button", "Refuse")
	w.See(".dialog button:enabled", "Refuse 1 sender")
	pending := rig.Rows[schemas.Pairing](w.node, "pairing", "list", "--sender", "id-Ada")
	rig.Rows[schemas.Change](w.node, "pairing", "approve", pending[0].Code)
	w.Click(".dialog footer button", "Refuse 1 sender")
	w.See(".dialog .outcome", "Nothing was changed", "approved")

	w.visit("pairings?sender=id-Dee")
	w.Click("tr button", "Approve")
	w.confirm("Approve 1 sender")
	w.visit("pairings?status=approved")
	w.See("tr", "Ada")
	w.See("tr", "Dee")
}
