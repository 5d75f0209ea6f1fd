package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
)

const cronsToken = "cron-0123456789-0123"

// newSenderSite has the accounts demo.main, shop.eu and shop.us, and a sender's token for shop.eu.
func newSenderSite(t *testing.T, prepare ...func(*Console)) *site {
	s := newSite(t, allTokens, prepare...)
	cfg := *s.cfg.Load()
	account := cfg.Channels["demo"]["main"]
	cfg.Channels["shop"] = map[string]*config.Account{"eu": account, "us": account}
	cfg.HTTP.Tokens.Senders = map[string]config.SenderToken{"cron": {Token: cronsToken, Accounts: []string{"shop.eu"}}}
	s.cfg.Store(&cfg)
	return s
}

func TestSend(t *testing.T) {
	s := newSenderSite(t)
	for _, tc := range []struct{ token, query, body, header, want string }{
		{operatorToken, "", `{"account":"Shop.US","to":12345678901234567890}`, "", `shop.us console:operator {"to":12345678901234567890}`},
		{operatorToken, "", "\ufeff" + `{"channel":"demo","text":"hi"}` + "\r\n", "", `demo.main console:operator {"text":"hi"}`},
		{operatorToken, "?account=eu", `{"text":"hi"}`, "", `shop.eu console:operator {"text":"hi"}`},
		{cronsToken, "", `{"text":"hi"}`, "", `shop.eu console:cron {"text":"hi"}`},
		{cronsToken, "", `{"account":"eu"}`, "Idempotency-Key: k1", `shop.eu console:cron {"idempotency_key":"k1"}`},
	} {
		s.want(200, "POST /api/v1/send"+tc.query, tc.body, bearer(tc.token), tc.header)
		if got := s.sent.Swap(nil); got == nil || *got != tc.want {
			t.Errorf("%s was not passed on as %s", tc.body, tc.want)
		}
	}

	for _, tc := range []struct {
		token, body string
		status      int
		names       string
	}{
		{operatorToken, `{"text":"hi"}`, 400, "CHANNEL.ACCOUNT"},
		{operatorToken, `{"account":"shop.uk","text":"hi"}`, 400, "no account shop.uk"},
		{operatorToken, `{"account":"shop.eu","not_befor":"x"}`, 400, "not_befor"},
		{operatorToken, `{"session_key":"gone","text":"hi"}`, 404, "no session"},
		{operatorToken, ``, 400, "want a send request"},
		{operatorToken, `[]`, 400, "one JSON object"},
		{cronsToken, `{"account":"shop.us","text":"hi"}`, 403, "don't include shop.us"},
		{readOnlyToken, `{"account":"shop.eu","text":"hi"}`, 403, "read-only"},
		{adasToken, `{"account":"shop.eu","text":"hi"}`, 403, "person's token"},
	} {
		if got := s.want(tc.status, "POST /api/v1/send", tc.body, bearer(tc.token)); !strings.Contains(got.body, tc.names) || s.sent.Load() != nil {
			t.Errorf("%s answers %s, which doesn't name %q, or it was sent", tc.body, got.body, tc.names)
		}
	}
	for _, route := range []string{"GET /api/v1/info", "GET /api/v1/ops/sessions.list", "GET /api/v1/inbox", "GET /api/v1/media/x?account=shop.eu"} {
		s.want(403, route, "", bearer(cronsToken))
	}
	s.want(403, "POST /api/v1/sign-in", `{"token":"`+cronsToken+`"}`)
}

func TestTheMessageTool(t *testing.T) {
	s := newSenderSite(t)
	call := func(status int, account string, headers ...string) string {
		t.Helper()
		body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"message","arguments":{"account":"` + account + `","to":"42","text":"hi"}}}`
		return s.want(status, "POST /mcp", body, append(headers, "Content-Type: application/json", "Accept: application/json, text/event-stream")...).body
	}
	cookie := "Cookie: " + cookieFor(s.request("GET /", "")).Name + "=" + sign(forCookie, operatorToken, time.Now().Add(time.Hour))
	call(401, "shop.eu")
	call(401, "shop.eu", cookie)
	call(403, "shop.eu", bearer(adasToken))
	call(403, "shop.eu", bearer(cronsToken), "Origin: https://other.example")
	if answer := call(200, "shop.us", bearer(cronsToken)); !strings.Contains(answer, `"isError":true`) || s.sent.Load() != nil {
		t.Errorf("on another's account the tool answers %s", answer)
	}
	answer := call(200, "shop.eu", bearer(cronsToken), "Host: chatweir.internal")
	if sent := s.sent.Load(); sent == nil || !strings.HasPrefix(*sent, "shop.eu console:cron ") {
		t.Errorf("nothing was sent as the token's holder; the tool answers %s", answer)
	}
}

func TestFiles(t *testing.T) {
	const name, page = "a\"; b=<é>.html", "<script>alert(1)</script>"
	s := newSenderSite(t, func(c *Console) { c.Files = &filetest.Store{MaxSize: 100} })
	upload := func(status int, query, body string, headers ...string) (file schemas.Media) {
		t.Helper()
		rig.Must(t, json.Unmarshal([]byte(s.want(status, "POST /api/v1/media?"+query, body, headers...).body), &file))
		return file
	}
	file := upload(200, "name="+url.QueryEscape(name), page, bearer(cronsToken), "Content-Type: text/html")
	if file.ID == "" || file.Name != name || file.Size != int64(len(page)) {
		t.Fatalf("the upload became %+v", file)
	}

	route := "GET /api/v1/media/" + file.ID + "?account=shop.eu"
	got := s.want(200, route, "", bearer(adasToken))
	if got.body != page || !strings.HasPrefix(got.header.Get("Content-Disposition"), "attachment; filename*=utf-8''a%22%3B") ||
		!strings.Contains(got.header.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("the download is %q with %v", got.body, got.header)
	}
	if got := s.want(http.StatusPartialContent, route, "", bearer(readOnlyToken), "Range: bytes=8-12"); got.body != "alert" {
		t.Errorf("the range is %q", got.body)
	}
	s.want(404, strings.Replace(route, "shop.eu", "shop.us", 1), "", bearer(operatorToken))

	form := "--x\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nhi\r\n--x\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.txt\"\r\n\r\nabc\r\n--x--\r\n"
	if file := upload(200, "account=shop.us", form, bearer(operatorToken), "Content-Type: multipart/form-data; boundary=x"); file.Name != "a.txt" || file.Size != 3 {
		t.Errorf("the form's file became %+v", file)
	}
	upload(413, "account=shop.eu", strings.Repeat("x", 101), bearer(operatorToken))
	upload(403, "account=shop.us", "x", bearer(cronsToken))
	upload(403, "account=shop.eu", "x", bearer(readOnlyToken))
}
