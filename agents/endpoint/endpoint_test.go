package endpoint_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/endpoint"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
)

func open(t *testing.T, address, headers string) (*endpoint.Endpoint, error) {
	return endpoint.Open(agents.Config{Options: channeltest.Account(t, fmt.Sprintf("{url: %q, headers: %s}", address, headers)).Options})
}

func TestAHeaderThatCannotBeSentIsRefusedInTheConfig(t *testing.T) {
	for _, headers := range []string{`{"X Key": a}`, `{X-Key: "a\nb"}`} {
		if _, err := open(t, "http://agent.invalid", headers); err == nil || !strings.HasPrefix(err.Error(), "headers:") {
			t.Errorf("%s gave %v", headers, err)
		}
	}
}

// A secret that is read from a file often ends in a line break.
func TestAHeaderIsSentAndRedactedWithoutItsLineBreak(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) }))
	defer server.Close()
	agent, err := open(t, server.URL, `{Authorization: "Bearer s3cret\n"}`)
	if err != nil {
		t.Fatal(err)
	}
	defer agent.Close()
	request, _ := web.NewJSON(t.Context(), http.MethodGet, server.URL, nil)
	response, err := web.Do(agent.Client, request)
	if err != nil {
		t.Fatal(err)
	}
	if got := agent.RunError(t.Context(), errors.New(string(response.Body))).Error(); got != "Bearer [redacted]" {
		t.Errorf("the agent's echo of its header shows as %q", got)
	}
}
