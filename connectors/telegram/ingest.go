package telegram

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta. They are stored.
const (
	metaBotID       = "bot_id"
	metaBotUsername = "bot_username"
)

// fileScheme, before a file_id, stands in for a file's download address, which holds the token.
const fileScheme = "telegram-file:"

// ingester reads updates for one bot. Either of its fields may be unknown.
type ingester struct{ botID, botUsername string }

func newIngester(id, username string) ingester {
	return ingester{strings.TrimSpace(id), strings.TrimPrefix(strings.TrimSpace(username), "@")}
}

var conversationKinds = map[string]schemas.ConversationKind{
	"private": schemas.Direct, "group": schemas.Group, "supergroup": schemas.Group, "channel": schemas.Channel,
}

// Ingest maps an Update to its message, if it has one.
func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	in = ingester{cmp.Or(raw.Meta[metaBotID], in.botID), cmp.Or(raw.Meta[metaBotUsername], in.botUsername)}
	var u update
	if err := json.Unmarshal(bytes.TrimPrefix(raw.Data, []byte("\uFEFF")), &u); err != nil {
		return nil, fmt.Errorf("not a Telegram update: %w", err)
	}
	edited := cmp.Or(u.EditedMessage, u.EditedChannelPost)
	m := cmp.Or(edited, u.Message, u.ChannelPost)
	switch {
	case m == nil && u.ID == nil:
		return nil, errors.New("not a Telegram update: update_id is missing")
	case m == nil, edited != nil && m.Location != nil: // a live location is edited as it moves
		return nil, nil
	case m.ID == 0:
		return nil, errors.New("message_id is missing")
	case m.Chat.ID == 0:
		return nil, errors.New("chat.id is missing")
	case conversationKinds[m.Chat.Type] == "":
		return nil, errors.New("chat.type: want private, group, supergroup or channel")
	}

	event := schemas.Event{
		ID:     m.id(),
		Kind:   schemas.KindMessage,
		Sender: in.sender(m),
		Text:   m.text(),
		Media:  m.media(),
		Album:  m.MediaGroupID,
		Conversation: schemas.Conversation{
			Kind: conversationKinds[m.Chat.Type], ID: m.Chat.id(), Label: m.Chat.name(), ThreadID: m.topic(),
		},
	}
	if event.Text == "" && event.Media == nil {
		return nil, nil // someone joined, a message was pinned, and so on
	}
	date := m.Date
	if edited != nil {
		date, event.Album = cmp.Or(m.EditDate, date), ""
		event.Revision = web.Revision(fmt.Sprint(date), event.Text)
	}
	if date != 0 {
		event.Timestamp = time.Unix(int64(date), 0).UTC()
	}
	in.readEntities(m, &event)
	in.readReply(m, &event)
	if m.ForwardOrigin != nil {
		in.readForward(m.ForwardOrigin, &event)
	} else {
		in.readCommand(&event)
	}
	return []schemas.Event{event}, nil
}

func (in ingester) isBot(u user) bool {
	return u.id() == in.botID || in.botUsername != "" && strings.EqualFold(u.Username, in.botUsername)
}

func (in ingester) userSender(u user) schemas.Sender {
	return schemas.Sender{ID: u.id(), Name: u.name(), Username: u.Username, IsBot: u.IsBot, IsSelf: in.isBot(u)}
}

func (in ingester) sender(m *message) schemas.Sender {
	switch {
	case m.SenderChat != nil:
		// From is then a stand-in that all anonymous admins and channels share.
		sender := m.SenderChat.sender()
		// The copy of a channel's post in its discussion group may be of our own.
		sender.IsBot = m.IsAutomaticForward
		return sender
	case m.From != nil:
		return in.userSender(*m.From)
	}
	return m.Chat.sender()
}

// readEntities finds mentions, and shows the agent the addresses that links hide.
func (in ingester) readEntities(m *message, event *schemas.Event) {
	entities := m.Entities
	if m.Text == "" {
		entities = m.CaptionEntities
	}
	units := utf16.Encode([]rune(event.Text))
	var linked strings.Builder
	copied := 0
	for _, e := range entities {
		if e.Offset < 0 || e.Length <= 0 || e.Length > len(units)-e.Offset {
			continue
		}
		end := e.Offset + e.Length
		switch e.Type {
		case "mention", "bot_command":
			const longest = 128 // a command and a user name, with room to spare
			if _, name, ok := strings.Cut(string(utf16.Decode(units[e.Offset:min(end, e.Offset+longest)])), "@"); ok {
				event.Mentions.Any = true
				event.Mentions.Mentioned = event.Mentions.Mentioned || name != "" && strings.EqualFold(name, in.botUsername)
			}
		case "text_mention":
			event.Mentions.Any = true
			event.Mentions.Mentioned = event.Mentions.Mentioned || in.isBot(e.User)
		case "text_link":
			if end >= copied {
				linked.WriteString(string(utf16.Decode(units[copied:end])) + " (" + e.URL + ")")
				copied = end
			}
		}
	}
	if copied > 0 {
		event.TextForAgent = linked.String() + string(utf16.Decode(units[copied:]))
	}
}

func (in ingester) readReply(m *message, event *schemas.Event) {
	// In a topic, a message that answers nothing answers the topic's creation.
	if m.ReplyTo == nil || m.ReplyTo.ForumTopicCreated != nil {
		if m.Quote.Text != "" { // from another chat
			event.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{Text: m.Quote.Text}}
		}
		return
	}
	quote := &schemas.Excerpt{ID: m.ReplyTo.id(), Text: cmp.Or(m.Quote.Text, m.ReplyTo.text()), Sender: in.sender(m.ReplyTo)}
	event.Mentions.Implicit = quote.Sender.IsSelf
	event.Supplemental = &schemas.Supplemental{Quote: quote}
}

// readForward names the text's author. The agent gets the text under a label,
// and it is no command of the person who passed it on.
func (in ingester) readForward(from *origin, event *schemas.Event) {
	forwarded := &schemas.Excerpt{Text: cmp.Or(event.TextForAgent, event.Text), Sender: schemas.Sender{Name: from.SenderUserName}}
	if from.SenderUser != nil {
		forwarded.Sender = in.userSender(*from.SenderUser)
	} else if source := cmp.Or(from.SenderChat, from.Chat); source != nil {
		forwarded.Sender = source.sender()
	}
	event.Supplemental = cmp.Or(event.Supplemental, &schemas.Supplemental{})
	event.Supplemental.Forwarded = forwarded
	if event.Text != "" {
		event.Text, event.TextForAgent = "[forwarded] "+forwarded.Text, ""
	}
}

func (in ingester) readCommand(event *schemas.Event) {
	command, forUs := channel.CommandFor(event.Text, in.botUsername)
	if !forUs {
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	} else if command != event.Text {
		event.TextForCommands = command
	}
}

// text is what the sender wrote, or a line that stands for what they shared.
func (m *message) text() string {
	switch {
	case m.Text != "" || m.Caption != "":
		return cmp.Or(m.Text, m.Caption)
	case m.Location != nil:
		return strings.TrimSpace(fmt.Sprintf("[location %g, %g] %s\n%s", m.Location.Latitude, m.Location.Longitude, m.Venue.Title, m.Venue.Address))
	case m.Contact != nil:
		return "[contact] " + m.Contact.name() + " " + m.Contact.PhoneNumber
	case m.Dice != nil:
		return fmt.Sprintf("[dice] %s %d", m.Dice.Emoji, m.Dice.Value)
	case m.Poll != nil:
		lines := []string{"[poll] " + m.Poll.Question}
		for _, option := range m.Poll.Options {
			lines = append(lines, option.Text)
		}
		return strings.Join(lines, "\n- ")
	}
	return ""
}

// media returns the message's one file, if it has one.
func (m *message) media() []schemas.Media {
	var photo *file
	if len(m.Photo) > 0 {
		photo = &m.Photo[len(m.Photo)-1]
	}
	// An animation is repeated as a document, so documents come last.
	for _, slot := range []struct {
		file              *file
		kind, contentType string
	}{
		{photo, "image", "image/jpeg"}, {m.Animation, "video", ""}, {m.Video, "video", ""}, {m.VideoNote, "video", "video/mp4"},
		{m.Audio, "audio", ""}, {m.Voice, "audio", "audio/ogg"}, {m.Sticker, "sticker", ""}, {m.Document, "document", ""},
	} {
		if slot.file != nil {
			return []schemas.Media{{
				Kind: slot.kind, ContentType: cmp.Or(slot.file.MIMEType, slot.contentType), URL: fileScheme + slot.file.ID, MessageID: m.id(),
			}}
		}
	}
	return nil
}
