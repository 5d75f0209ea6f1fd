package matrix_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel/web"
)

// object is any JSON object.
type object = map[string]any

// fake is a homeserver in memory. Like Synapse it checks threads, and like Dendrite it forgets transaction ids in a restart.
type fake struct {
	mu sync.Mutex
	// log holds the events of all rooms, and receipts too. A token is a position in it.
	log     []*logged
	changed chan struct{}
	// users holds user ids by token, and transactions event ids by user and path.
	users, transactions map[string]string
	// data holds what is put and then got under one path: account data, tags and files.
	data   map[string][]byte
	typing map[string]string
}

type logged struct {
	ID       string  `json:"event_id,omitempty"`
	Type     string  `json:"type"`
	Sender   string  `json:"sender,omitempty"`
	StateKey *string `json:"state_key,omitzero"`
	Time     int64   `json:"origin_server_ts"`
	Content  object  `json:"content"`
	Unsigned object  `json:"unsigned,omitempty"`
	room     string
}

// request is a call by a user. Its handler runs under the fake's lock, and returns an answer or a [refusal].
type request struct {
	*http.Request
	user, room string
	body       object
	data       []byte
}

type refusal struct {
	status int
	code   string
}

var forbidden, notFound = refusal{http.StatusForbidden, "M_FORBIDDEN"}, refusal{http.StatusNotFound, "M_NOT_FOUND"}

func startFake(t *testing.T) *homeserver {
	f := &fake{changed: make(chan struct{}), users: map[string]string{}, transactions: map[string]string{}, data: map[string][]byte{}, typing: map[string]string{}}
	mux := http.NewServeMux()
	for pattern, handler := range map[string]func(request) any{
		"POST /register":      f.register,
		"POST /logout":        f.logout,
		"GET /account/whoami": func(r request) any { return object{"user_id": r.user} },
		"GET /sync":           f.sync,
		"POST /createRoom":    func(r request) any { return object{"room_id": f.createRoom(r.user, r.body)} },
		"POST /join/{room}":   f.join,
		"GET /directory/":     func(request) any { return notFound },
		"/user/":              f.accountData,

		"POST /rooms/{room}/join":                   f.join,
		"POST /rooms/{room}/invite":                 f.invite,
		"POST /rooms/{room}/upgrade":                f.upgrade,
		"PUT /rooms/{room}/send/{type}/{txn}":       f.send,
		"PUT /rooms/{room}/redact/{event}/{txn}":    f.redact,
		"PUT /rooms/{room}/typing/{user}":           f.setTyping,
		"POST /rooms/{room}/receipt/m.read/{event}": f.receipt,
		"GET /rooms/{room}/messages":                f.messages,
		"GET /rooms/{room}/event/{event}":           f.getEvent,
		"GET /rooms/{room}/state/{type}/{key...}":   f.getState,
		"GET /rooms/{room}/joined_members":          f.members,
	} {
		mux.Handle(strings.Replace(pattern, "/", "/_matrix/client/v3/", 1), f.serve(handler))
	}
	mux.Handle("POST /_matrix/media/v3/upload", f.serve(f.upload))
	mux.Handle("GET /_matrix/client/v1/media/download/hs.test/{file}", f.serve(f.download))
	mux.Handle("GET /_matrix/client/v1/media/config", f.serve(func(request) any { return object{"m.upload.size": 10 << 20} }))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &homeserver{address: server.Listener.Addr().String(), restart: func() {
		server.CloseClientConnections()
		f.mu.Lock()
		defer f.mu.Unlock()
		clear(f.transactions)
	}}
}

func (f *fake) serve(handler func(request) any) http.HandlerFunc {
	return func(w http.ResponseWriter, incoming *http.Request) {
		r := request{Request: incoming, room: incoming.PathValue("room")}
		r.data, _ = io.ReadAll(r.Body)
		_ = web.Unmarshal(r.data, &r.body) // Not every call has a JSON body.
		f.mu.Lock()
		defer f.mu.Unlock()
		r.user = f.users[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		var answer any
		switch {
		case r.user == "" && !strings.HasSuffix(r.Pattern, "/register"):
			answer = refusal{http.StatusUnauthorized, "M_UNKNOWN_TOKEN"}
		case r.room != "" && !strings.Contains(r.Pattern, "/join/") && !strings.HasSuffix(r.Pattern, "/join") && f.membership(r.room, r.user) != "join":
			answer = forbidden
		default:
			answer = handler(r)
		}
		if refused, ok := answer.(refusal); ok {
			w.WriteHeader(refused.status)
			answer = object{"errcode": refused.code}
		}
		data, isRaw := answer.([]byte)
		if !isRaw {
			data, _ = web.Marshal(answer)
		}
		_, _ = w.Write(data)
	}
}

func (f *fake) add(room, sender, eventType string, content object) *logged {
	e := &logged{ID: fmt.Sprint("$", len(f.log)), Type: eventType, Sender: sender, Time: time.Now().UnixMilli(), Content: content, room: room}
	f.log = append(f.log, e)
	close(f.changed)
	f.changed = make(chan struct{})
	return e
}

func (f *fake) setState(room, sender, eventType, key string, content object) {
	previous := f.state(room, eventType, key)
	e := f.add(room, sender, eventType, content)
	e.StateKey, e.Unsigned = &key, object{"prev_content": previous}
}

func (f *fake) state(room, eventType, key string) object {
	for _, e := range slices.Backward(f.log) {
		if e.room == room && e.Type == eventType && e.StateKey != nil && *e.StateKey == key {
			return e.Content
		}
	}
	return nil
}

func (f *fake) membership(room, user string) any {
	return f.state(room, "m.room.member", user)["membership"]
}

func (f *fake) event(id string) *logged {
	if at := slices.IndexFunc(f.log, func(e *logged) bool { return e.ID == id }); at >= 0 {
		return f.log[at]
	}
	return nil
}

func (f *fake) register(r request) any {
	name := r.body["username"].(string)
	f.users[name] = "@" + name + ":hs.test"
	return object{"user_id": f.users[name], "access_token": name}
}

func (f *fake) logout(r request) any {
	delete(f.users, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	return object{}
}

func (f *fake) accountData(r request) any {
	if room, tag, isTag := strings.Cut(r.URL.Path, "/tags/"); isTag {
		f.data[room+"/tags"] = fmt.Appendf(nil, `{"tags":{%q:{}}}`, tag)
	} else if r.Method == http.MethodPut {
		f.data[r.URL.Path] = r.data
	} else if f.data[r.URL.Path] == nil {
		return notFound
	}
	return f.data[r.URL.Path]
}

func (f *fake) createRoom(user string, body object) string {
	room := fmt.Sprintf("!%d:hs.test", len(f.log))
	creation, _ := body["creation_content"].(object)
	f.setState(room, user, "m.room.create", "", creation)
	f.join(request{user: user, room: room})
	if body["name"] != nil {
		f.setState(room, user, "m.room.name", "", object{"name": body["name"]})
	}
	invited, _ := body["invite"].([]any)
	for _, other := range invited {
		f.setState(room, user, "m.room.member", other.(string), object{"membership": "invite", "is_direct": body["is_direct"] == true})
	}
	return room
}

func (f *fake) join(r request) any {
	if f.membership(r.room, r.user) != "join" {
		f.setState(r.room, r.user, "m.room.member", r.user, object{"membership": "join", "displayname": r.user[1:4]})
	}
	return object{}
}

func (f *fake) invite(r request) any {
	f.setState(r.room, r.user, "m.room.member", r.body["user_id"].(string), object{"membership": "invite"})
	return object{}
}

func (f *fake) upgrade(r request) any {
	replacement := object{"replacement_room": f.createRoom(r.user, object{"creation_content": object{"predecessor": object{"room_id": r.room}}})}
	f.setState(r.room, r.user, "m.room.tombstone", "", replacement)
	return replacement
}

func (f *fake) send(r request) any {
	key := r.user + r.URL.Path
	related, _ := r.body["m.relates_to"].(object)
	switch {
	case f.transactions[key] != "":
	case len(r.data) > 65536:
		return refusal{http.StatusRequestEntityTooLarge, "M_TOO_LARGE"}
	case related["rel_type"] == "m.thread" && f.event(fmt.Sprint(related["event_id"])) == nil:
		return refusal{http.StatusBadRequest, "M_UNKNOWN"}
	default:
		e := f.add(r.room, r.user, r.PathValue("type"), r.body)
		if dated, err := strconv.ParseInt(r.FormValue("ts"), 10, 64); err == nil { // Bridges may date their events.
			e.Time = dated
		}
		f.transactions[key] = e.ID
	}
	return object{"event_id": f.transactions[key]}
}

func (f *fake) redact(r request) any {
	f.event(r.PathValue("event")).Content = object{}
	return object{"event_id": f.add(r.room, r.user, "m.room.redaction", object{"redacts": r.PathValue("event")}).ID}
}

func (f *fake) setTyping(r request) any {
	f.typing[r.room] = r.user
	return object{}
}

func (f *fake) receipt(r request) any {
	f.add(r.room, "", "m.receipt", object{r.PathValue("event"): object{"m.read": object{r.user: object{"ts": 1}}}}).ID = ""
	return object{}
}

func (f *fake) getEvent(r request) any {
	if e := f.event(r.PathValue("event")); e != nil {
		return e
	}
	return notFound
}

func (f *fake) getState(r request) any {
	if content := f.state(r.room, r.PathValue("type"), r.PathValue("key")); content != nil {
		return content
	}
	return notFound
}

func (f *fake) members(r request) any {
	joined := object{}
	for _, user := range f.users {
		if f.membership(r.room, user) == "join" {
			joined[user] = object{}
		}
	}
	return object{"joined": joined}
}

// before returns, newest first, up to limit events of a room between two positions, and the position before the oldest.
func (f *fake) before(room string, start, end, limit int, wanted func(*logged) bool) (events []*logged, reached int) {
	for reached = end; reached > start && len(events) < limit; reached-- {
		if e := f.log[reached-1]; e.room == room && wanted(e) {
			events = append(events, e)
		}
	}
	return events, reached
}

func isInTimeline(e *logged) bool { return e.ID != "" }

func (f *fake) messages(r request) any {
	from, _ := strconv.Atoi(cmp.Or(r.FormValue("from"), fmt.Sprint(len(f.log))))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	filter := r.FormValue("filter")
	chunk, reached := f.before(r.room, 0, from, limit, func(e *logged) bool {
		return isInTimeline(e) && (filter == "" || strings.Contains(filter, `"`+e.Type+`"`))
	})
	if reached == 0 {
		return object{"chunk": chunk}
	}
	return object{"chunk": chunk, "end": fmt.Sprint(reached)}
}

func (f *fake) sync(r request) any {
	const timelineLimit = 20
	since, _ := strconv.Atoi(r.FormValue("since"))
	if since == len(f.log) {
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
		f.mu.Lock()
	}
	joined, invited := object{}, object{}
	for _, news := range f.log[since:] {
		room := news.room
		if joined[room] != nil {
			continue
		}
		membership := f.membership(room, r.user)
		if membership == "invite" && news.StateKey != nil && *news.StateKey == r.user {
			invited[room] = object{"invite_state": object{"events": []*logged{news}}}
		} else if membership == "join" {
			timeline, reached := f.before(room, since, len(f.log), timelineLimit, isInTimeline)
			slices.Reverse(timeline)
			ephemeral, _ := f.before(room, since, len(f.log), len(f.log), func(e *logged) bool { return !isInTimeline(e) })
			ephemeral = append(ephemeral, &logged{Type: "m.typing", Content: object{"user_ids": []string{f.typing[room]}}})
			joined[room] = object{
				"timeline":  object{"events": timeline, "limited": len(timeline) == timelineLimit, "prev_batch": fmt.Sprint(reached)},
				"ephemeral": object{"events": ephemeral},
			}
		}
	}
	return object{"next_batch": fmt.Sprint(len(f.log)), "rooms": object{"join": joined, "invite": invited}}
}

func (f *fake) upload(r request) any {
	id := fmt.Sprint("file", len(f.data))
	f.data[id] = r.data
	return object{"content_uri": "mxc://hs.test/" + id}
}

func (f *fake) download(r request) any {
	if data := f.data[r.PathValue("file")]; data != nil {
		return data
	}
	return notFound
}
