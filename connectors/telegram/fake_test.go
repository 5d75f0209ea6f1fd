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
	"github.com/chatweir/chatweir/connectors/telegram"
	"github.com/chatweir/chatweir/internal/testkit/farside"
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
	// calls holds each send's method and then its file: an address, or "name=content".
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

func (api *botAPI) send(r *http.Request, method, chat string) (string, error) {
	field, limit := "caption", 1024
	if method == "sendMessage" {
		field, limit = "text", 4096
	}
	text, err := parse(r.FormValue(field), r.FormValue("parse_mode"), limit)
	if err != nil {
		return "", err
	}
	var reply struct {
		ID json.Number `json:"message_id"`
	}
	_ = json.Unmarshal([]byte(r.FormValue("reply_parameters")), &reply) // it may be absent
	m := channeltest.Message{
		ID: fmt.Sprint(api.lastID.Add(1)), Text: text, ThreadID: r.FormValue("message_thread_id"),
		ReplyToID: reply.ID.String(), Silent: r.FormValue("disable_notification") == "true",
	}
	call, kind := method, strings.ToLower(strings.TrimPrefix(method, "send"))
	if file, header, err := r.FormFile(kind); err == nil {
		content, _ := io.ReadAll(file)
		m.Media, call = 1, call+" "+header.Filename+"="+string(content)
	} else if remote := r.FormValue(kind); remote != "" {
		m.Media, call = 1, call+" "+remote
	}
	api.mu.Lock()
	api.calls = append(api.calls, call)
	api.mu.Unlock()
	api.Commit(r, chat, m)
	topic := ""
	if m.ThreadID != "" {
		topic = `,"is_topic_message":true,"message_thread_id":` + m.ThreadID
	}
	return fmt.Sprintf(`{"message_id":%s,"chat":{"id":%s}%s}`, m.ID, chat, topic), nil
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
