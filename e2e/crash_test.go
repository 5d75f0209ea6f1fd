package e2e_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

var kills = flag.Int("kills", 10, "how often TestKillsUnderLoad kills the service")

func TestKillsUnderLoad(t *testing.T) {
	slowStoreTest(t)
	// The budget is small enough for kills to land in snapshots and trims too.
	n := rig.Start(t, storeConfig+"limits: {disk: 64MiB}")
	chat := n.Platform()
	load := startWriters(n, chat)
	for kill := range *kills {
		awaitPosts(t, chat, 1+rand.N(30))
		if n.Kill(); kill%4 == 3 { // and once more, somewhere in the start
			n.Launch()
			time.Sleep(rand.N(200 * time.Millisecond))
			n.Kill()
		}
		n.Start()
	}
	load.finish(t, chat)

	ids := slices.Concat(load.written()...)
	wait.Until(t, "a stage event of every outcome", func() bool {
		runs := 0
		for _, event := range n.Events("finalize") {
			if event.Event == schemas.EventDone {
				runs++
			}
		}
		if runs > len(ids) {
			t.Fatalf("%d stage events tell the outcomes of %d runs", runs, len(ids))
		}
		return runs == len(ids)
	})
	t.Logf("%d events, %d kills under load, %d during a start", len(ids), *kills, *kills/4)
}

func TestStopUnderLoadLeavesNoUnknown(t *testing.T) {
	slowStoreTest(t)
	// Without reconcile, a send that a stop cut would stay unknown.
	n := rig.Start(t, `
agents: {bot: {type: echo}}
channels: {demo: {"*": {connector: nats, dm: {policy: open}}}}`)
	chat := n.Platform()
	chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		time.Sleep(10 * time.Millisecond) // so that a stop finds sends under way
		return chat.Post(part)
	})
	load := startWriters(n, chat)
	for range 4 {
		awaitPosts(t, chat, 30)
		n.Stop()
		n.Start()
	}
	load.finish(t, chat)
	if unknown := rig.Rows[schemas.Delivery](n, "outbox", "list", "--status", "unknown"); len(unknown) > 0 {
		t.Errorf("%d deliveries are unknown", len(unknown))
	}
}

func TestSecondProcessOnTheDataFolderIsRefused(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, storeConfig)
	wantRefusal(n, "another chatweir is using", "serve")
	n.Publish("demo.main", rig.DM("m1", "ada", "still there?"))
	if outcome := n.Outcome("m1"); outcome.Event != schemas.EventDone {
		t.Errorf("the first process gave the outcome %+v", outcome)
	}
}
