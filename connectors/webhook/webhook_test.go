package webhook_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/webhook"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

const key, otherKey = "the key that both sides have", "a key that one side lacks"

func secret(key string) string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(key)) }

func sign(key, id, timestamp, body string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(id + "." + timestamp + "." + body))
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// site is a service that posts events, takes replies and drops repeats of a webhook-id.
type site struct {
	farside.Chat
	url, listen  string
	seen, typing sync.Map
	// download gets the bytes of a part's file.
	download func(schemas.Media) []byte
}

func newSite(t *testing.T) *site {
	s := new(site)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer free.Close()
	s.url, s.listen = server.URL+"/replies/?tenant=a", free.Addr().String()
	return s
}

func (s *site) options(key string) string {
	return fmt.Sprintf("secret: %s\nbase_url: %s\nlisten: %s\n", secret(key), s.url, s.listen)
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if s.Scripted(w) {
		return
	}
	id := r.Header.Get("webhook-id")
	var event struct {
		Type string       `json:"type"`
		Data schemas.Part `json:"data"`
	}
	switch {
	case !slices.Contains(strings.Fields(r.Header.Get("webhook-signature")), sign(key, id, r.Header.Get("webhook-timestamp"), string(body))):
		w.WriteHeader(http.StatusUnauthorized)
		return
	case web.Unmarshal(body, &event) != nil, strings.Contains(id, "."), r.RequestURI != "/replies/?tenant=a", event.Data.To == "gone":
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_, repeat := s.seen.LoadOrStore(id, nil)
	switch p := event.Data; {
	case repeat:
	case event.Type == "message.send":
		s.Commit(r, p.To, s.show(id, p))
	case event.Type == "message.react":
		s.React(p.To, p.MessageID, p.Emoji)
	case event.Type == "interaction.refused":
		s.Commit(r, "refusals", channeltest.Message{Text: p.Text})
	case event.Type == "message.edit":
		s.Change(p.To, p.MessageID, func(m *channeltest.Message) { m.Text, m.Buttons = p.Text, p.Buttons })
	case event.Type == "message.delete":
		s.Delete(p.To, p.MessageID)
	case event.Type == "typing":
		s.typing.Store(p.To, nil)
	}
	if event.Type == "message.send" {
		fmt.Fprintf(w, `{"message_id":%q}`, id)
	}
}

func (s *site) show(id string, p schemas.Part) channeltest.Message {
	m := channeltest.Message{
		ID: id, Text: p.Text, ThreadID: p.ThreadID, ReplyToID: p.ReplyToID, Media: len(p.Media), Silent: p.Silent, Buttons: p.Buttons, Mentions: p.Mentions,
	}
	if p.Template != nil {
		m.Template = p.Template.Name
	}
	for _, file := range p.Media {
		if file.DownloadURL != "" {
			m.Files = append(m.Files, channeltest.File{Name: file.Name, Data: s.download(file)})
		}
	}
	return m
}

// post returns the status that chatweir answers, once it listens.
func (s *site) post(t *testing.T, key, id string, at time.Time, body string) (status int) {
	t.Helper()
	wait.Until(t, "the port is open", func() bool {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.listen, strings.NewReader(body))
		timestamp := fmt.Sprint(at.Unix())
		req.Close = true
		req.Header = http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {"v1a,x " + sign(key, id, timestamp, body)}}
		response, err := http.DefaultClient.Do(req)
		if err == nil {
			status = response.StatusCode
			response.Body.Close()
		}
		return err == nil
	})
	return status
}

func direct(text string) string {
	return fmt.Sprintf(`{"text":%q,"sender":{"id":"u1"},"conversation":{"kind":"direct","id":"c1"}}`, text)
}

func click(sender string, button schemas.PartButton) string {
	return fmt.Sprintf(`{"kind":"interaction","interaction":{"token":%q},"sender":{"id":%q},"conversation":{"kind":"direct","id":"c1"}}`, button.Token, sender)
}

func withFile(data string) string {
	return strings.Replace(direct("look"), "{", fmt.Sprintf(`{"media":[{"name":"a.txt","data":%q}],`, base64.StdEncoding.EncodeToString([]byte(data))), 1)
}

func TestConformance(t *testing.T) {
	s := newSite(t)
	account, inbox := channeltest.Account(t, s.options(key)), channeltest.NewInbox()
	adapter := farside.OpenAccount(t, webhook.Connector(), account)
	farside.Receive(t, adapter, inbox)
	s.download = func(file schemas.Media) []byte {
		content, err := account.Files.Open(t.Context(), file.ID)
		if err != nil {
			return nil
		}
		data, _ := io.ReadAll(content)
		return data
	}
	profile := adapter.(channel.Profiler).Profile()
	profile.Capabilities = append(profile.Capabilities, schemas.CanEdit, schemas.CanDelete, schemas.CanType, schemas.CanTemplate)
	profile.IdempotentFor = time.Hour
	channeltest.Run(t, channeltest.Config{
		Adapter: adapter, Profile: &profile, To: "c1", ThreadID: "t1", RejectedTo: "gone", Media: schemas.Media{URL: "https://t.example/a.png"},
		Files: account.Files, Person: "u1", Template: &schemas.Template{Name: "welcome", Language: "en"},
		Click: func(_ context.Context, _ string, button schemas.PartButton) (schemas.Event, error) {
			s.post(t, key, "click", time.Now(), click("u1", button))
			return farside.Next(t, adapter, inbox), nil
		},
		Visible: s.Visible, LoseNextAnswer: s.LoseNextAnswer, Typing: func(to string) bool { _, ok := s.typing.Load(to); return ok },
	})
}

func TestAnswers(t *testing.T) {
	s := newSite(t)
	adapter := farside.Open(t, webhook.Connector(), s.options(key))
	for status, want := range map[int]string{
		200: "sent", 204: "sent", 429: "not_dispatched rate_limited 7s", 401: "not_dispatched unauthorized account", 410: "not_dispatched gone account",
		307: "rejected http_307", 403: "rejected http_403", 408: "unknown http_408", 413: "rejected too_large",
		500: "unknown http_500", 502: "unknown http_502", 504: "unknown http_504",
		503: "not_dispatched unavailable 7s account", // The scripted answers have a Retry-After.
	} {
		s.Script(status, "thanks")
		if got := farside.Outcome(adapter.Send(t.Context(), schemas.Part{To: "c1", Text: "hi"})); got != want {
			t.Errorf("%d: got %s, want %s", status, got, want)
		}
	}
	s.Script(201, `{"message_id":9007199254740993,"thread_id":4}`)
	if got, err := adapter.Send(t.Context(), schemas.Part{}); err != nil || !slices.Equal(got.MessageIDs, []string{"9007199254740993"}) || got.ThreadID != "4" {
		t.Errorf("ids as numbers: got %+v, %v", got, err)
	}
}

func TestProbe(t *testing.T) {
	s := newSite(t)
	prober := farside.Open(t, webhook.Connector(), s.options(key)).(channel.Prober)
	for status, isUp := range map[int]bool{204: true, 400: true, 404: true, 401: false, 410: false, 500: false, 503: false} {
		s.Script(status, "")
		if err := prober.Probe(t.Context()); (err == nil) != isUp {
			t.Errorf("a ping that gets %d: %v", status, err)
		}
	}
}

func TestCheckAndRotation(t *testing.T) {
	s := newSite(t)
	if err := farside.Open(t, webhook.Connector(), s.options(otherKey)).(channel.Checker).Check(t.Context()); !strings.Contains(fmt.Sprint(err), "same secret") {
		t.Errorf("with the wrong secret: %v", err)
	}
	rotating := farside.Open(t, webhook.Connector(), s.options(otherKey)+"previous_secret: "+secret(key))
	if err := rotating.(channel.Checker).Check(t.Context()); err != nil {
		t.Errorf("with both secrets: %v", err)
	}
	farside.Receive(t, rotating, channeltest.NewInbox())
	for _, key := range []string{key, otherKey} {
		if got := s.post(t, key, "w1", time.Now(), direct("hi")); got != http.StatusAccepted {
			t.Errorf("signed with %q: got %d", key, got)
		}
	}
}

func TestOnlyWhatIsSignedAndStoredIsAcknowledged(t *testing.T) {
	s, inbox, now := newSite(t), channeltest.NewInbox(), time.Now()
	adapter := farside.Open(t, webhook.Connector(), s.options(key))
	farside.Receive(t, adapter, inbox)
	got := []int{
		s.post(t, otherKey, "w1", now, direct("forged")),
		s.post(t, key, "w2", now.Add(-6*time.Minute), direct("old")),
		s.post(t, key, "", now, direct("no id")),
		s.post(t, key, "w3", now, direct(strings.Repeat("x", schemas.MaxEventBytes))),
		s.post(t, key, "w3", now, withFile(strings.Repeat("x", 1<<20))),
	}
	inbox.Fail(errors.New("the disk is full"))
	got = append(got, s.post(t, key, "w4", now, direct("hi")))
	inbox.Fail(nil)
	got = append(got, s.post(t, key, "w4", now, direct("hi")))
	if want := []int{401, 401, 401, 413, 413, 503, 202}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if event := farside.Next(t, adapter, inbox); event.ID != "w4" || event.Text != "hi" {
		t.Errorf("the first stored event is %+v, want w4", event)
	}
	if err := adapter.(channel.Receiver).Receive(t.Context(), inbox); !strings.Contains(fmt.Sprint(err), "listen address of its own") {
		t.Errorf("a second listener: %v", err)
	}
}

func TestBadOptions(t *testing.T) {
	good := "secret: " + secret(key) + "\n"
	for options, want := range map[string]string{
		"": "secret:", "secret: whsec_": "secret:", "secret: not base64": "secret:", "secret: " + secret(key[:23]): "secret:",
		good + "previous_secret: '?'": "previous_secret:",
		good:                          "base_url:", good + "base_url: http://t.example\nlisten: localhost": "listen:",
	} {
		if _, err := webhook.Connector().Open(channeltest.Account(t, options)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want an error about %s", options, err, want)
		}
	}
}
