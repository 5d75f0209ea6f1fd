//go:build real

package e2e_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// outsideAgent is a node whose agent is a Python program on somebody else's framework.
type outsideAgent struct {
	*rig.Node
	platform *rig.Platform
	// dir is where the program keeps its files.
	dir string
}

func startOutsideAgent(t *testing.T, kind, script, account string) outsideAgent {
	dir, address := t.TempDir(), rig.FreeAddr()
	_, port, _ := net.SplitHostPort(address)
	script, err := filepath.Abs(filepath.Join("../agents", kind, "testdata", script))
	rig.Must(t, err)
	servertest.Start(t, dir, address, servertest.Program(t, "python3"), "-B", script, port)
	node := rig.Start(t, fmt.Sprintf("agents: {helper: {type: %s, url: 'http://%s'}}\nchannels: {demo: {main: {dm: {policy: open}, %s}}}", kind, address, account))
	return outsideAgent{node, node.Platform(), dir}
}

func (a outsideAgent) awaitText(want string) {
	a.T.Helper()
	defer func() { a.T.Logf("the chat shows %q", a.platform.Texts("ada")) }()
	wait.Until(a.T, "a message with "+want, func() bool {
		return slices.ContainsFunc(a.platform.Texts("ada"), func(text string) bool { return strings.Contains(text, want) })
	})
}

func (a outsideAgent) lines(file string) int {
	data, _ := os.ReadFile(filepath.Join(a.dir, file)) // it is made with its first line
	return strings.Count(string(data), "\n")
}

func TestRealAgentOfPydanticAIAsksForApprovalAcrossAKill(t *testing.T) {
	a := startOutsideAgent(t, "agui", "pydantic_agent.py", "")
	if code, findings, _ := a.Exec("doctor"); code != 0 {
		t.Errorf("doctor: %s", findings)
	}
	a.Publish("demo.main", rig.DM("m1", "ada", "hello"), rig.DM("m2", "ada", "hello again"), rig.DM("m3", "ada", "refund my order"))
	a.awaitText("I have read 3 messages.")
	a.awaitText(`refund {"order": 7}`)
	if a.lines("refunds.txt") != 0 {
		t.Fatal("the tool ran before it was approved")
	}
	a.Kill()
	a.Start()
	a.Publish("demo.main", rig.DM("m4", "ada", "approve"))
	a.awaitText("The tool said: refunded 7")
	if n := a.lines("refunds.txt"); n != 1 {
		t.Errorf("%d refunds, want 1", n)
	}
}

func TestRealAgentOfTheA2ASDKKeepsItsTaskAcrossAKill(t *testing.T) {
	a := startOutsideAgent(t, "a2a", "sdk_agent.py", "delivery: {streaming: preview, capabilities: [edit, reconcile]}")
	a.Publish("demo.main", rig.DM("m1", "ada", "a table for two"))
	a.awaitText("Looking.") // so the task's id is stored
	a.Kill()
	a.Start()
	servertest.WriteFile(t, a.dir, "release", "")
	if outcome := a.Outcome("m1"); outcome.Event != "done" || outcome.Reason != "" {
		t.Fatalf("outcome = %+v", outcome)
	}
	replies := rig.Rows[struct{ Text string }](a.Node, "outbox", "list")
	if len(replies) != 1 || replies[0].Text != "Looking. Found one.\n\nWhich day?" {
		t.Errorf("replies = %q", replies)
	}
	a.Publish("demo.main", rig.DM("m2", "ada", "Friday"))
	a.awaitText("Booked for Friday.")
	if n := a.lines("tasks.txt"); n != 1 {
		t.Errorf("%d tasks, want 1", n)
	}
}
