package e2e_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

var outage = flag.Duration("outage", 9*time.Second, "how long the cluster tests keep NATS out of reach")

// leaseKey returns the key of a partition's lease.
func (f *fleet) leaseKey(partition int) string {
	raw, err := f.JS.Stream(f.t.Context(), "CHATWEIR_RAW")
	rig.Must(f.t, err)
	return fmt.Sprint(raw.CachedInfo().Config.Metadata[names.MetaStoreID], ".partition.", partition)
}

func TestClusterSpreadsAndMovesPartitions(t *testing.T) {
	f := newFleet(t, 1, 4, "reconcile")
	a := f.add()
	f.spread([]*rig.Node{a}, 4)
	stop := f.load()
	b := f.add()
	f.spread([]*rig.Node{a, b}, 2, 2)
	c := f.add()
	f.spread([]*rig.Node{a, b, c}, 1, 1, 2)

	// A clean stop frees its leases, and leaves none to expire.
	a.Stop()
	leases, err := f.JS.KeyValue(t.Context(), "CHATWEIR_LEASES")
	rig.Must(t, err)
	for partition := range 4 {
		if entry, err := leases.Get(t.Context(), f.leaseKey(partition)); err == nil && string(entry.Value()) == nodeName(a) {
			t.Errorf("the stopped node still holds partition %d", partition)
		}
	}
	f.spread([]*rig.Node{b, c}, 2, 2)

	b.Kill()
	f.spread([]*rig.Node{c}, 4)
	stop()
	f.audit()
}

func TestClusterFrozenNodeDoesNothingOnWaking(t *testing.T) {
	f := newFleet(t, 1, 1, "reconcile")
	a, b := f.add(), f.add()
	f.spread([]*rig.Node{a}, 1)

	// It freezes with a send under way, whose answer it will want to commit, and with another behind that.
	var calls atomic.Int32
	frozen := make(chan struct{})
	f.chat.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		if calls.Add(1) == 1 {
			defer func() { <-frozen }()
		}
		return f.chat.Post(part)
	})
	f.send(0, schemas.SendRequest{To: "x", Payloads: []schemas.Payload{{Text: "first"}, {Text: "second"}}})
	wait.Until(t, "the first send", func() bool { return len(f.chat.Posts()) == 1 })
	a.Signal(syscall.SIGSTOP)
	close(frozen)
	f.wave()

	taken := f.spread([]*rig.Node{b}, 1)[0]
	f.audit()
	for range 8 { // NATS still counts the frozen node as a subscriber
		rig.Rows[schemas.Change](b, "outbox", "deny", "--to", "nobody", "--channel", "demo", "--account", "a0")
	}

	a.Signal(syscall.SIGCONT)
	wait.Until(t, "the woken node to give up", func() bool { return strings.Contains(a.Log(), "another node has taken") })
	f.wave()
	f.audit()
	// Any frame of the woken node would have fenced the owner, which would have had to start again.
	if now := f.spread([]*rig.Node{b}, 1)[0]; !now.Since.Equal(taken.Since) {
		t.Errorf("the new owner started again at %v", now.Since)
	}
	if got := f.chat.Texts("x"); !slices.Equal(got, []string{"first", "second"}) || int(calls.Load()) != 2+f.published {
		t.Errorf("the chat shows %v after %d sends, want each of %d once", got, calls.Load(), 2+f.published)
	}

	b.Stop()
	f.wave()
	f.audit()
}

func TestClusterNodeWithABrokenFolderGivesWay(t *testing.T) {
	f := newFleet(t, 1, 2, "reconcile")
	sound := f.add()
	f.spread([]*rig.Node{sound}, 2)

	broken := rig.New(t, f.configFor(f.servers.URL()), f.servers.URL())
	rig.Must(t, os.Mkdir(filepath.Join(broken.Dir, "data"), 0o700))
	rig.Must(t, os.WriteFile(filepath.Join(broken.Dir, "data", "state"), []byte("not a folder"), 0o600))
	broken.Launch()
	if code := broken.Wait(); code != 1 || !strings.Contains(broken.Log(), "nothing accepted is lost") {
		t.Errorf("exit code %d, want 1 and the cause", code)
	}
	f.spread([]*rig.Node{sound}, 2)
	f.wave()
	f.audit()
}

// oneNode puts ops to the node of that name.
type oneNode struct {
	conn *nats.Conn
	name string
}

func (n oneNode) Do(ctx context.Context, op string, request schemas.OpRequest) (page schemas.OpPage, _ error) {
	body, _ := json.Marshal(request)
	answer, err := n.conn.RequestWithContext(ctx, "chatweir.ops.via."+n.name+".op."+op, body)
	if err != nil {
		return page, err
	}
	return page, json.Unmarshal(answer.Data, &page)
}

func TestClusterAnswersFromAnyNode(t *testing.T) {
	f := newFleet(t, 1, 4, "")
	nodes := []*rig.Node{f.add(), f.add()}
	f.spread(nodes, 2, 2)

	// The accounts get very different numbers, so that the partitions' pages end far apart.
	var want []string
	for n := range 60 {
		answer := f.send(n*n/450, schemas.SendRequest{To: "x", Text: fmt.Sprint(n), Wait: true})
		if answer.Status != schemas.Sent || answer.Receipt == nil {
			t.Fatalf("send request %d: %+v", n, answer)
		}
		want = append(want, fmt.Sprint(n))
		time.Sleep(2 * time.Millisecond) // ids order by the millisecond
	}
	for _, node := range nodes {
		for _, newestFirst := range []bool{false, true} {
			rows, err := admin.All[schemas.Delivery](t.Context(), oneNode{f.Conn, nodeName(node)}, ops.OutboxList, schemas.OpRequest{Limit: 4, NewestFirst: newestFirst})
			var got []string
			for _, row := range rows {
				got = append(got, row.Text)
			}
			if newestFirst {
				slices.Reverse(got)
			}
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("newest first %v: got %v, %v", newestFirst, got, err)
			}
		}
	}

	// A holder that runs nothing makes a partition unreachable for as long as the test likes.
	lost := names.Partition("demo", "a0", 4)
	leases, err := f.JS.KeyValue(t.Context(), "CHATWEIR_LEASES")
	rig.Must(t, err)
	key := f.leaseKey(lost)
	release := f.repeat(100*time.Millisecond, func() { _, _ = leases.PutString(t.Context(), key, "stuck") })
	wait.Until(t, "status to miss the partition", func() bool {
		page, err := f.api().Do(t.Context(), ops.Status, schemas.OpRequest{})
		return err == nil && slices.Equal(page.Unreachable, []int{lost})
	})
	var asking sync.WaitGroup
	for _, command := range []struct{ args, stdout, says string }{
		{"outbox list --json", `"account":"a1"`, fmt.Sprintf("partitions [%d]", lost)},
		{"outbox pause", "", fmt.Sprintf("partitions [%d]", lost)},
		{"status --json", `"owner"`, fmt.Sprintf("partitions [%d]", lost)},
		{"doctor", "", fmt.Sprintf("No node answers for partition %d", lost)},
	} {
		asking.Go(func() {
			code, stdout, stderr := f.Exec(strings.Fields(command.args)...)
			if code != 1 || !strings.Contains(stdout, command.stdout) || !strings.Contains(stdout+stderr, command.says) {
				t.Errorf("%s: exit code %d\n%s%s", command.args, code, stdout, stderr)
			}
		})
	}
	if answer := f.send(0, schemas.SendRequest{To: "x", Text: "refused"}); answer.Status != schemas.Failed || answer.Reason != "unavailable" {
		t.Errorf("a send request to the unreachable partition: %+v", answer)
	}
	asking.Wait()

	release()
	f.spread(nodes, 2, 2)
	if rows := rig.Rows[schemas.Delivery](f.Node, "outbox", "list"); len(rows) != len(want) {
		t.Errorf("%d deliveries, want %d", len(rows), len(want))
	}
}

func TestStatusNamesEachAccountOnceBeforeItsFirstDelivery(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, "partitions: 4\nagents: {echo: {type: echo}}\nchannels: {demo: {a0: {}, a1: {}, a2: {}}}")
	var accounts []string
	for _, partition := range rig.Rows[schemas.Status](n, "status") {
		for _, account := range partition.Accounts {
			accounts = append(accounts, account.Account)
		}
	}
	if slices.Sort(accounts); !slices.Equal(accounts, []string{"a0", "a1", "a2"}) {
		t.Errorf("status names %v", accounts)
	}
	for account, misspelt := range map[string]bool{"a1": false, "a9": true} {
		if _, stdout, stderr := n.Exec("outbox", "pause", "--account", account); strings.Contains(stdout+stderr, "there is no account") != misspelt {
			t.Errorf("pausing %s: %s%s", account, stdout, stderr)
		}
	}
}

func TestClusterOutlastsACutLink(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]rig.LinkState{"closed": rig.LinkClosed, "silent": rig.LinkSilent} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 1, 2, "reconcile")
			link := f.servers.Link()
			nodes := []*rig.Node{f.addVia(link.URL), f.addVia(link.URL)}
			f.spread(nodes, 1, 1)
			stop := f.load()
			link.Set(cut)
			stop()
			stop = f.repeat(*outage/10, f.wave)
			time.Sleep(*outage)
			link.Set(rig.LinkUp)
			stop()
			f.wave()
			f.audit()
			f.spread(nodes, 1, 1)
		})
	}
}

func TestClusterOutlastsARestartOfAllServers(t *testing.T) {
	f := newFleet(t, 3, 1, "reconcile")
	nodes := []*rig.Node{f.add(), f.add()}
	stop := f.load()
	f.servers.Stop()
	f.servers.Start()
	stop()
	f.wave()
	f.audit()
	f.spread(nodes, 1)
}

func TestClusterRollingRestartLeavesNoUnknown(t *testing.T) {
	f := newFleet(t, 1, 4, "")
	f.config = strings.Replace(f.config, "{timeout: 3s, backoff", "{timeout: 30s, backoff", 1)
	nodes := []*rig.Node{f.add(), f.add()}
	f.spread(nodes, 2, 2)
	var accepted []string
	stopEvents, requests := f.load(), 0
	stopRequests := f.repeat(10*time.Millisecond, func() {
		requests++
		switch answer := f.send(requests%fleetAccounts, schemas.SendRequest{To: "x", Text: fmt.Sprint(requests)}); {
		case answer.Status == schemas.Queued || answer.Status == schemas.Sent:
			accepted = append(accepted, fmt.Sprint(requests))
		case answer.Status != schemas.Failed || answer.Reason != "unavailable": // a slow machine may outlast a request's patience
			t.Errorf("send request: %+v", answer)
		}
	})
	for _, node := range nodes {
		node.Stop()
		node.Start()
		f.spread(nodes, 2, 2)
	}
	stopEvents()
	stopRequests()
	f.audit()
	if got := f.chat.Texts("x"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(accepted))) {
		t.Errorf("accepted %v, and the chat shows %v", accepted, got)
	}
}

func TestClusterBackupAndRestore(t *testing.T) {
	f := newFleet(t, 3, 2, "reconcile")
	nodes := []*rig.Node{f.add(), f.add()}
	f.spread(nodes, 1, 1)
	f.wave()
	f.audit()
	rig.Rows[schemas.Change](f.Node, "outbox", "pause")
	f.wave()
	file := filepath.Join(t.TempDir(), "backup")
	rig.Rows[struct{}](f.Node, "backup", file)
	if code, _, stderr := rig.New(t, f.configFor(f.servers.URL())).Exec("restore", file); code != 1 || !strings.Contains(stderr, "not empty") {
		t.Errorf("a restore over the running store: exit code %d: %s", code, stderr)
	}
	for _, node := range nodes {
		node.Stop()
	}

	// The cluster loses everything. One node keeps its old working state, which must not be trusted.
	for stream := range f.JS.StreamNames(t.Context()).Name() {
		rig.Must(t, f.JS.DeleteStream(t.Context(), stream))
	}
	rig.Rows[struct{}](nodes[0], "restore", file)
	nodes[1].Start()
	nodes[0].Start()
	f.spread(nodes, 1, 1)
	if posts := len(f.chat.Posts()); posts != fleetAccounts {
		t.Errorf("%d posts before the outbox was resumed, want %d", posts, fleetAccounts)
	}
	rig.Rows[schemas.Change](f.Node, "outbox", "resume")
	f.published = 0 // the first waves come again, and are known
	for range 3 {
		f.wave()
	}
	f.audit()
}

func TestNodeWaitsForNATS(t *testing.T) {
	t.Parallel()
	servers := rig.NewServers(t, 1)
	yaml := fmt.Sprintf("nats: {url: %q, sync: assumed}\nagents: {echo: {type: echo}}\nchannels: {demo: {main: {}}}", servers.URL())
	waiting := func() *rig.Node {
		node := rig.New(t, yaml, servers.URL())
		node.Launch()
		wait.Until(t, "the warning", func() bool { return strings.Contains(node.Log(), "NATS is not reachable; waiting") })
		return node
	}
	waiting().Stop()
	node := waiting()
	servers.Start()
	wait.Until(t, "the node to be ready", func() bool {
		code, _, _ := node.Exec("ready", node.HTTP)
		return code == 0
	})
}
