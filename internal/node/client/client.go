// Package client makes the calls of chatweir.Client, which documents them. A node uses it for its receivers and sandboxes.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/operator/admin"
	"github.com/chatweir/chatweir/internal/operator/telemetry"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Client talks to a running service over NATS, whichever node owns the data. It is safe for concurrent use.
type Client struct {
	api    admin.Client
	js     jetstream.JetStream
	finals *Finals
}

// New returns a client. The clients of one connection should share their finals.
func New(js jetstream.JetStream, space names.Space, finals *Finals) *Client {
	return &Client{api: admin.Client{Conn: js.Conn(), Space: space}, js: js, finals: finals}
}

func checkAddress(channel, account string) error {
	if !config.ValidName(channel) || !config.ValidName(account) {
		return fmt.Errorf("channel %q, account %q: a name holds only a-z, 0-9, _ and -", channel, account)
	}
	return nil
}

// Publish stores one raw message, and returns once it is on disk.
func (c *Client) Publish(ctx context.Context, channel, account string, message []byte) error {
	return c.publish(ctx, channel, account, message, nats.Header{})
}

func (c *Client) publish(ctx context.Context, channel, account string, message []byte, header nats.Header) error {
	if err := checkAddress(channel, account); err != nil {
		return err
	}
	if parent := telemetry.Traceparent(ctx, ""); parent != "" {
		header.Set(names.TraceHeader, parent)
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := c.js.PublishMsg(ctx, &nats.Msg{Subject: c.api.Space.Raw(channel, account), Data: message, Header: header}); err != nil {
		return fmt.Errorf("publish to %s.%s: %w", channel, account, err)
	}
	return nil
}

// Run publishes one raw event and waits for its outcome.
func (c *Client) Run(ctx context.Context, channel, account string, raw []byte) (schemas.Trace, error) {
	if len(bytes.TrimSpace(raw)) == 0 {
		return schemas.Trace{}, errors.New("the event is empty")
	}
	return c.outcome(ctx, channel, account, func(ref string) error {
		return c.publish(ctx, channel, account, raw, nats.Header{names.RefHeader: {ref}, names.MetaHeader: {"{}"}})
	})
}

// DispatchReply runs the agent on a context that the caller has built, and waits for the outcome.
func (c *Client) DispatchReply(ctx context.Context, built schemas.Context) (schemas.Trace, error) {
	return c.prepare(ctx, ops.Prepared{Context: built})
}

// RunPreparedReply is [Client.DispatchReply] with a registered dispatcher in place of the agent.
func (c *Client) RunPreparedReply(ctx context.Context, dispatcher string, built schemas.Context) (schemas.Trace, error) {
	if dispatcher == "" {
		return schemas.Trace{}, errors.New("a prepared reply needs a dispatcher")
	}
	return c.prepare(ctx, ops.Prepared{Context: built, Dispatcher: dispatcher})
}

func (c *Client) prepare(ctx context.Context, prepared ops.Prepared) (schemas.Trace, error) {
	if raw := prepared.Context.ChannelContext; len(raw) > 0 && !json.Valid(raw) {
		return schemas.Trace{}, errors.New("channel_context is not JSON")
	}
	prepared.Context.Traceparent = telemetry.Traceparent(ctx, prepared.Context.Traceparent)
	return c.outcome(ctx, prepared.Context.Channel, prepared.Context.Account, func(ref string) error {
		return c.api.Prepare(ctx, ref, &prepared)
	})
}

// outcome starts an event and waits for its trace. Finalize's stage events say when to look; polling covers their loss.
func (c *Client) outcome(ctx context.Context, channel, account string, start func(ref string) error) (schemas.Trace, error) {
	if err := checkAddress(channel, account); err != nil {
		return schemas.Trace{}, err
	}
	ref := uuid.Must(uuid.NewV7()).String()
	finalized, forget, err := c.finals.await(c.api.Conn, c.api.Space.Subject("events", record.Finalize.String(), channel, account), ref)
	if err != nil {
		return schemas.Trace{}, fmt.Errorf("watch %s.%s: %w", channel, account, err)
	}
	defer forget()
	if err := start(ref); err != nil {
		return schemas.Trace{Ref: ref}, err
	}
	ended := schemas.Filter{Channel: channel, Account: account, Status: []string{schemas.EventDone, schemas.EventDrop, schemas.EventHandled, schemas.EventError}}
	pauses := web.NewBackoff(time.Second, 5*time.Second) // so that many calls don't slow a busy service further
	for {
		select {
		case <-ctx.Done():
			return schemas.Trace{Ref: ref}, fmt.Errorf("wait for event %s: %w", ref, errors.Join(ctx.Err(), err))
		case <-finalized:
		case <-time.After(pauses.NextBackOff()):
		}
		var traces []schemas.Trace
		traces, err = admin.All[schemas.Trace](ctx, c.api, ops.Trace, schemas.OpRequest{IDs: []string{ref}, Filter: ended})
		if len(traces) > 0 {
			return traces[0], nil
		}
		if c.api.Conn.IsClosed() { // any other failure may pass, as during a takeover
			return schemas.Trace{Ref: ref}, fmt.Errorf("wait for event %s: %w", ref, nats.ErrConnectionClosed)
		}
	}
}

// SendBatch sends without an inbound message.
func (c *Client) SendBatch(ctx context.Context, channel, account string, request schemas.SendRequest) (schemas.SendAnswer, error) {
	var answer schemas.SendAnswer
	if err := checkAddress(channel, account); err != nil {
		return answer, err
	}
	data, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	message, err := c.api.Conn.RequestWithContext(ctx, c.api.Space.Subject("send", channel, account), data)
	if errors.Is(err, nats.ErrNoResponders) {
		err = admin.ErrNoService
	}
	if err != nil {
		return answer, fmt.Errorf("send on %s.%s: %w", channel, account, err)
	}
	if err := codec.Unmarshal(message.Data, &answer); err != nil {
		return schemas.SendAnswer{}, fmt.Errorf("send on %s.%s: the answer is unreadable: %w", channel, account, err)
	}
	return answer, nil
}

// Op returns one page of an operator's op, such as "outbox.list".
func (c *Client) Op(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error) {
	if _, ok := ops.Find(op); !ok {
		return schemas.OpPage{}, fmt.Errorf("there is no op %q", op)
	}
	return c.api.Do(ctx, op, request)
}
