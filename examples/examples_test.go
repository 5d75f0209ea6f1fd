package examples_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

func needNode(t *testing.T) {
	_, err := exec.LookPath("node")
	if err == nil {
		_, err = os.Stat("node/node_modules")
	}
	if err == nil {
		return
	}
	stop := t.Skipf
	if os.Getenv("CHATWEIR_TEST_ALL") == "1" {
		stop = t.Fatalf
	}
	stop("needs Node.js, and npm ci in examples/node: %v", err)
}

// script prepares an example, which is killed when the test ends or takes too long.
func script(t *testing.T, service *rig.Node, name string) (cmd *exec.Cmd, start func()) {
	cmd = exec.CommandContext(t.Context(), "node", filepath.Join("node", name))
	cmd.Env, cmd.Stderr = append(os.Environ(), "NATS_URL="+service.URL), t.Output()
	return cmd, func() {
		rig.Must(t, cmd.Start())
		limit := time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() })
		t.Cleanup(func() { limit.Stop(); _ = cmd.Wait() })
	}
}

func TestNodeExamples(t *testing.T) {
	needNode(t)
	config, err := os.ReadFile("node/chatweir.yaml")
	rig.Must(t, err)
	service := rig.Start(t, string(config))

	connector, startConnector := script(t, service, "connector.js")
	keyboard, err := connector.StdinPipe()
	rig.Must(t, err)
	output, err := connector.StdoutPipe()
	rig.Must(t, err)
	startConnector()
	_, startAgent := script(t, service, "agent.js")
	startAgent()

	screen := bufio.NewScanner(output)
	for typed, want := range map[string]string{
		"hello wide world": "bot: You said: hello wide world",
		"\x1b[2Jünï 🚀":     "bot: You said: [2Jünï 🚀",
	} {
		_, err := fmt.Fprintln(keyboard, typed)
		rig.Must(t, err)
		if screen.Scan(); screen.Text() != want {
			t.Fatalf("typed %q and read %q, want %q\n%s", typed, screen.Text(), want, service.Log())
		}
	}
	rig.Eventually(t, "two receipts", func() bool {
		return len(rig.Rows[schemas.Delivery](service, "outbox", "list", "--status", "sent")) == 2
	})
}
