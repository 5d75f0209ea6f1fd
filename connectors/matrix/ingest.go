package matrix

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta.
const (
	metaUser       = "user_id"
	metaUserName   = "user_name"
	metaRoom       = "room_id"
	metaRoomName   = "room_name"
	metaDirect     = "direct"
	metaSenderName = "sender_name"
)

// ingester reads room events. Its fields stand in for Meta when an outside publisher supplies them.
type ingester struct {
	UserID      string   `yaml:"user_id"`
	DirectRooms []string `yaml:"direct_rooms"`
}

func openFormat(account channel.Account) (channel.Ingester, error) {
	var in ingester
	err := account.Options.Decode(&in)
	return in, err
}

var mediaKinds = map[string]string{"m.image": "image", "m.video": "video", "m.audio": "audio", "m.file": "document", typeSticker: "sticker"}

func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	var e roomEvent
	if err := json.Unmarshal(bytes.TrimPrefix(raw.Data, []byte("\uFEFF")), &e); err != nil {
		return nil, fmt.Errorf("not a Matrix event: %w", err)
	}
	room := cmp.Or(raw.Meta[metaRoom], e.RoomID)
	switch {
	case e.Type == "":
		return nil, errors.New("not a Matrix event: it has no type")
	case e.Type == typeEncrypted:
		return nil, fmt.Errorf("a message in %q is end-to-end encrypted and can't be read: use a room without encryption", room)
	case e.Type != typeMessage && e.Type != typeSticker:
		return nil, nil
	case e.ID == "" || e.Sender == "" || room == "":
		return nil, errors.New("a message needs event_id, sender and room_id")
	}
	var c content
	if err := json.Unmarshal(e.Content, &c); err != nil {
		return nil, fmt.Errorf("content: %w", err)
	}
	me := cmp.Or(raw.Meta[metaUser], in.UserID)
	event := schemas.Event{
		ID:           e.ID,
		Sender:       sender(e.Sender, me),
		Conversation: schemas.Conversation{Kind: schemas.Group, ID: room, Label: raw.Meta[metaRoomName]},
	}
	event.Sender.Name = raw.Meta[metaSenderName]
	if at := time.UnixMilli(e.Time).UTC(); e.Time > 0 && at.Year() <= 9999 {
		event.Timestamp = at
	}
	if raw.Meta[metaDirect] != "" || slices.Contains(in.DirectRooms, room) {
		event.Conversation.Kind = schemas.Direct
	}
	if c.RelatesTo.Type == relReplace {
		if c.NewContent == nil || c.RelatesTo.EventID == "" {
			return nil, errors.New("an edit needs m.new_content and the event_id of what it replaces")
		}
		event.ID, event.Revision, c = c.RelatesTo.EventID, e.ID, *c.NewContent
	} else {
		relate(&event, c.RelatesTo)
	}
	if e.Type == typeSticker {
		c.MsgType = typeSticker
	}
	// A notice is what other bots send so that no bot answers. Without a msgtype, it was redacted.
	if c.MsgType == "m.notice" || c.MsgType == "" || c.MsgType == "m.key.verification.request" {
		return nil, nil
	}
	event.Text = c.text()
	if kind := mediaKinds[c.MsgType]; kind != "" {
		event.Media = []schemas.Media{{Kind: kind, ContentType: c.Info.MIMEType, URL: c.URL, MessageID: event.ID}}
	}
	address(&event, c, me, raw.Meta[metaUserName])
	return []schemas.Event{event}, nil
}

func sender(id, me string) schemas.Sender {
	return schemas.Sender{ID: id, Username: localpart(id), IsSelf: id == me}
}

func localpart(userID string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(userID, "@"), ":")
	return name
}

// relate notes the thread and the message replied to. Preflight fetches what they say.
func relate(event *schemas.Event, r relation) {
	var refers schemas.Supplemental
	if r.Type == relThread && r.EventID != "" {
		event.Conversation.ThreadID, refers.ThreadStarter = r.EventID, &schemas.Excerpt{ID: r.EventID}
	}
	if r.InReplyTo.EventID != "" && !r.FallingBack {
		refers.Quote = &schemas.Excerpt{ID: r.InReplyTo.EventID}
	}
	if refers != (schemas.Supplemental{}) {
		event.Supplemental = &refers
	}
}

// text returns what the sender wrote.
func (c content) text() string {
	body := c.Body
	// Older clients begin a reply with a copy of what it replies to.
	if c.RelatesTo.InReplyTo.EventID != "" && (strings.HasPrefix(body, "> <") || strings.HasPrefix(body, "> * <")) {
		for strings.HasPrefix(body, ">") {
			_, body, _ = strings.Cut(body, "\n")
		}
		body = strings.TrimPrefix(body, "\n")
	}
	switch {
	case c.MsgType == "m.emote":
		return "* " + body
	case c.MsgType == "m.location":
		return strings.TrimSpace(body + " " + c.GeoURI)
	case mediaKinds[c.MsgType] != "" && (c.Filename == "" || c.Filename == body):
		return "" // the body is the file's name, not a caption
	}
	return body
}

// address works out whether the message is for the bot, and finds a command after the bot's name.
func address(event *schemas.Event, c content, me, displayName string) {
	if me == "" {
		return
	}
	local := localpart(me)
	// A typed "@weir" is a mention too, but not the start of another server's "@weir:elsewhere".
	typed := strings.ReplaceAll(event.Text, me, "@"+local)
	typed = strings.ReplaceAll(strings.ReplaceAll(typed, "@"+local+": ", "@"+local+" "), "@"+local+":", "")
	mentioned := channel.Mentions(typed, local)
	if c.Mentions != nil {
		mentioned = mentioned || slices.Contains(c.Mentions.UserIDs, me)
		event.Mentions.Any = len(c.Mentions.UserIDs) > 0
	} else { // an older client, which links to the user
		_, html, quoted := strings.Cut(c.FormattedBody, "</mx-reply>")
		if !quoted {
			html = c.FormattedBody
		}
		mentioned = mentioned || strings.Contains(html, "matrix.to/#/"+me+`"`) || strings.Contains(html, "matrix.to/#/"+url.QueryEscape(me)+`"`)
		event.Mentions.Any = strings.Contains(html, "matrix.to/#/@") || strings.Contains(html, "matrix.to/#/%40")
	}

	text := event.Text
	for _, name := range []string{me, "@" + local, displayName, local} {
		if rest, ok := strings.CutPrefix(text, name); ok && name != "" && rest != "" && strings.IndexByte(":, ", rest[0]) >= 0 {
			text = strings.TrimSpace(rest[1:])
			break
		}
	}
	command, forUs := channel.CommandFor(text, local)
	switch {
	case !forUs:
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	case command != event.Text && channel.IsCommand(command):
		event.TextForCommands, mentioned = command, true
	}
	event.Mentions.Mentioned, event.Mentions.Any = mentioned, mentioned || event.Mentions.Any
}
