package schemas

import "time"

// SendRequest sends without an inbound message: the request on chatweir.send.<channel>.<account>.
type SendRequest struct {
	// To is the destination. Without it, SessionKey's last route is.
	To         string `json:"to,omitempty" jsonschema:"oneof_type=string;number"`
	SessionKey string `json:"session_key,omitempty"`
	ThreadID   string `json:"thread_id,omitempty" jsonschema:"oneof_type=string;number"`
	ReplyToID  string `json:"reply_to_id,omitempty" jsonschema:"oneof_type=string;number"`
	// Text, with the other fields of a payload beside it, is short for one payload.
	Text string `json:"text,omitempty"`
	Payload
	Payloads []Payload `json:"payloads,omitempty"`
	// Author is who wrote it. Its kind is system by default.
	Author Author `json:"author,omitzero"`
	// Record, unless it is false, adds the payloads to the session of their destination, which is created if need be.
	Record *bool `json:"record,omitempty"`
	// IdempotencyKey makes a repeated request return the first batch.
	IdempotencyKey string    `json:"idempotency_key,omitempty" jsonschema:"oneof_type=string;number"`
	NotBefore      time.Time `json:"not_before,omitzero"`
	ExpiresAt      time.Time `json:"expires_at,omitzero"`
	// Wait delays the answer until the batch has ended.
	Wait bool `json:"wait,omitempty"`
}

// SendAnswer answers a [SendRequest].
type SendAnswer struct {
	// Status is queued, sent, suppressed, partial_failed, failed or unknown.
	Status DeliveryStatus `json:"status"`
	Reason string         `json:"reason,omitempty"`
	Error  string         `json:"error,omitempty"`
	// Stage is where a failed batch stopped: admission, queue or platform_send.
	Stage string `json:"stage,omitempty"`
	// SentBeforeError is true when part of a failed batch is visible.
	SentBeforeError bool             `json:"sent_before_error,omitempty"`
	Receipt         *Receipt         `json:"receipt,omitempty"`
	PayloadOutcomes []PayloadOutcome `json:"payload_outcomes"`
}

// PayloadOutcome is what became of one payload of a batch.
type PayloadOutcome struct {
	DeliveryID string         `json:"delivery_id,omitempty"`
	Status     DeliveryStatus `json:"status"`
	Reason     string         `json:"reason,omitempty"`
	// Hook names the hook that cancelled or emptied a suppressed payload.
	Hook    Hook     `json:"hook,omitempty"`
	Receipt *Receipt `json:"receipt,omitempty"`
	// LeftOut lists what the platform could not show.
	LeftOut []Omission `json:"left_out,omitempty"`
}
