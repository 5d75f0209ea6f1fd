// Package servertest starts real servers on loopback, and holds what the tests that use them share.
package servertest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// Program returns the path of a server's program. If it is not on PATH the test
// is skipped, or fails where CHATWEIR_TEST_ALL=1 says that nothing may be.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CHATWEIR_TEST_ALL") == "1" {
		t.Fatalf("%s is not on PATH: .ci/real installs it", name)
	} else if err != nil {
		t.Skipf("%s is not on PATH: .ci/real installs it", name)
	}
	return path
}

// WriteFile writes a file into dir and returns its path.
func WriteFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Start runs a program in dir until the test ends or stop is called, and
// returns once it listens on address.
func Start(t testing.TB, dir, address, program string, args ...string) (stop func()) {
	t.Helper()
	output, err := os.Create(filepath.Join(dir, "output.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	stop = func() {
		_ = cmd.Process.Kill()
		<-exited
	}
	t.Cleanup(stop)

	wait.UntilWithin(t, Patience, program+" to listen on "+address, func() bool {
		select {
		case <-exited:
			said, _ := os.ReadFile(output.Name())
			t.Fatalf("%s has exited:\n%s", program, said)
		default:
		}
		socket, err := net.Dial("tcp", address)
		return err == nil && socket.Close() == nil
	})
	return stop
}

// Patience is how long a test waits for something that should happen at once.
const Patience = time.Minute
