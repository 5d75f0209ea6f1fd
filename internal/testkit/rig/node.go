// Package rig runs the real chatweir binary for tests: as a child process, on
// free loopback ports, with its data in a temporary folder.
//
// A package that runs the binary needs `func TestMain(m *testing.M) { rig.Main(m) }`.
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// Patience bounds every wait.
const Patience = 60 * time.Second

var binaryDir string

// Main runs a package's tests, and then removes the binary that they built.
func Main(m *testing.M) {
	m.Run() // whose result is the exit code once TestMain returns
	if binaryDir != "" {
		os.RemoveAll(binaryDir)
	}
}

var build = sync.OnceValues(func() (path string, err error) {
	if path = os.Getenv("CHATWEIR_BIN"); path != "" {
		return path, nil
	}
	if binaryDir, err = os.MkdirTemp("", "chatweir-rig"); err != nil {
		return "", err
	}
	path = filepath.Join(binaryDir, "chatweir")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "github.com/chatweir/chatweir/cmd/chatweir").CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of the chatweir binary: CHATWEIR_BIN, or one that it builds once.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	Must(t, err)
	return path
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// Node is one chatweir process. It can be stopped and started again on the same data.
type Node struct {
	T testing.TB
	// Dir holds chatweir.yaml, the folder data and service.log. Commands run in it.
	Dir string
	// URL is that of its NATS, and HTTP its http.listen.
	URL, HTTP string
	// Conn outlives restarts. Start sets it.
	Conn *nats.Conn
	JS   jetstream.JetStream

	cmd    *exec.Cmd
	exited chan struct{}
	events eventCache
}

// New prepares a node. yaml is its config, less the keys data_dir and http, and
// less nats unless url, that of an outside server, is given.
func New(t testing.TB, yaml string, url ...string) *Node {
	t.Helper()
	n := &Node{T: t, Dir: t.TempDir(), URL: "nats://" + FreeAddr(), HTTP: FreeAddr()}
	if len(url) > 0 {
		n.URL = url[0]
	}
	t.Cleanup(func() {
		n.Conn.Close()
		if n.Kill(); t.Failed() {
			log := n.Log()
			t.Logf("the service's log ends:\n%s", log[max(0, len(log)-4096):])
		}
	})
	n.Configure(yaml)
	return n
}

// Start returns a new node that is ready.
func Start(t testing.TB, yaml string, url ...string) *Node {
	t.Helper()
	n := New(t, yaml, url...)
	n.Start()
	return n
}

// Configure writes the config file, for the next start or reload.
func (n *Node) Configure(yaml string) {
	n.T.Helper()
	for key, line := range map[string]string{"data_dir": "./data", "http": "{listen: " + n.HTTP + "}", "nats": "{listen: " + strings.TrimPrefix(n.URL, "nats://") + "}"} {
		if !strings.Contains("\n"+yaml, "\n"+key+":") {
			yaml += "\n" + key + ": " + line
		}
	}
	Must(n.T, os.WriteFile(filepath.Join(n.Dir, "chatweir.yaml"), []byte(yaml+"\n"), 0o600))
}

// Launch starts `chatweir serve` and doesn't wait for it.
func (n *Node) Launch() {
	n.T.Helper()
	log, err := os.OpenFile(filepath.Join(n.Dir, "service.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(n.T, err)
	defer log.Close()
	cmd, exited := exec.Command(Binary(n.T), "serve"), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.Dir, log, log
	Must(n.T, cmd.Start())
	n.cmd, n.exited = cmd, exited
	go func() { _ = cmd.Wait(); close(exited) }() // Wait reads the exit code
}

// Start launches the service and waits until it is ready and Conn is connected.
func (n *Node) Start() {
	n.T.Helper()
	n.Launch()
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	wait.Until(n.T, "/readyz", func() bool {
		if !n.Running() {
			n.T.Fatal("the service exited")
		}
		response, err := client.Get("http://" + n.HTTP + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	n.dial()
	wait.Until(n.T, "a connection", func() bool { return n.Conn.IsConnected() && n.Conn.FlushTimeout(time.Second) == nil })
}

// dial sets Conn and JS, unless they are set. Conn connects whenever the node's NATS is there.
func (n *Node) dial() {
	n.T.Helper()
	if n.Conn != nil {
		return
	}
	var err error
	n.Conn, err = nats.Connect(n.URL, nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectBufSize(-1),
		nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	Must(n.T, err)
	n.JS, err = jetstream.New(n.Conn)
	Must(n.T, err)
}

// Running reports whether the process is alive.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// PID returns the process's id.
func (n *Node) PID() int { return n.cmd.Process.Pid }

// Signal sends the process a signal.
func (n *Node) Signal(signal syscall.Signal) {
	if n.Running() {
		_ = n.cmd.Process.Signal(signal) // it may just have exited
	}
}

// Wait waits for the process to end, and returns its exit code.
func (n *Node) Wait() int {
	n.T.Helper()
	select {
	case <-n.exited:
	case <-time.After(Patience):
		n.T.Fatal("the service did not exit")
	}
	return n.cmd.ProcessState.ExitCode()
}

// Kill ends the process with SIGKILL.
func (n *Node) Kill() {
	if n.Running() {
		n.Signal(syscall.SIGKILL)
		n.Wait()
	}
}

// Stop ends the process with SIGTERM, and requires exit code 0.
func (n *Node) Stop() {
	n.T.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.Wait(); code != 0 {
		n.T.Fatalf("exit code after SIGTERM = %d", code)
	}
}

// Log returns all that the service has written.
func (n *Node) Log() string {
	data, _ := os.ReadFile(filepath.Join(n.Dir, "service.log")) // there is none before the first start
	return string(data)
}

// Exec runs a command against the node, and returns its exit code and output.
func (n *Node) Exec(args ...string) (code int, stdout, stderr string) {
	n.T.Helper()
	ctx, cancel := context.WithTimeout(n.T.Context(), Patience)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, Binary(n.T), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = n.Dir, &out, &errOut, append(os.Environ(), "NATS_URL="+n.URL)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // which prints where a command that hangs is stuck
	if err := cmd.Run(); cmd.ProcessState == nil {
		n.T.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errOut.String()
}

// Rows runs a command with --json, requires that it succeeds, and returns its rows.
func Rows[Row any](n *Node, args ...string) (rows []Row) {
	n.T.Helper()
	code, stdout, stderr := n.Exec(append(args, "--json")...)
	if code != 0 {
		n.T.Fatalf("chatweir %s: exit code %d: %s", strings.Join(args, " "), code, stderr)
	}
	for line := range strings.Lines(stdout) {
		var row Row
		Must(n.T, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}
