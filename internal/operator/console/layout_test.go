package console_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

var traffic = flag.Bool("traffic", false, "make up a minute of traffic first, for the picture of the overview")

// chatter publishes made-up traffic until ctx ends.
func (w *world) chatter(ctx context.Context) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"Where is my order?", "Can I change the delivery address?", "Thanks, that worked", "What are your opening hours on Sunday?"}
	for n, began := 0, time.Now(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		batches := map[string][]schemas.Event{}
		for range int(22+9*math.Sin(time.Since(began).Seconds()/7)) + random.IntN(9) {
			n++
			event, address := rig.DM(fmt.Sprint(48000+n), fmt.Sprint("user-", random.IntN(900)), texts[random.IntN(len(texts))]), "telegram.support"
			switch dice := random.IntN(100); {
			case dice < 14:
				event.Conversation, address = schemas.Conversation{Kind: schemas.Group, ID: "general"}, "slack.team"
			case dice < 20:
				event.Kind = schemas.KindReaction
			case dice < 23:
				batches[address] = append(batches[address], event)
			}
			batches[address] = append(batches[address], event)
		}
		for address, events := range batches {
			w.node.Publish(address, events...)
		}
	}
}

// TestEveryPageFits also shows that no page has a script error, empty or full.
func TestEveryPageFits(t *testing.T) {
	w := newWorld(t)
	check := func(name string) {
		t.Helper()
		w.SeeNo(".loading")
		w.CheckLooks(name)
	}
	for _, page := range []string{"", "inbox", "messages", "outbox", "pairings", "sessions", "quarantine", "actions", "try"} {
		w.Script(w.Element(".pages a[href='./"+page+"']") + ".click()")
		w.See(".pages a[aria-current][href='./" + page + "']")
		w.See(".empty, .calm")
		check("empty-" + page)
	}

	stranger := rig.DM("7001", "5512094", "Hello?")
	stranger.Sender.Name = "Robin"
	w.node.Publish("telegram.private", stranger)
	w.node.Publish("slack.sales", rig.DM("7002", "U04ADA", "Can you do 40% off for 500 seats?"))
	w.node.Publish("telegram.support", rig.DM("7003", "blocked-1", "My parcel has not arrived, and the tracking page has shown the same depot for nine days now"),
		rig.DM("7004", "blocked-2", "Please cancel my subscription"), rig.DM("7005", "blocked-3", "Is anyone there?"),
		rig.DM("7006", "lost-1", "Which size should I take?"), schemas.Event{ID: "7007"})
	w.await(3, schemas.Failed)
	w.await(1, schemas.Unknown)
	if *traffic {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go w.chatter(ctx)
		w.Open("?window=60")
		time.Sleep(63 * time.Second)
	}

	w.Open("?window=60")
	w.See(".concern", "failed")
	check("overview")
	for _, view := range []struct{ name, page, click, then string }{
		{"messages", "messages", "", ".list tbody"},
		{"message", "messages?message_id=7003", ".list tbody tr", ".drawer .timeline"},
		{"message-dropped", "messages?message_id=7001", ".list tbody tr", ".drawer .notice"},
		{"selection", "outbox?status=failed&status=partial_failed&status=unknown&status=held", ".list thead input", ".selection"},
		{"delivery", "outbox?status=unknown", ".list tbody tr", ".drawer .timeline"},
		{"pairings", "pairings", "", ".list tbody"},
		{"sessions", "sessions", "", ".list tbody"},
		{"session", "sessions?sender=blocked-1", ".list tbody tr", ".drawer .facts"},
		{"quarantine", "quarantine", "", ".list tbody"},
		{"quarantined", "quarantine", ".list tbody tr", ".drawer .facts"},
		{"replay", "outbox?status=failed", ".do button", ".dialog .groups"},
	} {
		if w.Open(view.page); view.click != "" {
			w.Click(view.click)
		}
		w.See(view.then)
		check(view.name)
	}
	w.acceptsAll.Store(true)
	w.Write("input[name=rate]", "0.01")
	w.confirm("Replay")
	w.Open("outbox")
	w.See(".jobs", "1 of 3")
	check("outbox")
	w.Open("actions")
	w.See(".list tbody")
	check("actions")
	w.Click(".list .open a")
	w.See(".drawer .rows")
	check("action")
	w.Open("try")
	w.Write(".composer input", "Hello there"+kb.Enter)
	w.See(".theirs .bubble", "Hello there")
	check("try")
	w.Click("button", "Keyboard")
	w.See(".keys")
	check("keys")
}
