package schemas

import "time"

// Trace tells what became of one event, and why.
type Trace struct {
	Ref            string    `json:"ref"`
	Time           time.Time `json:"time"`
	Channel        string    `json:"channel"`
	Account        string    `json:"account"`
	ConversationID string    `json:"conversation_id,omitempty"`
	MessageID      string    `json:"message_id,omitempty"`
	SenderID       string    `json:"sender_id,omitempty"`
	SenderName     string    `json:"sender_name,omitempty"`
	Agent          string    `json:"agent,omitempty"`
	SessionKey     string    `json:"session_key,omitempty"`
	// Event is done, drop, handled or error.
	Event     string    `json:"event"`
	Admission Admission `json:"admission"`
	Reason    string    `json:"reason,omitempty"`
	Error     string    `json:"error,omitempty"`
	// Quarantined is true while inbound.retry can start the event again.
	Quarantined bool `json:"quarantined,omitempty"`
	// MergedInto is the ref of the event that this one's text went on in.
	MergedInto string `json:"merged_into,omitempty"`
	// Preview is the start of the text, with anything like a secret taken out.
	Preview string `json:"preview,omitempty"`
	// Hint says what would change the outcome.
	Hint       string       `json:"hint,omitempty"`
	Stages     []TraceStage `json:"stages"`
	Deliveries []string     `json:"deliveries,omitempty"`
	RunReport
}

// TraceStage is one step on an event's way.
type TraceStage struct {
	Stage string    `json:"stage"`
	Event string    `json:"event"`
	Time  time.Time `json:"time"`
}

// FailedEvent is a quarantined event or a failed run. inbound.retry starts it again.
type FailedEvent struct {
	Ref            string    `json:"ref"`
	Time           time.Time `json:"time"`
	Stage          string    `json:"stage"`
	Channel        string    `json:"channel"`
	Account        string    `json:"account"`
	ConversationID string    `json:"conversation_id,omitempty"`
	MessageID      string    `json:"message_id,omitempty"`
	SenderID       string    `json:"sender_id,omitempty"`
	SenderName     string    `json:"sender_name,omitempty"`
	Reason         string    `json:"reason"`
	Error          string    `json:"error"`
	// Preview is the start of the text, as in a trace.
	Preview string `json:"preview,omitempty"`
	// Body is the start of the bytes that were published, if they could not be read as an event.
	Body string `json:"body,omitempty"`
}
