package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Prompt is the parts that an agent's context is rendered from, less what the header and the Facts
// already say. Merging, erasing and cutting change these parts, and never a rendered text.
type Prompt struct {
	Sender       schemas.Sender       `json:"sender,omitzero"`
	Conversation schemas.Conversation `json:"conversation,omitzero"`

	// Message is the newest message, and Earlier those that dispatch merged into it, oldest first.
	Message
	Earlier []Message `json:"earlier,omitempty"`

	// History is what the group said before the first message. Change it with SetHistory.
	History        []schemas.HistoryEntry `json:"history,omitempty"`
	Media          []schemas.Media        `json:"media,omitempty"`
	Supplemental   *schemas.Supplemental  `json:"supplemental,omitempty"`
	ChannelContext json.RawMessage        `json:"channel_context,omitempty"`
}

// Message is the text of one message of a [Prompt], with what its envelope says.
type Message struct {
	Text string `json:"text,omitempty"`
	// ForAgent and ForCommands are nil when they are the same as Text.
	ForAgent    *string `json:"body_for_agent,omitempty"`
	ForCommands *string `json:"command_body,omitempty"`

	Envelope *Envelope `json:"envelope,omitempty"`
	// A message with no Envelope came with its body rendered, history and all: from a channel that prepares
	// its own, or from an earlier release. That body is Lead and then Text, unless Body is set.
	Lead string  `json:"lead,omitempty"`
	Body *string `json:"body,omitempty"`
}

// Envelope holds the fields of a [channel.Envelope] that differ from message to message.
type Envelope struct {
	From        string    `json:"from,omitempty"`
	SenderLabel string    `json:"sender,omitempty"`
	Timestamp   time.Time `json:"at,omitzero"`
	Previous    time.Time `json:"previous,omitzero"`
}

// NewPrompt returns the parts of the context that [channel.BuildContext] makes of facts.
func NewPrompt(facts channel.Facts) *Prompt {
	prompt, event := partsOf(new(channel.BuildContext(facts))), &facts.Event
	prompt.Envelope = &Envelope{From: event.EnvelopeFrom, SenderLabel: event.SenderLabel, Timestamp: event.Timestamp, Previous: facts.Previous}
	return prompt
}

func partsOf(c *schemas.Context) *Prompt {
	unlessRaw := func(text string) *string {
		if text == c.RawBody {
			return nil
		}
		return new(text)
	}
	return &Prompt{
		Sender: c.Sender, Conversation: c.Conversation,
		Message: Message{Text: c.RawBody, ForAgent: unlessRaw(c.BodyForAgent), ForCommands: unlessRaw(c.CommandBody)},
		History: c.History, Media: c.Media, Supplemental: c.Supplemental, ChannelContext: c.ChannelContext,
	}
}

// SetPrompt stores the parts of the agent's context.
func (r *Record) SetPrompt(prompt *Prompt) { r.Context.Set(prompt) }

// SetContext stores a context that is rendered already: its sender, conversation, bodies, history, media,
// supplemental and channel context. The rest of c is not read: the header and the Facts are its one source.
func (r *Record) SetContext(c *schemas.Context) {
	prompt := partsOf(c)
	if lead, ok := strings.CutSuffix(c.Body, c.RawBody); ok {
		prompt.Lead = lead
	} else {
		prompt.Body = new(c.Body)
	}
	r.SetPrompt(prompt)
}

// TextForAgent returns the text as it was prepared for the agent.
func (m *Message) TextForAgent() string { return *cmp.Or(m.ForAgent, &m.Text) }

// TextForCommands returns the text as it was prepared for parsing commands.
func (m *Message) TextForCommands() string { return *cmp.Or(m.ForCommands, &m.Text) }

// SetHistory replaces the history. A body that came rendered may hold the old one, so it gives way to chatweir's own form.
func (p *Prompt) SetHistory(history []schemas.HistoryEntry) {
	p.History = history
	first := &p.Message
	if len(p.Earlier) > 0 {
		p.Earlier = slices.Clone(p.Earlier)
		first = &p.Earlier[0]
	}
	if first.Envelope == nil {
		first.Envelope, first.Lead, first.Body = new(Envelope), "", nil
	}
}

// Absorb puts the messages of an older prompt of the same sender before p's own.
// p must have no history, and only one of them a supplemental.
func (p *Prompt) Absorb(older *Prompt) {
	p.Earlier = slices.Concat(older.Earlier, []Message{older.Message}, p.Earlier)
	p.History, p.Media, p.Supplemental = older.History, slices.Concat(older.Media, p.Media), cmp.Or(p.Supplemental, older.Supplemental)
	if len(p.ChannelContext) == 0 {
		p.ChannelContext = older.ChannelContext
	}
}

// join returns one text of each message, on lines of their own.
func (p *Prompt) join(text func(m *Message, first bool) string) string {
	if len(p.Earlier) == 0 {
		return text(&p.Message, true)
	}
	var lines []string
	for i, message := range append(slices.Clone(p.Earlier), p.Message) {
		if line := text(&message, i == 0); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// RenderBody returns the history and the messages, each in its envelope.
func (p *Prompt) RenderBody(channelName string) string {
	return p.join(func(m *Message, first bool) string {
		if m.Envelope == nil {
			return m.Lead + *cmp.Or(m.Body, &m.Text)
		}
		envelope := channel.Envelope{
			Channel: channelName, Conversation: p.Conversation, Sender: p.Sender,
			From: m.Envelope.From, SenderLabel: m.Envelope.SenderLabel, Timestamp: m.Envelope.Timestamp, Previous: m.Envelope.Previous,
		}
		if first {
			return envelope.Body(p.History, m.TextForAgent())
		}
		return envelope.Body(nil, m.TextForAgent())
	})
}

// FullContext renders the agent's context, but for its run id, attempt and
// transcript. Its slices and pointers are shared with the record.
func (r *Record) FullContext() (*schemas.Context, error) {
	prompt, err := r.Context.Get()
	if err != nil {
		return nil, err
	}
	facts, err := r.Facts.Get()
	if err != nil {
		return nil, err
	}
	c := &schemas.Context{
		Agent: r.Agent, SessionKey: r.SessionKey, Channel: r.Channel, Account: r.Account,
		MessageID: r.MessageID, Admission: r.Admission, Traceparent: r.Traceparent,

		Kind: cmp.Or(facts.Kind, schemas.KindMessage), Edited: facts.Edited, Reaction: facts.Reaction, Interaction: facts.Choice(),
		SessionID: facts.SessionID, MessageIDs: facts.MessageIDs, Route: facts.Route, Reply: facts.Reply,
		CommandAuthorized: facts.CommandAuthorized, WasMentioned: facts.WasMentioned,

		Sender: prompt.Sender, Conversation: prompt.Conversation, Body: prompt.RenderBody(r.Channel),
		RawBody:      prompt.join(func(m *Message, _ bool) string { return m.Text }),
		BodyForAgent: prompt.join(func(m *Message, _ bool) string { return m.TextForAgent() }),
		CommandBody:  prompt.join(func(m *Message, _ bool) string { return m.TextForCommands() }),
		History:      prompt.History, Media: prompt.Media, Supplemental: prompt.Supplemental, ChannelContext: prompt.ChannelContext,
	}
	if len(c.MessageIDs) == 0 {
		c.MessageIDs = []string{r.MessageID}
	}
	if c.Interaction != nil {
		c.Kind = schemas.KindInteraction
	}
	c.Reply.Handle = "" // it is the connector's own, and may be a credential
	return c, nil
}

// Choice returns how the event answers a question, or nil if it answers none.
func (f *Facts) Choice() *schemas.Choice {
	if f.Answer == nil {
		return nil
	}
	return &schemas.Choice{ID: f.Answer.ChoiceID, Label: f.Answer.Label, DeliveryID: f.Answer.DeliveryID, Expired: f.Answer.Expired}
}
