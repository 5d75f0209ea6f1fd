package matrix_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// homeserver is the fake, or a real one.
type homeserver struct {
	address string
	restart func()
}

// person is a user with a client of their own.
type person struct {
	t       testing.TB
	address string
	ID      string `json:"user_id"`
	Token   string `json:"access_token"`
}

func (h *homeserver) register(t testing.TB, name string) *person {
	t.Helper()
	p := &person{t: t, address: h.address}
	p.call("POST", "/register", fmt.Sprintf(`{"username":"%s-%s","password":"long enough","auth":{"type":"m.login.dummy"}}`, name, strings.ToLower(rand.Text()[:6])), p)
	return p
}

func (p *person) fetch(method, path, body string) (int, []byte) {
	p.t.Helper()
	req, err := http.NewRequest(method, "http://"+p.address+path, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/octet-stream")
	if p.Token != "" {
		req.Header.Set("Authorization", "Bearer "+p.Token)
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, data
}

func (p *person) call(method, path, body string, answer any) {
	p.t.Helper()
	status, data := p.fetch(method, "/_matrix/client/v3"+path, body)
	if status != http.StatusOK || answer != nil && web.Unmarshal(data, answer) != nil {
		p.t.Fatalf("%s %s: %d %s", method, path, status, data)
	}
}

func (p *person) createRoom(body string, args ...any) string {
	p.t.Helper()
	var answer struct {
		ID string `json:"room_id"`
	}
	p.call("POST", "/createRoom", fmt.Sprintf(body, args...), &answer)
	return answer.ID
}

func (p *person) join(room string) { p.call("POST", "/rooms/"+room+"/join", "{}", nil) }

func (p *person) invite(room string, other *person) {
	p.call("POST", "/rooms/"+room+"/invite", fmt.Sprintf(`{"user_id":%q}`, other.ID), nil)
}

func (p *person) say(room, text string) string { return p.post(room, `"body":%q`, text) }

// post sends an m.text with these fields, unless they begin with another msgtype.
func (p *person) post(room, fields string, args ...any) string {
	p.t.Helper()
	if !strings.HasPrefix(fields, `"msgtype"`) {
		fields = `"msgtype":"m.text",` + fields
	}
	return p.put(room, "send/m.room.message", "{"+fmt.Sprintf(fields, args...)+"}")
}

// put makes an event, by an action such as "send/TYPE" or "redact/ID", and returns its id.
func (p *person) put(room, action, body string) string {
	p.t.Helper()
	var answer event
	p.call("PUT", "/rooms/"+room+"/"+action+"/"+rand.Text(), body, &answer)
	return answer.ID
}

func (p *person) postFile(room, name, data string) string {
	p.t.Helper()
	var uploaded struct {
		URI string `json:"content_uri"`
	}
	if status, answer := p.fetch("POST", "/_matrix/media/v3/upload?filename=file", data); web.Unmarshal(answer, &uploaded) != nil || uploaded.URI == "" {
		p.t.Fatalf("upload: %d %s", status, answer)
	}
	return p.post(room, `"msgtype":"m.file","body":%q,"url":%q,"info":{"size":%d}`, name, uploaded.URI, len(data))
}

func (p *person) download(address string) []byte {
	p.t.Helper()
	_, data := p.fetch("GET", "/_matrix/client/v1/media/download/"+strings.TrimPrefix(address, "mxc://"), "")
	return data
}

type event struct {
	ID      string         `json:"event_id"`
	Type    string         `json:"type"`
	Sender  string         `json:"sender"`
	Content map[string]any `json:"content"`
}

// messages returns, oldest first, what author has sent to a room until now.
func (p *person) messages(room string, author *person) []event {
	p.t.Helper()
	// Dendrite answers a send before it can be read, but in order.
	fence := p.post(room, `"msgtype":"m.notice","body":"fence"`)
	var page struct {
		Chunk []event `json:"chunk"`
	}
	wait.Until(p.t, "the room's history", func() bool {
		page.Chunk = nil
		p.call("GET", "/rooms/"+room+"/messages?dir=b&limit=500&filter="+url.QueryEscape(`{"limit":500,"types":["m.room.message","m.reaction"]}`), "", &page)
		return slices.ContainsFunc(page.Chunk, func(e event) bool { return e.ID == fence })
	})
	slices.Reverse(page.Chunk)
	return slices.DeleteFunc(page.Chunk, func(e event) bool { return e.Sender != author.ID })
}

func (p *person) texts(room string, author *person) (texts []string) {
	p.t.Helper()
	for _, e := range p.messages(room, author) {
		if e.Type == "m.room.message" {
			texts = append(texts, e.field("body"))
		}
	}
	return texts
}

func botOptions(address string, user *person) string {
	return fmt.Sprintf("base_url: http://%s\ntoken: %q\n", address, user.Token)
}
