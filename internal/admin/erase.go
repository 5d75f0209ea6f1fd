package admin

import (
	"context"
	"fmt"
	"strconv"

	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/internal/step"
	"github.com/chatweir/chatweir/schemas"
)

// erase pages through the stages like any op. Before the first page the
// sender's events on their way are let through, so that none is stored
// afterwards; and with the last, the erased bytes are removed from the disk.
func (s *Server) erase(ctx context.Context, request schemas.OpRequest) (schemas.OpPage, error) {
	call := step.Call{Op: ops.Erase, OpRequest: request}
	partition := s.partitionsOf(call)[0]
	maintain := func(op string) error {
		_, err := s.ask(ctx, partition, Whole, step.Call{Op: op, OpRequest: schemas.OpRequest{Filter: request.Filter}}, ownerWait)
		return err
	}
	if request.Cursor == "" && !request.DryRun {
		if err := maintain(ops.Settle); err != nil {
			return schemas.OpPage{}, fmt.Errorf("nothing was erased: %w", err)
		}
	}
	page, err := s.fanOut(ctx, call)
	if err != nil || request.DryRun || page.Next != "" || len(page.Unreachable) > 0 {
		return page, err
	}
	var nodes schemas.OpPage
	if err = maintain(ops.Scrub); err == nil {
		nodes, err = s.askNodes(ctx, forgetState, strconv.Itoa(partition))
	}
	for _, row := range nodes.Rows {
		if change, _ := step.Parse[schemas.Change](row); change != nil && change.Action == schemas.ActionSkip {
			err = fmt.Errorf("node %s: %s", change.ID, change.Detail)
		}
	}
	if err != nil {
		return page, fmt.Errorf("the text is gone from the state but may still be on disk; run erase again: %w", err)
	}
	return page, nil
}
