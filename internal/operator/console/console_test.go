package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

const (
	operatorToken = "operator-0123456789"
	readOnlyToken = "read-only-0123456789"
	adasToken     = "ada-0123456789-0123"
	allTokens     = "http: {tokens: {operator: " + operatorToken + ", read_only: " + readOnlyToken + ", people: {Ada: " + adasToken + "}}}"
)

// site is a console on a real listener, whose operator API notes what it is asked.
type site struct {
	*Console
	t     *testing.T
	url   string
	dir   string
	cfg   atomic.Pointer[config.Config]
	asked atomic.Pointer[schemas.OpRequest]
	// sent holds the account, the actor and the body of the last send request.
	sent atomic.Pointer[string]
}

func newSite(t *testing.T, yaml string, prepare ...func(*Console)) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.configure(yaml)
	s.Console = New(Options{
		API: s, Config: s.cfg.Load, NotReady: func() string { return "" }, OpenAPI: []byte("{}"), SignedFiles: http.NotFoundHandler(),
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1") }),
	})
	for _, fn := range prepare {
		fn(s.Console)
	}
	server := httptest.NewServer(s.Console)
	t.Cleanup(func() { server.CloseClientConnections(); s.Close(); server.Close() })
	s.url = server.URL
	return s
}

func (s *site) configure(yaml string) {
	cfg, err := config.Parse("test", []byte(config.Demo+yaml))
	rig.Must(s.t, err)
	cfg.DataDir = s.dir
	s.cfg.Store(cfg)
}

func (s *site) Do(_ context.Context, _ string, request schemas.OpRequest) (schemas.OpPage, error) {
	s.asked.Store(&request)
	switch request.Cursor {
	case "wrong":
		return schemas.OpPage{}, step.UsageError("not a cursor")
	case "broken":
		return schemas.OpPage{}, errors.New("the disk failed")
	}
	return schemas.OpPage{Rows: []json.RawMessage{}}, nil
}

func (s *site) Send(_ context.Context, channel, account string, body []byte, actor string) *schemas.SendAnswer {
	s.sent.Store(new(fmt.Sprintf("%s.%s %s %s", channel, account, actor, body)))
	return &schemas.SendAnswer{Status: schemas.Queued}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// request makes a request from a method and a path, and headers as "Name: value".
// While the config has no tokens, it carries the stored one.
func (s *site) request(route, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	rig.Must(s.t, err)
	if cfg := s.cfg.Load(); cfg.HTTP.Tokens.IsZero() {
		token, err := OperatorToken(cfg)
		rig.Must(s.t, err)
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else if name != "" {
			request.Header.Set(name, value)
		}
	}
	return request
}

func (s *site) want(status int, route, body string, headers ...string) reply {
	s.t.Helper()
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(s.request(route, body, headers...))
	rig.Must(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	rig.Must(s.t, err)
	if response.StatusCode != status {
		s.t.Errorf("%s %q = %d %.200s, want %d", route, headers, response.StatusCode, data, status)
	}
	return reply{response.StatusCode, response.Header, string(data)}
}

func bearer(token string) string { return "Authorization: Bearer " + token }

func TestEveryRouteNeedsAToken(t *testing.T) {
	s := newSite(t, allTokens)
	for route := range s.routes() {
		if strings.Contains(route, "/sign-") || strings.Contains(route, "openapi") {
			continue
		}
		route = strings.NewReplacer("{op}", ops.Status, "{chat}", "x").Replace(route)
		for _, header := range []string{"", bearer(""), bearer(operatorToken + "x"), bearer(operatorToken[:10]), "Authorization: Basic " + operatorToken} {
			if got := s.want(401, route, "", header); got.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s doesn't say how to authenticate", route)
			}
		}
	}
	if s.asked.Load() != nil {
		t.Error("an op was run without a token")
	}
	for _, route := range []string{"GET /healthz", "GET /readyz", "GET /", "GET /outbox", "GET /assets/app.js", "GET /api/v1/openapi.json"} {
		s.want(200, route, "")
	}
	s.want(200, "GET /metrics", "", "Authorization: bearer  "+readOnlyToken)
}

func TestAnUnsetTokenOpensNothing(t *testing.T) {
	s := newSite(t, "http: {tokens: {read_only: "+readOnlyToken+"}}")
	s.want(401, "GET /api/v1/info", "", bearer(""))
	s.want(401, "POST /api/v1/sign-in", `{"token":""}`)
	name := cookieFor(s.request("GET /", "")).Name
	s.want(401, "GET /api/v1/info", "", "Cookie: "+name+"="+sign(forCookie, "", time.Now().Add(time.Hour)))
}

func TestReadOnlyChangesNothing(t *testing.T) {
	s := newSite(t, allTokens)
	for _, op := range ops.All {
		path := " /api/v1/ops/" + op.Name
		if s.asked.Store(nil); op.Changes {
			s.want(403, "POST"+path, `{}`, bearer(readOnlyToken))
			s.want(403, "POST"+path, `{"dry_run":false}`, bearer(readOnlyToken))
			s.want(405, "GET"+path, "", bearer(operatorToken))
			s.want(405, "HEAD"+path, "", bearer(operatorToken))
			if s.asked.Load() != nil {
				t.Errorf("%s was run", op.Name)
			}
		} else {
			s.want(200, "GET"+path, "", bearer(readOnlyToken))
		}
		for token, actor := range map[string]string{readOnlyToken: "console:read_only", operatorToken: "console:operator"} {
			s.want(200, "POST"+path, `{"dry_run":true,"actor":"someone else"}`, bearer(token))
			if got := s.asked.Load(); got.Actor != actor || !got.DryRun {
				t.Errorf("%s was asked as %+v", op.Name, got)
			}
		}
		s.want(200, "POST"+path, "", bearer(operatorToken))
	}
}

func TestSignIn(t *testing.T) {
	s := newSite(t, allTokens)
	s.want(401, "POST /api/v1/sign-in", `{"token":"wrong"}`)
	cookie, err := http.ParseSetCookie(s.want(204, "POST /api/v1/sign-in", `{"token":" `+readOnlyToken+`\n"}`).header.Get("Set-Cookie"))
	rig.Must(t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, readOnlyToken) {
		t.Errorf("the cookie is %s", cookie)
	}
	with := func(value string) string { return "Cookie: " + cookie.Name + "=" + value }
	s.want(200, "GET /api/v1/info", "", with(cookie.Value))
	s.want(403, "POST /api/v1/ops/outbox.pause", "", with(cookie.Value))
	s.want(401, "GET /api/v1/info", "", with("9"+cookie.Value))
	if got := s.want(401, "GET /api/v1/info", "", with(sign(forCookie, readOnlyToken, time.Now().Add(-time.Second)))); !strings.Contains(got.body, `"reason":"expired"`) {
		t.Errorf("an expired cookie gets %s", got.body)
	}

	s.configure("http: {tokens: {read_only: another-0123456789}}")
	if got := s.want(401, "GET /api/v1/info", "", with(cookie.Value)); !strings.Contains(got.body, `"reason":"token_changed"`) {
		t.Errorf("the cookie of an old token gets %s", got.body)
	}
	s.want(401, "GET /api/v1/info", "", bearer(operatorToken))
	s.want(200, "GET /api/v1/info", "", bearer("another-0123456789"))
}

func TestHostAndOrigin(t *testing.T) {
	s := newSite(t, "http: {hosts: [Console.Example, 'https://ops.example:8443/', '2001:db8::1']}")
	for host, status := range map[string]int{
		"localhost:1": 200, "LOCALHOST.": 200, "127.0.0.2": 200, "[::1]:8422": 200, "console.example:443": 200, "ops.example": 200, "[2001:db8::1]:1": 200,
		"other.example": 403, "localhost.other.example": 403, "127.0.0.1.other.example": 403, "sub.console.example": 403, "192.0.2.1": 403,
	} {
		for _, route := range []string{"GET /", "GET /metrics", "POST /api/v1/ops/outbox.pause"} {
			s.want(status, route, "", "Host: "+host)
		}
		s.want(200, "GET /readyz", "", "Host: "+host)
	}

	s.asked.Store(nil)
	for _, header := range []string{"Origin: https://other.example", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site"} {
		s.want(403, "POST /api/v1/ops/outbox.pause", "", header)
		s.want(403, "POST /api/v1/ops/outbox.pause", "", header, "Sec-Fetch-Dest: document")
		s.want(403, "GET /api/v1/ops/trace", "", header)
		s.want(200, "GET /outbox", "", header) // a link from an alert
	}
	if s.asked.Load() != nil {
		t.Error("an op was run for another origin")
	}
	s.want(200, "POST /api/v1/ops/outbox.pause", "", "Origin: "+s.url)
}

func TestRequests(t *testing.T) {
	s := newSite(t, "")
	want := schemas.OpRequest{
		IDs: []string{"a,b", "7"}, Limit: 5, NewestFirst: true, Actor: "console:operator",
		Filter: schemas.Filter{Status: []string{"failed"}, To: "12", Since: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)},
	}
	for route, body := range map[string]string{
		"GET /api/v1/ops/outbox.list?ids=a,b&ids=7&limit=5&newest_first=true&status=failed&to=12&since=2026-01-02T03:04:05Z": "",
		"POST /api/v1/ops/outbox.list": "\ufeff" + `{"ids":["a,b","7"],"limit":5,"newest_first":true,"status":["failed"],"to":"12","since":"2026-01-02T03:04:05Z"}` + "\r\n",
	} {
		s.want(200, route, body)
		if diff := cmp.Diff(&want, s.asked.Load()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", route, diff)
		}
	}

	for _, tc := range []struct {
		route, body string
		status      int
		names       string
	}{
		{"POST /api/v1/ops/outbox.replay", `{"dryrun":true}`, 400, "dryrun"},
		{"POST /api/v1/ops/outbox.replay?dry_run=true", ``, 400, "in the body"},
		{"POST /api/v1/ops/outbox.cancel", `{"ids":[]}`, 400, "ids is empty"},
		{"POST /api/v1/ops/outbox.cancel", `{"id":"x"}`, 400, "doesn't take the field"},
		{"POST /api/v1/ops/outbox.cancel", `{"to":""}`, 400, "to is empty"},
		{"POST /api/v1/ops/outbox.cancel", `{} {"dry_run":true}`, 400, "one JSON object"},
		{"POST /api/v1/ops/outbox.cancel", `{"to":true}`, 400, `"to: want a string`},
		{"POST /api/v1/ops/outbox.cancel", `{"to":"` + strings.Repeat("x", maxBodyBytes) + `"}`, 413, "1 MiB"},
		{"GET /api/v1/ops/trace?limit=many", "", 400, "limit"},
		{"GET /api/v1/ops/trace?since=yesterday", "", 400, "since: want a time"},
		{"GET /api/v1/ops/trace?to=a&to=b", "", 400, "one value"},
		{"GET /api/v1/ops/trace?from=a", "", 400, "from"},
		{"GET /api/v1/ops/trace?cursor=wrong", "", 400, "not a cursor"},
		{"GET /api/v1/ops/trace?cursor=broken", "", 500, "the disk failed"},
		{"POST /api/v1/ops/" + ops.Send, "", 404, "no op"},
		{"GET /api/v2/info", "", 404, "openapi.json"},
		{"GET /api/v1/activity?window=901", "", 400, "900"},
		{"GET /api/v1/events?stage=nope", "", 400, "nope"},
		{"GET /api/v1/events?channel=>", "", 400, "channel"},
		{"GET /api/v1/events?text=a", "", 400, "text"},
		{"POST /api/v1/try", `{"channel":"demo","account":"other","event":{}}`, 400, "no account"},
		{"POST /api/v1/try", `{"channel":"demo","account":"main","event":[]}`, 400, "one event"},
	} {
		if got := s.want(tc.status, tc.route, tc.body); !strings.Contains(got.body, tc.names) {
			t.Errorf("%s answers %s, which doesn't name %q", tc.route, got.body, tc.names)
		}
	}
}

func TestAssets(t *testing.T) {
	s := newSite(t, "")
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|[ {]style[=:]|<style|<script>|https?://[^w]`)
	rig.Must(t, fs.WalkDir(assets, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		got := s.want(200, "GET /"+name, "")
		if got.header.Get("Content-Type") == "" || got.header.Get("Content-Security-Policy") != contentPolicy {
			t.Errorf("%s is served with %v", name, got.header)
		}
		if found := forbidden.FindString(got.body); found != "" {
			t.Errorf("%s holds %q", name, found)
		}
		s.want(304, "GET /"+name, "", "If-None-Match: "+got.header.Get("ETag"))
		return nil
	}))
	s.want(404, "GET /assets/pages", "")
	s.want(404, "GET /nowhere", "")
}

// idleSandbox gives every event the same outcome.
type idleSandbox struct {
	*site
	open *atomic.Int32
}

func (idleSandbox) Run(context.Context, string, string, []byte) (schemas.Trace, error) {
	return schemas.Trace{Event: schemas.EventDrop}, nil
}

func (idleSandbox) Buttons(string) []schemas.PartButton { return nil }

func (s idleSandbox) Close() { s.open.Add(-1) }

func TestChatsAreBoundedAndEnd(t *testing.T) {
	var open atomic.Int32
	s := newSite(t, "", func(c *Console) {
		c.OpenSandbox = func(context.Context, *config.Config) (Sandbox, error) {
			open.Add(1)
			return idleSandbox{new(site), &open}, nil
		}
	})
	say := func(status int, chat string) string {
		t.Helper()
		var answer TryAnswer
		rig.Must(t, json.Unmarshal([]byte(s.want(status, "POST /api/v1/try", `{"chat":"`+chat+`","channel":"demo","account":"main","event":{}}`).body), &answer))
		return answer.Chat
	}
	var ids []string
	for range maxChats {
		ids = append(ids, say(200, ""))
	}
	say(429, "")
	say(200, ids[0])
	s.want(204, "DELETE /api/v1/try/"+ids[0], "")
	say(410, ids[0])

	s.chats.mu.Lock()
	s.chats.byID[ids[1]].idle.Reset(0)
	s.chats.mu.Unlock()
	wait.Until(t, "the idle chat to close", func() bool { return open.Load() == maxChats-2 })
	say(410, ids[1])

	s.configure("")
	say(410, ids[2])
	say(200, "")
	if s.Close(); open.Load() != 0 {
		t.Errorf("%d sandboxes outlive the console", open.Load())
	}
}
