package ingress_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/node/ingress"
)

// postFor is a request that a proxy passes on for a client.
func postFor(client, body string) string {
	return strings.Replace(post("/in/a/b", len(body), body), "\r\n", "\r\nX-Forwarded-For: "+client+"\r\n", 1)
}

const greedy, modest = "203.0.113.1", "203.0.113.2"

func TestOneClientCannotKeepAllConnections(t *testing.T) {
	limits := ingress.DefaultLimits
	limits.Connections = 3
	held, release := make(chan struct{}, 4), make(chan struct{})
	server := open(t, limits, func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Forwarded-For") == greedy {
			held <- struct{}{}
			<-release
		}
	})
	var statuses []func() int
	for range limits.Connections {
		statuses = append(statuses, send(t, server, postFor(greedy, "")))
		<-held
	}
	if got := send(t, server, postFor(modest, ""))(); got != http.StatusOK {
		t.Errorf("another client got %d", got)
	}
	close(release)
	for i, want := range []int{0, http.StatusOK, http.StatusOK} {
		if got := statuses[i](); got != want {
			t.Errorf("connection %d of the client that had all got %d, want %d", i, got, want)
		}
	}
}

func TestOneClientCannotFillTheRoomForBodies(t *testing.T) {
	limits := ingress.DefaultLimits
	limits.BodyBytes, limits.BufferedBytes = 4, 16
	held, release := make(chan struct{}), make(chan struct{})
	server := open(t, limits, func(w http.ResponseWriter, r *http.Request) {
		readBody(w, r)
		if r.ContentLength == limits.BodyBytes {
			held <- struct{}{}
			<-release
		}
	})
	var statuses []func() int
	for range 2 {
		statuses = append(statuses, send(t, server, postFor(greedy, "1234")))
		<-held
	}
	for client, want := range map[string]int{greedy: http.StatusServiceUnavailable, modest: http.StatusOK} {
		if got := send(t, server, postFor(client, "1"))(); got != want {
			t.Errorf("%s got %d, want %d", client, got, want)
		}
	}
	close(release)
	for _, status := range statuses {
		if got := status(); got != http.StatusOK {
			t.Errorf("a request within the share got %d", got)
		}
	}
	if got := send(t, server, postFor(greedy, "1"))(); got != http.StatusOK {
		t.Errorf("once its requests have ended the client got %d", got)
	}
}
