package schemas

import (
	"encoding/json"
	"time"
)

// OpRequest is the request of every operator op, on chatweir.ops.<op> or over
// HTTP. An op that changes things refuses a field that it doesn't take, and a
// selector that is present but empty.
type OpRequest struct {
	// IDs names rows: delivery ids, refs, pairing codes, session keys or job ids.
	IDs []string `json:"ids,omitempty"`
	Filter
	// All says that a request with no ids and no filter is meant for every row.
	// An op that can't be undone refuses such a request without it.
	All bool `json:"all,omitempty"`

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

	// For makes sessions.pause end by itself after this long.
	For Duration `json:"for,omitzero" jsonschema:"type=string"`
	// AssignTo is the person whom sessions.assign or sessions.pause gives the sessions to.
	AssignTo string `json:"assign_to,omitempty"`
	// Unassign makes sessions.assign leave the sessions with nobody.
	Unassign bool `json:"unassign,omitempty"`

	// Text and Media are what sessions.reply sends.
	Text  string  `json:"text,omitempty"`
	Media []Media `json:"media,omitempty"`
	// IdempotencyKey makes a repeated sessions.reply send nothing more.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Author is the name of the person who writes a sessions.reply. By default it is the actor.
	Author string `json:"author,omitempty"`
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
	// Stage matches the events that ended in this stage. Since and Until then bound the time at which they did.
	Stage string `json:"stage,omitempty"`
	// State matches a session in any of these states: active, paused or needs_human.
	State []string `json:"state,omitempty"`
	// Assignee matches the sessions that are assigned to this person.
	Assignee string `json:"assignee,omitempty"`
	// SenderName matches a part of the sender's name, in any letter case.
	SenderName string `json:"sender_name,omitempty"`
	// Search matches a part of a row's text or of its sender's name, in any letter case.
	Search string `json:"search,omitempty"`
	// Without matches the rows that lack each of these fields: reason, code or assignee.
	Without []string `json:"without,omitempty"`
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
	// Text is the start of the row's text, so that a dry run shows what is decided on.
	Text string `json:"text,omitempty"`
	// DeliveryID is the delivery that sessions.reply made.
	DeliveryID string `json:"delivery_id,omitempty"`
	// Job is the replay that the row joined.
	Job string `json:"job,omitempty"`
}

// OperatorAction is an entry in the record of operator actions. One request
// makes one entry, however many pages and partitions it took.
type OperatorAction struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Actor string    `json:"actor,omitempty"`
	Op    string    `json:"op"`
	// IDs holds the first few of the ids that were named.
	IDs    []string `json:"ids,omitempty"`
	Filter Filter   `json:"filter,omitzero"`
	All    bool     `json:"all,omitempty"`
	// As and the fields after it are the options of the request.
	As             DeliveryStatus `json:"as,omitempty"`
	Job            string         `json:"job,omitempty"`
	Rate           float64        `json:"rate,omitempty"`
	IncludeExpired bool           `json:"include_expired,omitempty"`
	IncludeUnknown bool           `json:"include_unknown,omitempty"`
	For            Duration       `json:"for,omitzero" jsonschema:"type=string"`
	AssignTo       string         `json:"assign_to,omitempty"`
	Unassign       bool           `json:"unassign,omitempty"`
	Author         string         `json:"author,omitempty"`
	// Changed counts the rows that it changed, and Skipped those that it selected and left alone.
	Changed int `json:"changed"`
	Skipped int `json:"skipped,omitempty"`
	// Rows holds the first few of the rows that it changed, without their text.
	Rows []Change `json:"rows,omitempty"`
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
