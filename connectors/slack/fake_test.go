package slack_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/slack"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
)

const (
	botToken, appToken = "xoxb-s3cret", "xapp-s3cret"
	botUser, ada       = "UBOT", "UADA"
	dm, general        = "D1", "C1"
	// groupDM has the bot in it. othersDM is between Ada and somebody else.
	groupDM, othersDM = "C2", "D2"
	// perPage is small, so that every search needs many pages.
	perPage = 3
)

// entry is a message as history shows it.
type entry struct {
	Type        string          `json:"type"`
	TS          string          `json:"ts"`
	ThreadTS    string          `json:"thread_ts,omitempty"`
	LatestReply string          `json:"latest_reply,omitempty"`
	User        string          `json:"user"`
	Text        string          `json:"text"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Files       []named         `json:"files,omitempty"`
}

// workspace is a fake of Slack's Web API and Socket Mode.
type workspace struct {
	farside.Chat
	t   *testing.T
	url string

	mu      sync.Mutex
	last    int64
	history map[string][]entry
	// refuse holds the error of each method that fails.
	refuse map[string]string
	// files holds the uploads, and what people have posted, by id.
	files map[string]*upload
	// responses holds what was posted to a response_url.
	responses []string
	socket    *websocket.Conn
	sockets   int
	acked     []string
	noMarks   bool
	listHold  chan struct{}
}

func newWorkspace(t *testing.T) *workspace {
	w := &workspace{t: t, history: map[string][]entry{dm: {}, general: {}, groupDM: {}}, files: map[string]*upload{}, refuse: map[string]string{}}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.url = server.URL
	return w
}

func (w *workspace) options() string {
	return fmt.Sprintf("token: %s\napp_token: %s\nbase_url: %s/api\n", botToken, appToken, w.url)
}

func (w *workspace) open(more string) channel.Adapter {
	return farside.Open(w.t, slack.Connector(), w.options()+more)
}

func (w *workspace) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *workspace) until(what string, met func() bool) {
	w.t.Helper()
	wait.Until(w.t, what, func() (ok bool) { w.locked(func() { ok = met() }); return ok })
}

// record adds a message to history, as written that long ago.
func (w *workspace) record(conversation string, ago time.Duration, e entry) entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = max(w.last+1, time.Now().Add(-ago).UnixMicro())
	e.Type, e.TS = "message", fmt.Sprintf("%d.%06d", w.last/1e6, w.last%1e6)
	list := w.history[conversation]
	if i := slices.IndexFunc(list, func(parent entry) bool { return parent.TS == e.ThreadTS }); i >= 0 {
		list[i].ThreadTS, list[i].LatestReply = e.ThreadTS, e.TS
	}
	w.history[conversation] = append(list, e)
	return e
}

// write has Ada write, and tells the socket. The envelope's id is the text.
// She waits for the socket, since a new bot counts an earlier message as said before it came.
func (w *workspace) write(conversation, text string) {
	w.until("a socket is open", func() bool { return w.socket != nil })
	e := w.record(conversation, 0, entry{User: ada, Text: text})
	w.pushEvent(text, fmt.Sprintf(`{"type":"message","channel":%q,"user":%q,"ts":%q,"text":%q}`, conversation, ada, e.TS, text))
}

func (w *workspace) pushEvent(envelopeID, event string) {
	wirelog.JSON("slack.SlackEvent", []byte(event))
	w.push(fmt.Sprintf(`{"type":"events_api","envelope_id":%q,"payload":{"type":"event_callback","team_id":"T1","event":%s}}`, envelopeID, event))
}

func (w *workspace) push(frame string) {
	var conn *websocket.Conn
	w.until("a socket is open", func() bool { conn = w.socket; return conn != nil })
	if err := conn.Write(w.t.Context(), websocket.MessageText, []byte(frame)); err != nil {
		w.t.Error(err)
	}
}

func (w *workspace) serveSocket(rw http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(rw, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // the client may have closed it
	err = conn.Write(r.Context(), websocket.MessageText, []byte(`{"type":"hello","num_connections":1}`))
	w.locked(func() { w.socket, w.sockets = conn, w.sockets+1 })
	for err == nil {
		var ack map[string]string
		if err = wsjson.Read(r.Context(), conn, &ack); err == nil {
			w.locked(func() { w.acked = append(w.acked, ack["envelope_id"]) })
		}
	}
	w.locked(func() {
		if w.socket == conn {
			w.socket = nil
		}
	})
}

func (w *workspace) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	method, token := strings.TrimPrefix(r.URL.Path, "/api/"), botToken
	if method == "/link" {
		w.serveSocket(rw, r)
		return
	}
	_ = r.ParseForm()
	if w.Scripted(rw) || w.serveOutsideAPI(rw, r) {
		return
	}
	wirelog.Form(typeOf(method, "Arguments"), r.Form)
	if method == "apps.connections.open" {
		token = appToken
	}
	var fields, refusal string
	w.locked(func() { refusal = w.refuse[method] })
	if r.Header.Get("Authorization") != "Bearer "+token {
		refusal = "invalid_auth"
	}
	if refusal == "" {
		fields, refusal = w.serve(r, method)
	}
	answer := fmt.Appendf(nil, `{"ok":%t,"error":%q%s}`, refusal == "", refusal, fields)
	wirelog.JSON(typeOf(method, "Response"), answer)
	_, _ = rw.Write(answer)
}

// typeOf returns the name of a method's published type, such as slack.ChatUpdateResponse.
func typeOf(method, suffix string) string {
	name := "slack."
	for word := range strings.SplitSeq(method, ".") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name + suffix
}

func (w *workspace) serve(r *http.Request, method string) (fields, refusal string) {
	conversation, thread := cmp.Or(r.FormValue("channel"), r.FormValue("channel_id")), r.FormValue("thread_ts")
	if conversation == ada && method == "chat.postMessage" {
		conversation = dm
	}
	if conversation != "" && !slices.Contains([]string{dm, general, groupDM}, conversation) {
		return "", "channel_not_found"
	}
	switch method {
	case "auth.test":
		return `,"user_id":"UBOT","user":"weir","bot_id":"BBOT","team_id":"T1"`, ""
	case "apps.connections.open":
		return `,"url":"ws://` + r.Host + `/link?ticket=t1"`, ""
	case "conversations.open":
		return `,"channel":{"id":"D1"}`, ""
	case "conversations.info":
		return fmt.Sprintf(`,"channel":{"is_im":%t,"is_mpim":%t}`, conversation == dm, conversation == groupDM), ""
	case "reactions.add":
		return "", w.react(conversation, r.FormValue("timestamp"), r.FormValue("name"))
	case "files.getUploadURLExternal", "files.completeUploadExternal", "files.info":
		return w.serveFiles(r, method, conversation)
	case "users.conversations":
		if w.listHold != nil {
			select {
			case <-w.listHold:
			case <-r.Context().Done():
			}
		}
		return `,"channels":[` + map[string]string{"im": `{"id":"D1"}`, "public_channel": `{"id":"CLOCKED"},{"id":"C1"}`}[r.FormValue("types")] + `]`, ""
	case "conversations.history", "conversations.replies":
		return w.list(r, conversation), ""
	case "chat.postMessage":
		if thread == noReplies {
			return "", "cannot_reply_to_message"
		}
		buttons, valid := readBlocks(r.FormValue("blocks"))
		if !valid {
			return "", "invalid_blocks"
		}
		e := entry{User: botUser, Text: r.FormValue("text"), ThreadTS: thread}
		if !w.noMarks {
			e.Metadata = json.RawMessage(r.FormValue("metadata"))
		}
		e = w.record(conversation, 0, e)
		w.Commit(r, conversation, channeltest.Message{
			ID: e.TS, Text: e.Text, ThreadID: thread, Media: strings.Count(e.Text, "<https://"),
			Buttons: buttons, Mentions: notified(e.Text),
		})
		return fmt.Sprintf(`,"ts":%q,"message":{"thread_ts":%q}`, e.TS, thread), ""
	case "chat.update":
		if _, found := w.Edit(conversation, r.FormValue("ts"), r.FormValue("text")); !found || r.FormValue("parse") != "none" {
			return "", "cant_update_message"
		}
		if r.Form.Has("blocks") { // otherwise the message keeps those that it has
			w.Change(conversation, r.FormValue("ts"), func(m *channeltest.Message) { m.Buttons, _ = readBlocks(r.FormValue("blocks")) })
		}
	case "chat.delete":
		if !w.Delete(conversation, r.FormValue("ts")) {
			return "", "message_not_found"
		}
	default:
		return "", "unknown_method"
	}
	return "", ""
}

// list gives a page of a conversation, newest first, or of a thread, oldest first.
func (w *workspace) list(r *http.Request, conversation string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	list, thread := []entry{}, r.FormValue("ts")
	for _, e := range w.history[conversation] {
		if r.FormValue("include_all_metadata") != "true" {
			e.Metadata = nil
		}
		inList := e.ThreadTS == thread || thread == "" && e.ThreadTS == e.TS
		if e.TS == thread || inList && e.TS > r.FormValue("oldest") {
			list = append(list, e)
		}
	}
	if thread == "" {
		slices.Reverse(list)
	}
	from, _ := strconv.Atoi(r.FormValue("cursor"))
	to, next := min(from+perPage, len(list)), ""
	if to < len(list) {
		next = strconv.Itoa(to)
	}
	page, _ := web.Marshal(list[from:to])
	return fmt.Sprintf(`,"messages":%s,"has_more":%t,"response_metadata":{"next_cursor":%q}`, page, next != "", next)
}
