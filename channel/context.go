package channel

import (
	"cmp"
	"time"

	"github.com/chatweir/chatweir/schemas"
)

// Visibility is which quoted, forwarded and earlier messages an agent may see,
// judged by their SenderAllowed. Empty means [VisibleAll].
type Visibility string

// The modes of visibility.
const (
	VisibleAll Visibility = "all"
	// VisibleAllowlist keeps only what allowed senders wrote.
	VisibleAllowlist Visibility = "allowlist"
	// VisibleAllowlistQuote also keeps a quote of a sender who is known not to be allowed.
	VisibleAllowlistQuote Visibility = "allowlist_quote"
)

// Facts is all that an agent's context is made from.
type Facts struct {
	Channel, Account string
	Event            schemas.Event
	// MessageIDs lists the messages that were merged into Event. It defaults to the event's own id.
	MessageIDs []string
	Route      schemas.Route
	Reply      schemas.ReplyPlan
	// Admission defaults to dispatch.
	Admission         schemas.Admission
	WasMentioned      bool
	CommandAuthorized bool
	// History is what the group said since the last run, oldest first. The event's own takes its place.
	History []schemas.HistoryEntry
	// Previous is when the conversation's message before this one was written, if that is known.
	Previous   time.Time
	Visibility Visibility
}

// BuildContext maps facts to what an agent sees. It reads no clock or state,
// and changes nothing that f points to. The run and session ids are left for chatweir to fill in.
func BuildContext(f Facts) schemas.Context {
	e := &f.Event
	if len(e.History) > 0 {
		f.History = e.History
	}
	c := schemas.Context{
		Agent: f.Route.Agent, SessionKey: f.Route.SessionKey, Channel: f.Channel, Account: f.Account,
		MessageID: e.ID, MessageIDs: f.MessageIDs, Admission: cmp.Or(f.Admission, schemas.Dispatch),
		Sender: e.Sender, Conversation: e.Conversation, Route: f.Route, Reply: f.Reply,
		RawBody: e.Text, BodyForAgent: cmp.Or(e.TextForAgent, e.Text), CommandBody: cmp.Or(e.TextForCommands, e.Text),
		CommandAuthorized: f.CommandAuthorized, WasMentioned: f.WasMentioned || e.Mentions.Mentioned || e.Mentions.Implicit,
		Media:          NormalizeMedia(e.Media, schemas.Media{MessageID: e.ID}),
		Supplemental:   f.Visibility.filter(e.Supplemental),
		ChannelContext: e.ChannelContext,
	}
	if len(c.MessageIDs) == 0 {
		c.MessageIDs = []string{e.ID}
	}
	for _, entry := range f.History {
		if f.Visibility.shows(entry.SenderAllowed, false) {
			c.History = append(c.History, entry)
		}
	}
	envelope := Envelope{
		Channel: f.Channel, Conversation: e.Conversation, Sender: e.Sender,
		From: e.EnvelopeFrom, SenderLabel: e.SenderLabel, Timestamp: e.Timestamp, Previous: f.Previous,
	}
	c.Body = envelope.Body(c.History, c.BodyForAgent)
	return c
}

func (v Visibility) shows(allowed *bool, quote bool) bool {
	if v == "" || v == VisibleAll {
		return true
	}
	return allowed != nil && (*allowed || (quote && v == VisibleAllowlistQuote))
}

func (v Visibility) filter(s *schemas.Supplemental) *schemas.Supplemental {
	if s == nil {
		return nil
	}
	keep := func(excerpt *schemas.Excerpt, quote bool) *schemas.Excerpt {
		if excerpt == nil || !v.shows(excerpt.SenderAllowed, quote) {
			return nil
		}
		return excerpt
	}
	shown := schemas.Supplemental{Quote: keep(s.Quote, true), Forwarded: keep(s.Forwarded, false), ThreadStarter: keep(s.ThreadStarter, false)}
	if shown == (schemas.Supplemental{}) {
		return nil
	}
	return &shown
}
