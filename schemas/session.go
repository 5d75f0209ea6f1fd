package schemas

import "time"

// Pairing is a stranger's request to write to an account, or its approval.
type Pairing struct {
	// Code is set while the request is pending.
	Code string `json:"code,omitempty"`
	// Status is pending or approved.
	Status     string    `json:"status"`
	Channel    string    `json:"channel"`
	Account    string    `json:"account"`
	SenderID   string    `json:"sender_id"`
	SenderName string    `json:"sender_name,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
}

// SessionState says who answers in a session.
type SessionState string

// The states of a session.
const (
	// SessionActive means that the agent answers.
	SessionActive SessionState = "active"
	// SessionPaused means that a person has taken the session over.
	SessionPaused SessionState = "paused"
	// SessionNeedsHuman means that the agent has asked for a person, and none has answered yet.
	SessionNeedsHuman SessionState = "needs_human"
)

// Session is the row of one session key.
type Session struct {
	SessionKey string `json:"session_key"`
	SessionID  string `json:"session_id"`
	// Status is active, or paused for either of the states in which the agent does not answer.
	Status string       `json:"status"`
	State  SessionState `json:"state"`
	// HandoffReason is what the agent gave as its reason for needing a person.
	HandoffReason string `json:"handoff_reason,omitempty"`
	Assignee      string `json:"assignee,omitempty"`
	// PausedUntil is when a pause ends by itself.
	PausedUntil time.Time `json:"paused_until,omitzero"`

	// Name is the person's or the group's, and Kind the conversation's.
	Name string           `json:"name,omitempty"`
	Kind ConversationKind `json:"kind,omitempty"`
	// Preview is the start of the conversation's last entry, and PreviewAuthor the kind of its author.
	Preview       string `json:"preview,omitempty"`
	PreviewAuthor string `json:"preview_author,omitempty"`
	// Unread counts the messages that came in since a person last read or answered the session.
	Unread int `json:"unread,omitempty"`
	// LastMessageAt is the time of the last message that came in or was sent by request, and LastInboundAt when the person last wrote.
	LastMessageAt time.Time `json:"last_message_at,omitzero"`
	LastInboundAt time.Time `json:"last_inbound_at,omitzero"`

	Agent                 string `json:"agent"`
	ParentSessionKey      string `json:"parent_session_key,omitempty"`
	ModelParentSessionKey string `json:"model_parent_session_key,omitempty"`
	// Channel, Account, To and ThreadID are the last route.
	Channel   string    `json:"channel"`
	Account   string    `json:"account"`
	To        string    `json:"to,omitempty"`
	ThreadID  string    `json:"thread_id,omitempty"`
	SenderID  string    `json:"sender_id,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	// Transcript is filled in by sessions.show.
	Transcript []TranscriptEntry `json:"transcript,omitempty"`
}
