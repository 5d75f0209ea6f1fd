package admin

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/config"
	"github.com/chatweir/chatweir/streams/names"
)

// NATS keeps the subscriptions of a node that is frozen, or whose machine died, for
// minutes. A request that went there would be neither done nor safe to repeat. So
// a caller first asks who is there, which is harmless, and then addresses that node by name.

// anyNode, in place of a partition's number, asks for a node that takes ops.
const anyNode = "any"

const (
	whoWait = time.Second
	// heardFor is how long an answer to "who" is relied on.
	heardFor = 250 * time.Millisecond
)

// via returns a subject that only one node subscribes to.
func via(space names.Space, node, what string) string { return space.Subject("ops", "via", node, what) }

// answerWho gives this node's name to those who ask for what, as long as here is true.
func (s *Server) answerWho(what string, here func() bool) (*nats.Subscription, error) {
	subject := s.Space.Subject("ops", "who", what)
	return s.Conn.Subscribe(subject, func(message *nats.Msg) {
		if s.asked(message.Subject, subject, message.Reply) && here() {
			_ = message.Respond([]byte(s.Node)) // the caller asks again
		}
	})
}

// who returns the first node to answer for what: a partition's number, or anyNode.
func (c Client) who(ctx context.Context, what string) (node string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, whoWait)
	defer cancel()
	answer, err := c.Conn.RequestWithContext(ctx, c.Space.Subject("ops", "who", what), nil)
	if err != nil {
		return "", err
	}
	node = string(answer.Data)
	if !config.ValidName(node) {
		return "", errors.New("the answer is no node's name")
	}
	return node, nil
}

// lastHeard spares a run of calls to one partition the question before each.
type lastHeard struct{ atomic.Pointer[heard] }

type heard struct {
	node string
	at   time.Time
}

func (l *lastHeard) orWho(ctx context.Context, c Client, what string) (string, error) {
	if last := l.Load(); last != nil && time.Since(last.at) < heardFor {
		return last.node, nil
	}
	node, err := c.who(ctx, what)
	if err == nil {
		l.Store(&heard{node, time.Now()})
	}
	return node, err
}
