package record

import (
	"encoding/json"
	"strings"

	"github.com/chatweir/chatweir/schemas"
)

// storedContext is a context without what the header and the Facts already
// say, and with the text once where a context usually has it four times.
type storedContext struct {
	Sender       schemas.Sender       `json:"sender,omitzero"`
	Conversation schemas.Conversation `json:"conversation,omitzero"`

	RawBody string `json:"text,omitempty"`
	// The body is Lead and then RawBody, unless Body is set. The other two default to RawBody.
	Lead         string  `json:"lead,omitempty"`
	Body         *string `json:"body,omitempty"`
	BodyForAgent *string `json:"body_for_agent,omitempty"`
	CommandBody  *string `json:"command_body,omitempty"`

	History        []schemas.HistoryEntry `json:"history,omitempty"`
	Media          []schemas.Media        `json:"media,omitempty"`
	Supplemental   *schemas.Supplemental  `json:"supplemental,omitempty"`
	ChannelContext json.RawMessage        `json:"channel_context,omitempty"`
}

// SetContext stores c's sender, conversation, bodies, history, media,
// supplemental and channel context. The rest of c is not read: the header and
// the Facts are its one source, and FullContext takes it from there.
func (r *Record) SetContext(c *schemas.Context) {
	unlessRaw := func(text string) *string {
		if text == c.RawBody {
			return nil
		}
		return new(text)
	}
	stored := &storedContext{
		Sender: c.Sender, Conversation: c.Conversation,
		RawBody: c.RawBody, BodyForAgent: unlessRaw(c.BodyForAgent), CommandBody: unlessRaw(c.CommandBody),
		History: c.History, Media: c.Media, Supplemental: c.Supplemental, ChannelContext: c.ChannelContext,
	}
	if lead, ok := strings.CutSuffix(c.Body, c.RawBody); ok {
		stored.Lead = lead
	} else {
		stored.Body = new(c.Body)
	}
	r.Context.Set(stored)
}

// FullContext returns the agent's context, but for its run id, attempt and
// transcript. Its slices and pointers are shared with the record.
func (r *Record) FullContext() (*schemas.Context, error) {
	stored, err := r.Context.Get()
	if err != nil {
		return nil, err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return nil, err
	}
	orRaw := func(text *string) string {
		if text == nil {
			return stored.RawBody
		}
		return *text
	}
	c := &schemas.Context{
		Agent: r.Agent, SessionKey: r.SessionKey, Channel: r.Channel, Account: r.Account,
		MessageID: r.MessageID, Admission: r.Admission, Traceparent: r.Traceparent,

		SessionID: facts.SessionID, MessageIDs: facts.MessageIDs, Route: facts.Route, Reply: facts.Reply,
		CommandAuthorized: facts.CommandAuthorized, WasMentioned: facts.WasMentioned,

		Sender: stored.Sender, Conversation: stored.Conversation,
		RawBody: stored.RawBody, Body: stored.Lead + orRaw(stored.Body),
		BodyForAgent: orRaw(stored.BodyForAgent), CommandBody: orRaw(stored.CommandBody),
		History: stored.History, Media: stored.Media, Supplemental: stored.Supplemental, ChannelContext: stored.ChannelContext,
	}
	if len(c.MessageIDs) == 0 {
		c.MessageIDs = []string{r.MessageID}
	}
	return c, nil
}
