package console_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestTryAQuestionAndRecordedTraffic(t *testing.T) {
	browsertest.Need(t)
	t.Parallel()
	node := rig.Start(t, `
retention: {raw: 1h}
agents: {helper: {type: echo}}
channels:
  shop:
    buttons: {dm: {policy: open}, delivery: {capabilities: [buttons, edit]}}
    plain: {dm: {policy: open}}`)
	node.Publish("shop.plain", named("m1", "u1", "Ada", "Where is my order?"), named("m2", "u2", "Bob", "Hello"))
	node.Outcome("m1")
	node.Outcome("m2")
	b := asOperator(t, node)

	b.visit("try")
	for account, choice := range map[string]string{"shop.buttons": "Tea", "shop.plain": "Coffee"} {
		b.Choose("select[name=address]", account)
		b.See(".composer button:enabled")
		b.Write(".composer input", "Which? [Tea] [Coffee]"+kb.Enter)
		b.Click(".choices button", choice)
		b.See(".theirs .bubble", "You chose "+choice)
		b.See(".choice.chosen", choice)
	}

	b.Click(".tabs a", "Recorded traffic")
	b.Click("button", "Compare")
	b.See("h2", "No difference in 2 events")
	b.Script(`if (document.body.textContent.includes("is not played")) throw new Error("the policy as it is has a caveat")`)
	b.Script(`const editor = document.querySelector("textarea");
		editor.value = "agents: {helper: {type: echo}}\nchannels: {shop: {plain: {delivery: {rate: 1}, dm: {policy: allowlist, allow_from: [u2, '${file:/nowhere}']}}}}";
		editor.dispatchEvent(new Event("input"))`)
	b.Click("button", "Compare")
	b.See("tr", "loses an answer", "shop.plain", "answered by helper", "dm denied")
	b.See(".whatif .notice", "The change to channels.shop.plain.delivery.rate is not played")
	b.CheckLooks("whatif")
	b.Click("tr a", "Where is my order?")
	b.See(".drawer .timeline", "authorize")
}
