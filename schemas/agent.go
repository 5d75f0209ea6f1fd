package schemas

import "encoding/json"

// Context is what an agent sees of one run: the request on chatweir.agent.<agent>.
type Context struct {
	// RunID stays the same on every attempt, also after a crash.
	RunID string `json:"run_id"`
	// Attempt counts from 1. It rises after a passing error and after a clean stop, but not after a crash.
	Attempt int `json:"attempt"`
	// Kind is message, command, interaction or reaction.
	Kind EventKind `json:"kind"`
	// Edited is true for a message that was changed after it was first sent.
	Edited bool `json:"edited,omitempty"`
	// Interaction belongs to the kind interaction, and Reaction to the kind reaction.
	Interaction *Choice   `json:"interaction,omitempty"`
	Reaction    *Reaction `json:"reaction,omitempty"`

	Agent      string `json:"agent"`
	SessionKey string `json:"session_key"`
	// SessionID is new after a reset.
	SessionID string `json:"session_id"`
	Channel   string `json:"channel"`
	Account   string `json:"account"`
	MessageID string `json:"message_id"`
	// MessageIDs lists all the messages that were merged, oldest first.
	MessageIDs   []string     `json:"message_ids"`
	Admission    Admission    `json:"admission"`
	Sender       Sender       `json:"sender"`
	Conversation Conversation `json:"conversation"`
	Route        Route        `json:"route"`
	Reply        ReplyPlan    `json:"reply"`

	// Body is the text with its envelope and any pending history.
	Body    string `json:"body"`
	RawBody string `json:"raw_body"`
	// BodyForAgent is the text alone.
	BodyForAgent      string `json:"body_for_agent"`
	CommandBody       string `json:"command_body"`
	CommandAuthorized bool   `json:"command_authorized"`
	WasMentioned      bool   `json:"was_mentioned"`

	History        []HistoryEntry    `json:"history,omitempty"`
	Transcript     []TranscriptEntry `json:"transcript,omitempty"`
	Media          []Media           `json:"media,omitempty"`
	Supplemental   *Supplemental     `json:"supplemental,omitempty"`
	ChannelContext json.RawMessage   `json:"channel_context,omitempty"`
	// UploadURL takes a file by POST, with its Content-Type and ?name=, and answers with a media object for the answer.
	UploadURL string `json:"upload_url,omitempty"`
	// Traceparent is the W3C trace context of the raw message, if it had one.
	Traceparent string `json:"traceparent,omitempty"`
}

// Choice is how a question was answered.
type Choice struct {
	// ID and Label are those of the button. They are empty if the question expired.
	ID    string `json:"id,omitempty"`
	Label string `json:"label,omitempty"`
	// DeliveryID is the delivery that asked.
	DeliveryID string `json:"delivery_id"`
	Expired    bool   `json:"expired,omitempty"`
}

// AgentAnswer is one message from an agent: a delta, or the closing answer.
type AgentAnswer struct {
	// Text and a payload's other fields make one payload, which goes before those in Payloads.
	Payload
	Text     *string   `json:"text,omitempty"`
	Payloads []Payload `json:"payloads,omitempty"`
	// CutOff says that the text ended before it was complete, as at a limit of tokens.
	CutOff bool `json:"cut_off,omitempty"`
	// Handoff asks for a person: the payloads are sent, and then the session is paused.
	Handoff *Handoff `json:"handoff,omitempty"`
	Usage   Usage    `json:"usage,omitzero"`
	// Steps are what the agent did on its way to the answer, for the trace.
	Steps []RunStep `json:"steps,omitempty"`

	Error string `json:"error,omitempty"`
	// Retry asks for another attempt after Error.
	Retry bool `json:"retry,omitempty"`
	// RetryAfterMS is the least pause before that attempt.
	RetryAfterMS int64 `json:"retry_after_ms,omitempty"`

	// Delta is the next piece of a streamed text. An empty one is a heartbeat.
	Delta *string `json:"delta,omitempty"`
	// HeartbeatMS, beside a delta, says that from now on this much silence means that the agent has died.
	HeartbeatMS int64 `json:"heartbeat_ms,omitempty"`
	// Seq numbers the deltas from 0, and Deltas counts them on the closing
	// answer. With them, a lost delta fails the attempt.
	Seq    *int `json:"seq,omitempty"`
	Deltas *int `json:"deltas,omitempty"`
}

// Handoff is an agent's request for a person.
type Handoff struct {
	// Reason is shown to that person.
	Reason string `json:"reason,omitempty"`
}

// Usage counts the tokens that a model read and wrote.
type Usage struct {
	InputTokens  int64 `json:"input_tokens"`
	OutputTokens int64 `json:"output_tokens"`
}

// Plus returns the sum of two usages. A negative count adds nothing.
func (u Usage) Plus(more Usage) Usage {
	const most = 1 << 40 // so that no sum can overflow
	return Usage{u.InputTokens + min(max(0, more.InputTokens), most), u.OutputTokens + min(max(0, more.OutputTokens), most)}
}

// Total returns the tokens read and written together.
func (u Usage) Total() int64 { return u.InputTokens + u.OutputTokens }

// RunStep is one thing that an agent did in a run. It holds names, and no arguments, results or message text.
type RunStep struct {
	// Kind is a word such as tool, model, task or transcription.
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
	// Status is a word such as ok, error, unknown, asked or denied.
	Status     string `json:"status,omitempty"`
	DurationMS int64  `json:"duration_ms,omitempty"`
}

// CancelRun is published on chatweir.cancel.<agent> when a run is no longer wanted.
type CancelRun struct {
	RunID string `json:"run_id"`
	// Attempt is the attempt to stop. After a time-out, a later one may follow under the same RunID.
	Attempt int `json:"attempt,omitempty"`
}

// AgentStatus is the state of one agent's queue.
type AgentStatus struct {
	Agent   string `json:"agent"`
	Running int    `json:"running"`
	// Waiting counts the runs that have not started.
	Waiting int `json:"waiting"`
	// Absent is true while work waits because the agent is away, and Away then says why.
	Absent bool  `json:"absent,omitempty"`
	Away   *Away `json:"away,omitempty"`
}
