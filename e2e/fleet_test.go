package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// fleet is nodes that share an outside NATS, with an agent and a platform. Event
// n has the id and text n, and goes to account n mod 8, which covers four partitions.
type fleet struct {
	// Node is the first. Its connection goes straight to the servers, and outlives it.
	*rig.Node
	t         *testing.T
	servers   *rig.Servers
	chat      *rig.Platform
	config    string
	published int
}

const fleetAccounts = 8

// newFleet starts servers. A test on one server takes the same paths through chatweir as one on three, and costs less.
func newFleet(t *testing.T, servers, partitions int, capabilities string) *fleet {
	if t.Parallel(); testing.Short() {
		t.Skip("it waits for leases")
	}
	return &fleet{t: t, servers: rig.StartServers(t, servers), config: fmt.Sprintf(`
partitions: %d
agents: {helper: {timeout: 3s, attempts: 100}}
channels:
  demo:
    "*":
      dm: {policy: open}
      delivery: {timeout: 3s, backoff: [%s], capabilities: [%s]}
`, partitions, strings.Repeat("100ms,", 50), capabilities)}
}

func (f *fleet) configFor(url string) string {
	return fmt.Sprintf("%snats: {url: %q, replicas: %d, sync: assumed}", f.config, url, len(f.servers.Addrs))
}

// add starts a node that reaches the servers directly.
func (f *fleet) add() *rig.Node { return f.addVia(f.servers.URL()) }

func (f *fleet) addVia(url string) *rig.Node {
	f.t.Helper()
	node := rig.Start(f.t, f.configFor(url), f.servers.URL())
	if f.Node == nil {
		f.Node, f.chat = node, node.Platform()
		node.Agent("helper")
		f.chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer { // so that a fault finds sends under way
			defer time.Sleep(rand.N(20 * time.Millisecond))
			return f.chat.Post(part)
		})
	}
	return node
}

// nodeName returns the name that a node logged at its latest start.
func nodeName(node *rig.Node) (name string) {
	wait.Until(node.T, "the node's name", func() bool {
		for line := range strings.Lines(node.Log()) {
			var entry struct{ Msg, Node string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Msg == "ready" {
				name = entry.Node
			}
		}
		return name != ""
	})
	return name
}

func (f *fleet) api() admin.Client { return admin.Client{Conn: f.Conn, Space: "chatweir"} }

// spread waits until every partition runs on one of the nodes, and they have such shares, in any order.
func (f *fleet) spread(nodes []*rig.Node, shares ...int) (partitions []schemas.Status) {
	f.t.Helper()
	var names []string
	for _, node := range nodes {
		names = append(names, nodeName(node))
	}
	wait.Until(f.t, fmt.Sprint("the shares ", shares), func() bool {
		var err error
		partitions, err = admin.All[schemas.Status](f.t.Context(), f.api(), ops.Status, schemas.OpRequest{})
		counts := map[string]int{}
		for _, partition := range partitions {
			if counts[partition.Owner]++; !slices.Contains(names, partition.Owner) {
				return false
			}
		}
		return err == nil && slices.Equal(slices.Sorted(maps.Values(counts)), shares)
	})
	return partitions
}

// wave publishes one event to each account.
func (f *fleet) wave() {
	for account := range fleetAccounts {
		id := strconv.Itoa(f.published)
		f.Publish(fmt.Sprint("demo.a", account), rig.DM(id, fmt.Sprint("c", account), id))
		f.published++
	}
}

// repeat calls fn again and again, until the returned function is called or the test ends.
func (f *fleet) repeat(pause time.Duration, fn func()) (stop func()) {
	done := make(chan struct{})
	var worker sync.WaitGroup
	worker.Go(func() {
		for {
			fn()
			select {
			case <-done:
				return
			case <-time.After(pause):
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); worker.Wait() })
	f.t.Cleanup(stop)
	return stop
}

// load keeps publishing, and returns once replies flow.
func (f *fleet) load() (stop func()) {
	posts := len(f.chat.Posts())
	stop = f.repeat(time.Second/time.Duration(rig.Volume(10, 3)), func() {
		// The backlog is bounded, so that a slow machine gets less load and not a longer test.
		if len(f.chat.Texts("c0"))+len(f.chat.Texts("c1"))+20 > 2*f.published/fleetAccounts {
			f.wave()
		}
	})
	wait.Until(f.t, "replies", func() bool { return len(f.chat.Posts()) > posts })
	return stop
}

// audit requires that every delivery ends as sent, and that each conversation shows each reply once and in order.
func (f *fleet) audit() {
	f.t.Helper()
	wait.Until(f.t, "every delivery to end", func() bool {
		rows, err := admin.All[schemas.Delivery](f.t.Context(), f.api(), ops.OutboxList, schemas.OpRequest{})
		replies, sent := 0, 0
		for _, row := range rows {
			if row.MessageID != "" {
				replies++
			}
			switch row.Status {
			case schemas.Sent:
				sent++
			case schemas.Unknown, schemas.Failed:
				f.t.Fatalf("a delivery ended as %+v", row)
			default:
			}
		}
		return err == nil && replies >= f.published && sent == len(rows)
	})
	for account := range fleetAccounts {
		var want []string
		for n := account; n < f.published; n += fleetAccounts {
			want = append(want, fmt.Sprint("re:", n))
		}
		if got := f.chat.Texts(fmt.Sprint("c", account)); !slices.Equal(got, want) {
			f.t.Errorf("account %d shows\n%v, want\n%v", account, got, want)
		}
	}
}

// send makes a send request. Any goroutine may call it.
func (f *fleet) send(account int, request schemas.SendRequest) (answer schemas.SendAnswer) {
	body, _ := json.Marshal(request)
	message, err := f.Conn.Request(fmt.Sprint("chatweir.send.demo.a", account), body, rig.Patience)
	if err == nil {
		err = json.Unmarshal(message.Data, &answer)
	}
	if err != nil {
		f.t.Errorf("send request: %v", err)
	}
	return answer
}
