package whatsapp_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

const (
	numberID, ownNumber = "1055", "15550001111"
	token, appSecret    = "EAAtoken", "app-secret"
	ada, adaPhone       = "US.1349", "15557654321"
	// unreachable is a number that Meta refuses.
	unreachable = "15550000000"
)

// sent is a message that the fake took.
type sent struct {
	channeltest.Message
	to, key, kind string
}

// graph is a fake of Meta's Graph API, with its limits.
type graph struct {
	*httptest.Server
	mu       sync.Mutex
	messages []sent
	files    map[string]channeltest.File
	typingOn []string
	// refusal, unless nil, answers every call.
	refusal  http.HandlerFunc
	loseNext bool
	// filesAt is the origin that the addresses of files have.
	filesAt string
}

func startGraph(t testing.TB) *graph {
	g := &graph{files: map[string]channeltest.File{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v25.0/"+numberID+"/messages", g.postMessage)
	mux.HandleFunc("POST /v25.0/"+numberID+"/media", g.upload)
	mux.HandleFunc("GET /v25.0/{id}", g.lookUp)
	mux.HandleFunc("GET /files/{id}", func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(g.files[r.PathValue("id")].Data) })
	g.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		switch {
		case g.refusal != nil:
			g.refusal(w, r)
		case r.Header.Get("Authorization") != "Bearer "+token:
			refuse(w, http.StatusUnauthorized, 190)
		default:
			mux.ServeHTTP(w, r)
		}
	}))
	g.filesAt = g.URL
	t.Cleanup(g.Close)
	return g
}

func (g *graph) options() string {
	return fmt.Sprintf("phone_number_id: %s, token: %s, app_secret: %s, verify_token: word, base_url: %q", numberID, token, appSecret, g.URL)
}

func (g *graph) locked(fn func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	fn()
}

func answer(w http.ResponseWriter, schema, body string) {
	wirelog.JSON(schema, []byte(body))
	_, _ = io.WriteString(w, body)
}

func refuse(w http.ResponseWriter, status, code int) {
	w.WriteHeader(status)
	answer(w, "GraphAPIError", fmt.Sprintf(`{"error":{"message":"refused for %s","type":"OAuthException","code":%d}}`, token, code))
}

type choice struct{ ID, Title string }

type file struct{ ID, Link, Caption, Filename string }

type request struct {
	To, Recipient, Type, Status string
	MessageID                   string `json:"message_id"`
	Key                         string `json:"biz_opaque_callback_data"`
	Context, Reaction           struct {
		MessageID string `json:"message_id"`
		Emoji     string
	}
	Text                          struct{ Body string }
	Image, Video, Audio, Document *file
	Template                      struct{ Name string }
	Interactive                   struct {
		Body   struct{ Text string }
		Action struct {
			Buttons  []struct{ Reply choice }
			Sections []struct{ Rows []choice }
		}
	}
}

func (g *graph) postMessage(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var in request
	if json.Unmarshal(body, &in) != nil {
		refuse(w, http.StatusBadRequest, 100)
		return
	}
	if in.Status == "read" {
		wirelog.JSON("MarkMessageRequestPayload", body)
		g.typingOn = append(g.typingOn, in.MessageID)
		_, _ = io.WriteString(w, `{"success":true}`)
		return
	}
	wirelog.JSON("Message", body)
	m, valid := g.render(&in)
	switch {
	case in.To == unreachable:
		refuse(w, http.StatusBadRequest, 131030)
		return
	case !valid || strings.Contains(in.To, "."): // a user's id goes in recipient
		refuse(w, http.StatusBadRequest, 131009)
		return
	case in.Type == "reaction":
		if i := slices.IndexFunc(g.messages, func(m sent) bool { return m.ID == in.Reaction.MessageID }); i >= 0 {
			g.messages[i].Reactions = []string{in.Reaction.Emoji}
		}
	default:
		g.messages = append(g.messages, m)
	}
	if g.loseNext {
		g.loseNext = false
		panic(http.ErrAbortHandler)
	}
	answer(w, "MessageResponsePayload", `{"messaging_product":"whatsapp","messages":[{"id":"`+m.ID+`"}]}`)
}

// render returns what a request shows, and whether it is within Meta's limits.
func (g *graph) render(in *request) (m sent, valid bool) {
	m = sent{to: in.To + in.Recipient, key: in.Key, kind: in.Type}
	m.ID, m.ReplyToID, m.Template = fmt.Sprint("wamid.out", len(g.messages)), in.Context.MessageID, in.Template.Name
	m.Text = in.Text.Body + in.Interactive.Body.Text
	limit, titleLimit := 4096, 20
	for _, f := range []*file{in.Image, in.Video, in.Audio, in.Document} {
		if f == nil {
			continue
		}
		m.Text, m.Media, limit = f.Caption, 1, 1024
		if uploaded, ok := g.files[f.ID]; ok {
			m.Files = []channeltest.File{uploaded}
		}
	}
	var choices []choice
	for _, button := range in.Interactive.Action.Buttons {
		choices = append(choices, button.Reply)
	}
	for _, section := range in.Interactive.Action.Sections {
		choices, titleLimit = append(choices, section.Rows...), 24
	}
	valid = len(in.Interactive.Action.Buttons) <= 3 && len(choices) <= 10 && (in.Audio == nil || in.Audio.Caption == "")
	for _, c := range choices {
		repeated := slices.ContainsFunc(m.Buttons, func(b schemas.PartButton) bool { return b.Label == c.Title })
		valid, limit = valid && !repeated && utf8.RuneCountInString(c.Title) <= titleLimit, 1024
		m.Buttons = append(m.Buttons, schemas.PartButton{Token: c.ID, Label: c.Title})
	}
	return m, valid && utf8.RuneCountInString(m.Text) <= limit
}

func (g *graph) keep(f channeltest.File) (id string) {
	id = fmt.Sprint(9000 + len(g.files))
	g.files[id] = f
	return id
}

func (g *graph) upload(w http.ResponseWriter, r *http.Request) {
	content, header, err := r.FormFile("file")
	if err != nil || r.FormValue("messaging_product") != "whatsapp" || r.FormValue("type") == "text/csv" {
		refuse(w, http.StatusBadRequest, 131053)
		return
	}
	defer content.Close()
	data, _ := io.ReadAll(content)
	_, _ = fmt.Fprintf(w, `{"id":%q}`, g.keep(channeltest.File{Name: header.Filename, Data: data}))
}

func (g *graph) lookUp(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	if _, isFile := g.files[id]; !isFile && id != numberID {
		refuse(w, http.StatusBadRequest, 100)
		return
	}
	_, _ = fmt.Fprintf(w, `{"id":%q,"url":"%s/files/%s"}`, id, g.filesAt, id)
}

func (g *graph) shown(to string) (shown []sent) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range g.messages {
		if m.to == to {
			shown = append(shown, m)
		}
	}
	return shown
}

func (g *graph) visible(_ context.Context, to string) (visible []channeltest.Message, err error) {
	for _, m := range g.shown(to) {
		visible = append(visible, m.Message)
	}
	return visible, nil
}

// hook returns the body of a webhook whose value has these fields.
func hook(phoneNumberID, fields string) []byte {
	return fmt.Appendf(nil, `{"object":"whatsapp_business_account","entry":[{"id":"77","changes":[{"field":"messages","value":
		{"messaging_product":"whatsapp","metadata":{"display_phone_number":%q,"phone_number_id":%q},%s}}]}]}`, ownNumber, phoneNumberID, fields)
}

const adaContact = `"contacts":[{"profile":{"name":"Ada"},"wa_id":"` + adaPhone + `","user_id":"` + ada + `"}]`

func messageAt(id string, written time.Time, fields string) string {
	return fmt.Sprintf(`{"id":%q,"from":%q,"from_user_id":%q,"timestamp":"%d",%s}`, id, adaPhone, ada, written.Unix(), fields)
}

// fromAda returns the webhook of a message with these fields.
func fromAda(id, fields string) []byte {
	body := hook(numberID, adaContact+`,"messages":[`+messageAt(id, time.Now(), fields)+`]`)
	wirelog.JSON("WebhookPayload", body)
	return body
}

func says(text string) string { return fmt.Sprintf(`"type":"text","text":{"body":%q}`, text) }

func clicks(messageID string, button schemas.PartButton) string {
	return fmt.Sprintf(`"type":"interactive","context":{"from":%q,"id":%q},"interactive":{"type":"button_reply","button_reply":{"id":%q,"title":%q}}`,
		ownNumber, messageID, button.Token, button.Label)
}

// statusOf returns the webhook of a status. A failure has that code.
func statusOf(m sent, state string, code int) []byte {
	var failure string
	if code != 0 {
		failure = fmt.Sprintf(`,"errors":[{"code":%d,"title":"Undeliverable"}]`, code)
	}
	body := hook(numberID, fmt.Sprintf(`"statuses":[{"id":%q,"status":%q,"timestamp":"1","recipient_id":%q,"biz_opaque_callback_data":%q%s}]`,
		m.ID, state, adaPhone, m.key, failure))
	wirelog.JSON("WebhookPayload", body)
	return body
}

func signedPost(ctx context.Context, address, secret string, body []byte) *http.Request {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	r.RequestURI = ""
	r.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	return r
}
