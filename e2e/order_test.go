package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestTwoNodesRunANewSendersBurstOneAtATime(t *testing.T) {
	if t.Parallel(); testing.Short() {
		t.Skip("it waits for leases")
	}
	url := rig.StartServers(t, 1).URL()
	config := fmt.Sprintf("partitions: 2\nnats: {url: %q, sync: assumed}\nagents: {helper: {}}\nchannels: {demo: {main: {dm: {policy: open}}}}", url)
	node := rig.Start(t, config, url)
	rig.Start(t, config, url)
	chat := node.Platform()

	var running atomic.Int32
	var sessions sync.Map
	_, err := node.Conn.QueueSubscribe("chatweir.agent.helper", "chatweir", func(request *nats.Msg) {
		var run schemas.Context
		if err := json.Unmarshal(request.Data, &run); err != nil || running.Add(1) > 1 {
			t.Errorf("%s runs beside another: %v", run.MessageID, err)
		}
		sessions.Store(run.SessionID, true)
		go func() {
			_ = node.Conn.Flush() // a round trip, in which a second run could arrive
			running.Add(-1)
			_ = request.Respond(fmt.Appendf(nil, `{"text":%q}`, run.BodyForAgent)) // a lost answer shows as a missing reply
		}()
	})
	rig.Must(t, err)

	var want []string
	for i := range 20 {
		want = append(want, fmt.Sprint(i))
		node.Publish("demo.main", rig.DM(want[i], "new", want[i]))
	}
	wait.Until(t, "20 replies", func() bool { return len(chat.Posts()) >= len(want) })
	count := 0
	for range sessions.Range {
		count++
	}
	if got := chat.Texts("new"); !slices.Equal(got, want) || count != 1 {
		t.Errorf("replies = %q in %d sessions, want %q in one", got, count, want)
	}
}

// The wait and the drain's limit are far beyond the rig's patience, so a stop that sat either out would fail.
func TestStopDoesNotSitOutARateLimit(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, "drain_timeout: 1h\nagents: {echo: {type: echo}}\nchannels: {demo: {main: {dm: {policy: open}}}}")
	chat := node.Platform()
	chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		if part.To == "limited" {
			return &schemas.ConnectorAnswer{Status: schemas.AttemptNotDispatched, RetryAfterMS: 3_600_000}
		}
		return chat.Post(part)
	})
	node.Publish("demo.main", rig.DM("m1", "limited", "a"), rig.DM("m2", "free", "b"))
	wait.Until(t, "the other chat's reply, and the wait", func() bool {
		return len(chat.Texts("free")) == 1 && len(rig.Rows[schemas.Delivery](node, "outbox", "list", "--status", "retrying")) == 1
	})
	node.Stop()
}
