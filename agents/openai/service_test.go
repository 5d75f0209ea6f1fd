package openai_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestMain(m *testing.M) {
	if os.Getenv(shopVariable) != "" {
		_ = new(shop).server().Run(context.Background(), &mcp.StdioTransport{}) // It ends when the agent hangs up.
		return
	}
	rig.Main(m)
}

func TestService(t *testing.T) {
	// The model repeats the whole conversation, and its first stream breaks off.
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, m := range readCompletion(t, r).Messages {
			fmt.Fprint(w, delta("("+strings.Trim(string(m.Content), `"`)+")"))
		}
		if calls.Add(1) > 1 {
			fmt.Fprint(w, finish("stop"))
		}
	}))
	defer server.Close()
	node := rig.Start(t, fmt.Sprintf(`
agents: {helper: {type: openai, base_url: %q, api_key: %s, model: m, system_prompt: rules}}
channels: {demo: {main: {dm: {policy: open}}}}
`, server.URL, apiKey))
	platform := node.Platform()
	node.Publish("demo.main", rig.DM("m1", "ada", "one"), rig.DM("m2", "ada", "two"))
	rig.Eventually(t, "two replies", func() bool { return len(platform.Posts()) == 2 })
	if got := platform.Texts("ada"); !slices.Equal(got, []string{"(rules)(one)", "(rules)(one)((rules)(one))(two)"}) {
		t.Errorf("the chat has %q", got)
	}
	node.Stop()
	if strings.Contains(node.Log(), apiKey) {
		t.Error("the log holds the key")
	}
}
