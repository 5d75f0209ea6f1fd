package machine

import (
	"cmp"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/config/roster"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/parse"
	"github.com/chatweir/chatweir/stages/internal/routing"
)

// DuplicateHint explains the reason duplicate in a trace.
const DuplicateHint = "The same message came before; a connector marks an edit with a new revision."

// DescribeEvent fills the header of an event's record.
func DescribeEvent(r *record.Record, e *schemas.Event) {
	r.MessageID, r.ConversationID, r.SenderID = e.ID, e.Conversation.ID, e.Sender.ID
	r.SenderName = parse.Name(cmp.Or(e.Sender.Name, e.Sender.Username, e.Sender.Tag))
	r.Preview = parse.Preview(cmp.Or(e.Text, e.TextForAgent, e.TextForCommands))
	switch {
	case r.Preview != "":
	case e.Reaction != nil:
		r.Preview = parse.Preview(e.Reaction.Emoji)
	default:
		r.Preview = channel.MediaPlaceholder(e.Media)
	}
}

// ForgetWords removes from a record's header all that may be its sender's words or name.
func ForgetWords(r *record.Record) { r.Preview, r.SenderName, r.Error = "", "", "" }

// ChatKey names an event's conversation and thread in a key, by the id that the conversation had first.
func ChatKey(r *record.Record, c *schemas.Conversation) string {
	return step.Key(r.Channel, r.Account, cmp.Or(c.FormerID, r.ConversationID), c.ThreadID)
}

// ChangeFacts applies a change to a record's facts.
func ChangeFacts(r *record.Record, change func(*record.Facts)) error {
	facts, err := r.Facts.Get()
	if err == nil {
		change(facts)
		r.Facts.Set(facts)
	}
	return err
}

// WrittenAt is an event's own time or, if it has none, when it was accepted.
func WrittenAt(r *record.Record, e *schemas.Event) time.Time {
	if e.Timestamp.IsZero() {
		return time.UnixMicro(r.Accepted).UTC()
	}
	return e.Timestamp
}

// ForAdapter spells out the kind, which a record leaves empty for a message.
func ForAdapter(e *schemas.Event) schemas.Event {
	event := *e
	event.Kind = cmp.Or(event.Kind, schemas.KindMessage)
	return event
}

// RouteTables keeps the routing table of the present config. It belongs to one machine's goroutine.
type RouteTables struct{ table *routing.Table }

// Of returns the table of a roster's config.
func (t *RouteTables) Of(live *roster.Roster) *routing.Table {
	if t.table == nil || t.table.Config != live.Config {
		t.table = routing.New(live.Config)
	}
	return t.table
}

// OriginOf returns where an event came from.
func OriginOf(r *record.Record, e *schemas.Event) routing.Origin {
	return routing.Origin{Channel: r.Channel, Account: r.Account, Conversation: &e.Conversation, Sender: &e.Sender}
}

// GroupOf returns what a session's row keeps of a conversation, or nil if it is direct.
func GroupOf(c *schemas.Conversation) *record.Group {
	if c.Kind == schemas.Direct {
		return nil
	}
	return &record.Group{Kind: c.Kind, Label: parse.Name(c.Label), FormerID: c.FormerID}
}

// EndsByVerdict reports whether the connector has ended an event through its admission.
func EndsByVerdict(e *schemas.Event) bool {
	return e.Admission != nil && (e.Admission.Kind == schemas.Drop || e.Admission.Kind == schemas.Handled)
}

// VerdictHint is the hint of such an event.
const VerdictHint = "The connector decided this through the event's admission, so change it there."

const maxReasonBytes = 48

// ReasonCode keeps free text, which may quote the message, out of stage events and metrics.
func ReasonCode(reason string) string {
	reason = strings.TrimSpace(reason)
	notInCode := func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.:", r)
	}
	if reason == "" || len(reason) > maxReasonBytes || strings.ContainsFunc(reason, notInCode) {
		return schemas.ReasonConnector
	}
	return reason
}
