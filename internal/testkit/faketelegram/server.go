// Package faketelegram is a Bot API server on loopback, with the people who write to its one bot.
package faketelegram

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
)

// The bot has the id 99 and the user name weir_bot.
const (
	Secret = "AAH-s3cret_part"
	Token  = "99:" + Secret
)

// These chats answer in ways of their own. Every other id is a chat that takes messages.
const (
	GoneChat = "404"
	// OldGroup has become NewGroup.
	OldGroup, NewGroup = "-5", "-1005"
)

type object = map[string]any

// Server is the fake. Its Shown method tells what the bot has posted in a chat.
type Server struct {
	farside.Chat
	URL string

	// OnSend, if it is set before the bot starts, is called for each message that the bot posts.
	OnSend func()

	lastID atomic.Int64
	outage atomic.Int32
	// closing ends the long polls.
	closing chan struct{}

	mu           sync.Mutex
	updates      []update
	lastUpdateID int
	// arrived is closed and replaced with each update.
	arrived   chan struct{}
	files     map[string]string
	keyboards map[string][]Button
	calls     []Call
}

// Call is a request of the bot's. A file in it is a field whose value is "name=content".
type Call struct {
	Method string
	Fields map[string]string
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{closing: make(chan struct{}), arrived: make(chan struct{}), files: map[string]string{}, keyboards: map[string][]Button{}}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		close(s.closing)
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Options returns an account's keys for this server, on one line of YAML that goes between braces.
func (s *Server) Options() string { return fmt.Sprintf("token: %q, base_url: %q", Token, s.URL) }

// Outage makes every request get this status from a proxy's page. Status 0 ends it.
func (s *Server) Outage(status int) { s.outage.Store(int32(status)) }

// Calls returns the calls that the server took, oldest first, of the methods that start with prefix.
func (s *Server) Calls(prefix string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return !strings.HasPrefix(c.Method, prefix) })
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseMultipartForm(1 << 20) // it reads the other kind of form too
	if status := int(s.outage.Load()); status != 0 {
		http.Error(w, "<html>"+http.StatusText(status), status)
		return
	}
	if s.Scripted(w) {
		return
	}
	if id, ok := strings.CutPrefix(r.URL.Path, "/file/bot"+Token+"/documents/"); ok {
		fmt.Fprint(w, s.file(id))
		return
	}
	method, authorized := strings.CutPrefix(r.URL.Path, "/bot"+Token+"/")
	refuse := func(status int, description string, parameters object) {
		answer := object{"ok": false, "error_code": status, "description": description}
		if parameters != nil {
			answer["parameters"] = parameters
		}
		w.WriteHeader(status)
		write(w, "tg.ApiError", answer)
	}
	switch chat := r.FormValue("chat_id"); {
	case !authorized:
		refuse(401, "Unauthorized", nil)
	case chat == GoneChat:
		refuse(400, "Bad Request: chat not found", nil)
	case chat == OldGroup:
		refuse(400, "Bad Request: group chat was upgraded to a supergroup chat", object{"migrate_to_chat_id": number(NewGroup)})
	default:
		result, err := s.serve(r, s.note(r, method))
		if err != nil {
			refuse(400, "Bad Request: "+err.Error(), nil)
			return
		}
		write(w, fmt.Sprintf("TelegramAnswer<%q>", method), object{"ok": true, "result": result})
	}
}

func write(w http.ResponseWriter, typeName string, answer object) {
	body, _ := web.Marshal(answer) // it holds only what JSON can
	wirelog.JSON(typeName, body)
	_, _ = w.Write(body)
}
