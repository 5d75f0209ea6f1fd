package mcptool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/operator/mcptool"
	"github.com/chatweir/chatweir/schemas"
)

// doubter keeps the send requests, and can't tell what became of any.
type doubter []schemas.SendRequest

func (d *doubter) Send(_ context.Context, _, _ string, body []byte, _ string) *schemas.SendAnswer {
	var request schemas.SendRequest
	if json.Unmarshal(body, &request) == nil {
		*d = append(*d, request)
	}
	return &schemas.SendAnswer{Status: schemas.Unknown}
}

// call calls the tool, and returns the body of the answer.
func (d *doubter) call(arguments string) string {
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"message","arguments":` + arguments + `}}`
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	cfg := &config.Config{Channels: map[string]map[string]*config.Account{"shop": {"main": {}}}}
	mcptool.Serve(w, r, d, cfg, mcptool.Caller{MayUse: func(string, string) bool { return true }})
	return w.Body.String()
}

func TestANumericIDKeepsEveryDigit(t *testing.T) {
	var sent doubter
	answer := sent.call(`{"to":1234567890123456789,"thread_id":42.0,"reply_to_id":-1234567890123456781,"text":"hi"}`)
	if len(sent) != 1 || sent[0].To != "1234567890123456789" || sent[0].ThreadID != "42" || sent[0].ReplyToID != "-1234567890123456781" {
		t.Errorf("got %s after the requests %+v", answer, sent)
	}
}

func TestACallInDoubtNamesTheKeyThatMakesARepeatSafe(t *testing.T) {
	var sent doubter
	answer := sent.call(`{"to":"42","text":"hi"}`)
	key := regexp.MustCompile(`idempotency_key \\"(\w+)\\"`).FindStringSubmatch(answer)
	if key == nil {
		t.Fatalf("the answer names no key: %s", answer)
	}
	sent.call(fmt.Sprintf(`{"to":"42","text":"hi","idempotency_key":%q}`, key[1]))
	sent.call(`{"to":"42","text":"hi"}`)
	if first := sent[0].IdempotencyKey; sent[1].IdempotencyKey != first || sent[2].IdempotencyKey == first {
		t.Errorf("want the first key again and then a new one, got %+v", sent)
	}
}
