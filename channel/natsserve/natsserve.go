// Package natsserve runs a Go adapter or agent in a process of its own, as a
// peer of chatweir on NATS. The account then says `connector: nats`, and the
// agent `type: nats`.
//
// Replicas share the work through the queue group. Connect with
// nats.MaxReconnects(-1), so that a peer outlasts a restart of chatweir.
package natsserve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/guard"
)

const (
	queueGroup = "chatweir"
	// maxWaiting is how many requests may wait for a slot. More stay in the
	// subscription's buffer, which has its own bound.
	maxWaiting = 4096
)

// Options are the settings of a [Service]. The zero value is ready to use.
type Options struct {
	// Namespace is chatweir's `namespace`. The default is chatweir.
	Namespace string
	// Concurrency is the most calls that run at once. The default is 256.
	Concurrency int
	// Checkpoints keeps a receiver's checkpoint, under the key <channel>.<account>.
	// Without it, the checkpoint lasts only as long as the process.
	Checkpoints jetstream.KeyValue
	// Log defaults to [slog.Default].
	Log *slog.Logger
}

// Service is an adapter or an agent that is being served.
type Service struct {
	nc        *nats.Conn
	namespace string
	log       *slog.Logger

	// calls ends when Shutdown stops waiting, and receiving when it begins.
	calls, receiving     context.Context
	abort, stopReceiving context.CancelFunc
	taken, slots         chan struct{}
	subs                 []*nats.Subscription
	work                 sync.WaitGroup
}

var validName = regexp.MustCompile(`^[a-z0-9_-]+$`)

func newService(nc *nats.Conn, o Options, names ...string) (*Service, error) {
	for _, name := range names {
		if !validName.MatchString(name) {
			return nil, fmt.Errorf("natsserve: the name %q must be lower-case letters, digits, _ or -", name)
		}
	}
	if o.Concurrency < 0 {
		return nil, errors.New("natsserve: the concurrency is negative")
	}
	concurrency := cmp.Or(o.Concurrency, 256)
	s := &Service{
		nc: nc, namespace: cmp.Or(o.Namespace, "chatweir"), log: cmp.Or(o.Log, slog.Default()),
		taken: make(chan struct{}, concurrency+maxWaiting), slots: make(chan struct{}, concurrency),
	}
	s.calls, s.abort = context.WithCancel(context.Background())
	s.receiving, s.stopReceiving = context.WithCancel(s.calls)
	return s, nil
}

// route is a subscription. Without a group, every replica gets each message.
type route struct {
	subject, group string
	handle         nats.MsgHandler
}

// listen returns once the server knows of every route.
func (s *Service) listen(routes ...route) (err error) {
	for _, r := range routes {
		var sub *nats.Subscription
		if sub, err = s.nc.QueueSubscribe(s.namespace+"."+r.subject, r.group, r.handle); err != nil {
			break
		}
		s.work.Add(1)
		sub.SetClosedHandler(func(string) { s.work.Done() })
		s.subs = append(s.subs, sub)
	}
	if err == nil {
		err = s.nc.Flush()
	}
	if err != nil {
		s.drop()
		return fmt.Errorf("natsserve: subscribe: %w", err)
	}
	return nil
}

func (s *Service) drop() {
	s.abort()
	for _, sub := range s.subs {
		_ = sub.Unsubscribe() // it fails only if it is gone already
	}
}

// Shutdown takes no more requests, and waits until those that it has are
// answered. If ctx ends first, it ends their contexts, waits for them to return
// and returns ctx's error. It closes neither the connection nor the adapter.
func (s *Service) Shutdown(ctx context.Context) error {
	s.stopReceiving()
	for _, sub := range s.subs {
		_ = sub.Drain() // it fails only if it is gone already
	}
	stop := context.AfterFunc(ctx, s.drop)
	s.work.Wait()
	s.abort()
	if s.nc.IsConnected() {
		_ = s.nc.FlushTimeout(time.Second) // the process may exit next, with answers still in the buffer
	}
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// spawn runs fn beside the subscription that calls it.
func (s *Service) spawn(fn func()) {
	s.taken <- struct{}{}
	s.work.Go(func() {
		defer func() { <-s.taken }()
		fn()
	})
}

var errNotStarted = errors.New("it ended before the call began")

// inSlot calls fn once there is room, or returns errNotStarted if ctx ends first.
func (s *Service) inSlot(ctx context.Context, fn func() error) error {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return errNotStarted
	}
	return s.guard(fn)
}

// guard turns a panic into an error. Its value may hold message text, so only the stack is logged.
func (s *Service) guard(fn func() error) error {
	err := guard.Call(fn)
	if caught, ok := errors.AsType[*guard.PanicError](err); ok {
		s.log.Error("a call panicked", "stack", string(caught.Stack))
	}
	return err
}

// pong answers pings, however busy the slots are. A peer that is away stays silent, so that work waits.
func (s *Service) pong(peer any) nats.MsgHandler {
	pinger, _ := peer.(channel.Pinger)
	return func(msg *nats.Msg) {
		if pinger != nil {
			ctx, cancel := context.WithTimeout(s.calls, time.Second)
			defer cancel()
			if err := s.guard(func() error { return pinger.Ping(ctx) }); err != nil && !errors.Is(err, errors.ErrUnsupported) {
				return
			}
		}
		_ = msg.Respond([]byte(`{"status":"ok"}`)) // chatweir pings again
	}
}

func respond[T any](s *Service, msg *nats.Msg, answer T) error {
	err := msg.Respond(codec.Marshal(&answer))
	if err != nil {
		s.log.Warn("an answer was not sent", "subject", msg.Subject, "error", err)
	}
	return err
}
