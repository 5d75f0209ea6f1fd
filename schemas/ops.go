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

// Finding is the result of one of doctor's checks.
type Finding struct {
	Check string `json:"check"`
	// Level is ok, unverified, warning or error.
	Level   string `json:"level"`
	Message string `json:"message"`
	// Fix says what to do about it.
	Fix string `json:"fix,omitempty"`
}
