package schemas

import (
	"encoding/json"
	"time"
)

// OpRequest is the request of every operator op, on chatweir.ops.<op> or over
// HTTP. Each op reads the fields that apply to it.
type OpRequest struct {
	// IDs names rows: delivery ids, refs, pairing codes, session keys or job ids.
	IDs []string `json:"ids,omitempty"`
	Filter

	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	// Limit is the most rows that one partition adds to a page.
	Limit int `json:"limit,omitempty"`
	// NewestFirst reverses a list.
	NewestFirst bool `json:"newest_first,omitempty"`
	// DryRun reports what would be done and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Actor is who asks. It goes into the record of operator actions.
	Actor string `json:"actor,omitempty"`

	// As is the status that outbox.resolve sets: sent or failed.
	As DeliveryStatus `json:"as,omitempty"`
	// Job ties the pages of one outbox.replay together. The caller makes it up.
	Job string `json:"job,omitempty"`
	// Rate limits a replay, in deliveries a second.
	Rate           float64 `json:"rate,omitempty"`
	IncludeExpired bool    `json:"include_expired,omitempty"`
	IncludeUnknown bool    `json:"include_unknown,omitempty"`
}

// Filter selects rows. A row must match every field that is set.
type Filter struct {
	// Status matches any of its values.
	Status       []string `json:"status,omitempty"`
	Channel      string   `json:"channel,omitempty"`
	Account      string   `json:"account,omitempty"`
	To           string   `json:"to,omitempty"`
	Reason       string   `json:"reason,omitempty"`
	Code         string   `json:"code,omitempty"`
	Ref          string   `json:"ref,omitempty"`
	MessageID    string   `json:"message_id,omitempty"`
	Sender       string   `json:"sender,omitempty"`
	Conversation string   `json:"conversation,omitempty"`
	// Since and Until bound the time of a row's last change.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// OpPage is the answer of every operator op.
type OpPage struct {
	Rows []json.RawMessage `json:"rows"`
	// Next, unless empty, is the cursor of the next page. A page may have no
	// rows and still have a next one.
	Next string `json:"next,omitempty"`
	// Unreachable lists the partitions whose rows are missing from the answer.
	Unreachable []int `json:"unreachable,omitempty"`
}

// ActionSkip is the action of a [Change] that changed nothing.
const ActionSkip = "skip"

// Change is what an op did, or in a dry run would do, with one row.
type Change struct {
	ID string `json:"id"`
	// Action is the op's own verb (replay, cancel, approve and so on), or skip.
	Action string `json:"action"`
	// Reason is a short code for why.
	Reason string `json:"reason,omitempty"`
	// Detail explains it to people.
	Detail  string `json:"detail,omitempty"`
	Channel string `json:"channel,omitempty"`
	Account string `json:"account,omitempty"`
	To      string `json:"to,omitempty"`
	// Job is the replay that the row joined.
	Job string `json:"job,omitempty"`
}

// ReplayJob is the progress of one replay.
type ReplayJob struct {
	ID string `json:"id"`
	// Status is running, done or cancelled.
	Status string  `json:"status"`
	Actor  string  `json:"actor,omitempty"`
	Rate   float64 `json:"rate,omitempty"`
	// Total deliveries joined. Each is Waiting for its place, Queued again,
	// Sent, Failed (any other end) or Cancelled before it was queued.
	Total     int       `json:"total"`
	Waiting   int       `json:"waiting"`
	Queued    int       `json:"queued"`
	Sent      int       `json:"sent"`
	Failed    int       `json:"failed"`
	Cancelled int       `json:"cancelled"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Cause counts the failed, partly failed and unknown deliveries that ended alike.
type Cause struct {
	Channel string         `json:"channel"`
	Account string         `json:"account"`
	Status  DeliveryStatus `json:"status"`
	Reason  string         `json:"reason,omitempty"`
	Code    string         `json:"code,omitempty"`
	Count   int            `json:"count"`
}

// Trace tells what became of one event, and why.
type Trace struct {
	Ref            string    `json:"ref"`
	Time           time.Time `json:"time"`
	Channel        string    `json:"channel"`
	Account        string    `json:"account"`
	ConversationID string    `json:"conversation_id,omitempty"`
	MessageID      string    `json:"message_id,omitempty"`
	SenderID       string    `json:"sender_id,omitempty"`
	Agent          string    `json:"agent,omitempty"`
	SessionKey     string    `json:"session_key,omitempty"`
	// Event is done, drop, handled or error.
	Event     string    `json:"event"`
	Admission Admission `json:"admission"`
	Reason    string    `json:"reason,omitempty"`
	Error     string    `json:"error,omitempty"`
	// MergedInto is the ref of the event that this one's text went on in.
	MergedInto string `json:"merged_into,omitempty"`
	// Preview is the start of the text, with anything like a secret taken out.
	Preview string `json:"preview,omitempty"`
	// Hint says what would change the outcome.
	Hint       string       `json:"hint,omitempty"`
	Stages     []TraceStage `json:"stages"`
	Deliveries []string     `json:"deliveries,omitempty"`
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
	Reason         string    `json:"reason"`
	Error          string    `json:"error"`
}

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

// OperatorAction is an entry in the record of operator actions.
type OperatorAction struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Actor string    `json:"actor,omitempty"`
	Op    string    `json:"op"`
	// IDs holds the first few of the ids that were named.
	IDs    []string `json:"ids,omitempty"`
	Filter Filter   `json:"filter,omitzero"`
	// Changed counts the rows that it changed.
	Changed int `json:"changed"`
}
