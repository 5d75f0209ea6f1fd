// Package remote calls the connectors, agents and hooks that are peers on NATS,
// and makes them look like their Go counterparts.
//
// It keeps no timers: a call waits until it is answered or its context ends.
// The connection should have its reconnect buffer off, or a request made while
// it is down may arrive after its caller has given up.
package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/codec"
)

// Name is the connector's and the agent type's name in a config.
const Name = "nats"

var (
	errNoResponders = fmt.Errorf("%w: nothing subscribes to the subject", channel.ErrAbsent)
	errOffline      = fmt.Errorf("%w: not connected to NATS", channel.ErrAbsent)
	errLost         = errors.New("the connection to NATS was lost before the answer came")
)

// Remote is safe for concurrent use.
type Remote struct {
	namespace string
	inbox     string // the reply subjects' prefix; a call's token follows
	conn      atomic.Pointer[nats.Conn]

	mu     sync.Mutex
	calls  map[uint64]waiter
	closed bool
	unbind func()
}

// waiter is a call that awaits answers. Its methods run on the one goroutine
// that serves every call, so they never block.
type waiter interface {
	take(*nats.Msg)
	// lose says that answers may have been missed, and if final that no more can come.
	lose(final bool)
}

// New returns a Remote on nc. With a nil nc, every call finds nobody until [Remote.Bind].
func New(nc *nats.Conn, namespace string) (*Remote, error) {
	if namespace == "" {
		return nil, errors.New("remote: the namespace is empty")
	}
	r := &Remote{namespace: namespace, inbox: namespace + ".answer." + rand.Text()[:16] + ".", calls: map[uint64]waiter{}}
	if nc != nil {
		if err := r.Bind(nc); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Bind sets the connection, once. The caller still owns it.
func (r *Remote) Bind(nc *nats.Conn) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.unbind != nil {
		return errors.New("remote: already bound or closed")
	}
	sub, err := nc.Subscribe(r.inbox+"*", r.route)
	if err != nil {
		return fmt.Errorf("subscribe to answers: %w", err)
	}
	changes := nc.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for range changes {
			r.loseAll(nc.IsClosed())
		}
	})
	r.unbind = func() {
		_ = sub.Unsubscribe() // it fails only when the connection took it along
		nc.RemoveStatusListener(changes)
		watcher.Wait()
	}
	r.conn.Store(nc)
	return nil
}

// Close ends the calls that are under way. Later ones find nobody.
func (r *Remote) Close() {
	r.mu.Lock()
	unbind := r.unbind
	r.closed, r.unbind = true, nil
	r.conn.Store(nil)
	r.mu.Unlock()
	if unbind != nil {
		unbind()
	}
	r.loseAll(true)
}

func (r *Remote) loseAll(final bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.calls {
		w.lose(final)
	}
}

// route hands an answer to its call. Tokens are 64 random bits, so a late answer finds none.
func (r *Remote) route(msg *nats.Msg) {
	token, err := strconv.ParseUint(msg.Subject[len(r.inbox):], 36, 64)
	if err != nil {
		return
	}
	r.mu.Lock()
	w := r.calls[token]
	r.mu.Unlock()
	if w != nil {
		w.take(msg)
	}
}

// begin registers w and returns its reply subject. The caller must end the token.
func (r *Remote) begin(w waiter) (token uint64, reply string) {
	// Any peer may publish under the inbox, so only the token keeps it from answering another's call.
	token = mathrand.Uint64() // ChaCha8, seeded by the system
	r.mu.Lock()
	r.calls[token] = w
	r.mu.Unlock()
	var buffer [96]byte
	return token, string(strconv.AppendUint(append(buffer[:0], r.inbox...), token, 36))
}

func (r *Remote) end(token uint64) {
	r.mu.Lock()
	delete(r.calls, token)
	r.mu.Unlock()
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// maxPooled keeps the rare large request from pinning its buffer.
const maxPooled = 64 << 10

// publish sends v as JSON. Its error is [channel.ErrAbsent] or [nats.ErrMaxPayload]
// only if the message provably never left.
func publish[T any](r *Remote, subject, reply, traceparent string, v *T) error {
	nc := r.conn.Load()
	if nc == nil {
		return errOffline
	}
	buffer := buffers.Get().(*[]byte)
	*buffer = codec.Append((*buffer)[:0], v)
	var err error
	switch {
	case traceparent == "" && reply == "":
		err = nc.Publish(subject, *buffer)
	case traceparent == "":
		err = nc.PublishRequest(subject, reply, *buffer)
	default:
		err = nc.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: *buffer, Header: nats.Header{"traceparent": {traceparent}}})
	}
	if cap(*buffer) <= maxPooled {
		buffers.Put(buffer)
	}
	if errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, nats.ErrConnectionDraining) {
		return errOffline
	}
	return err
}

// single waits for one answer. A nil message stands for a lost connection.
type single struct {
	answer chan *nats.Msg
	// patient outlasts a reconnect, since the answer may still come after it.
	patient bool
}

func (s *single) take(msg *nats.Msg) {
	select {
	case s.answer <- msg:
	default: // the first answer stands
	}
}

func (s *single) lose(final bool) {
	if final || !s.patient {
		s.take(nil)
	}
}

// request publishes v and returns the first answer.
func request[T any](ctx context.Context, r *Remote, subject, traceparent string, v *T, patient bool) (*nats.Msg, error) {
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w: the call ended before it was made: %w", channel.ErrAbsent, context.Cause(ctx))
	}
	call := &single{answer: make(chan *nats.Msg, 1), patient: patient}
	token, reply := r.begin(call)
	defer r.end(token)
	if err := publish(r, subject, reply, traceparent, v); err != nil {
		return nil, err
	}
	select {
	case msg := <-call.answer:
		switch {
		case msg == nil:
			return nil, errLost
		case noResponders(msg):
			return nil, errNoResponders
		}
		return msg, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer on %s: %w", subject, context.Cause(ctx))
	}
}

func noResponders(msg *nats.Msg) bool {
	return len(msg.Data) == 0 && msg.Header.Get("Status") == "503"
}

// ping takes any answer as a sign of life.
func (r *Remote) ping(ctx context.Context, subject string) error {
	_, err := request(ctx, r, subject, "", &struct{}{}, false)
	if errors.Is(err, errNoResponders) {
		return errors.ErrUnsupported
	}
	return err
}
