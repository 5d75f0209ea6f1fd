package e2e_test

import (
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// A run that never ends holds the stop up to its limit, while one slow send follows another.
func TestACleanStopLeavesNoSendInDoubt(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, `
drain_timeout: 7s
default_agent: echo
agents: {echo: {type: echo}, stuck: {type: nats}}
bindings: [{agent: stuck, match: {channel: demo, account: main, peer: {kind: direct, id: bob}}}]
channels: {demo: {main: {connector: nats, dm: {policy: open}, delivery: {timeout: 6s}}}}`)
	running := make(chan struct{}, 2)
	n.AgentFunc("stuck", func(schemas.Context) string {
		running <- struct{}{}
		<-t.Context().Done()
		return ""
	})
	var sends atomic.Int64
	chat := n.Platform()
	chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		if sends.Add(1) <= 3 {
			time.Sleep(3 * time.Second) // the platform is slow: three in a row outlast drain_timeout
		}
		return chat.Post(part)
	})
	n.Publish("demo.main", rig.DM("b", "bob", "hang"), rig.DM("1", "ada", "1"), rig.DM("2", "ada", "2"), rig.DM("3", "ada", "3"), rig.DM("4", "ada", "4"))
	<-running
	wait.Until(t, "the first send", func() bool { return sends.Load() > 0 })
	n.Signal(syscall.SIGTERM)
	if code := n.Wait(); code != 0 {
		t.Fatalf("exit code %d", code)
	}

	sends.Add(3)
	n.Start()
	wait.Until(t, "every reply", func() bool { return len(chat.Texts("ada")) == 4 })
	if doubts := rig.Rows[schemas.Delivery](n, "outbox", "list", "--status", "unknown"); len(doubts) > 0 {
		t.Errorf("%d sends are in doubt", len(doubts))
	}
}
