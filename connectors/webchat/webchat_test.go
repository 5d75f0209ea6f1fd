package webchat

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/filetest"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/natstest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/chats"
)

const (
	secret = "0123456789abcdef0123456789abcdef-site"
	ada    = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	bob    = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

// bench is an account on a port of its own, with a real chat log. It passes each event through Preflight, as the pipeline does.
type bench struct {
	channel.Port
	channel.ChatLog
	t       *testing.T
	adapter *adapter
	store   *chats.Store
	url     string

	loseAnswer, refuse atomic.Bool
	mu                 sync.Mutex
	events             []schemas.Event
	typing             bool
}

// port is the bench as a [channel.Port].
type port struct{ *bench }

func (p port) ChatLog() channel.ChatLog { return p.bench }

func newBench(t *testing.T, options string) *bench {
	js, err := jetstream.New(natstest.Connect(t, natstest.Start(t)))
	rig.Must(t, err)
	b := &bench{t: t, store: &chats.Store{JS: js, Space: "chatweir", StoreID: "S", MaxBytes: 8 << 20, MaxAge: func() time.Duration { return time.Hour }}}
	b.ChatLog = b.store.For("site", "main")
	account := channeltest.Account(t, options)
	account.Files = (&filetest.Store{MaxSize: 1 << 20}).For("site", "main")
	b.adapter = farside.OpenAccount(t, Connector(), account).(*adapter)
	server := httptest.NewServer(b.adapter.Mount(t.Context(), port{b}).Handler)
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *bench) URL() string               { return "https://chat.example/chat/site/main" }
func (b *bench) Listen(func([]byte)) error { return nil }

func (b *bench) Announce(data []byte) error {
	var n note
	err := json.Unmarshal(data, &n)
	b.mu.Lock()
	defer b.mu.Unlock()
	if n.Signal.Typing != nil {
		b.typing = *n.Signal.Typing
	}
	return err
}

func (b *bench) Append(ctx context.Context, conversation string, data []byte) error {
	err := b.ChatLog.Append(ctx, conversation, data)
	if b.loseAnswer.Swap(false) {
		return errors.New("the answer was lost")
	}
	return err
}

func (b *bench) Accept(ctx context.Context, raws ...channel.Raw) error {
	if b.refuse.Load() {
		return errors.New("the disk at /srv/data is full")
	}
	for _, raw := range raws {
		var event schemas.Event
		if err := json.Unmarshal(raw.Data, &event); err != nil {
			return err
		}
		event, err := b.adapter.Preflight(ctx, event)
		if err != nil {
			return err
		}
		b.mu.Lock()
		b.events = append(b.events, event)
		b.mu.Unlock()
	}
	return nil
}

func (b *bench) lastEvent() schemas.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.events[len(b.events)-1]
}

// call makes a visitor's request, with headers as "Name: value", and requires a status.
func (b *bench) call(status int, credential, route, body string, headers ...string) (string, http.Header) {
	b.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.url+path, strings.NewReader(body))
	rig.Must(b.t, err)
	request.Header.Set("Authorization", "Bearer "+credential)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	rig.Must(b.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	rig.Must(b.t, err)
	if response.StatusCode != status {
		b.t.Errorf("%s %.60s %q = %d %.200s, want %d", route, body, headers, response.StatusCode, data, status)
	}
	return string(data), response.Header
}

func (b *bench) history(credential, request string) (page historyPage) {
	b.t.Helper()
	body, _ := b.call(200, credential, "POST /history", request)
	rig.Must(b.t, json.Unmarshal([]byte(body), &page))
	return page
}

func (b *bench) idOf(credential string) string {
	who, err := b.adapter.identify(credential, time.Now())
	rig.Must(b.t, err)
	return who.id
}

// visible folds Ada's history as the widget does.
func (b *bench) visible(context.Context, string) (shown []channeltest.Message, _ error) {
	for _, e := range b.history(ada, "{}").Entries {
		at := slices.IndexFunc(shown, func(m channeltest.Message) bool { return m.ID == e.ID })
		switch {
		case e.Kind == replied && at < 0:
			message := channeltest.Message{ID: e.ID, Text: e.Text, Buttons: e.Buttons, Media: len(e.Files)}
			for _, attached := range e.Files {
				if attached.ID != "" {
					content, _ := b.call(200, ada, fmt.Sprintf("GET /files/%d/%s", e.Position, attached.ID), "")
					message.Files = append(message.Files, channeltest.File{Name: attached.Name, Data: []byte(content)})
				}
			}
			shown = append(shown, message)
		case e.Kind == edited:
			shown[at].Text, shown[at].Buttons = e.Text, e.Buttons
		case e.Kind == deleted && at >= 0:
			shown = slices.Delete(shown, at, at+1)
		case e.Kind == reacted && !slices.Contains(shown[at].Reactions, e.Text):
			shown[at].Reactions = append(shown[at].Reactions, e.Text)
		}
	}
	return shown, nil
}

func TestConformance(t *testing.T) {
	b := newBench(t, "")
	channeltest.Run(t, channeltest.Config{
		Adapter: b.adapter, Files: b.adapter.files, To: b.idOf(ada), RejectedTo: "nobody", Media: schemas.Media{URL: "https://example.com/a.png"},
		Visible: b.visible, LoseNextAnswer: func() { b.loseAnswer.Store(true) },
		Typing: func(string) bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.typing
		},
		Click: func(_ context.Context, _ string, button schemas.PartButton) (schemas.Event, error) {
			b.call(202, ada, "POST /messages", `{"nonce":"c1","token":"`+button.Token+`"}`)
			return b.lastEvent(), nil
		},
	})
}

func identity(key, header, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(header)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

func TestEachVisitorHasOnlyTheirOwnConversation(t *testing.T) {
	const header = `{"alg":"HS256","typ":"JWT"}`
	b := newBench(t, "identity_secret: "+secret)
	uploaded, _ := b.call(200, ada, "POST /files?name=a.txt", "private")
	var upload file
	rig.Must(t, json.Unmarshal([]byte(uploaded), &upload))
	b.call(202, ada, "POST /messages", `{"nonce":"n1","text":"hers","files":["`+upload.ID+`"]}`)
	hers := b.lastEvent()
	b.call(202, bob, "POST /messages", `{"nonce":"n1","text":"his","conversation":{"id":"`+hers.Conversation.ID+`"}}`)
	if his := b.lastEvent(); his.ID == hers.ID || his.Conversation.ID == hers.Conversation.ID || strings.Contains(hers.Sender.ID, ada[:8]) {
		t.Errorf("two visitors' messages became %+v and %+v", hers, his)
	}

	first := b.history(ada, "{}").Entries[0]
	download := fmt.Sprintf("GET /files/%d/%s", first.Position, upload.ID)
	b.call(200, ada, download, "")
	b.call(404, bob, download, "")
	if page := b.history(bob, fmt.Sprintf(`{"after":%d,"after_id":%q}`, first.Position, first.ID)); !page.Reset || len(page.Entries) != 1 || page.Entries[0].Text != "his" {
		t.Errorf("with another's cursor the history is %+v", page)
	}

	later := time.Now().Add(time.Hour).Unix()
	user := identity(secret, header, fmt.Sprintf(`{"sub":42,"name":"Cy","exp":%d}`, later))
	b.call(202, user, "POST /messages", `{"nonce":"n1","text":"hello"}`)
	if sender := b.lastEvent().Sender; sender.ID != "user-42" || sender.Name != "Cy" {
		t.Errorf("a signed identity became %+v", sender)
	}
	if page := b.history(identity(secret, header, fmt.Sprintf(`{"sub":%q,"exp":%d}`, hers.Sender.ID, later)), "{}"); len(page.Entries) > 0 {
		t.Errorf("a user named like a visitor reads %+v", page)
	}
	unsigned := identity(secret, `{"alg":"none"}`, fmt.Sprintf(`{"sub":"42","exp":%d}`, later))
	for _, credential := range []string{
		"", "abc", hers.Sender.ID, "user-42", unsigned[:strings.LastIndex(unsigned, ".")+1],
		identity("another", header, fmt.Sprintf(`{"sub":"42","exp":%d}`, later)),
		identity(secret, header, `{"sub":"42","exp":1}`), identity(secret, header, `{"sub":"42"}`),
		identity(secret, header, fmt.Sprintf(`{"exp":%d}`, later)), identity(secret, header, fmt.Sprintf(`{"sub":"42","exp":%d,"nbf":%[1]d}`, later)),
	} {
		b.call(401, credential, "POST /history", "{}")
	}
	newBench(t, "").call(401, identity("", header, fmt.Sprintf(`{"sub":"42","exp":%d}`, later)), "POST /history", "{}")
	newBench(t, "anonymous: false\nidentity_secret: "+secret).call(401, ada, "POST /history", "{}")
}

func TestHistoryIsPagedAndStartsAgainAfterAnErase(t *testing.T) {
	b := newBench(t, "")
	const n = 40
	for i := range n {
		_, err := b.adapter.Send(t.Context(), schemas.Part{To: b.idOf(ada), Key: fmt.Sprint(i), Text: fmt.Sprintf("%16000d", i)})
		rig.Must(t, err)
	}
	var all []entry
	cursor, pages := "{}", 0
	for more := true; more; pages++ {
		page := b.history(ada, cursor)
		all, more = append(all, page.Entries...), page.More
		cursor = fmt.Sprintf(`{"after":%d,"after_id":%q}`, all[len(all)-1].Position, all[len(all)-1].ID)
	}
	if len(all) != n || pages != 2 || strings.TrimSpace(all[n-1].Text) != "39" {
		t.Errorf("%d entries came in %d pages", len(all), pages)
	}
	rig.Must(t, b.store.Erase(t.Context(), "site", "main", b.idOf(ada)))
	if page := b.history(ada, cursor); !page.Reset || len(page.Entries) > 0 {
		t.Errorf("after an erase the page has %d entries, and reset is %v", len(page.Entries), page.Reset)
	}
}

func TestLimits(t *testing.T) {
	b := newBench(t, "")
	const hello = `{"nonce":"n","text":"hello"}`
	for range 30 {
		b.call(202, ada, "POST /messages", hello)
	}
	if _, header := b.call(429, ada, "POST /messages", hello); header.Get("Retry-After") == "" {
		t.Error("a refusal doesn't say how long to wait")
	}
	for range 10 {
		b.call(200, bob, "POST /files", "x")
	}
	b.call(429, bob, "POST /files", "x")

	// Only the last address was written by our own proxy.
	from := func(i int) string { return fmt.Sprintf("X-Forwarded-For: 198.51.100.%d, 203.0.113.9", i) }
	for i := range 30 {
		b.call(202, fmt.Sprintf("%032d", i), "POST /messages", hello, from(i))
	}
	b.call(429, fmt.Sprintf("%032d", 30), "POST /messages", hello, from(30))
	b.call(202, fmt.Sprintf("%032d", 0), "POST /messages", hello, from(0))
	b.call(202, fmt.Sprintf("%032d", 30), "POST /messages", hello, "X-Forwarded-For: 203.0.113.10")

	b.call(413, bob, "POST /messages", `{"nonce":"n","text":"`+strings.Repeat("😀", maxTextUnits/2+1)+`"}`)
	b.call(413, fmt.Sprintf("%032d", 0), "POST /files", strings.Repeat("x", 1<<20+1))
	b.call(400, bob, "POST /messages", `{"nonce":"n","text":" \n"}`)
	b.call(400, bob, "POST /messages", `{"text":"hello"}`)
	b.call(410, bob, "POST /messages", `{"nonce":"n","files":["gone"]}`)
	b.refuse.Store(true)
	if body, _ := b.call(503, bob, "POST /messages", hello); strings.Contains(body, "/srv/data") {
		t.Errorf("a visitor is told %s", body)
	}
}

func TestOrigins(t *testing.T) {
	b := newBench(t, `origins: ["HTTPS://Shop.Example:443/", "https://*.docs.example", "http://localhost:*", blog.example]`)
	for origin, status := range map[string]int{
		"https://shop.example": 200, "https://a.b.docs.example": 200, "http://localhost:3000": 200, "http://localhost": 200, "https://blog.example": 200,
		b.url: 200, "https://chat.example": 200,
		"http://shop.example": 403, "https://shop.example.other.example": 403, "https://shopxexample": 403, "https://docs.example": 403, "null": 403,
	} {
		_, header := b.call(status, ada, "POST /history", "{}", "Origin: "+origin)
		if allowed := header.Get("Access-Control-Allow-Origin") == origin; allowed != (status == 200) {
			t.Errorf("%s gets %v", origin, header)
		}
	}
	b.call(403, ada, "GET /socket", "", "Origin: https://other.example")
	if _, header := b.call(200, "", "GET /", ""); !strings.Contains(header.Get("Content-Security-Policy"), "frame-ancestors 'self' https://shop.example https://*.docs.example") {
		t.Errorf("the page's policy is %s", header.Get("Content-Security-Policy"))
	}
}

func TestWrongOptions(t *testing.T) {
	for options, names := range map[string]string{
		"origins: [https://example.com/shop]": "no path", `color: "red; x"`: "color", "language: '\"><'": "language", "identity_secret: short": "32 characters",
		"anonymous: false": "identity_secret", "words: {greting: Hi}": "greeting", "per_minute: {messages: -1}": "per_minute",
	} {
		if _, err := open(channeltest.Account(t, options)); err == nil || !strings.Contains(err.Error(), names) {
			t.Errorf("%s gives %v, which doesn't name %q", options, err, names)
		}
	}
}

func TestTheWidgetIsSmallAndMakesNoMarkup(t *testing.T) {
	b := newBench(t, `title: "</title><b>"`)
	packed, _ := b.call(200, "", "GET /widget.js", "", "Accept-Encoding: gzip")
	if t.Logf("widget.js is %d bytes compressed", len(packed)); len(packed) >= 40_000 {
		t.Error("that is 40 KB or more")
	}
	reader, err := gzip.NewReader(bytes.NewReader([]byte(packed)))
	rig.Must(t, err)
	source, err := io.ReadAll(reader)
	rig.Must(t, err)
	if found := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(`).Find(source); found != nil {
		t.Errorf("the widget uses %s", found)
	}
	if page, _ := b.call(200, "", "GET /", ""); strings.Contains(page, "<b>") {
		t.Errorf("the title became markup in %s", page)
	}
}
