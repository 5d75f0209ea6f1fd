package schemas

import "time"

// Capability is something beyond plain text that a connector can do.
type Capability string

// The capabilities.
const (
	CanReplyTo   Capability = "reply_to"
	CanThread    Capability = "thread"
	CanMedia     Capability = "media"
	CanSilent    Capability = "silent"
	CanType      Capability = "typing"
	CanEdit      Capability = "edit"
	CanDelete    Capability = "delete"
	CanReconcile Capability = "reconcile"
	CanButtons   Capability = "buttons"
	CanReact     Capability = "react"
	CanMention   Capability = "mention"
	CanTemplate  Capability = "template"
)

// Capabilities lists every capability.
func Capabilities() []Capability {
	return []Capability{
		CanReplyTo, CanThread, CanMedia, CanSilent, CanType, CanEdit, CanDelete, CanReconcile, CanButtons, CanReact, CanMention, CanTemplate,
	}
}

// Part is one platform message: the request of the ops send, reconcile, edit,
// delete and react on chatweir.out.<channel>.<account>.<op>.
type Part struct {
	DeliveryID string `json:"delivery_id"`
	// Part counts from 0, up to Parts-1.
	Part  int `json:"part"`
	Parts int `json:"parts"`
	// Key is the same on every attempt and replay of this part.
	Key     string `json:"key"`
	Attempt int    `json:"attempt"`
	// Deadline is when the connector must abandon the attempt.
	Deadline time.Time `json:"deadline"`
	// FirstAttemptAt, on reconcile, bounds how far back to search.
	FirstAttemptAt time.Time `json:"first_attempt_at,omitzero"`

	To        string `json:"to"`
	ThreadID  string `json:"thread_id,omitempty"`
	ReplyToID string `json:"reply_to_id,omitempty"`
	// MessageID is the platform message to edit, delete or react to.
	MessageID string `json:"message_id,omitempty"`
	// Text is already in the account's markup and within its limit. Beside Media it is the caption.
	Text string `json:"text"`
	// Media has at most one item. One with an id is in chatweir's store of files.
	Media []Media `json:"media,omitempty"`
	// Upload is the handle that a Go adapter's Upload returned for Media.
	Upload string `json:"upload,omitempty"`
	Silent bool   `json:"silent,omitempty"`
	// Buttons are on a delivery's last part only, which has text and no media. An edit without them removes them.
	Buttons []PartButton `json:"buttons,omitempty"`
	// Mentions are the only ids that the part may notify. The text may name one as @id; the others go in front of it.
	Mentions []string `json:"mentions,omitempty"`
	// Author is set when a human wrote the part. It has their name, and no id.
	Author Author `json:"author,omitzero"`
	// Emoji is the reaction of the op react.
	Emoji string `json:"emoji,omitempty"`
	// Template is sent in place of Text.
	Template    *Template `json:"template,omitempty"`
	Reply       ReplyPlan `json:"reply"`
	Traceparent string    `json:"traceparent,omitempty"`
}

// PartButton is a button as a connector shows it.
type PartButton struct {
	// Token comes back in the event of a click. It is opaque, and at most 40 bytes of letters and digits.
	Token string `json:"token"`
	// Label is plain text. A connector shortens one that is too long for its platform.
	Label string      `json:"label"`
	Style ButtonStyle `json:"style,omitempty"`
}

// Typing is the request of the op typing.
type Typing struct {
	To       string `json:"to"`
	ThreadID string `json:"thread_id,omitempty"`
	Active   bool   `json:"active"`
}

// AttemptStatus is what an attempt proved about the platform.
type AttemptStatus string

// How an attempt ends.
const (
	// AttemptSent means that the platform took the part.
	AttemptSent AttemptStatus = "sent"
	// AttemptNotDispatched means that provably nothing is visible.
	AttemptNotDispatched AttemptStatus = "not_dispatched"
	// AttemptRejected means that the part will never succeed.
	AttemptRejected AttemptStatus = "rejected"
	// AttemptPartial means that something is visible and the rest failed.
	AttemptPartial AttemptStatus = "partial"
	// AttemptSuppressed means that the connector chose not to send.
	AttemptSuppressed AttemptStatus = "suppressed"
	// AttemptUnknown means that the part may be visible.
	AttemptUnknown AttemptStatus = "unknown"
)

// ScopeAccount, as the scope of a not_dispatched answer, makes the whole account wait.
const ScopeAccount = "account"

// ConnectorAnswer answers the ops send, reconcile, edit, delete and react.
type ConnectorAnswer struct {
	Status     AttemptStatus `json:"status" jsonschema:"required"`
	MessageID  string        `json:"message_id,omitempty" jsonschema:"oneof_type=string;number"`
	MessageIDs []string      `json:"message_ids,omitempty"`
	ThreadID   string        `json:"thread_id,omitempty" jsonschema:"oneof_type=string;number"`
	// Text is the text as the platform took it.
	Text string `json:"text,omitempty"`
	// RetryAfterMS asks for that wait, which uses no retry.
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
	Scope        string `json:"scope,omitempty"`
	// Code is short and stable; Error is for people.
	Code  string `json:"code,omitempty"`
	Error string `json:"error,omitempty"`
}

// Receipt proves that a platform accepted a delivery, not that anyone read it.
type Receipt struct {
	// PlatformMessageIDs are unique and in order.
	PlatformMessageIDs       []string      `json:"platform_message_ids"`
	PrimaryPlatformMessageID string        `json:"primary_platform_message_id,omitempty"`
	Parts                    []ReceiptPart `json:"parts"`
	ThreadID                 string        `json:"thread_id,omitempty"`
	ReplyToID                string        `json:"reply_to_id,omitempty"`
	SentAt                   time.Time     `json:"sent_at,omitzero"`
}

// ReceiptPart is one platform message in a receipt.
type ReceiptPart struct {
	PlatformMessageID string `json:"platform_message_id,omitempty"`
	// Index is the position of the result that it came from.
	Index int `json:"index"`
	// Kind is text, media, voice, poll, card, preview or unknown.
	Kind      string `json:"kind"`
	ThreadID  string `json:"thread_id,omitempty"`
	ReplyToID string `json:"reply_to_id,omitempty"`
}
