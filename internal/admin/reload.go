package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/step"
	"github.com/chatweir/chatweir/schemas"
)

func (s *Server) reloadSubject() string { return s.Space.Subject("ops", "node", "reload") }

func (s *Server) serveReload(message *nats.Msg) {
	if !s.asked(message.Subject, s.reloadSubject(), message.Reply) {
		return
	}
	change := schemas.Change{ID: s.Node, Action: "reload"}
	if err := s.Reload(); err != nil {
		change = schemas.Change{ID: s.Node, Action: schemas.ActionSkip, Reason: "bad_config", Detail: err.Error()}
	}
	_ = message.Respond(codec.Marshal(&change)) // the caller reports the silence
}

// reloadAll has every node read its config again, and returns a row for each.
func (s *Server) reloadAll(ctx context.Context, dryRun bool) (schemas.OpPage, error) {
	if dryRun {
		return schemas.OpPage{}, step.UsageError("reload has no dry run; use `chatweir config check`")
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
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
	if err := s.Conn.PublishRequest(s.reloadSubject(), answers.Subject, nil); err != nil {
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
