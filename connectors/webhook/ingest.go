package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// metaWebhookID is the key of a raw event's Meta. It is stored.
const metaWebhookID = "webhook_id"

// receivedType is the type of an envelope whose data is an event.
const receivedType = "message.received"

var bom = []byte("\uFEFF")

type ingester struct{}

// Ingest reads one event, bare or in an envelope. Its id defaults to the webhook-id.
func (ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	data := bytes.TrimSpace(bytes.TrimPrefix(raw.Data, bom))
	var outer struct {
		Type      json.RawMessage `json:"type"`
		Timestamp json.RawMessage `json:"timestamp"`
		Data      json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(data, &outer); err != nil {
		return nil, fmt.Errorf("want one JSON object (for many events in a body, set format: chatweir): %w", err)
	}
	var kind string
	if json.Unmarshal(outer.Type, &kind) == nil && kind != "" && outer.Data != nil {
		if !strings.EqualFold(kind, receivedType) {
			return nil, nil
		}
		data = outer.Data
	}

	var event schemas.Event
	if err := decodeLoosely(data, &event); err != nil {
		return nil, err
	}
	var exact struct {
		ChannelContext *json.RawMessage `json:"channel_context"`
	}
	if event.ChannelContext = nil; json.Unmarshal(data, &exact) == nil && exact.ChannelContext != nil {
		event.ChannelContext = *exact.ChannelContext
	}
	if event.Timestamp.IsZero() {
		_ = json.Unmarshal(outer.Timestamp, &event.Timestamp) // the envelope's is a fallback, and may be absent
	}
	event.ID = cmp.Or(event.ID, raw.Meta[metaWebhookID])
	speaks := event.Kind == "" || event.Kind == schemas.KindMessage || event.Kind == schemas.KindCommand
	switch kind := event.Conversation.Kind; {
	case event.ID == "":
		return nil, errors.New("id is missing")
	case event.Conversation.ID == "":
		return nil, errors.New("conversation.id is missing")
	case kind != schemas.Direct && kind != schemas.Group && kind != schemas.Channel:
		return nil, errors.New("conversation.kind: want direct, group or channel")
	case speaks && event.Sender.ID == "":
		return nil, errors.New("sender.id is missing")
	}
	return []schemas.Event{event}, nil
}

// decodeLoosely fills a struct of strings, times and booleans from JSON as
// people write it: ids as numbers, kinds in any letter case, times since the epoch.
func decodeLoosely(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, bom)))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	tree, err := tidy("", tree)
	if err != nil {
		return err
	}
	if data, err = json.Marshal(tree); err != nil {
		return err
	}
	err = json.Unmarshal(data, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: can't be a JSON %s", cmp.Or(wrong.Field, "data"), wrong.Value)
	}
	return err
}

func tidy(key string, value any) (_ any, err error) {
	if key == "channel_context" {
		return nil, nil // it is the sender's own, and is copied unchanged
	}
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			if v[key], err = tidy(key, item); err != nil {
				return nil, err
			}
		}
	case []any:
		for i, item := range v {
			if v[i], err = tidy("", item); err != nil {
				return nil, err
			}
		}
	case json.Number:
		return tidy(key, string(v))
	case string:
		switch key {
		case "kind", "mode", "dm":
			return strings.ToLower(strings.TrimSpace(v)), nil
		case "timestamp":
			return tidyTime(v)
		}
	}
	return value, nil
}

func tidyTime(text string) (time.Time, error) {
	const firstMillis, endMillis = 1e11, 1e14
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t.UTC(), nil
	}
	switch n, err := strconv.ParseFloat(text, 64); {
	case err == nil && n >= 0 && n < firstMillis:
		return time.UnixMilli(int64(n * 1000)).UTC(), nil
	case err == nil && n >= firstMillis && n < endMillis:
		return time.UnixMilli(int64(n)).UTC(), nil
	}
	return time.Time{}, errors.New("timestamp: want epoch seconds, epoch milliseconds or RFC 3339")
}
