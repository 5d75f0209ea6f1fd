package openai_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAnApproverSeesCharactersThatChatsHide(t *testing.T) {
	s := startShop(t)
	// The first two are a tag letter and a variation selector, which can each spell a hidden text.
	const hidden = `\udb40\udc41\udb40\udd00\u2028\u3164`
	model := toolUser(t, strings.Replace(callsTools(`refund {"order":"é👍HIDDEN"}`), "HIDDEN", hidden, 1))
	got := new(disk).run(t.Context(), serve(t, s.options(", approve: [refund]"), model), hello)
	if want := `"é👍` + hidden + `"`; !strings.Contains(got.text, want) {
		t.Errorf("got %q and %v, want it to show %s", got.text, got.err, want)
	}
}

func TestADenialCountsWhenTheToolNoLongerNeedsApproval(t *testing.T) {
	s, d := startShop(t), new(disk)
	model := toolUser(t, callsTools(`refund {"order":"1"}`))
	deny := d.run(t.Context(), serve(t, s.options(", approve: [refund]"), model), hello).payloads[0].Buttons[1]
	if got := d.run(t.Context(), serve(t, s.options(""), model), click("r2", deny)); got.steps() != "refund denied" {
		t.Errorf("got %q and %v, with the steps %q", got.text, got.err, got.steps())
	}
	s.want(t)
}

func TestACallThatTheServerRefusesIsNoOutage(t *testing.T) {
	for _, status := range []int32{http.StatusForbidden, http.StatusRequestEntityTooLarge} {
		s, model := startShop(t), toolUser(t, callsTools(`refund {"order":"1"}`))
		got := run(t, serve(t, s.options(""), func(w http.ResponseWriter, r *http.Request) {
			s.status.Store(status) // The tools have been listed by now.
			model(w, r)
		}), hello)
		if !strings.Contains(got.text, fmt.Sprint("refused the call with the status ", status)) || got.steps() != "refund error" {
			t.Errorf("%d: got %q and %v, with the steps %q", status, got.text, got.err, got.steps())
		}
	}
}

// fragileVariable makes the test binary a tool server that the order "crash" ends.
const fragileVariable = "BE_FRAGILE"

func init() {
	if os.Getenv(fragileVariable) == "" {
		return
	}
	s := new(shop)
	s.during = func(context.Context) {
		if s.calls[0] == "refund crash" {
			os.Exit(1)
		}
	}
	_ = s.server().Run(context.Background(), &mcp.StdioTransport{}) // It ends when the agent hangs up.
	os.Exit(0)
}

func TestACallAfterTheServersCrashIsMade(t *testing.T) {
	options := fmt.Sprintf("tools: {shop: {command: [%q, serve], env: {%s: yes}, allow: [refund]}}", os.Args[0], fragileVariable)
	got := run(t, serve(t, options, toolUser(t, callsTools(`refund {"order":"crash"}`, `refund {"order":"2"}`))), hello)
	if got.steps() != "refund unknown, refund ok" || !strings.HasSuffix(got.text, "refund did 2") {
		t.Errorf("got %q and %v, with the steps %q", got.text, got.err, got.steps())
	}
}
