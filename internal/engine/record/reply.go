package record

import (
	"encoding/json"

	"github.com/chatweir/chatweir/schemas"
)

// ReplyOp is what a [Reply] asks of the outbox.
type ReplyOp string

// What the outbox can be asked.
const (
	// Deliver sends the payload. If DeliveryID has a preview, that is edited into its first part.
	Deliver ReplyOp = ""
	// Preview shows the payload's text, the whole reply so far, as the one preview of DeliveryID.
	Preview ReplyOp = "preview"
	// Discard removes the preview of DeliveryID: its run ended with nothing to deliver.
	Discard ReplyOp = "discard"
	// StartTyping shows typing for the record's Ref until StopTyping.
	StartTyping ReplyOp = "start_typing"
	StopTyping  ReplyOp = "stop_typing"
)

// Reply is something for the outbox to make visible. It rides a record in dispatch's log.
type Reply struct {
	Op         ReplyOp `json:"op,omitempty"`
	DeliveryID string  `json:"delivery_id,omitempty"`
	// Account is set when the reply leaves through another account than the record's.
	Account string `json:"account,omitempty"`
	// Plan is settled: the outbox reads To, ThreadID and ReplyToID, and passes the rest to the connector.
	Plan    schemas.ReplyPlan `json:"plan"`
	Payload schemas.Payload   `json:"payload,omitzero"`
	// FromAgent is false for chatweir's own notices, which skip reply_payload_sending.
	FromAgent      bool            `json:"from_agent,omitempty"`
	ChannelContext json.RawMessage `json:"channel_context,omitempty"`
}
