//go:build real

package e2e_test

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

// The suite's other scenarios for servers need test tools, prompts and resources of its own, or a server with sessions and no token.
func TestRealMCPServerConformance(t *testing.T) {
	const token = "the-token-of-a-sender"
	suite, node := servertest.Program(t, "conformance"), rig.New(t, "")
	node.Configure(fmt.Sprintf(`
http: {listen: %q, tokens: {senders: {suite: {token: %s, accounts: [demo.main]}}}}
agents: {helper: {type: echo}}
channels: {demo: {main: {}}}
`, node.HTTP, token))
	node.Start()
	// The suite can't send a token, so a proxy adds it.
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: node.HTTP})
		r.Out.Header.Set("Authorization", "Bearer "+token)
	}})
	defer proxy.Close()
	for _, scenario := range []string{"server-initialize", "ping", "logging-set-level", "tools-list"} {
		t.Run(scenario, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), suite, "server", "--scenario", scenario, "--url", proxy.URL+"/mcp")
			command.Dir = t.TempDir()
			said, err := command.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, said)
			}
			t.Logf("%s", said)
		})
	}
}
