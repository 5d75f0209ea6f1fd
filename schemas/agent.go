package schemas

import "encoding/json"

// Context is what an agent sees of one run: the request on chatweir.agent.<agent>.
type Context struct {
	// RunID stays the same on every attempt, also after a crash.
	RunID string `json:"run_id"`
	// Attempt counts from 1.
	Attempt    int    `json:"attempt"`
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
	// Traceparent is the W3C trace context of the raw message, if it had one.
	Traceparent string `json:"traceparent,omitempty"`
}

// Role is the author of a transcript entry.
type Role string

// The roles in a transcript.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
)

// TranscriptEntry is one side of an earlier exchange in the session.
type TranscriptEntry struct {
	Role Role   `json:"role"`
	Text string `json:"text"`
}

// AgentAnswer is one message from an agent: a delta, or the closing answer.
type AgentAnswer struct {
	Text     *string   `json:"text,omitempty"`
	Payloads []Payload `json:"payloads,omitempty"`
	Error    string    `json:"error,omitempty"`
	// Retry asks for another attempt after Error.
	Retry bool `json:"retry,omitempty"`
	// Delta is the next piece of a streamed text. An empty one is a heartbeat.
	Delta *string `json:"delta,omitempty"`
	// Seq numbers the deltas from 0, and Deltas counts them on the closing
	// answer. With them, a lost delta fails the attempt.
	Seq    *int `json:"seq,omitempty"`
	Deltas *int `json:"deltas,omitempty"`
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
	// Absent is true while work waits because the agent doesn't answer.
	Absent bool `json:"absent,omitempty"`
}
