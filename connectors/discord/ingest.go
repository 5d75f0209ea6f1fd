package discord

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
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

func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	data := bytes.TrimPrefix(raw.Data, []byte("\uFEFF"))
	var f frame
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, fmt.Errorf("not a Discord payload: %w", err)
	}
	if f.Type == messageCreate || f.Type == messageUpdate {
		data = f.Data
	} else if f.Type != "" || f.Op != opDispatch {
		return nil, nil
	}
	var m message
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("not a Discord message: %w", err)
	}
	// An update with no time of editing is a link's preview or a pin.
	if f.Type == messageUpdate && m.Edited.IsZero() || m.Type != typeDefault && m.Type != typeReply {
		return nil, nil
	}
	if m.ID == 0 || m.ChannelID == 0 || m.Author.ID == 0 {
		return nil, errors.New("a message needs id, channel_id and author.id")
	}
	if roles := raw.Meta[metaRoles]; roles != "" {
		m.Member.Roles = strings.Fields(roles)
	}

	bot := cmp.Or(raw.Meta[metaBot], in.BotID)
	event := schemas.Event{
		ID: m.ID.String(), Timestamp: m.Timestamp.UTC(), Text: m.Content, Sender: m.sender(bot), Media: m.media(m.ID),
		Conversation: schemas.Conversation{Kind: schemas.Direct, ID: m.ChannelID.String()},
	}
	if f.Type == messageUpdate {
		event.Timestamp, event.Revision = m.Edited.UTC(), m.Edited.UTC().Format(time.RFC3339Nano)
	}
	if guild := cmp.Or(m.GuildID.String(), raw.Meta[metaGuild]); guild != "" {
		c := &event.Conversation
		c.Kind, c.SpaceID, c.Label = schemas.Channel, guild, raw.Meta[metaLabel]
		// A thread counts as part of its channel, so that allowing the channel allows its threads.
		if parent := raw.Meta[metaParent]; parent != "" {
			c.ID, c.ParentID, c.ThreadID = parent, parent, c.ID
		}
	}
	if readable := m.readable(); readable != m.Content {
		event.TextForAgent = readable
	}
	switch quoted := m.Referenced; {
	case quoted != nil:
		event.Supplemental = &schemas.Supplemental{Quote: &schemas.Excerpt{ID: quoted.ID.String(), Text: quoted.readable(), Sender: quoted.sender(bot)}}
		event.Mentions.Implicit = event.Supplemental.Quote.Sender.IsSelf
	case len(m.Snapshots) > 0:
		forwarded := m.Snapshots[0].Message
		event.Supplemental = &schemas.Supplemental{Forwarded: &schemas.Excerpt{ID: m.Reference.MessageID.String(), Text: forwarded.readable()}}
		event.Media = append(event.Media, forwarded.media(m.ID)...)
	}
	address(&event, m, bot, cmp.Or(raw.Meta[metaBotName], in.BotName), raw.Meta[metaBotRole])
	return []schemas.Event{event}, nil
}

func (m message) sender(bot string) schemas.Sender {
	return schemas.Sender{
		ID: m.Author.ID.String(), Name: cmp.Or(m.Member.Nick, m.Author.name()), Username: m.Author.Username, Roles: m.Member.Roles,
		IsBot: m.Author.Bot || m.WebhookID != 0, IsSelf: bot != "" && m.Author.ID.String() == bot,
	}
}

// readable returns the content with names in place of the ids of mentioned users.
func (m message) readable() string {
	var pairs []string
	for _, u := range m.Mentions {
		if u.name() != "" {
			pairs = append(pairs, "<@"+u.ID.String()+">", "@"+u.name(), "<@!"+u.ID.String()+">", "@"+u.name())
		}
	}
	return strings.NewReplacer(pairs...).Replace(m.Content)
}

func (m message) media(id snowflake) (all []schemas.Media) {
	for _, file := range m.Attachments {
		media := schemas.Media{ContentType: file.ContentType, URL: file.URL, MessageID: id.String()}
		media.Kind = web.MediaKind(media)
		all = append(all, media)
	}
	for _, sticker := range m.Stickers {
		extension := cmp.Or(map[int]string{3: ".json", 4: ".gif"}[sticker.Format], ".png")
		all = append(all, schemas.Media{Kind: "sticker", URL: "https://media.discordapp.net/stickers/" + sticker.ID.String() + extension, MessageID: id.String()})
	}
	return all
}

// address works out whether the message is for the bot, and finds a command
// after a mention of it. @everyone is not for the bot.
func address(event *schemas.Event, m message, bot, name, role string) {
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
