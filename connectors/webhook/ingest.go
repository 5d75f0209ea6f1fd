package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// metaWebhookID is the key of a raw event's Meta. It is stored.
const metaWebhookID = "webhook_id"

// receivedType is the type of an envelope whose data is an event.
const receivedType = "message.received"

// noConversation stands in for the conversation of an envelope that holds no event.
var noConversation = schemas.Conversation{Kind: schemas.Channel, ID: "-"}

type ingester struct{}

// Ingest reads one event, bare or in an envelope. Its id defaults to the webhook-id.
func (ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	event, isEvent, err := readBody(raw.Data)
	if err != nil {
		return nil, err
	}
	event.ID = cmp.Or(event.ID, raw.Meta[metaWebhookID])
	if !isEvent && event.ID == "" {
		return nil, nil
	}
	return []schemas.Event{event}, nil
}

// readBody returns an event of the kind unknown for an envelope of another type, so that trace finds it.
func readBody(body []byte) (event schemas.Event, isEvent bool, err error) {
	var envelope struct {
		Type      json.RawMessage `json:"type"`
		Timestamp json.RawMessage `json:"timestamp"`
		Data      json.RawMessage `json:"data"`
	}
	if web.Unmarshal(body, &envelope) != nil {
		return event, false, errors.New("want one JSON object (for many events in a body, set format: chatweir)")
	}
	var envelopeType string
	if web.Unmarshal(envelope.Type, &envelopeType) != nil || envelopeType == "" || envelope.Data == nil {
		event, err = channel.ReadEvent(body)
		return event, true, err
	}

	event, err = channel.ReadEvent(envelope.Data)
	if !strings.EqualFold(strings.TrimSpace(envelopeType), receivedType) {
		return schemas.Event{ID: event.ID, Kind: schemas.KindUnknown, Conversation: noConversation}, false, nil
	}
	// The envelope's time is only a fallback, so one that is absent or unreadable is no error.
	var sent schemas.ID
	if event.Timestamp.IsZero() && web.Unmarshal(envelope.Timestamp, &sent) == nil {
		event.Timestamp, _ = channel.ParseTime(string(sent))
	}
	return event, true, err
}
