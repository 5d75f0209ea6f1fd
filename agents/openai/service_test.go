package openai_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) {
	if os.Getenv(shopVariable) != "" {
		_ = new(shop).server().Run(context.Background(), &mcp.StdioTransport{}) // It ends when the agent hangs up.
		return
	}
	rig.Main(m)
}

// startNode runs the service with the agent helper, and an account that is open to all.
func startNode(t *testing.T, agentOptions string) (*rig.Node, *rig.Platform) {
	node := rig.Start(t, fmt.Sprintf("agents: {helper: {type: openai, %s}}\nchannels: {demo: {main: {dm: {policy: open}}}}", agentOptions))
	return node, node.Platform()
}

// awaitTexts returns once Ada's chat has that many messages.
func awaitTexts(t *testing.T, platform *rig.Platform, count int) []string {
	t.Helper()
	wait.Until(t, fmt.Sprint(count, " replies"), func() bool { return len(platform.Texts("ada")) >= count })
	return platform.Texts("ada")
}

func TestAConversationOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	// The model repeats the whole conversation. Its first stream breaks off, and then it is down for three calls.
	var calls atomic.Int32
	model := startModel(t, func(w http.ResponseWriter, r *http.Request) {
		call := calls.Add(1)
		if call > 1 && call <= 4 {
			refuse(w, http.StatusServiceUnavailable, `{"error":{"message":"overloaded, key `+apiKey+`"}}`)
			return
		}
		fmt.Fprint(w, delta("<think>hm</think>"))
		for _, m := range readCompletion(t, r).Messages {
			fmt.Fprint(w, delta("("+strings.Trim(string(m.Content), `"`)+")"))
		}
		if call > 1 {
			fmt.Fprint(w, finish("stop"))
		}
	})
	node, platform := startNode(t, fmt.Sprintf("base_url: %q, api_key: %s, model: m, system_prompt: rules", model, apiKey))
	node.Publish("demo.main", rig.DM("m1", "ada", "one"), rig.DM("m2", "ada", "two"))
	if got := awaitTexts(t, platform, 2); !slices.Equal(got, []string{"(rules)(one)", "(rules)(one)((rules)(one))(two)"}) {
		t.Errorf("the chat has %q", got)
	}
	node.Stop()
	if log := node.Log(); strings.Contains(log, apiKey) || !strings.Contains(log, "overloaded") {
		t.Errorf("the log holds the key, or lacks the cause:\n%s", log)
	}
}

func TestAPhotoAndAHandoff(t *testing.T) {
	t.Parallel()
	pixels := base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\npixels"))
	model := startModel(t, func(w http.ResponseWriter, r *http.Request) {
		c := readCompletion(t, r)
		switch _, text := c.last(); {
		case text == "a person, please":
			fmt.Fprint(w, callsTools(`ask_for_person {"reason":"Wants a person"}`))
		case strings.Contains(c.body, "data:image/png;base64,"+pixels):
			fmt.Fprint(w, delta("I see"), finish("length"))
		default:
			fmt.Fprint(w, says("I see nothing"))
		}
	})
	node, platform := startNode(t, fmt.Sprintf("base_url: %q, model: m, handoff: {reply: Sam will answer.}", model))
	photo := rig.DM("m1", "ada", "")
	photo.Media = []schemas.Media{{Data: pixels}}
	node.Publish("demo.main", photo, rig.DM("m2", "ada", "And its colour?"), rig.DM("m3", "ada", "a person, please"))
	got := awaitTexts(t, platform, 3)
	if !strings.HasPrefix(got[0], "I see") || !strings.Contains(got[0], "cut off") || got[1] != got[0] || got[2] != "Sam will answer." {
		t.Errorf("the chat has %q", got)
	}
	wait.Until(t, "the session to need a person", func() bool {
		sessions := rig.Rows[schemas.Session](node, "sessions", "list", "--state", "needs_human")
		return len(sessions) == 1 && sessions[0].HandoffReason == "Wants a person"
	})
}

func TestAnApprovalAndItsCallEachSurviveAKill(t *testing.T) {
	t.Parallel()
	s, called := startShop(t), make(chan struct{})
	s.during = func(context.Context) {
		close(called)
		<-t.Context().Done()
	}
	model := startModel(t, toolUser(t, callsTools(`refund {"order":"7"}`)))
	node, platform := startNode(t, fmt.Sprintf("base_url: %q, model: m, %s", model, strings.TrimSpace(s.options(", approve: [refund]"))))
	node.Publish("demo.main", rig.DM("m1", "ada", "Refund order 7"))
	if question := awaitTexts(t, platform, 1)[0]; !strings.Contains(question, `"order": "7"`) || !strings.Contains(question, "1. Approve") {
		t.Fatalf("the question is %q", question)
	}
	servertest.AwaitQuestion(t, node, schemas.QuestionOpen)
	s.want(t)
	node.Kill()
	node.Start()

	node.Publish("demo.main", rig.DM("m2", "ada", "approve"))
	<-called
	node.Kill()
	node.Start()
	if got := awaitTexts(t, platform, 2); !strings.Contains(got[1], "result is unknown") {
		t.Errorf("the chat has %q", got)
	}
	s.want(t, "refund 7")
	node.Outcome("m2")
	if _, trace, _ := node.Exec("trace", "m2", "--json"); !strings.Contains(trace, `"name":"refund","status":"unknown"`) {
		t.Errorf("the trace lacks the step:\n%s", trace)
	}
}
