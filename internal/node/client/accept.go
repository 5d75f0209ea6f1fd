package client

import (
	"context"
	"errors"
	"maps"
	"strconv"

	"github.com/nats-io/nats.go"

	sdk "github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// These bound the payloads that share one raw message.
const maxSharedPayloads, maxSharedBytes = 256, 256 << 10

// Accept stores a connector's raw events in order, each as one payload of its platform.
// Every raw message costs a sync, so neighbours with the same Meta share one.
func (c *Client) Accept(ctx context.Context, channel, account string, events ...sdk.Raw) error {
	// Half of what the server takes is left to the headers.
	room := min(maxSharedBytes, int(c.api.Conn.MaxPayload()/2))
	for len(events) > 0 {
		count := sharing(events, room)
		if err := c.publishPayloads(ctx, channel, account, events[:count]); err != nil {
			return err
		}
		events = events[count:]
	}
	return nil
}

// sharing returns how many of the first events go into one message: at least one.
func sharing(events []sdk.Raw, room int) int {
	for i, raw := range events {
		room -= len(raw.Data)
		if room < 0 || len(raw.Data) == 0 || i == maxSharedPayloads || !maps.Equal(raw.Meta, events[0].Meta) {
			return max(i, 1)
		}
	}
	return len(events)
}

func (c *Client) publishPayloads(ctx context.Context, channel, account string, events []sdk.Raw) error {
	header := nats.Header{names.MetaHeader: {string(codec.Marshal(&events[0].Meta))}}
	if len(events) > 1 {
		var message, sizes []byte
		for _, raw := range events {
			message = append(message, raw.Data...)
			sizes = strconv.AppendInt(append(sizes, ','), int64(len(raw.Data)), 10)
		}
		header.Set(names.SizesHeader, string(sizes[1:]))
		return c.publish(ctx, channel, account, message, header)
	}
	data := events[0].Data
	err := c.publish(ctx, channel, account, data, header)
	if errors.Is(err, nats.ErrMaxPayload) {
		// Refusing it would have the platform offer it for ever. Its start is past the limit of an event too, so it is quarantined.
		err = c.publish(ctx, channel, account, data[:min(len(data), schemas.MaxEventBytes+1)], header)
	}
	return err
}
