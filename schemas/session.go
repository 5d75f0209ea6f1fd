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

// Session is the row of one session key.
type Session struct {
	SessionKey string `json:"session_key"`
	SessionID  string `json:"session_id"`
	// Status is active or paused.
	Status                string `json:"status"`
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
