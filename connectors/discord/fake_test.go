package discord_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
)

// The fake's world: one guild with a channel, a thread in it, and Ada's direct chat.
const (
	token                     = "s3cret.bot.token"
	botID, adaID              = "11", "12"
	guildID, botRole, adaRole = "21", "22", "23"
	general, thread, direct   = "31", "32", "33"
)

type object = map[string]any

// posted is a message, with the request that made it if the bot did.
type posted struct {
	id                       uint64
	channel, author, content string
	request                  object
	files                    []channeltest.File
	reactions                []string
	// extra holds further fields of the message.
	extra object
}

// fake is Discord's REST API and gateway.
type fake struct {
	*httptest.Server

	mu       sync.Mutex
	lastID   uint64
	messages []*posted
	calls    []string
	// canned answers the next create in place of the fake.
	canned http.HandlerFunc
	// noIntent is an application without the message content intent.
	noIntent     bool
	sessionsLeft int
	// noHistory is a bot without the permission Read Message History.
	noHistory bool
	// signature is what the address of an attachment must end in. Changing it makes them all expire.
	signature int
	// fileHost is where the bot is told to find attachments, if not at the fake's own address.
	fileHost string
	// answers holds, by an interaction's token, what it was answered with.
	answers map[string][]string
	gateway
}

func newFake(t testing.TB) *fake {
	f := &fake{sessionsLeft: 1000, answers: map[string][]string{}}
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (int, any){
		"GET /users/@me":                                             func(*http.Request) (int, any) { return 200, author(botID) },
		"GET /applications/@me":                                      f.application,
		"GET /gateway/bot":                                           f.gatewayBot,
		"POST /users/@me/channels":                                   f.openDirect,
		"GET /channels/{channel}":                                    func(r *http.Request) (int, any) { return 200, f.channel(r.PathValue("channel")) },
		"GET /channels/{channel}/messages":                           f.history,
		"POST /channels/{channel}/messages":                          f.create,
		"PATCH /channels/{channel}/messages/{m}":                     f.change,
		"DELETE /channels/{channel}/messages/{m}":                    f.change,
		"GET /channels/{channel}/messages/{m}":                       f.oneMessage,
		"PUT /channels/{channel}/messages/{m}/reactions/{emoji}/@me": f.react,
		"POST /interactions/{id}/{token}/callback":                   f.answerClick,
		"POST /webhooks/11/{token}":                                  f.followUp,
		"POST /channels/{channel}/typing":                            func(*http.Request) (int, any) { return 204, nil },
		"GET /guilds/21/members/12":                                  func(*http.Request) (int, any) { return 200, object{"roles": []string{adaRole}} },
		"GET /guilds/21/roles": func(*http.Request) (int, any) {
			return 200, []object{{"id": adaRole}, {"id": botRole, "tags": object{"bot_id": botID}}}
		},
	} {
		mux.HandleFunc(strings.Replace(pattern, " ", " /api/v10", 1), func(w http.ResponseWriter, r *http.Request) { f.serve(w, r, handle) })
	}
	mux.HandleFunc("GET /socket/", f.connect)
	mux.HandleFunc("GET /attachments/{m}", f.download)
	f.Server = httptest.NewServer(mux)
	t.Cleanup(f.Close)
	return f
}

func (f *fake) serve(w http.ResponseWriter, r *http.Request, handle func(*http.Request) (int, any)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, r.Method+" "+strings.TrimPrefix(r.URL.Path, "/api/v10"))
	var status int
	var body any
	switch id := r.PathValue("channel"); {
	case r.PathValue("token") == "" && r.Header.Get("Authorization") != "Bot "+token:
		status, body = 401, object{"code": 0, "message": "401: Unauthorized"}
	case !strings.HasPrefix(r.UserAgent(), "DiscordBot ("):
		status, body = 403, object{"code": 40333, "message": "internal network error"}
	case id != "" && id != general && id != thread && id != direct:
		status, body = 404, object{"code": 10003, "message": "Unknown Channel"}
	case f.canned != nil && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/messages"):
		f.canned(w, r)
		f.canned = nil
		return
	default:
		status, body = handle(r)
	}
	if status/100 != 2 {
		wirelog.Value("discord.RESTError", body)
	} else if body != nil {
		wirelog.Value(answerTypes[strings.Replace(r.Pattern, "/api/v10", "", 1)], body)
	}
	w.WriteHeader(status)
	encoded, _ := web.Marshal(body)
	_, _ = w.Write(encoded)
}

// answerTypes names the published type of each route's answer.
var answerTypes = map[string]string{
	"GET /users/@me":                         "discord.APIUser",
	"GET /applications/@me":                  "discord.APIApplication",
	"GET /gateway/bot":                       "discord.APIGatewayBotInfo",
	"POST /users/@me/channels":               "discord.APIChannel",
	"GET /channels/{channel}":                "discord.APIChannel",
	"GET /channels/{channel}/messages":       "discord.APIMessage[]",
	"GET /channels/{channel}/messages/{m}":   "discord.APIMessage",
	"POST /channels/{channel}/messages":      "discord.APIMessage",
	"PATCH /channels/{channel}/messages/{m}": "discord.APIMessage",
	"GET /guilds/21/members/12":              "discord.APIGuildMember",
	"GET /guilds/21/roles":                   "discord.APIRole[]",
}

// readBody reads a request's JSON, which should be of the published type.
func readBody(body io.Reader, typeName string) (fields object) {
	data, _ := io.ReadAll(body)
	_ = web.Unmarshal(data, &fields)
	wirelog.Value(typeName, fields)
	return fields
}

func author(id string) object {
	if id == botID {
		return object{"id": id, "username": "weir", "bot": true}
	}
	return object{"id": id, "username": "ada", "global_name": "Ada"}
}

func (f *fake) application(*http.Request) (int, any) {
	if f.noIntent {
		return 200, object{"flags": 0}
	}
	return 200, object{"flags": 1 << 19}
}

func (f *fake) openDirect(r *http.Request) (int, any) {
	if body := readBody(r.Body, "discord.RESTPostAPICurrentUserCreateDMChannelJSONBody"); body["recipient_id"] != adaID {
		return 400, object{"code": 50033, "message": "Invalid Recipient(s)"}
	}
	return 200, object{"id": direct, "type": 1}
}

func (f *fake) channel(id string) object {
	c := object{"id": id, "type": 0, "name": "general", "parent_id": "30", "last_message_id": nil}
	if id == thread {
		c["type"], c["name"], c["parent_id"] = 11, "a thread", general
	}
	for _, m := range f.messages {
		if m.channel == id {
			c["last_message_id"] = fmt.Sprint(m.id)
		}
	}
	return c
}

// object is the message as REST shows it: with no guild, member or nonce.
func (m *posted) object() object {
	o := object{
		"id": fmt.Sprint(m.id), "type": 0, "channel_id": m.channel, "author": author(m.author), "content": m.content,
		"timestamp": time.UnixMilli(int64(m.id>>22) + 1420070400000), "edited_timestamp": nil,
	}
	if strings.Contains(m.content, "<@"+botID+">") {
		o["mentions"] = []object{author(botID)}
	}
	if strings.Contains(m.content, "<@&"+botRole+">") {
		o["mention_roles"] = []string{botRole}
	}
	maps.Copy(o, m.extra)
	return o
}

func (f *fake) nextID() uint64 {
	f.lastID = max(f.lastID, uint64(time.Now().UnixMilli()-1420070400000)<<22) + 1
	return f.lastID
}

func (f *fake) add(m *posted) {
	m.id, f.messages = cmp.Or(m.id, f.nextID()), append(f.messages, m)
	f.dispatch("MESSAGE_CREATE", m.event())
}

func (m *posted) event() object {
	o := m.object()
	if nonce := m.request["nonce"]; nonce != nil {
		o["nonce"] = nonce
	}
	if m.channel != direct {
		o["guild_id"], o["member"] = guildID, object{"roles": []string{adaRole}}
	}
	return o
}

// say posts as Ada.
func (f *fake) say(channel, content string) *posted {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := &posted{channel: channel, author: adaID, content: content}
	f.add(m)
	return m
}

func (f *fake) create(r *http.Request) (int, any) {
	m := &posted{channel: r.PathValue("channel"), author: botID}
	body := io.Reader(r.Body)
	if r.ParseMultipartForm(1<<20) == nil {
		body = strings.NewReader(r.FormValue("payload_json"))
		for _, headers := range r.MultipartForm.File {
			file, _ := headers[0].Open()
			data, _ := io.ReadAll(file)
			m.files = append(m.files, channeltest.File{Name: headers[0].Filename, Data: data})
		}
	}
	m.request = readBody(body, "discord.RESTPostAPIChannelMessageJSONBody")
	m.content, _ = m.request["content"].(string)
	nonce, _ := m.request["nonce"].(string)
	switch {
	case len(utf16.Encode([]rune(m.content))) > 2000 || len(nonce) > 25 || !m.buttonsFit():
		return 400, object{"code": 50035, "message": "Invalid Form Body"}
	case f.noHistory && m.request["message_reference"] != nil:
		return 400, object{"code": 160002, "message": "Cannot reply without permission to read message history"}
	case m.content == "" && len(m.files) == 0 && m.request["embeds"] == nil:
		return 400, object{"code": 50006, "message": "Cannot send an empty message"}
	}
	for _, earlier := range f.messages {
		if m.request["enforce_nonce"] == true && earlier.request["nonce"] == nonce {
			return 200, earlier.object()
		}
	}
	f.add(m)
	return 200, m.object()
}

func (f *fake) change(r *http.Request) (int, any) {
	i := f.find(r)
	if i < 0 {
		return 404, object{"code": 10008, "message": "Unknown Message"}
	}
	if r.Method == http.MethodDelete {
		f.messages = slices.Delete(f.messages, i, i+1)
		return 204, nil
	}
	m := f.messages[i]
	components := m.request["components"]
	m.request = readBody(r.Body, "discord.RESTPatchAPIChannelMessageJSONBody")
	if m.request["components"] == nil { // what an edit leaves out stays
		m.request["components"] = components
	}
	m.content, _ = m.request["content"].(string)
	return 200, m.object()
}

// history answers newest first: the messages right after `after`, or else the last ones before `before`.
func (f *fake) history(r *http.Request) (int, any) {
	number := func(name string) uint64 {
		n, _ := strconv.ParseUint(r.FormValue(name), 10, 64)
		return n
	}
	page := []object{}
	for _, m := range f.messages {
		if m.channel == r.PathValue("channel") && m.id > number("after") && m.id < cmp.Or(number("before"), 1<<63) {
			page = append(page, m.object())
		}
	}
	n := min(len(page), int(cmp.Or(number("limit"), 50)))
	if r.FormValue("after") == "" {
		page = page[len(page)-n:]
	}
	slices.Reverse(page[:n])
	return 200, page[:n]
}

// with runs change, or a look at the fake, while no request is served.
func (f *fake) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// sent returns the bot's messages in a channel.
func (f *fake) sent(channel string) (sent []posted) {
	f.with(func() {
		for _, m := range f.messages {
			if m.author == botID && m.channel == channel {
				sent = append(sent, *m)
			}
		}
	})
	return sent
}

func (f *fake) texts(channel string) (texts []string) {
	for _, m := range f.sent(channel) {
		texts = append(texts, m.content)
	}
	return texts
}

func botOptions(baseURL string) string {
	return fmt.Sprintf("base_url: %s\ntoken: %s\n", baseURL, token)
}
