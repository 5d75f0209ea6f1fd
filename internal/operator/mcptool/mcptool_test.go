package mcptool_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

const helperToken, cronToken = "the-helpers-own-long-token", "the-cron-jobs-own-long-token"

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func connect(node *rig.Node, token string) (*mcp.ClientSession, error) {
	transport := &mcp.StreamableClientTransport{Endpoint: "http://" + node.HTTP + "/mcp", HTTPClient: &http.Client{Transport: bearer(token)}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(node.T.Context(), transport, nil)
	if err == nil {
		node.T.Cleanup(func() { _ = session.Close() })
	}
	return session, err
}

func TestTheMessageTool(t *testing.T) {
	node := rig.New(t, "")
	node.Configure(fmt.Sprintf(`agents: {echo: {type: echo}}
http: {listen: %q, tokens: {senders: {helper: {token: %s, accounts: [shop.main]}, cron: {token: %s, accounts: [shop.main]}}}}
channels:
  shop: {main: {delivery: {capabilities: [react]}}}
  staff: {main: {dm: {policy: open}}}`, node.HTTP, helperToken, cronToken))
	node.Start()
	platform := node.Platform()
	if _, err := connect(node, "a-token-that-nobody-has"); err == nil {
		t.Error("an unknown token was let in")
	}
	helper, err := connect(node, helperToken)
	rig.Must(t, err)
	cron, err := connect(node, cronToken)
	rig.Must(t, err)
	call := func(session *mcp.ClientSession, arguments string, wantError bool, says string) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "message", Arguments: json.RawMessage(arguments)})
		rig.Must(t, err)
		if text := result.Content[0].(*mcp.TextContent).Text; result.IsError != wantError || !strings.Contains(text, says) {
			t.Errorf("%s: got %s (an error: %v), want %s", arguments, text, result.IsError, says)
		}
	}

	tools, err := helper.ListTools(t.Context(), nil)
	rig.Must(t, err)
	if len(tools.Tools) != 1 || !strings.HasSuffix(tools.Tools[0].Description, "accounts: shop.main.") {
		t.Errorf("the tools are %+v", tools.Tools)
	}

	const hello = `{"to":42,"text":"hello","idempotency_key":"k"}`
	call(helper, hello, false, `"status":"sent"`)
	node.Kill()
	node.Start()
	call(helper, hello, false, `"status":"sent"`)
	call(helper, `{"to":"43","text":"another chat","idempotency_key":"k"}`, false, `"status":"sent"`)
	call(cron, `{"to":"42","text":"another caller","idempotency_key":"k"}`, false, `"status":"sent"`)
	if got := fmt.Sprint(platform.Texts("42"), platform.Texts("43")); got != "[hello another caller] [another chat]" {
		t.Errorf("the platform shows %s", got)
	}

	call(helper, `{"to":"later","text":"tea","not_before":"2h"}`, false, `"status":"queued"`)
	if due := time.Until(rig.Rows[schemas.Delivery](node, "outbox", "list", "--to", "later")[0].NextAt); due.Round(time.Hour) != 2*time.Hour {
		t.Errorf("the scheduled message is due in %v", due)
	}
	call(helper, `{"to":"react","reply_to_id":7,"react":"👍","not_before":"2100-01-01T00:00:00Z"}`, false, `"status":"queued"`)
	if got := rig.Rows[schemas.Delivery](node, "outbox", "list", "--to", "react")[0].React; got != "👍" {
		t.Errorf("the reaction is %q", got)
	}

	node.Publish("staff.main", rig.DM("m1", "boss", "private"))
	call(helper, `{"account":"staff.main","to":"boss","text":"hi"}`, true, "one of yours: shop.main")
	call(helper, fmt.Sprintf(`{"session_key":%q,"text":"hi"}`, node.Outcome("m1").SessionKey), true, "not sent")
	call(helper, `{"to":"42","text":"hi","not_before":"tomorrow"}`, true, "not_before must be")
	call(helper, `{"to":"42","text":"hi","send_at":"2h"}`, true, "send_at")
	call(helper, `{"to":"42","media":[{"path":"notes.txt"}]}`, true, "path")
	call(helper, `{"to":"42","react":"👍"}`, true, "reply_to_id")
	call(helper, `{"to":"42"}`, true, "nothing to send")
}
