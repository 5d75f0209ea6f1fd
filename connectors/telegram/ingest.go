package telegram

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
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

// serviceUser is Telegram itself, as the sender of its notices.
const serviceUser = 777000

// ingester reads updates for one bot. Either of its fields may be unknown.
type ingester struct{ botID, botUsername string }

func newIngester(id, username string) ingester {
	return ingester{strings.TrimSpace(id), strings.TrimPrefix(strings.TrimSpace(username), "@")}
}

// Ingest maps an Update to its message, click or reactions, if it has any.
func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	in = ingester{cmp.Or(raw.Meta[metaBotID], in.botID), cmp.Or(raw.Meta[metaBotUsername], in.botUsername)}
	var u update
	if err := web.Unmarshal(raw.Data, &u); err != nil {
		return nil, fmt.Errorf("not a Telegram update: %w", err)
	}
	posted, edited := cmp.Or(u.Message, u.ChannelPost), cmp.Or(u.EditedMessage, u.EditedChannelPost)
	elsewhere := cmp.Or(u.BusinessMessage, u.EditedBusinessMessage, u.GuestMessage)
	switch {
	case edited != nil && edited.Location != nil: // a live location is edited as it moves
		return nil, nil
	case edited != nil:
		return in.message(edited, true)
	case posted != nil:
		return in.message(posted, false)
	case u.ID == nil:
		return nil, errors.New("not a Telegram update: update_id is missing")
	case u.CallbackQuery != nil:
		return in.click(u.CallbackQuery)
	case u.MessageReaction != nil:
		return in.reactions(*u.ID, u.MessageReaction)
	case elsewhere != nil:
		conversation, err := elsewhere.conversation()
		if err != nil {
			return nil, err
		}
		return []schemas.Event{{ID: elsewhere.id(), Kind: schemas.KindUnknown, Conversation: conversation}}, nil
	}
	return nil, nil
}

func (in ingester) message(m *message, edited bool) ([]schemas.Event, error) {
	conversation, err := m.conversation()
	if err != nil {
		return nil, err
	}
	event := schemas.Event{ID: m.id(), Kind: schemas.KindMessage, Conversation: conversation, Sender: in.sender(m), Timestamp: timeOf(m.Date)}
	text, media := m.text(), m.media(m.id())
	if fromTelegram := m.SenderChat == nil && m.From != nil && m.From.ID == serviceUser; fromTelegram || text == "" && media == nil {
		return notice(m, event), nil
	}
	event.Text, event.Media = text, media
	if edited {
		date := cmp.Or(m.EditDate, m.Date)
		event.Edited, event.Revision = true, web.Revision(fmt.Sprint(date), event.Text)
		event.OriginalTimestamp, event.Timestamp = event.Timestamp, timeOf(date)
	} else {
		event.Album = m.MediaGroupID
	}
	if m.Text != "" {
		event.TextLimit = maxText
	}
	in.readEntities(m, &event)
	in.readReply(m, &event)
	if m.DirectTopic != nil && m.SenderChat == nil { // a person writes to the channel in private
		event.Mentions.Implicit = true
	}
	if m.ForwardOrigin != nil {
		in.readForward(m.ForwardOrigin, &event)
	} else {
		in.readCommand(&event)
	}
	return []schemas.Event{event}, nil
}

// notice maps a message that nobody wrote, such as a join or a pin. It starts no run.
func notice(m *message, event schemas.Event) []schemas.Event {
	event.Kind = schemas.KindLifecycle
	switch {
	case m.MigrateFrom != 0:
		event.Conversation.FormerID = strconv.FormatInt(m.MigrateFrom, 10)
	case m.MigrateTo != 0:
		// In the supergroup this message's id belongs to another message, so the move is an event of its own.
		moved := event
		moved.ID = "migrated-from-" + m.Chat.id()
		moved.Conversation.ID, moved.Conversation.FormerID = strconv.FormatInt(m.MigrateTo, 10), m.Chat.id()
		return []schemas.Event{event, moved}
	}
	return []schemas.Event{event}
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
	if m.Rich != nil {
		for _, u := range m.Rich.mentioned {
			event.Mentions.Any = true
			event.Mentions.Mentioned = event.Mentions.Mentioned || in.isBot(u)
		}
	}
	if len(entities) == 0 {
		return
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
	quote := &schemas.Excerpt{Text: m.Quote.Text}
	switch answered, external := m.ReplyTo, m.ExternalReply; {
	case external != nil:
		quote.Text, quote.Sender, quote.Media = cmp.Or(quote.Text, external.text()), in.author(&external.Origin), external.media("")
	case m.ReplyToStory != nil:
		quote.Text = "[story]"
	case answered != nil && answered.ForumTopicCreated == nil: // in a topic, a message that answers nothing answers the topic's creation
		quote.ID, quote.Sender = answered.id(), in.sender(answered)
		quote.Text, quote.Media = cmp.Or(quote.Text, answered.text()), answered.media(answered.id())
		event.Mentions.Implicit = quote.Sender.IsSelf
		if answered.ForwardOrigin != nil { // context_visibility goes by whose words they are
			quote.Sender = in.author(answered.ForwardOrigin)
		}
	case quote.Text == "":
		return
	}
	event.Supplemental = &schemas.Supplemental{Quote: quote}
}

func (in ingester) author(from *origin) schemas.Sender {
	if from.SenderUser != nil {
		return in.userSender(*from.SenderUser)
	}
	if source := cmp.Or(from.SenderChat, from.Chat); source != nil {
		return source.sender()
	}
	return schemas.Sender{Name: from.SenderUserName}
}

// readForward names the text's author. The agent gets the text under a label,
// and it is no command of the person who passed it on.
func (in ingester) readForward(from *origin, event *schemas.Event) {
	forwarded := &schemas.Excerpt{Text: cmp.Or(event.TextForAgent, event.Text), Sender: in.author(from), Inline: true}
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
