package chatweir

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/internal/node/client"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// Client talks to a running service over NATS, whichever node owns the data. It is safe for concurrent use.
//
// An OpenTelemetry span in a call's context becomes the traceparent of the events that the call starts.
type Client struct{ calls *client.Client }

// NewClient returns a client on a connection that stays the caller's. An empty namespace is "chatweir".
func NewClient(nc *nats.Conn, namespace string) (*Client, error) {
	if namespace = cmp.Or(namespace, "chatweir"); !config.ValidName(namespace) {
		return nil, fmt.Errorf("namespace %q: a name holds only a-z, 0-9, _ and -", namespace)
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	return &Client{client.New(js, names.Space(namespace), new(client.Finals))}, nil
}

// Publish stores one raw message: an event, an array of events, or an event a
// line. nil means accepted and on disk. After an error, publish it again.
func (c *Client) Publish(ctx context.Context, channel, account string, message []byte) error {
	return c.calls.Publish(ctx, channel, account, message)
}

// Run publishes one raw event and waits for its outcome, which doesn't wait for
// delivery. raw is a [schemas.Event] as JSON, or the account's own format; of a
// payload with several events, the first one's outcome is returned.
//
// A drop or a failed run is an outcome, and no error. After an error the event
// may have been accepted, and then goes on; the trace holds only its Ref.
func (c *Client) Run(ctx context.Context, channel, account string, raw []byte) (schemas.Trace, error) {
	return c.calls.Run(ctx, channel, account, raw)
}

// DispatchReply runs the agent on a context that the caller has built, as with
// channel.BuildContext, and waits for the outcome. The context is deduplicated
// by its message id and recorded; no policy is applied to it.
func (c *Client) DispatchReply(ctx context.Context, built schemas.Context) (schemas.Trace, error) {
	return c.calls.DispatchReply(ctx, built)
}

// RunPreparedReply is [Client.DispatchReply] with a registered dispatcher in place of the agent.
func (c *Client) RunPreparedReply(ctx context.Context, dispatcher string, built schemas.Context) (schemas.Trace, error) {
	return c.calls.RunPreparedReply(ctx, dispatcher, built)
}

// SendBatch sends without an inbound message. It returns once the batch is on
// disk or, with Wait, has ended. A refusal is an answer with the status failed.
// After an error, repeat it with the same IdempotencyKey.
func (c *Client) SendBatch(ctx context.Context, channel, account string, request schemas.SendRequest) (schemas.SendAnswer, error) {
	return c.calls.SendBatch(ctx, channel, account, request)
}

// Op returns one page of an operator's op, such as "outbox.list".
func (c *Client) Op(ctx context.Context, op string, request schemas.OpRequest) (schemas.OpPage, error) {
	return c.calls.Op(ctx, op, request)
}
