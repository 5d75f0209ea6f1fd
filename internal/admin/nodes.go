package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/schemas"
)

// forgetState asks the nodes to remove their stale copies of the partition whose number is the request.
const forgetState = "forget"

func (s *Server) nodeSubject(task string) string { return s.Space.Subject("ops", "node", task) }

// serveNode does what every node is asked to do.
func (s *Server) serveNode(message *nats.Msg) {
	change := schemas.Change{ID: s.Node}
	var err error
	switch partition, _ := strconv.Atoi(string(message.Data)); {
	case s.asked(message.Subject, s.nodeSubject(ops.Reload), message.Reply):
		if change.Action, err = ops.Reload, s.Reload(); err != nil {
			change.Reason = "bad_config"
		}
	case s.asked(message.Subject, s.nodeSubject(forgetState), message.Reply) && partition >= 0 && partition < s.Partitions:
		change.Action, err = forgetState, s.ForgetState(partition)
	default:
		return
	}
	if err != nil {
		change.Action, change.Detail = schemas.ActionSkip, err.Error()
	}
	_ = message.Respond(codec.Marshal(&change)) // the caller reports the silence
}

// askNodes gives every live node a task, and returns a row for each.
func (s *Server) askNodes(ctx context.Context, task, request string) (schemas.OpPage, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return schemas.OpPage{}, fmt.Errorf("count the nodes: %w", err)
	}
	answers, err := s.Conn.SubscribeSync(s.Conn.NewInbox())
	if err != nil {
		return schemas.OpPage{}, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := s.Conn.PublishRequest(s.nodeSubject(task), answers.Subject, []byte(request)); err != nil {
		return schemas.OpPage{}, err
	}
	var page schemas.OpPage
	for len(page.Rows) < nodes {
		answer, err := answers.NextMsgWithContext(ctx)
		if err != nil {
			return page, errors.Join(fmt.Errorf("only %d of %d nodes answered", len(page.Rows), nodes), err)
		}
		page.Rows = append(page.Rows, answer.Data)
	}
	return page, nil
}
