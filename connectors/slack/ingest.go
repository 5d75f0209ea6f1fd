package slack

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta. They are stored. The last two go with a
// message from history, which doesn't say where it is.
const (
	metaBotUserID   = "bot_user_id"
	metaBotID       = "bot_id"
	metaBotName     = "bot_name"
	metaTeam        = "team"
	metaChannel     = "channel"
	metaChannelType = "channel_type"
)

// payload is an Events API body, a slash command, or a Socket Mode envelope around either.
type payload struct {
	Type           string   `json:"type"`
	TeamID         string   `json:"team_id"`
	Payload        *payload `json:"payload"`
	Authorizations []struct {
		UserID string `json:"user_id"`
		IsBot  bool   `json:"is_bot"`
	} `json:"authorizations"`
	// Event stays unread until its type is known: other events give the same names other shapes.
	Event json.RawMessage `json:"event"`

	Command   string `json:"command"`
	Text      string `json:"text"`
	TriggerID string `json:"trigger_id"`
	ChannelID string `json:"channel_id"`
	UserID    string `json:"user_id"`
	UserName  string `json:"user_name"`
}

type message struct {
	Type         string `json:"type"`
	Subtype      string `json:"subtype"`
	TS           string `json:"ts"`
	ThreadTS     string `json:"thread_ts"`
	LatestReply  string `json:"latest_reply"`
	Channel      string `json:"channel"`
	ChannelType  string `json:"channel_type"`
	User         string `json:"user"`
	ParentUserID string `json:"parent_user_id"`
	BotID        string `json:"bot_id"`
	Username     string `json:"username"`
	Text         string `json:"text"`
	UserProfile  struct {
		RealName string `json:"real_name"`
		Name     string `json:"name"`
	} `json:"user_profile"`
	Edited *struct {
		TS string `json:"ts"`
	} `json:"edited"`
	Files []struct {
		MIMEType string `json:"mimetype"`
		URL      string `json:"url_private"`
	} `json:"files"`
	Attachments []struct {
		IsShare    bool   `json:"is_share"`
		AuthorID   string `json:"author_id"`
		AuthorName string `json:"author_name"`
		Text       string `json:"text"`
	} `json:"attachments"`

	// Message and Previous are those of the subtype message_changed.
	Message  *message `json:"message"`
	Previous *message `json:"previous_message"`
}

// spoken holds the subtypes that someone wrote. The others report joins, topics and the like.
var spoken = map[string]bool{"": true, "file_share": true, "thread_broadcast": true, "me_message": true, "bot_message": true}

// ingester reads payloads for one bot, any part of whose identity may be unknown.
type ingester struct {
	userID, botID, name, team string
	startThreads              bool
}

func newIngester(userID string, startThreads bool) ingester {
	return ingester{userID: strings.ToUpper(strings.TrimSpace(userID)), startThreads: startThreads}
}

// Ingest maps a payload to its message or command, if it has one.
func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	data := bytes.TrimPrefix(raw.Data, []byte("\uFEFF"))
	var p payload
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, fmt.Errorf("not a Slack payload: %w", err)
	}
	if p.Payload != nil {
		p = *p.Payload
	}
	in.userID, in.botID, in.name = cmp.Or(raw.Meta[metaBotUserID], in.userID), raw.Meta[metaBotID], raw.Meta[metaBotName]
	in.team = cmp.Or(p.TeamID, raw.Meta[metaTeam])
	for _, installed := range p.Authorizations {
		if installed.IsBot {
			in.userID = cmp.Or(in.userID, installed.UserID)
		}
	}
	switch {
	case p.Command != "":
		return in.command(p)
	case p.Type == "":
		return nil, errors.New("not a Slack payload: type is missing")
	case p.Type == "event_callback":
		var event struct{ Type string }
		if json.Unmarshal(p.Event, &event) != nil || event.Type == "" {
			return nil, errors.New("event.type is missing")
		}
		data, p.Type = p.Event, event.Type
	}
	if p.Type != "message" && p.Type != "app_mention" {
		return nil, nil
	}
	m := message{Channel: raw.Meta[metaChannel], ChannelType: raw.Meta[metaChannelType]}
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("not a Slack message: %w", err)
	}
	if m.Subtype == "message_changed" && m.Message != nil {
		// Unfurled links and new replies change a message too.
		if m.Message.Edited == nil || m.Previous != nil && m.Previous.Text == m.Message.Text {
			return nil, nil
		}
		m.Message.Channel, m.Message.ChannelType = m.Channel, m.ChannelType
		m = *m.Message
	}
	if !spoken[m.Subtype] {
		return nil, nil
	}
	return in.message(m)
}

func (in ingester) conversation(id, channelType string) schemas.Conversation {
	c := schemas.Conversation{Kind: schemas.Channel, ID: id, SpaceID: in.team}
	switch {
	case channelType == "im" || channelType == "app_home" || strings.HasPrefix(id, "D"):
		c.Kind = schemas.Direct
	case channelType == "mpim":
		c.Kind = schemas.Group
	}
	return c
}

func (in ingester) command(p payload) ([]schemas.Event, error) {
	if p.TriggerID == "" || p.ChannelID == "" || p.UserID == "" {
		return nil, errors.New("a slash command needs trigger_id, channel_id and user_id")
	}
	text, _ := in.readText(p.Text)
	return []schemas.Event{{
		ID: p.TriggerID, Kind: schemas.KindCommand, Conversation: in.conversation(p.ChannelID, ""),
		Sender: schemas.Sender{ID: p.UserID, Username: p.UserName},
		Text:   strings.TrimSpace(p.Command + " " + text),
		// Slack gives an app only its own commands.
		Mentions: schemas.Mentions{Mentioned: true},
	}}, nil
}

// message gives the same id and revision for a message's every copy: the
// events message and app_mention, their retries, and the entry in history.
func (in ingester) message(m message) ([]schemas.Event, error) {
	switch {
	case m.TS == "":
		return nil, errors.New("ts is missing")
	case m.Channel == "":
		return nil, errors.New("channel is missing")
	case m.User == "" && m.BotID == "":
		return nil, errors.New("user is missing")
	}
	event := schemas.Event{
		ID: m.TS, Kind: schemas.KindMessage, Conversation: in.conversation(m.Channel, m.ChannelType), Timestamp: parseTS(m.TS),
		Sender: schemas.Sender{
			ID: cmp.Or(m.User, m.BotID), Name: m.UserProfile.RealName, Username: cmp.Or(m.UserProfile.Name, m.Username),
			IsBot:  m.BotID != "" || m.User == "USLACKBOT",
			IsSelf: m.User != "" && m.User == in.userID || m.BotID != "" && m.BotID == in.botID,
		},
	}
	if m.Edited != nil {
		event.Revision, event.Timestamp = web.Revision(m.Edited.TS, m.Text), parseTS(m.Edited.TS)
	}
	// A message gains a thread_ts of its own with its first reply.
	if m.ThreadTS != "" && m.ThreadTS != m.TS {
		event.Conversation.ThreadID = m.ThreadTS
	} else if in.startThreads && event.Conversation.Kind != schemas.Direct {
		event.Conversation.ThreadID = m.TS
	}

	event.Text, event.Mentions = in.readText(m.Text)
	if m.Type == "app_mention" {
		event.Mentions.Mentioned, event.Mentions.Any = true, true
	}
	event.Mentions.Implicit = m.ParentUserID != "" && m.ParentUserID == in.userID
	// Slack keeps a text that starts with a slash for itself, so people write "@bot /reset".
	if rest, ok := strings.CutPrefix(strings.TrimSpace(event.Text), "@"+cmp.Or(in.name, in.userID)); ok && event.Mentions.Mentioned && channel.IsCommand(rest) {
		event.TextForCommands = strings.TrimSpace(rest)
	}
	for _, file := range m.Files {
		// The address needs the token as a header. A query could hold another token.
		address, _, _ := strings.Cut(file.URL, "?")
		media := schemas.Media{ContentType: file.MIMEType, URL: address, MessageID: m.TS}
		media.Kind = web.MediaKind(media)
		event.Media = append(event.Media, media)
	}
	for _, shared := range m.Attachments {
		if shared.IsShare {
			text, _ := in.readText(shared.Text)
			sender := schemas.Sender{ID: shared.AuthorID, Name: shared.AuthorName}
			event.Supplemental = &schemas.Supplemental{Forwarded: &schemas.Excerpt{Text: text, Sender: sender}}
			break
		}
	}
	return []schemas.Event{event}, nil
}

var unescaper = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")

// readText turns Slack's <…> forms into what a reader sees, and notes who they address.
func (in ingester) readText(text string) (string, schemas.Mentions) {
	var (
		out      strings.Builder
		mentions schemas.Mentions
	)
	for {
		before, rest, _ := strings.Cut(text, "<")
		inner, rest, ok := strings.Cut(rest, ">")
		if !ok {
			return unescaper.Replace(out.String() + text), mentions
		}
		target, label, _ := strings.Cut(inner, "|")
		shown := target
		switch {
		case in.userID != "" && target == "@"+in.userID:
			mentions.Mentioned, mentions.Any = true, true
			shown = "@" + cmp.Or(in.name, in.userID)
		case strings.HasPrefix(target, "@"), strings.HasPrefix(target, "!") && !strings.HasPrefix(target, "!date"):
			mentions.Any = true
			shown = "@" + strings.TrimPrefix(cmp.Or(label, target[1:]), "@")
		case label == "":
		case strings.HasPrefix(target, "#"):
			shown = "#" + label
		case strings.HasPrefix(target, "!"), strings.HasSuffix(target, "://"+label), strings.HasSuffix(target, ":"+label), target == label:
			shown = label
		default:
			shown = label + " (" + target + ")"
		}
		out.WriteString(before + shown)
		text = rest
	}
}

// parseTS returns the time in a ts, such as 1700000000.000200, or the zero time.
func parseTS(ts string) time.Time {
	whole, fraction, _ := strings.Cut(ts, ".")
	seconds, err := strconv.ParseUint(whole, 10, 33)
	if err != nil {
		return time.Time{}
	}
	micros, _ := strconv.ParseUint((fraction + "000000")[:6], 10, 32)
	return time.Unix(int64(seconds), int64(micros)*1000).UTC()
}

func formatTS(t time.Time) string { return fmt.Sprintf("%d.%06d", t.Unix(), t.Nanosecond()/1000) }
