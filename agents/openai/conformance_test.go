//go:build real

package openai_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

// The suite's other scenarios for clients are about OAuth and elicitation, which the agent does not offer.
func TestRealMCPClientConformance(t *testing.T) {
	suite := servertest.Program(t, "conformance")
	for _, scenario := range []string{"initialize", "tools_call", "sse-retry"} {
		t.Run(scenario, func(t *testing.T) {
			client := os.Args[0] + " -test.run=TestAsTheSuitesClient"
			command := exec.CommandContext(t.Context(), suite, "client", "--scenario", scenario, "--command", client)
			command.Dir = t.TempDir()
			if said, err := command.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, said)
			}
		})
	}
}

// TestAsTheSuitesClient is what the suite runs, with its server's address as the argument.
func TestAsTheSuitesClient(t *testing.T) {
	if flag.NArg() == 0 {
		t.Skip("MCP's conformance suite runs this")
	}
	options := fmt.Sprintf("tools: {suite: {url: %q, allow: [add_numbers, test_reconnection]}}", flag.Arg(0))
	if got := run(t, serve(t, options, toolUser(t, callsTools(`add_numbers {"a":2,"b":3}`, `test_reconnection {}`))), hello); got.err != nil {
		t.Error(got.err)
	}
}
