package chatweir_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// hooked is an adapter whose platform posts events to the public port.
type hooked struct {
	screen
	ports chan channel.Port
}

func (h hooked) Mount(_ context.Context, port channel.Port) channel.Mount {
	h.ports <- port
	return channel.Mount{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = port.Accept(r.Context(), channel.Raw{Data: body})
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})}
}

// request returns the status and the body of an answer.
func request(t testing.TB, method, address string, body io.Reader) (int, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, address, body)
	if err != nil {
		t.Fatal(err)
	}
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(answer)
}

func TestAConnectorTakesEventsOnThePublicPort(t *testing.T) {
	t.Parallel()
	adapter := hooked{make(screen, 1), make(chan channel.Port, 1)}
	service := serve(t, t.TempDir(), shopConfig, mine(adapter))
	port, address := next(t, adapter.ports), service.PublicURL("shop", "main")
	origin, found := strings.CutSuffix(address, "/in/shop/main")
	if !found || port.URL() != address {
		t.Fatalf("the account is at %q, and its connector is told %q", address, port.URL())
	}

	if status, body := request(t, http.MethodPost, address, strings.NewReader(string(direct("m1", "c1", "hello")))); status != http.StatusOK {
		t.Fatalf("got %d %s", status, body)
	}
	expect(t, adapter.screen, "c1: hello")
	for _, path := range []string{"/", "/healthz", "/metrics", "/api/v1/info", "/in/shop/other", "/in/shop/mainly"} {
		if status, _ := request(t, http.MethodGet, origin+path, nil); status != http.StatusNotFound {
			t.Errorf("%s is answered with %d on the public port", path, status)
		}
	}

	notes := make(chan string, 1)
	if err := port.Listen(func(note []byte) { notes <- string(note) }); err != nil {
		t.Fatal(err)
	}
	if err := port.Announce([]byte("news")); err != nil {
		t.Fatal(err)
	}
	expect(t, notes, "news")
	if page, err := port.Query(within(t), "sessions.list", schemas.OpRequest{}); err != nil || len(page.Rows) != 1 {
		t.Errorf("the connector sees %d sessions, %v", len(page.Rows), err)
	}
	if _, err := port.Query(within(t), "outbox.pause", schemas.OpRequest{}); err == nil {
		t.Error("a connector paused the outbox through its port")
	}
}
