package ingress_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/node/ingress"
)

func open(t *testing.T, limits ingress.Limits, handle http.HandlerFunc) *ingress.Server {
	t.Helper()
	server := &ingress.Server{Listen: "127.0.0.1:0", Limits: limits, Log: slog.New(slog.DiscardHandler)}
	if err := server.Serve(map[string]ingress.Route{"/in/a/b": {Ctx: t.Context(), Mount: channel.Mount{Handler: handle}}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Serve(nil) })
	return server
}

// send writes text on a new connection, and returns a function that waits for the answer's status: 0 if the connection ends.
func send(t *testing.T, server *ingress.Server, text string) (status func() int) {
	t.Helper()
	conn, err := net.Dial("tcp", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, text) // a refusal shows in the answer
	return func() int {
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
}

func post(path string, announced int, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", path, announced, body)
}

func readBody(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/panic" {
		panic("a bug")
	}
	if _, err := io.ReadAll(r.Body); err != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
}

func TestLimitsOfOneRequest(t *testing.T) {
	limits := ingress.DefaultLimits
	limits.BodyBytes, limits.HeaderTime, limits.RequestTime = 10, time.Second, 2*time.Second
	server := open(t, limits, readBody)
	for name, tc := range map[string]struct {
		text string
		want int
	}{
		"within them":           {post("/in/a/b", 10, "0123456789"), 200},
		"announced as too long": {post("/in/a/b", 11, ""), 413},
		"too long in chunks":    {"POST /in/a/b HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n0123456789a\r\n0\r\n\r\n", 400},
		"a huge head":           {"GET /in/a/b HTTP/1.1\r\nX: " + strings.Repeat("x", 24<<10) + "\r\n\r\n", 431},
		"a head that stalls":    {"GET /in/a/b HTTP/1.1\r\n", 0},
		"a body that stalls":    {post("/in/a/b", 5, "1"), 400},
		"a handler that panics": {post("/in/a/b/panic", 0, ""), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := send(t, server, tc.text)(); got != tc.want {
				t.Errorf("got %d, want %d", got, tc.want)
			}
		})
	}
}

func TestLimitsOfAllRequests(t *testing.T) {
	limits := ingress.DefaultLimits
	limits.Connections, limits.BufferedBytes = 3, 8
	held, release := make(chan struct{}), make(chan struct{})
	server := open(t, limits, func(w http.ResponseWriter, r *http.Request) {
		readBody(w, r)
		held <- struct{}{}
		<-release
	})
	first := send(t, server, post("/in/a/b", 8, "12345678"))
	<-held
	second := send(t, server, post("/in/a/b", 0, ""))
	<-held
	if got := send(t, server, post("/in/a/b", 1, "1"))(); got != http.StatusServiceUnavailable {
		t.Errorf("a body beyond the bound is answered with %d", got)
	}
	send(t, server, "")
	send(t, server, "") // the refused connection may still have counted for the one before
	if got := send(t, server, post("/nowhere", 0, ""))(); got != 0 {
		t.Errorf("a connection beyond the bound is answered with %d", got)
	}
	close(release)
	if a, b := first(), second(); a != http.StatusOK || b != http.StatusOK {
		t.Errorf("the requests within the bounds got %d and %d", a, b)
	}
}

func TestThePortIsOpenOnlyWhileItHasARoute(t *testing.T) {
	server := open(t, ingress.DefaultLimits, readBody)
	address := server.Addr().String()
	if err := server.Serve(nil); err != nil || server.Addr() != nil {
		t.Fatalf("it is still at %v, %v", server.Addr(), err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	server.Listen = address
	if err := server.Serve(map[string]ingress.Route{"/in/a/b": {}}); err == nil || !strings.Contains(err.Error(), "ingress.listen") {
		t.Errorf("a port that is taken gives %v", err)
	}
}
