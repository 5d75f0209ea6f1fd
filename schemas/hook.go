package schemas

import "encoding/json"

// Hook names a point where outside code sees a payload: chatweir.hook.<name>.
type Hook string

// The hooks, in the order that they run.
const (
	HookReplyPayloadSending Hook = "reply_payload_sending"
	HookMessageSending      Hook = "message_sending"
	HookMessageSent         Hook = "message_sent"
)

// HookRequest asks a deciding hook about a payload before anything is visible.
type HookRequest struct {
	DeliveryID string `json:"delivery_id"`
	Channel    string `json:"channel"`
	Account    string `json:"account"`
	To         string `json:"to"`
	ThreadID   string `json:"thread_id,omitempty"`
	SessionKey string `json:"session_key,omitempty"`
	// Text is the payload's, which has the rest of what would be sent.
	Text string `json:"text"`
	Payload
	Author         Author          `json:"author,omitzero"`
	ChannelContext json.RawMessage `json:"channel_context,omitempty"`
}

// HookAction is a deciding hook's verdict.
type HookAction string

// The verdicts of a hook.
const (
	HookAllow   HookAction = "allow"
	HookRewrite HookAction = "rewrite"
	HookCancel  HookAction = "cancel"
	// HookHold keeps the payload for an operator's approval.
	HookHold HookAction = "hold"
)

// HookAnswer answers a [HookRequest].
type HookAnswer struct {
	Action HookAction `json:"action" jsonschema:"required"`
	// Text replaces the payload's text on rewrite.
	Text string `json:"text,omitempty"`
}

// MessageSent is published at most once when a dispatched payload ends, and once more per replay.
type MessageSent struct {
	HookRequest
	Success bool           `json:"success"`
	Status  DeliveryStatus `json:"status"`
	Code    string         `json:"code,omitempty"`
	// MessageID is the receipt's primary id.
	MessageID string   `json:"message_id,omitempty"`
	Receipt   *Receipt `json:"receipt,omitempty"`
}
