package natsserve

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// defaultTimeout is for a request that brings no deadline.
	defaultTimeout = 30 * time.Second
	typingTimeout  = 5 * time.Second
	// absentWait is how long an account waits after its adapter said [channel.ErrAbsent].
	absentWait = time.Second
)

// Adapter serves an adapter's ops for one account, and returns once it listens.
//
// A [channel.Receiver] is started, and its events are published to the account's
// raw subject, after Ingest if it is a [channel.Ingester]. Each replica receives,
// so run one if the platform allows only one. Admit is asked before each send,
// as the phase live. An upload comes before its send, and a late finalization before the answer.
// A stored file reaches the adapter by its DownloadURL.
//
// chatweir doesn't see the adapter's profile, so write that in the account's
// `delivery` keys. The stages' callbacks and OnDelivered are not called.
func Adapter(nc *nats.Conn, channelName, account string, adapter channel.Adapter, options Options) (*Service, error) {
	s, err := newService(nc, options, channelName, account)
	if err != nil {
		return nil, err
	}
	s.log = s.log.With("channel", channelName, "account", account)
	c := &connector{Service: s, adapter: adapter, channel: channelName, account: account, sending: map[string]int{}, seed: maphash.MakeSeed()}
	prefix := "out." + channelName + "." + account + "."
	routes := []route{
		{prefix + "send", queueGroup, c.op(c.send)},
		{prefix + "edit", queueGroup, c.op(c.edit)},
		{prefix + "delete", queueGroup, c.op(c.remove)},
		{prefix + "react", queueGroup, c.op(c.react)},
		{prefix + "reconcile", queueGroup, c.op(c.reconcile)},
		{prefix + "ping", queueGroup, s.pong(adapter)},
	}
	if typer, ok := adapter.(channel.Typer); ok {
		routes = append(routes, route{prefix + "typing", queueGroup, c.typing(typer)})
	}
	inbox, err := newInbox(c, options.Checkpoints)
	if err != nil {
		return nil, err
	}
	if err := s.listen(routes...); err != nil {
		return nil, err
	}
	if receiver, ok := adapter.(channel.Receiver); ok {
		s.work.Go(func() { inbox.receive(receiver) })
	}
	return s, nil
}

type connector struct {
	*Service
	adapter          channel.Adapter
	channel, account string
	seed             maphash.Seed

	mu      sync.Mutex
	sending map[string]int // by key, the sends that have not returned
}

type op func(ctx context.Context, part schemas.Part) (channel.Result, error)

// op answers every op, since with nobody subscribed a wrongly declared capability would wait for ever.
func (c *connector) op(call op) nats.MsgHandler {
	return func(msg *nats.Msg) {
		c.spawn(func() {
			var part schemas.Part
			if codec.Unmarshal(msg.Data, &part) != nil {
				_ = respond(c.Service, msg, channel.Answer(channel.Result{}, channel.Rejected("bad_request", errors.New("the request is not a part"))))
				return
			}
			if part.Deadline.IsZero() {
				part.Deadline = time.Now().Add(defaultTimeout)
			}
			ctx, cancel := context.WithDeadline(c.calls, part.Deadline)
			defer cancel()
			answer := channel.Answer(call(ctx, part))
			if errors.Is(respond(c.Service, msg, answer), nats.ErrMaxPayload) {
				answer.Text, answer.Error = "", "" // the status is what matters
				_ = respond(c.Service, msg, answer)
			}
		})
	}
}

// act makes a call that changes what is visible.
func (c *connector) act(ctx context.Context, call func() (channel.Result, error)) (result channel.Result, err error) {
	err = c.inSlot(ctx, func() (err error) {
		result, err = call()
		return err
	})
	switch _, classified := errors.AsType[*channel.SendError](err); {
	case errors.Is(err, errNotStarted):
		return result, channel.NotDispatched("deadline", err)
	case errors.Is(err, channel.ErrAbsent) && !classified:
		return result, &channel.SendError{Status: schemas.AttemptNotDispatched, Code: "absent", RetryAfter: absentWait, WholeAccount: true, Err: err}
	}
	return result, err
}

func (c *connector) track(key string, change int) (sending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sending[key] += change; c.sending[key] > 0 {
		return true
	}
	delete(c.sending, key)
	return false
}

func (c *connector) send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	c.track(part.Key, +1)
	defer c.track(part.Key, -1)
	return c.act(ctx, func() (channel.Result, error) {
		if admitter, ok := c.adapter.(channel.Admitter); ok {
			if err := admitter.Admit(channel.Live, channel.Destination{Channel: c.channel, Account: c.account, To: part.To, ThreadID: part.ThreadID}); err != nil {
				return channel.Result{}, channel.Rejected(schemas.ReasonAdmissionRejected, err)
			}
		}
		if c.uploads(part) {
			handle, err := c.adapter.(channel.Uploader).Upload(ctx, part)
			if err != nil {
				return channel.Result{}, showedNothing(err)
			}
			part.Upload = handle
		}
		result, err := c.adapter.Send(ctx, part)
		if err == nil && result.Finalization != nil {
			result = c.finalize(ctx, result, part.Deadline)
		}
		return result, err
	})
}

// showedNothing classifies the error of an upload, which can leave no doubt.
func showedNothing(err error) error {
	answer := channel.Answer(channel.Result{}, err)
	if answer.Status == schemas.AttemptRejected || answer.Status == schemas.AttemptNotDispatched {
		return err
	}
	return channel.NotDispatched(answer.Code, err)
}

// finalize gets half of the time that is left, so that a failure leaves room to report the early result.
func (c *connector) finalize(ctx context.Context, early channel.Result, deadline time.Time) channel.Result {
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	var late channel.Result
	err := c.guard(func() (err error) {
		late, err = early.Finalization(ctx)
		return err
	})
	if err != nil {
		return early
	}
	if len(late.MessageIDs) > 0 {
		early.MessageIDs = late.MessageIDs
	}
	early.ThreadID, early.Text = cmp.Or(late.ThreadID, early.ThreadID), cmp.Or(late.Text, early.Text)
	return early
}

var errUnsupported = channel.Rejected(schemas.ReasonUnsupported, errors.New("the adapter can't do this; take it out of the account's capabilities"))

func (c *connector) edit(ctx context.Context, part schemas.Part) (channel.Result, error) {
	editor, ok := c.adapter.(channel.Editor)
	if !ok {
		return channel.Result{}, errUnsupported
	}
	return c.act(ctx, func() (channel.Result, error) { return editor.Edit(ctx, part) })
}

func (c *connector) remove(ctx context.Context, part schemas.Part) (channel.Result, error) {
	deleter, ok := c.adapter.(channel.Deleter)
	if !ok {
		return channel.Result{}, errUnsupported
	}
	return c.act(ctx, func() (channel.Result, error) { return channel.Result{}, deleter.Delete(ctx, part) })
}

func (c *connector) react(ctx context.Context, part schemas.Part) (channel.Result, error) {
	reactor, ok := c.adapter.(channel.Reactor)
	if !ok {
		return channel.Result{}, errUnsupported
	}
	return c.act(ctx, func() (channel.Result, error) { return channel.Result{}, reactor.React(ctx, part) })
}

// reconcile says not_dispatched only when the adapter did, since chatweir then sends again.
func (c *connector) reconcile(ctx context.Context, part schemas.Part) (result channel.Result, err error) {
	reconciler, ok := c.adapter.(channel.Reconciler)
	switch {
	case !ok:
		return result, channel.Unknown(errUnsupported.Code, errUnsupported.Err)
	case c.uploads(part): // the handle, by which the adapter would search, was lost with the answer
		return result, channel.Unknown("not_searched", errors.New("a send of an uploaded file can't be looked up over NATS"))
	case c.track(part.Key, 0):
		return result, channel.Unknown("in_flight", errors.New("a send under this key has not returned"))
	}
	err = c.inSlot(ctx, func() (err error) {
		result, err = reconciler.Reconcile(ctx, part)
		return err
	})
	if _, classified := errors.AsType[*channel.SendError](err); err != nil && !classified {
		return result, channel.Unknown("not_searched", err)
	}
	return result, err
}

func (c *connector) uploads(part schemas.Part) bool {
	_, ok := c.adapter.(channel.Uploader)
	return ok && len(part.Media) > 0
}

// typing keeps a destination's requests in order, so that a stop never overtakes its start.
func (c *connector) typing(typer channel.Typer) nats.MsgHandler {
	var latest [256]chan struct{} // by hash of the destination; closed when that request is done
	return func(msg *nats.Msg) {
		var typing schemas.Typing
		if codec.Unmarshal(msg.Data, &typing) != nil {
			return
		}
		lane := &latest[maphash.String(c.seed, typing.To)%uint64(len(latest))]
		before, done := *lane, make(chan struct{})
		*lane = done
		ctx, cancel := context.WithTimeout(c.calls, typingTimeout)
		c.spawn(func() {
			defer close(done)
			defer cancel()
			if before != nil {
				<-before
			}
			_ = c.inSlot(ctx, func() error { return typer.Typing(ctx, typing) }) // typing is best effort
		})
	}
}
