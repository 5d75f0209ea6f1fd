package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta. They are stored. The last two say where an
// event happened, for one that leaves it out, as a message from history does.
const (
	metaBotUserID   = "bot_user_id"
	metaBotID       = "bot_id"
	metaBotName     = "bot_name"
	metaTeam        = "team"
	metaChannel     = "channel"
	metaChannelType = "channel_type"
)

const (
	// clientLimit is the length at which a long text is cut into several messages.
	clientLimit = 4000
	// systemUser is Slack itself, as the sender of its notices.
	systemUser = "USLACK"
)

// spoken holds the subtypes that someone wrote. The others report joins, topics and the like.
var spoken = map[string]bool{"": true, "file_share": true, "thread_broadcast": true, "me_message": true, "bot_message": true}

// ingester reads payloads for one bot, any part of whose identity may be unknown.
type ingester struct {
	userID, botID, name, team string
	startThreads              bool
	// channelType is what the receiver knew of the payload's conversation.
	channelType string
}

func newIngester(userID string, startThreads bool) ingester {
	return ingester{userID: strings.ToUpper(strings.TrimSpace(userID)), startThreads: startThreads}
}

// Ingest maps a payload to its message, command, click or reaction, if it has one.
func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	var p payload
	if err := web.Unmarshal(raw.Data, &p); err != nil {
		return nil, fmt.Errorf("not a Slack payload: %w", err)
	}
	if p.Payload != nil {
		p = *p.Payload
	}
	in.userID, in.botID, in.name = cmp.Or(raw.Meta[metaBotUserID], in.userID), raw.Meta[metaBotID], raw.Meta[metaBotName]
	in.team, in.channelType = cmp.Or(p.TeamID, raw.Meta[metaTeam]), raw.Meta[metaChannelType]
	for _, installed := range p.Authorizations {
		if installed.IsBot {
			in.userID = cmp.Or(in.userID, installed.UserID)
		}
	}
	data, live := raw.Data, p.Type == "event_callback"
	switch {
	case p.Command != "":
		return in.command(p)
	case p.Type == "":
		return nil, errors.New("not a Slack payload: type is missing")
	case live:
		var event struct {
			Type string `json:"type"`
		}
		if web.Unmarshal(p.Event, &event) != nil || event.Type == "" {
			return nil, errors.New("event.type is missing")
		}
		data, p.Type = p.Event, event.Type
	}
	switch p.Type {
	case "block_actions":
		return in.click(data)
	case "reaction_added", "reaction_removed":
		return in.reaction(data, p.Type == "reaction_removed")
	case "message", "app_mention":
		m := message{header: header{Channel: raw.Meta[metaChannel]}}
		if err := web.Unmarshal(data, &m); err != nil {
			return nil, fmt.Errorf("not a Slack message: %w", err)
		}
		in.channelType = cmp.Or(m.ChannelType, in.channelType)
		return in.messageEvent(m, live)
	}
	return nil, nil
}

// conversation takes the channel's name if the payload has one. Only that tells a group DM from a channel then.
func (in ingester) conversation(id, name string) schemas.Conversation {
	c := schemas.Conversation{Kind: schemas.Channel, ID: id, SpaceID: in.team}
	switch {
	case in.channelType == "im" || in.channelType == "app_home" || strings.HasPrefix(id, "D"):
		c.Kind = schemas.Direct
	case in.channelType == "mpim" || strings.HasPrefix(name, "mpdm-"):
		c.Kind = schemas.Group
	}
	if in.channelType == othersDM {
		// The sender's right to write in private decides, but the session is that chat's, not the one with the bot.
		c.RoutePeer = &schemas.Peer{Kind: schemas.Group, ID: id}
	}
	return c
}

func (in ingester) command(p payload) ([]schemas.Event, error) {
	if p.TriggerID == "" || p.ChannelID == "" || p.UserID == "" {
		return nil, errors.New("a slash command needs trigger_id, channel_id and user_id")
	}
	text, _ := in.readText(p.Text)
	event := schemas.Event{
		ID: p.TriggerID, Kind: schemas.KindCommand, Conversation: in.conversation(p.ChannelID, p.ChannelName),
		Sender: schemas.Sender{ID: p.UserID, Username: p.UserName},
		Text:   strings.TrimSpace(p.Command + " " + text),
		// Slack gives an app only its own commands.
		Mentions: schemas.Mentions{Mentioned: true},
	}
	// A command can be typed where the bot is no member, and can't post.
	if p.ResponseURL != "" && in.channelType != "im" {
		event.Reply = &schemas.ReplyPlan{Handle: p.ResponseURL}
	}
	return []schemas.Event{event}, nil
}

// messageEvent maps each subtype of the event message. live is false for an entry of history.
func (in ingester) messageEvent(m message, live bool) ([]schemas.Event, error) {
	changed := m.Message
	switch {
	case m.Channel == "":
		return nil, errors.New("channel is missing")
	case m.Subtype == "message_deleted":
		return in.deletion(m.Channel, m.DeletedTS)
	case m.Subtype != "message_changed" || changed == nil:
		return in.message(m, live)
	case changed.Subtype == "tombstone": // what is left of a deleted message that has replies
		return in.deletion(m.Channel, changed.TS)
	case changed.Edited == nil, m.Previous != nil && in.shown(&m.Previous.content) == in.shown(&changed.content):
		return nil, nil // the preview of a link, or a new reply, changes a message too
	}
	changed.Channel = m.Channel
	return in.message(*changed, live)
}

func (in ingester) deletion(channelID, ts string) ([]schemas.Event, error) {
	if ts == "" {
		return nil, errors.New("the ts of the deleted message is missing")
	}
	return []schemas.Event{{ID: ts, Kind: schemas.KindLifecycle, Conversation: in.conversation(channelID, ""), Deleted: &schemas.Deletion{MessageID: ts}}}, nil
}

func (in ingester) sender(m *message) schemas.Sender {
	return schemas.Sender{
		ID: cmp.Or(m.User, m.BotID), Name: m.UserProfile.RealName, Username: cmp.Or(m.UserProfile.Name, m.Username),
		IsBot:  m.BotID != "" || m.User == "USLACKBOT",
		IsSelf: m.User != "" && m.User == in.userID || m.BotID != "" && m.BotID == in.botID,
	}
}

// message gives the same id and revision for a message's every copy: the
// events message and app_mention, their retries, and the entry in history.
func (in ingester) message(m message, live bool) ([]schemas.Event, error) {
	event := schemas.Event{ID: m.TS, Kind: schemas.KindMessage, Conversation: in.conversation(m.Channel, ""), Timestamp: parseTS(m.TS), Sender: in.sender(&m)}
	switch {
	case m.TS == "":
		return nil, errors.New("ts is missing")
	case !spoken[m.Subtype] || m.User == systemUser:
		event.Kind = schemas.KindLifecycle
		return []schemas.Event{event}, nil
	case event.Sender.ID == "":
		return nil, errors.New("user is missing")
	}
	// A message gains a thread_ts of its own with its first reply.
	if m.ThreadTS != "" && m.ThreadTS != m.TS {
		event.Conversation.ThreadID = m.ThreadTS
	} else if in.startThreads && event.Conversation.Kind != schemas.Direct {
		event.Conversation.ThreadID = m.TS
	}

	event.Text, event.Media, event.TextLimit = in.shown(&m.content), m.media(m.TS), clientLimit
	if m.Edited != nil {
		// History has only a message's last form, which may be the first that we see.
		event.Edited, event.Revision = live, web.Revision(m.Edited.TS, m.Text)
		event.OriginalTimestamp, event.Timestamp = event.Timestamp, parseTS(m.Edited.TS)
	}
	_, event.Mentions = in.readText(m.Text)
	if m.Type == "app_mention" {
		event.Mentions.Mentioned, event.Mentions.Any = true, true
	}
	event.Mentions.Implicit = m.ParentUserID != "" && m.ParentUserID == in.userID
	// Slack keeps a text that starts with a slash for itself, so people write "@bot /reset".
	if rest, ok := strings.CutPrefix(strings.TrimSpace(event.Text), "@"+cmp.Or(in.name, in.userID)); ok && event.Mentions.Mentioned && channel.IsCommand(rest) {
		event.TextForCommands = strings.TrimSpace(rest)
	}
	if forwarded := in.forwarded(&m); forwarded != nil {
		event.Supplemental = &schemas.Supplemental{Forwarded: forwarded}
	}
	return []schemas.Event{event}, nil
}

// forwarded returns the first message that m shares, or nil.
func (in ingester) forwarded(m *message) *schemas.Excerpt {
	for _, shared := range m.Attachments {
		if !shared.isSharedMessage() {
			continue
		}
		for _, inner := range shared.MessageBlocks {
			shared.Blocks = append(shared.Blocks, inner.Message.Blocks...)
		}
		return &schemas.Excerpt{Text: in.shown(&shared.content), Sender: schemas.Sender{ID: shared.AuthorID, Name: shared.AuthorName}, Media: shared.media(m.TS)}
	}
	return nil
}
