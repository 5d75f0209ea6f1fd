//go:build real

package openai_test

import (
	"flag"
	"fmt"
	"net/http"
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
	model := func(w http.ResponseWriter, r *http.Request) {
		c := readCompletion(t, r)
		if role, _ := c.last(); role == "tool" || len(c.Tools) == 0 {
			fmt.Fprint(w, says("Done."))
			return
		}
		fmt.Fprint(w, callsTools(c.Tools[0].Function.Name+` {"a":2,"b":3}`))
	}
	if got := run(t, serve(t, options, model), hello); got.err != nil || len(got.Steps) > 0 && got.Steps[0].Status != "ok" {
		t.Errorf("got %v, with the steps %q", got.err, got.steps())
	}
}
