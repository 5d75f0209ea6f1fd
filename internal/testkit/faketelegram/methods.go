package faketelegram

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/testkit/wirelog"
	"github.com/chatweir/chatweir/schemas"
)

// note reads a request into a call, and keeps that.
func (s *Server) note(r *http.Request, method string) Call {
	call := Call{method, map[string]string{}}
	for name := range r.Form {
		call.Fields[name] = r.FormValue(name)
	}
	if r.MultipartForm != nil {
		for name, headers := range r.MultipartForm.File {
			file, _ := headers[0].Open() // the server has just made it
			content, _ := io.ReadAll(file)
			file.Close()
			call.Fields[name] = headers[0].Filename + "=" + string(content)
			r.Form.Set(name, "a file")
		}
	}
	wirelog.Form(fmt.Sprintf("TelegramRequest<%q>", method), r.Form)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
	return call
}

func (s *Server) serve(r *http.Request, call Call) (result any, err error) {
	fields := call.Fields
	switch call.Method {
	case "getMe":
		return object{"id": 99, "is_bot": true, "first_name": "Weir", "username": "weir_bot"}, nil
	case "getWebhookInfo":
		return object{"url": "", "pending_update_count": 0}, nil
	case "getUpdates":
		return s.poll(r.Context(), int(number(fields["offset"]))), nil
	case "getChatMember":
		if fields["user_id"] != Ada.Chat() {
			return nil, errors.New("user not found")
		}
		return object{"status": "member", "user": Ada.user()}, nil
	case "getFile":
		if s.file(fields["file_id"]) == "" {
			return nil, errors.New("invalid file_id")
		}
		return object{"file_id": fields["file_id"], "file_path": "documents/" + fields["file_id"]}, nil
	case "sendChatAction", "answerCallbackQuery":
		return true, nil
	case "setMessageReaction":
		for _, emoji := range []string{"👍", "❤", "👀", "🎉"} {
			if strings.Contains(fields["reaction"], `"`+emoji+`"`) {
				s.Chat.React(fields["chat_id"], fields["message_id"], emoji)
				return true, nil
			}
		}
		return nil, errors.New("REACTION_INVALID")
	case "deleteMessage":
		if !s.Delete(fields["chat_id"], fields["message_id"]) {
			return nil, errors.New("message to delete not found")
		}
		return true, nil
	case "editMessageText":
		return s.edit(fields)
	}
	return s.send(r, call)
}

func (s *Server) edit(fields map[string]string) (object, error) {
	text, err := shownText(fields["text"], fields["parse_mode"], 4096)
	if err != nil {
		return nil, err
	}
	chat, id := fields["chat_id"], fields["message_id"]
	before, found := s.Edit(chat, id, text)
	if !found {
		return nil, errors.New("message to edit not found")
	}
	buttons, changed := s.setButtons(id, fields["reply_markup"])
	s.Change(chat, id, func(m *channeltest.Message) { m.Buttons = buttons })
	if before == text && !changed {
		return nil, errors.New("message is not modified: specified new message content and reply markup are exactly the same")
	}
	return object{"message_id": number(id), "chat": chatObject(chat)}, nil
}

func (s *Server) setButtons(messageID, replyMarkup string) (buttons []schemas.PartButton, changed bool) {
	var keyboard struct {
		Rows [][]Button `json:"inline_keyboard"`
	}
	_ = web.Unmarshal([]byte(replyMarkup), &keyboard) // it may be absent
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.keyboards[messageID]
	s.keyboards[messageID] = slices.Concat(keyboard.Rows...)
	for _, button := range s.keyboards[messageID] {
		buttons = append(buttons, schemas.PartButton{Token: button.Data, Label: button.Text, Style: schemas.ButtonStyle(button.Style)})
	}
	return buttons, !slices.Equal(before, s.keyboards[messageID])
}

var mention = regexp.MustCompile(`<a href="tg://user\?id=(\d+)">`)

func (s *Server) send(r *http.Request, call Call) (object, error) {
	fields, kind := call.Fields, strings.ToLower(strings.TrimPrefix(call.Method, "send"))
	textField, limit := "caption", 1024
	if kind == "message" {
		textField, limit = "text", 4096
	}
	text, err := shownText(fields[textField], fields["parse_mode"], limit)
	switch file := fields[kind]; {
	case err != nil:
		return nil, err
	case kind == "photo" && strings.HasSuffix(file, "=too wide"):
		return nil, errors.New("PHOTO_INVALID_DIMENSIONS")
	case kind == "document" && strings.HasPrefix(file, "http") && !strings.HasSuffix(file, ".pdf") && !strings.HasSuffix(file, ".zip"):
		return nil, errors.New("wrong type of the web page content")
	}
	var reply struct {
		ID int64 `json:"message_id"`
	}
	_ = web.Unmarshal([]byte(fields["reply_parameters"]), &reply) // it may be absent
	m := channeltest.Message{
		ID: fmt.Sprint(s.lastID.Add(1)), Text: text, Silent: fields["disable_notification"] == "true",
		ThreadID: cmp.Or(fields["message_thread_id"], fields["direct_messages_topic_id"]),
	}
	if reply.ID != 0 {
		m.ReplyToID = fmt.Sprint(reply.ID)
	}
	if fields[kind] != "" {
		m.Media = 1
	}
	if name, content, found := strings.Cut(fields[kind], "="); found && r.MultipartForm != nil {
		m.Files = []channeltest.File{{Name: name, Data: []byte(content)}}
	}
	for _, match := range mention.FindAllStringSubmatch(fields[textField], -1) {
		m.Mentions = append(m.Mentions, match[1])
	}
	m.Buttons, _ = s.setButtons(m.ID, fields["reply_markup"])
	s.Commit(r, fields["chat_id"], m)
	if s.OnSend != nil {
		s.OnSend()
	}
	sent := object{"message_id": number(m.ID), "chat": chatObject(fields["chat_id"])}
	if topic := fields["message_thread_id"]; topic != "" {
		sent["is_topic_message"], sent["message_thread_id"] = true, number(topic)
	}
	return sent, nil
}

// shownText returns the text that a reader sees.
func shownText(text, mode string, limit int) (string, error) {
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
