package telegram_test

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/connectors/internal/farside"
	"github.com/chatweir/chatweir/connectors/telegram"
)

const (
	secret = "AAH-s3cret_part"
	token  = "99:" + secret

	goneChat, oldGroup, newGroup = "404", "-5", "-1005"
)

// botAPI is a fake of Telegram's server.
type botAPI struct {
	farside.Chat
	url    string
	lastID atomic.Int64
	typing sync.Map

	mu      sync.Mutex
	updates []pending
	// calls holds each send's method and then its files: an address, or "name=content".
	calls []string
}

type pending struct {
	id   int
	json json.RawMessage
}

func newBotAPI(t *testing.T) *botAPI {
	api := new(botAPI)
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	api.url = server.URL
	return api
}

func (api *botAPI) options() string { return "token: " + token + "\nbase_url: " + api.url + "\n" }

func (api *botAPI) open(t *testing.T, more string) channel.Adapter {
	return farside.Open(t, telegram.Connector(), api.options()+more)
}

// write has the user 7 write to the bot.
func (api *botAPI) write(updateID int, text string) {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.updates = append(api.updates, pending{updateID, fmt.Appendf(nil,
		`{"update_id":%d,"message":{"message_id":%d,"date":%d,"from":{"id":7,"first_name":"Ada"},"chat":{"id":7,"type":"private"},"text":%q}}`,
		updateID, api.lastID.Add(1), time.Now().Unix(), text)})
}

// pending confirms the updates before offset, and returns the rest.
func (api *botAPI) pending(offset int) []json.RawMessage {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.updates = slices.DeleteFunc(api.updates, func(u pending) bool { return u.id < offset })
	list := []json.RawMessage{}
	for _, u := range api.updates {
		list = append(list, u.json)
	}
	return list
}

func (api *botAPI) sends() []string {
	api.mu.Lock()
	defer api.mu.Unlock()
	return slices.Clone(api.calls)
}

func (api *botAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseMultipartForm(1 << 20) // it reads the other kind of form too
	if api.Scripted(w) {
		return
	}
	refuse := func(status int, description, more string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"ok":false,"error_code":%d,"description":%q%s}`, status, description, more)
	}
	method, authorized := strings.CutPrefix(r.URL.Path, "/bot"+token+"/")
	switch chat := r.FormValue("chat_id"); {
	case !authorized:
		refuse(401, "Unauthorized", "")
	case chat == goneChat:
		refuse(400, "Bad Request: chat not found", "")
	case chat == oldGroup:
		refuse(400, "Bad Request: group chat was upgraded to a supergroup chat", `,"parameters":{"migrate_to_chat_id":`+newGroup+`}`)
	default:
		if result, err := api.serve(r, method, chat); err != nil {
			refuse(400, "Bad Request: "+err.Error(), "")
		} else {
			fmt.Fprintf(w, `{"ok":true,"result":%s}`, result)
		}
	}
}

func (api *botAPI) serve(r *http.Request, method, chat string) (result string, err error) {
	switch method {
	case "getMe":
		return `{"id":99,"is_bot":true,"first_name":"Weir","username":"weir_bot"}`, nil
	case "getWebhookInfo":
		return `{"url":"","pending_update_count":0}`, nil
	case "getUpdates":
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		list, err := json.Marshal(api.pending(offset))
		return string(list), err
	case "sendChatAction":
		api.typing.Store(chat, r.FormValue("action"))
		return "true", nil
	case "deleteMessage":
		if !api.Delete(chat, r.FormValue("message_id")) {
			return "", errors.New("message to delete not found")
		}
		return "true", nil
	case "editMessageText":
		text, err := parse(r.FormValue("text"), r.FormValue("parse_mode"), 4096)
		if err != nil {
			return "", err
		}
		if before, found := api.Edit(chat, r.FormValue("message_id"), text); !found {
			return "", errors.New("message to edit not found")
		} else if before == text {
			return "", errors.New("message is not modified: specified new message content and reply markup are exactly the same")
		}
		return fmt.Sprintf(`{"message_id":%s,"chat":{"id":%s}}`, r.FormValue("message_id"), chat), nil
	}
	return api.send(r, method, chat)
}

type item struct {
	Media, Caption string
	ParseMode      string `json:"parse_mode"`
}

func (api *botAPI) send(r *http.Request, method, chat string) (string, error) {
	field, limit := strings.ToLower(strings.TrimPrefix(method, "send")), 1024
	items := []item{{r.FormValue(field), r.FormValue("caption"), r.FormValue("parse_mode")}}
	switch {
	case method == "sendMessage":
		items[0].Caption, limit = r.FormValue("text"), 4096
	case method == "sendMediaGroup":
		items = nil
		if json.Unmarshal([]byte(r.FormValue("media")), &items) != nil || len(items) < 2 || len(items) > 10 {
			return "", errors.New("wrong number of media")
		}
	case items[0].Media == "":
		items[0].Media = "attach://" + field
	}
	var reply struct {
		ID json.Number `json:"message_id"`
	}
	_ = json.Unmarshal([]byte(r.FormValue("reply_parameters")), &reply) // it may be absent
	call, thread := []string{method}, r.FormValue("message_thread_id")
	var shown []channeltest.Message
	var results []string
	for _, it := range items {
		text, err := parse(it.Caption, it.ParseMode, limit)
		if err != nil {
			return "", err
		}
		if field, ok := strings.CutPrefix(it.Media, "attach://"); ok {
			file, header, err := r.FormFile(field)
			if err != nil {
				return "", err
			}
			content, _ := io.ReadAll(file)
			it.Media = header.Filename + "=" + string(content)
		}
		m := channeltest.Message{ID: fmt.Sprint(api.lastID.Add(1)), Text: text, ThreadID: thread, ReplyToID: reply.ID.String(), Silent: r.FormValue("disable_notification") == "true"}
		if it.Media != "" {
			m.Media, call = 1, append(call, it.Media)
		}
		topic := ""
		if thread != "" {
			topic = `,"is_topic_message":true,"message_thread_id":` + thread
		}
		shown, results = append(shown, m), append(results, fmt.Sprintf(`{"message_id":%s,"chat":{"id":%s}%s}`, m.ID, chat, topic))
	}
	api.mu.Lock()
	api.calls = append(api.calls, strings.Join(call, " "))
	api.mu.Unlock()
	api.Commit(r, chat, shown...)
	if len(results) > 1 {
		return "[" + strings.Join(results, ",") + "]", nil
	}
	return results[0], nil
}

// parse returns the text that a reader sees.
func parse(text, mode string, limit int) (string, error) {
	if mode == "HTML" {
		decoder := xml.NewDecoder(strings.NewReader(text))
		for text = ""; ; {
			next, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return "", fmt.Errorf("can't parse entities: %w", err)
			} else if chars, ok := next.(xml.CharData); ok {
				text += string(chars)
			}
		}
	}
	if markup.Length(text) > limit {
		return "", errors.New("message is too long")
	}
	return text, nil
}
