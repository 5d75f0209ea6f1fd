package console

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

const noToken = "Authorization: "

func TestThereIsAlwaysAToken(t *testing.T) {
	s := newSite(t, "")
	path := filepath.Join(s.dir, TokenFile)
	info, err := os.Stat(path)
	rig.Must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the token's file has the mode %v", info.Mode())
	}
	token, err := os.ReadFile(path)
	rig.Must(t, err)

	s.want(401, "GET /api/v1/ops/trace", "", noToken)
	s.want(401, "POST /api/v1/ops/outbox.pause", "", noToken)
	for _, route := range []string{"GET /healthz", "GET /readyz", "GET /metrics"} {
		s.want(200, route, "", noToken)
	}
	s.configure("") // a reload keeps it
	s.want(200, "POST /api/v1/ops/outbox.pause", "", bearer(strings.TrimSpace(string(token))))

	rig.Must(t, os.WriteFile(path, []byte("\n"), 0o600))
	if _, err := OperatorToken(s.cfg.Load()); err == nil || !strings.Contains(err.Error(), "delete it") {
		t.Errorf("an empty file gives %v", err)
	}
	s.configure(allTokens)
	s.want(401, "GET /api/v1/info", "", bearer(strings.TrimSpace(string(token))))
}

func TestALinkSignsIn(t *testing.T) {
	s := newSite(t, allTokens)
	link, err := SignInLink(s.cfg.Load(), strings.TrimPrefix(s.url, "http://"))
	rig.Must(t, err)
	if strings.Contains(link, operatorToken) {
		t.Errorf("the link %s holds the token", link)
	}
	path := strings.TrimPrefix(link, s.url)
	ticket := strings.TrimPrefix(path, "/sign-in?ticket=")
	followed := s.want(303, "GET "+path, "")
	cookie, err := http.ParseSetCookie(followed.header.Get("Set-Cookie"))
	rig.Must(t, err)
	if next := followed.header.Get("Location"); next != "./" {
		t.Errorf("the link leads to %q", next)
	}
	s.want(200, "POST /api/v1/ops/outbox.pause", "", "Cookie: "+cookie.Name+"="+cookie.Value)
	s.want(401, "GET /api/v1/info", "", "Cookie: "+cookie.Name+"="+ticket)
	s.want(401, "GET /api/v1/info", "", bearer(ticket))

	s.tickets.mu.Lock()
	s.tickets.first[ticket] = time.Now().Add(-ticketGrace)
	s.tickets.mu.Unlock()
	for name, stale := range map[string]string{
		"used": ticket, "a cookie": cookie.Value, "empty": "", "expired": sign(forTicket, operatorToken, time.Now().Add(-time.Second)),
	} {
		if got := s.want(303, "GET /sign-in?ticket="+stale, ""); got.header.Get("Set-Cookie") != "" || got.header.Get("Location") != "./?link=expired" {
			t.Errorf("a ticket that is %s gets %v", name, got.header)
		}
	}

	if link, _ := SignInLink(s.cfg.Load(), "0.0.0.0:80"); !strings.HasPrefix(link, "http://127.0.0.1:80/") {
		t.Errorf("the link of a node on all addresses is %s", link)
	}
}

func TestAPersonMayOnlyWorkOnSessions(t *testing.T) {
	s := newSite(t, allTokens)
	for _, op := range ops.All {
		route, body := "POST /api/v1/ops/"+op.Name, `{"ids":["k"],"dry_run":true,"actor":"Bob"}`
		if !slices.Contains(peoplesOps, op.Name) {
			s.want(403, route, body, bearer(adasToken))
			continue
		}
		s.want(200, route, body, bearer(adasToken))
		if actor := s.asked.Load().Actor; actor != "console:Ada" || !strings.HasPrefix(op.Name, "sessions.") {
			t.Errorf("%s was asked by %q", op.Name, actor)
		}
	}
	for _, route := range []string{"GET /metrics", "GET /api/v1/events", "GET /api/v1/activity", "POST /api/v1/try", "POST /api/v1/ops/sessions.reset"} {
		s.want(403, route, "", bearer(adasToken))
	}
	if got := s.want(200, "GET /api/v1/info", "", bearer(adasToken)); !strings.Contains(got.body, `"name":"Ada"`) || !strings.Contains(got.body, `"accounts":[]`) {
		t.Errorf("a person's info is %s", got.body)
	}
}

func TestReadyzSaysWhyNot(t *testing.T) {
	s := newSite(t, "", func(c *Console) { c.NotReady = func() string { return "intake is paused" } })
	if got := s.want(503, "GET /readyz", ""); !strings.Contains(got.body, "intake is paused") {
		t.Errorf("/readyz says %q", got.body)
	}
}
