package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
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

// nodesWait is how long the nodes may take over a task.
const nodesWait = 20 * time.Second

// askNodes gives every live node a task, and returns a row for each: a skip if it stayed silent.
func (s *Server) askNodes(ctx context.Context, task, request string) (schemas.OpPage, error) {
	ctx, cancel := context.WithTimeout(ctx, nodesWait)
	defer cancel()
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return schemas.OpPage{}, fmt.Errorf("list the nodes: %w", err)
	}
	answers, err := s.Conn.SubscribeSync(s.Conn.NewInbox())
	if err != nil {
		return schemas.OpPage{}, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := s.Conn.PublishRequest(s.nodeSubject(task), answers.Subject, []byte(request)); err != nil {
		return schemas.OpPage{}, err
	}
	rows := map[string]schemas.Change{}
	silent := func(node string) bool { _, answered := rows[node]; return !answered }
	for live := nodes; ctx.Err() == nil && slices.ContainsFunc(live, silent); {
		var row schemas.Change
		if answer, err := answers.NextMsg(time.Second); err == nil && codec.Unmarshal(answer.Data, &row) == nil {
			rows[row.ID] = row
		} else if now, err := s.Nodes(ctx); err == nil { // one that has just died is not waited for
			live = slices.DeleteFunc(now, func(node string) bool { return !slices.Contains(nodes, node) })
		} else if s.Conn.IsClosed() {
			break
		}
	}
	for _, node := range nodes {
		if silent(node) {
			rows[node] = schemas.Change{ID: node, Action: schemas.ActionSkip, Reason: "no_answer", Detail: "it gave no answer"}
		}
	}
	return pageOf(slices.SortedFunc(maps.Values(rows), func(a, b schemas.Change) int { return cmp.Compare(a.ID, b.ID) })), nil
}
