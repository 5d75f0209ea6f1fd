// Package program runs scripts that use the Python or the TypeScript SDK, as child processes of a test.
package program

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// sdk is that folder as the tests see it. Their packages lie beside it, at the top of the module.
const sdk = "../sdk"

// interpreter returns the program that runs a script, and a file that exists once its SDK is installed.
// Python is that of sdk/python/.venv.
func interpreter(script string) (command, installed string) {
	if filepath.Ext(script) == ".py" {
		python := filepath.Join(sdk, "python/.venv/bin/python")
		return python, python
	}
	return "node", filepath.Join(sdk, "typescript/dist/src/index.js")
}

// Need skips the test unless the script's SDK is installed and the other files exist. With CHATWEIR_TEST_ALL=1 it fails the test instead.
func Need(t *testing.T, script string, files ...string) {
	t.Helper()
	command, installed := interpreter(script)
	_, err := exec.LookPath(command)
	for _, file := range append(files, installed) {
		if err == nil {
			_, err = os.Stat(file)
		}
	}
	if err == nil {
		return
	}
	stop := t.Skipf
	if os.Getenv("CHATWEIR_TEST_ALL") == "1" {
		stop = t.Fatalf
	}
	stop("needs the SDKs, which sdk/check installs: %v", err)
}

// Program is a running script. It is killed when the test ends.
type Program struct {
	t     testing.TB
	cmd   *exec.Cmd
	stdin io.Writer

	mu     sync.Mutex
	lines  []string
	exited bool
}

// Start runs a script against the NATS server at url.
func Start(t *testing.T, url, script string, args ...string) *Program {
	t.Helper()
	command, _ := interpreter(script)
	p := &Program{t: t, cmd: exec.CommandContext(t.Context(), command, append([]string{script}, args...)...)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), "NATS_URL="+url, "PYTHONUTF8=1"), t.Output()
	stdout, err := p.cmd.StdoutPipe()
	rig.Must(t, err)
	p.stdin, err = p.cmd.StdinPipe()
	rig.Must(t, err)
	rig.Must(t, p.cmd.Start())
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.mu.Lock()
			p.lines = append(p.lines, lines.Text())
			p.mu.Unlock()
		}
		_ = p.cmd.Wait() // [Program.Wait] judges the exit code
		p.mu.Lock()
		defer p.mu.Unlock()
		p.exited = true
	})
	return p
}

// Type writes a line to its stdin.
func (p *Program) Type(line string) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.stdin, line)
	rig.Must(p.t, err)
}

// Lines returns what it has printed so far.
func (p *Program) Lines() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.lines)
}

// Count returns how often it has printed exactly this line.
func (p *Program) Count(line string) int {
	return len(slices.DeleteFunc(p.Lines(), func(printed string) bool { return printed != line }))
}

// Await waits until it has printed a line that starts with this text.
func (p *Program) Await(start string) {
	p.t.Helper()
	wait.Until(p.t, "the line "+start, func() bool {
		return slices.ContainsFunc(p.Lines(), func(line string) bool { return strings.HasPrefix(line, start) })
	})
}

// Signal sends it a signal.
func (p *Program) Signal(signal os.Signal) {
	p.t.Helper()
	rig.Must(p.t, p.cmd.Process.Signal(signal))
}

// Wait requires that it exits by itself, with the code 0.
func (p *Program) Wait() {
	p.t.Helper()
	wait.Until(p.t, "the script's exit", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.exited
	})
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%v: %v", p.cmd.Args, p.cmd.ProcessState)
	}
}
