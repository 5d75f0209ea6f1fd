package discord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta.
const (
	metaBot     = "bot_id"
	metaBotName = "bot_name"
	// metaBotRole is the role that Discord makes for the bot and offers beside it for a mention.
	metaBotRole = "bot_role"
	// metaGuild and metaRoles, the author's, are for a message from history, which has neither.
	metaGuild = "guild_id"
	metaRoles = "roles"
	// metaParent is set only for a message in a thread.
	metaParent = "parent_id"
	metaLabel  = "channel_name"
)

// ingester reads gateway frames and bare messages. Its fields stand in for Meta when an outside publisher supplies them.
type ingester struct {
	BotID   string `yaml:"bot_id"`
	BotName string `yaml:"bot_name"`
}

func openFormat(account channel.Account) (channel.Ingester, error) {
	var in ingester
	err := account.Options.Decode(&in)
	return in, err
}

// Ingest maps a gateway frame, or a bare message, to its events.
func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	in = ingester{BotID: cmp.Or(raw.Meta[metaBot], in.BotID), BotName: cmp.Or(raw.Meta[metaBotName], in.BotName)}
	var f frame
	if err := web.Unmarshal(raw.Data, &f); err != nil {
		return nil, fmt.Errorf("not a Discord payload: %w", err)
	}
	if f.Op != opDispatch {
		return nil, nil
	}
	switch f.Type {
	case "":
		return in.message(raw.Data, raw.Meta, false)
	case messageCreate, messageUpdate:
		return in.message(f.Data, raw.Meta, f.Type == messageUpdate)
	case messageDelete, messageDeleteBulk:
		return deletions(f.Data, raw.Meta)
	case reactionAdd, reactionRemove:
		return in.reaction(f, raw.Meta)
	case interactionCreate:
		return in.interaction(f.Data, raw.Meta)
	}
	return nil, nil
}

// conversation counts a thread as part of its channel, so that allowing the channel allows its threads.
func (p position) conversation(meta map[string]string) schemas.Conversation {
	c := schemas.Conversation{Kind: schemas.Direct, ID: p.ChannelID.String()}
	if guild := cmp.Or(p.GuildID.String(), meta[metaGuild]); guild != "" {
		c.Kind, c.SpaceID, c.Label = schemas.Channel, guild, meta[metaLabel]
		if parent := meta[metaParent]; parent != "" {
			c.ID, c.ParentID, c.ThreadID = parent, parent, c.ID
		}
	}
	return c
}

func (in ingester) message(data []byte, meta map[string]string, updated bool) ([]schemas.Event, error) {
	m := new(message)
	if err := web.Unmarshal(data, m); err != nil {
		return nil, fmt.Errorf("not a Discord message: %w", err)
	}
	switch {
	case updated && m.Edited.IsZero(): // a link's preview, or a pin
		return nil, nil
	case m.ID == 0 || m.ChannelID == 0 || m.Author.ID == 0:
		return nil, errors.New("a message needs id, channel_id and author.id")
	}
	if roles := meta[metaRoles]; roles != "" {
		m.Member.Roles = strings.Fields(roles)
	}
	event := schemas.Event{ID: m.ID.String(), Timestamp: m.Timestamp.UTC(), Sender: in.author(m), Conversation: m.conversation(meta)}
	if m.isNotice() {
		event.Kind = schemas.KindLifecycle
		return []schemas.Event{event}, nil
	}

	event.Text, event.Media = m.text(), m.media(m)
	if readable := m.readable(); readable != event.Text {
		event.TextForAgent = readable
	}
	if updated {
		event.Edited, event.Revision = true, m.Edited.UTC().Format(time.RFC3339Nano)
		event.OriginalTimestamp, event.Timestamp = event.Timestamp, m.Edited.UTC()
	}
	switch {
	case m.Referenced != nil:
		event.Supplemental = &schemas.Supplemental{Quote: in.excerpt(m.Referenced)}
		event.Mentions.Implicit = event.Supplemental.Quote.Sender.IsSelf
	case len(m.Snapshots) > 0:
		forwarded := &schemas.Excerpt{ID: m.Reference.MessageID.String(), Text: m.Snapshots[0].Message.readable(), Inline: true}
		event.Supplemental = &schemas.Supplemental{Forwarded: forwarded}
	}
	address(&event, m, in.BotID, in.BotName, meta[metaBotRole])
	return []schemas.Event{event}, nil
}

// excerpt returns a message that another refers to.
func (in ingester) excerpt(m *message) *schemas.Excerpt {
	excerpt := &schemas.Excerpt{ID: m.ID.String(), Text: m.readable(), Sender: in.author(m), Media: m.media(m)}
	if len(m.Snapshots) > 0 {
		// The words of a forward are not its poster's, and Discord does not say whose they are.
		excerpt.Text, excerpt.Sender = lines(excerpt.Text, m.Snapshots[0].Message.readable()), schemas.Sender{}
	}
	return excerpt
}

func (in ingester) author(m *message) schemas.Sender {
	sender := in.sender(m.Author, m.Member)
	sender.IsBot = sender.IsBot || m.WebhookID != 0
	return sender
}

func (in ingester) sender(u user, as member) schemas.Sender {
	return schemas.Sender{
		ID: u.ID.String(), Name: cmp.Or(as.Nick, u.name()), Username: u.Username, Roles: as.Roles,
		IsBot: u.Bot, IsSelf: in.isBot(u.ID),
	}
}

func (in ingester) isBot(id snowflake) bool { return id != 0 && id.String() == in.BotID }

// deletion names one message, or many.
type deletion struct {
	position
	ID  snowflake   `json:"id"`
	IDs []snowflake `json:"ids"`
}

func (d deletion) all() []snowflake {
	return slices.DeleteFunc(append(slices.Clone(d.IDs), d.ID), func(id snowflake) bool { return id == 0 })
}

func deletions(data []byte, meta map[string]string) (events []schemas.Event, err error) {
	var d deletion
	if err := web.Unmarshal(data, &d); err != nil {
		return nil, fmt.Errorf("not a deletion on Discord: %w", err)
	}
	if d.ChannelID == 0 {
		return nil, errors.New("a deletion needs channel_id")
	}
	for _, id := range d.all() {
		events = append(events, schemas.Event{
			ID: id.String(), Kind: schemas.KindLifecycle, Conversation: d.conversation(meta), Deleted: &schemas.Deletion{MessageID: id.String()},
		})
	}
	return events, nil
}

type reaction struct {
	position
	UserID    snowflake `json:"user_id"`
	Member    member    `json:"member"`
	MessageID snowflake `json:"message_id"`
	AuthorID  snowflake `json:"message_author_id"`
	Emoji     struct {
		ID   snowflake `json:"id"`
		Name string    `json:"name"`
	} `json:"emoji"`
}

func (in ingester) reaction(f frame, meta map[string]string) ([]schemas.Event, error) {
	var r reaction
	if err := web.Unmarshal(f.Data, &r); err != nil {
		return nil, fmt.Errorf("not a reaction on Discord: %w", err)
	}
	if r.ChannelID == 0 || r.MessageID == 0 || r.UserID == 0 {
		return nil, errors.New("a reaction needs channel_id, message_id and user_id")
	}
	emoji := r.Emoji.Name
	if r.Emoji.ID != 0 { // a server's own, as it is written in a message
		emoji = "<:" + r.Emoji.Name + ":" + r.Emoji.ID.String() + ">"
	}
	r.Member.User.ID = r.UserID
	return []schemas.Event{{
		// The frame's number tells an emoji that is put back from a frame that is repeated.
		ID:   fmt.Sprintf("reaction-%d-%d", r.MessageID, f.Seq),
		Kind: schemas.KindReaction, Conversation: r.conversation(meta), Sender: in.sender(r.Member.User, r.Member),
		Reaction: &schemas.Reaction{Emoji: emoji, MessageID: r.MessageID.String(), Removed: f.Type == reactionRemove, ToSelf: in.isBot(r.AuthorID)},
	}}, nil
}

// address works out whether the message is for the bot, and finds a command
// after a mention of it. @everyone is not for the bot.
func address(event *schemas.Event, m *message, bot, name, role string) {
	mentioned := role != "" && slices.Contains(m.MentionRoles, role) ||
		bot != "" && slices.ContainsFunc(m.Mentions, func(u user) bool { return u.ID.String() == bot })
	text := strings.TrimSpace(m.Content)
	for _, mention := range []string{"<@" + bot + ">", "<@!" + bot + ">", "<@&" + role + ">"} {
		if rest, ok := strings.CutPrefix(text, mention); ok && mentioned {
			text = strings.TrimLeft(rest, ":, \n")
		}
	}
	command, forUs := channel.CommandFor(text, name)
	switch {
	case !forUs:
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	case command != m.Content && channel.IsCommand(command):
		event.TextForCommands, mentioned = command, mentioned || command != text
	}
	event.Mentions.Mentioned = mentioned
	event.Mentions.Any = mentioned || m.Everyone || len(m.Mentions)+len(m.MentionRoles) > 0
}
