package faketelegram

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/chatweir/chatweir/channel/web"
)

// Person is a user. The private chat with them has their id.
type Person struct {
	ID   int64
	Name string
}

// Ada is the person of most tests.
var Ada = Person{7, "Ada"}

// Chat returns the id of the person's private chat.
func (p Person) Chat() string { return strconv.FormatInt(p.ID, 10) }

func (p Person) user() object { return object{"id": p.ID, "is_bot": false, "first_name": p.Name} }

// Button is a button under a message of the bot's.
type Button struct {
	Text  string `json:"text"`
	Data  string `json:"callback_data"`
	Style string `json:"style"`
}

type update struct {
	id   int
	data json.RawMessage
}

func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func chatObject(id string) object {
	if number(id) < 0 {
		return object{"id": number(id), "type": "supergroup", "title": "Ops"}
	}
	return object{"id": number(id), "type": "private"}
}

// Write has a person write to the bot in private, and returns the message's id.
func (s *Server) Write(from Person, text string) string {
	return s.Post(from, from.Chat(), map[string]any{"text": text})
}

// WritePhoto is Write for a picture and its caption.
func (s *Server) WritePhoto(from Person, caption, content string) string {
	return s.Post(from, from.Chat(), map[string]any{"caption": caption, "photo": []object{s.File(content)}})
}

// File gives the server a file, and returns the object by which a message names it.
func (s *Server) File(content string) map[string]any {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fmt.Sprint("file", len(s.files)+1)
	s.files[id] = content
	return object{"file_id": id, "file_size": len(content)}
}

func (s *Server) file(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files[id]
}

// Post has a person write a message with these fields, in any chat: a negative id is a group's. It returns the message's id.
func (s *Server) Post(from Person, chat string, fields map[string]any) string {
	id := s.lastID.Add(1)
	fields["message_id"], fields["date"], fields["from"], fields["chat"] = id, time.Now().Unix(), from.user(), chatObject(chat)
	s.Push("message", fields)
	return fmt.Sprint(id)
}

// Buttons returns those that a message of the bot's has now.
func (s *Server) Buttons(messageID string) []Button {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keyboards[messageID]
}

// Click has a person press a button, and returns the click's id.
func (s *Server) Click(from Person, chat, messageID string, button Button) string {
	id := fmt.Sprint("click", s.lastID.Add(1))
	message := object{"message_id": number(messageID), "date": time.Now().Unix(), "chat": chatObject(chat)}
	s.Push("callback_query", object{"id": id, "from": from.user(), "message": message, "chat_instance": chat, "data": button.Data})
	return id
}

// React has a person put an emoji on a message.
func (s *Server) React(from Person, chat, messageID, emoji string) {
	s.Push("message_reaction", object{
		"chat": chatObject(chat), "message_id": number(messageID), "user": from.user(), "date": time.Now().Unix(),
		"old_reaction": []object{}, "new_reaction": []object{{"type": "emoji", "emoji": emoji}},
	})
}

// Push queues an update of any kind, such as edited_message.
func (s *Server) Push(kind string, value map[string]any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUpdateID++
	data, _ := web.Marshal(object{"update_id": s.lastUpdateID, kind: value}) // it holds only what JSON can
	s.updates = append(s.updates, update{s.lastUpdateID, data})
	close(s.arrived)
	s.arrived = make(chan struct{})
}

// RestartUpdateIDs makes the next update's id follow this one, as Telegram does after an idle week.
func (s *Server) RestartUpdateIDs(after int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUpdateID = after
}

// Unconfirmed returns how many updates the bot has not confirmed.
func (s *Server) Unconfirmed() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.updates)
}

// poll confirms the updates before offset, and returns the rest. With none it waits a while for the next.
func (s *Server) poll(ctx context.Context, offset int) []json.RawMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.updates = slices.DeleteFunc(s.updates, func(u update) bool { return u.id < offset })
	if arrived := s.arrived; len(s.updates) == 0 {
		s.mu.Unlock()
		select {
		case <-arrived:
		case <-s.closing:
		case <-time.After(20 * time.Second):
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	list := []json.RawMessage{}
	for _, u := range s.updates[:min(len(s.updates), 100)] {
		list = append(list, u.data)
	}
	return list
}
