package matrix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta. They are stored.
const (
	metaUser          = "user_id"
	metaUserName      = "user_name"
	metaRoom          = "room_id"
	metaRoomName      = "room_name"
	metaDirect        = "direct"
	metaSenderName    = "sender_name"
	metaFormerRoom    = "former_room_id"
	metaServerNotices = "server_notices"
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

// unansweredMsgTypes gives the reason why a message starts no run. A notice is
// what other bots send so that no bot answers, and a redacted message has no msgtype.
var unansweredMsgTypes = map[string]string{
	"m.notice": "notice", serverNotice: "server_notice", "m.key.verification.request": "verification", "": "redacted",
}

// Ingest gives every room event an outcome that trace finds by its id.
func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	var e roomEvent
	if err := web.Unmarshal(raw.Data, &e); err != nil {
		return nil, fmt.Errorf("not a Matrix event: %w", err)
	}
	me, conversation := cmp.Or(raw.Meta[metaUser], in.UserID), in.conversation(e, raw.Meta)
	switch {
	case e.Type == "":
		return nil, errors.New("not a Matrix event: it has no type")
	case e.Type == typeReceipt && conversation.ID != "":
		return readReports(web.Lenient[receipts](e.Content), conversation, me), nil
	case e.ID == "" && !showsAsMessage(e.Type) && e.Type != typeEncrypted: // Typing, presence and the like have no id.
		return nil, nil
	case e.ID == "" || e.Sender == "" || conversation.ID == "":
		return nil, errors.New("a room event needs event_id, sender and room_id")
	}

	event := schemas.Event{ID: e.ID, Timestamp: timeOf(e.Time), Sender: sender(e.Sender, me), Conversation: conversation}
	event.Sender.Name = raw.Meta[metaSenderName]
	switch {
	case e.StateKey != nil:
		event.Kind = schemas.KindLifecycle
	case raw.Meta[metaServerNotices] != "":
		leaveUnanswered(&event, "server_notice")
	case showsAsMessage(e.Type):
		ingestMessage(&event, e, me, raw.Meta[metaUserName])
	case e.Type == typeEncrypted:
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "encrypted"}
	case e.Type == typeReaction:
		ingestReaction(&event, relationOf(e))
	case e.Type == typeRedaction:
		ingestRedaction(&event, e)
	default: // Votes, calls, live locations, key verification, and whatever a client makes up.
		event.Kind = schemas.KindUnknown
	}
	return []schemas.Event{event}, nil
}

func (in ingester) conversation(e roomEvent, meta map[string]string) schemas.Conversation {
	c := schemas.Conversation{Kind: schemas.Group, ID: cmp.Or(meta[metaRoom], e.RoomID), Label: meta[metaRoomName], FormerID: meta[metaFormerRoom]}
	if meta[metaDirect] != "" || slices.Contains(in.DirectRooms, c.ID) {
		c.Kind = schemas.Direct
	}
	return c
}

func leaveUnanswered(event *schemas.Event, reason string) {
	event.Kind, event.Admission = schemas.KindLifecycle, &schemas.Verdict{Kind: schemas.Handled, Reason: reason}
}

func ingestMessage(event *schemas.Event, e roomEvent, me, displayName string) {
	c, err := readMessage(e)
	related := c.RelatesTo
	// Anyone in a room can send a malformed message, so it is dropped and not kept for the operator.
	if err != nil || related.Type == relationReplace && (c.NewContent == nil || related.EventID == "") {
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "unreadable"}
		return
	}
	if related.Type == relationReplace {
		c = *c.NewContent
	}
	if reason, unanswered := unansweredMsgTypes[c.MsgType]; unanswered {
		leaveUnanswered(event, reason)
		return
	}
	if related.Type == relationReplace {
		event.ID, event.Revision, event.Edited = related.EventID, e.ID, true
	} else {
		noteRelation(event, related)
	}
	event.Text, event.Media = c.text(), c.media(event.ID)
	findMention(event, c, me, displayName)
}

// ingestReaction keeps the reaction's own id, since that is what a redaction names to take it back.
func ingestReaction(event *schemas.Event, related relation) {
	if related.Type != relationAnnotation || related.EventID == "" || related.Key == "" {
		leaveUnanswered(event, "redacted")
		return
	}
	event.Kind, event.Reaction = schemas.KindReaction, &schemas.Reaction{Emoji: related.Key, MessageID: related.EventID}
}

// ingestRedaction trusts the homeserver, which passes on only the redactions that their sender may make.
func ingestRedaction(event *schemas.Event, e roomEvent) {
	event.Kind = schemas.KindLifecycle
	target := cmp.Or(e.Redacts, web.Lenient[struct {
		Redacts string `json:"redacts"`
	}](e.Content).Redacts)
	if target != "" {
		event.Deleted = &schemas.Deletion{MessageID: target}
	}
}

// readReports returns one report for each message that somebody other than the bot has read.
func readReports(read receipts, conversation schemas.Conversation, me string) (events []schemas.Event) {
	for _, id := range slices.Sorted(maps.Keys(read)) {
		readers := read[id][readReceipt]
		for _, reader := range slices.Sorted(maps.Keys(readers)) {
			if reader == me || reader == "" || id == "" {
				continue
			}
			events = append(events, schemas.Event{
				ID: id, Kind: schemas.KindLifecycle, Timestamp: timeOf(readers[reader].Time), Sender: sender(reader, me), Conversation: conversation,
				Status: &schemas.ReachReport{MessageID: id, State: schemas.ReachRead},
			})
			break
		}
	}
	return events
}

// timeOf is zero for a time that is missing, or that no calendar of ours can show.
func timeOf(milliseconds int64) time.Time {
	at := time.UnixMilli(milliseconds).UTC()
	if milliseconds <= 0 || at.Year() > 9999 {
		return time.Time{}
	}
	return at
}

func sender(id, me string) schemas.Sender {
	return schemas.Sender{ID: id, Username: localpart(id), IsSelf: id == me}
}

func localpart(userID string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(userID, "@"), ":")
	return name
}

func serverName(userID string) string {
	_, name, _ := strings.Cut(userID, ":")
	return name
}

// noteRelation notes the ids of the thread and of the message replied to. FetchContext gets what they say.
func noteRelation(event *schemas.Event, related relation) {
	var refers schemas.Supplemental
	if related.Type == relationThread && related.EventID != "" {
		event.Conversation.ThreadID, refers.ThreadStarter = related.EventID, &schemas.Excerpt{ID: related.EventID}
	}
	if related.InReplyTo.EventID != "" && !related.FallingBack {
		refers.Quote = &schemas.Excerpt{ID: related.InReplyTo.EventID}
	}
	if refers != (schemas.Supplemental{}) {
		event.Supplemental = &refers
	}
}
