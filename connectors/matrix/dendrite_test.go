package matrix_test

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

// Federation is off, so the server contacts nobody. SQLite doesn't sync, for speed.
const dendriteConfig = `
version: 2
global:
  server_name: hs.test
  private_key: key.pem
  disable_federation: true
  trusted_third_party_id_servers: []
  jetstream: {storage_path: ./, in_memory: true}
client_api: {registration_disabled: false, rate_limiting: {enabled: false}}
federation_api: {key_perspectives: [], database: {connection_string: "file:federation.db?_sync=0"}}
key_server: {database: {connection_string: "file:keys.db?_sync=0"}}
media_api: {base_path: ./media, database: {connection_string: "file:media.db?_sync=0"}}
mscs: {database: {connection_string: "file:mscs.db?_sync=0"}}
relay_api: {database: {connection_string: "file:relay.db?_sync=0"}}
room_server: {database: {connection_string: "file:rooms.db?_sync=0"}}
sync_api: {database: {connection_string: "file:sync.db?_sync=0"}}
user_api: {bcrypt_cost: 4, account_database: {connection_string: "file:users.db?_sync=0"}}
logging: [{type: std, level: warn}]
`

type homeserver struct {
	address string
	restart func()
}

func startDendrite(t *testing.T) *homeserver {
	t.Helper()
	program, dir := servertest.Program(t, "dendrite"), t.TempDir()
	key := &pem.Block{Type: "MATRIX PRIVATE KEY", Headers: map[string]string{"Key-ID": "ed25519:test"}, Bytes: []byte(rand.Text() + rand.Text())[:32]}
	servertest.WriteFile(t, dir, "key.pem", string(pem.EncodeToMemory(key)))
	servertest.WriteFile(t, dir, "dendrite.yaml", dendriteConfig)
	h, stop := &homeserver{address: rig.FreeAddr()}, func() {}
	h.restart = func() {
		stop()
		stop = servertest.Start(t, dir, h.address, program, "-http-bind-address", h.address, "-really-enable-open-registration")
	}
	h.restart()
	return h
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
	if status != http.StatusOK || answer != nil && json.Unmarshal(data, answer) != nil {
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

// post sends an m.text with these fields.
func (p *person) post(room, fields string, args ...any) string {
	p.t.Helper()
	var answer event
	p.call("PUT", "/rooms/"+room+"/send/m.room.message/"+rand.Text(), `{"msgtype":"m.text",`+fmt.Sprintf(fields, args...)+"}", &answer)
	return answer.ID
}

type event struct {
	ID      string         `json:"event_id"`
	Sender  string         `json:"sender"`
	Content map[string]any `json:"content"`
}

// messages returns, oldest first, what author has sent to a room until now.
func (p *person) messages(room string, author *person) []event {
	p.t.Helper()
	// Dendrite answers a send before it can be read, but in order.
	fence := p.post(room, `"body":"fence","msgtype":"m.notice"`)
	var page struct{ Chunk []event }
	servertest.Until(p.t, "the room's history", func() bool {
		page.Chunk = nil
		p.call("GET", "/rooms/"+room+"/messages?dir=b&filter="+url.QueryEscape(`{"limit":500,"types":["m.room.message"]}`), "", &page)
		return slices.ContainsFunc(page.Chunk, func(e event) bool { return e.ID == fence })
	})
	slices.Reverse(page.Chunk)
	return slices.DeleteFunc(page.Chunk, func(e event) bool { return e.Sender != author.ID })
}

func (p *person) texts(room string, author *person) (texts []string) {
	p.t.Helper()
	for _, e := range p.messages(room, author) {
		texts = append(texts, fmt.Sprint(e.Content["body"]))
	}
	return texts
}

func botOptions(address string, user *person) string {
	return fmt.Sprintf("base_url: http://%s\ntoken: %q\n", address, user.Token)
}
