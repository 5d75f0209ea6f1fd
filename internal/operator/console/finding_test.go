package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestFindingWhatHappened(t *testing.T) {
	w := newWorld(t)
	ignored := named("m1", "u1", "Ada Lovelace", "is the build green?")
	ignored.Conversation = schemas.Conversation{Kind: schemas.Group, ID: "general"}
	arabic := "أول" + strings.Repeat(" كلمة طويلة", 30)
	w.node.Publish("slack.team", ignored)
	w.node.Publish("telegram.support", append(many(3, "blocked-"), rig.DM("m2", "omar", arabic))...)
	w.await(3, schemas.Failed)
	w.await(1, schemas.Sent)

	// Each count on the overview leads to its rows, also once one of them has been replayed.
	w.acceptsAll.Store(true)
	rig.Rows[schemas.Change](w.node, "outbox", "replay", "--to", "blocked-0", "--yes")
	w.await(2, schemas.Sent)
	for _, count := range []struct {
		selector, text string
		rows           int
	}{
		{".flow a", "1 missing mention", 1}, {".flow a", "2 rejected", 2}, {".legend a", "done4", 4}, {".legend a", "received5", 5}, {".legend a", "sent2", 2},
	} {
		w.Click(".pages a", "Overview")
		w.Click(count.selector, count.text)
		w.See(".list footer", fmt.Sprintf("· %d shown", count.rows))
	}

	// Filters take what the screen shows: a name, a reason with its spaces, an account and a clock time.
	w.visit("messages")
	w.See("tr", "Ada Lovelace")
	w.Until("the offered values", `["missing mention", "slack.team"].every((value) => document.querySelector("option[value='" + value + "']"))`)
	minute := browsertest.Run(w.Browser, chromedp.Evaluate[string](w.Element("tr", "Ada Lovelace")+`.querySelector("time").textContent.slice(0, 5)`))
	for name, value := range map[string]string{"search": "ada", "reason": "missing mention", "account": "slack.team", "since": minute, "until": minute} {
		w.Write("input[name="+name+"]", value)
	}
	w.Press(kb.Enter)
	w.See(".list footer", "· 1 shown")
	w.See("tr", "is the build green?")
	w.Open("messages?since=yesterday")
	w.See(".notice", "“yesterday” is not a time")

	w.visit("messages?sender=omar")
	w.Until("the first word of a long Arabic text to be in view", `((text) => {
		const range = new Range();
		range.setStart(text.firstChild, 0);
		range.setEnd(text.firstChild, 3);
		const [word, cell] = [range.getBoundingClientRect(), text.closest("td").getBoundingClientRect()];
		return text.scrollWidth > text.clientWidth && word.left >= cell.left && word.right <= cell.right;
	})(`+w.Element(".line-of-text", "أول")+")")

	// New rows arrive by themselves, and push out neither the selection nor the place.
	w.acceptsAll.Store(false)
	w.node.Publish("telegram.support", many(50, "mute-")...)
	w.await(53, schemas.Failed)
	w.visit("outbox?status=failed")
	w.Click(".list tbody tr:last-child input")
	w.Script(`window.chosen = document.activeElement; window.placed = chosen.getBoundingClientRect().top`)
	w.node.Publish("telegram.support", many(5, "blocked-late-")...)
	w.See(".list footer", "55 shown")
	w.See(".selection", "1 selected")
	w.Until("the chosen row to be where it was", `chosen.checked && chosen === document.activeElement && Math.abs(chosen.getBoundingClientRect().top - placed) < 3`)
}
