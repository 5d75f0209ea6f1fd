package admin

import (
	"context"
	"fmt"
	"strconv"

	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
)

// erase finishes with one stage before it turns to the next, and first lets
// that one read what is on its way to it. So no text slips from a stage that is
// yet to be erased into one that has been. With the last page, the erased bytes
// are removed from the disk.
func (s *Server) erase(ctx context.Context, request schemas.OpRequest) (schemas.OpPage, error) {
	call := step.Call{Op: ops.Erase, OpRequest: request}
	if request.DryRun {
		return s.fanOut(ctx, call)
	}
	left, err := s.targets(call)
	if err != nil {
		return schemas.OpPage{}, err
	}
	partition := s.partitionsOf(call)[0]
	maintain := func(op string) error {
		_, err := s.ask(ctx, partition, Whole, step.Call{Op: op, OpRequest: schemas.OpRequest{Filter: request.Filter}}, ownerWait)
		return err
	}

	var page schemas.OpPage
	if len(left) > 0 {
		if len(left[0].After) == 0 {
			if err := maintain(ops.Settle); err != nil {
				return page, fmt.Errorf("erase did not finish; run it again: %w", err)
			}
		}
		call.Cursor = cursorOf(left[:1])
		if page, err = s.fanOut(ctx, call); err != nil || len(page.Unreachable) > 0 {
			return page, err
		}
		var same []target
		call.Cursor = page.Next
		if page.Next != "" {
			if same, err = s.targets(call); err != nil {
				return page, err
			}
		}
		// A cursor with no target stands for the scrub, so that its failure hides no row.
		page.Next = cursorOf(append(same, left[1:]...))
		return page, nil
	}

	if err = maintain(ops.Scrub); err == nil {
		err = s.forgetCopies(ctx, partition)
	}
	if err != nil {
		return page, fmt.Errorf("the text is gone from the state but may still be on disk; run erase again: %w", err)
	}
	return pageOf[schemas.Change](nil), nil
}

// forgetCopies has every node remove what it kept of a partition that it once ran.
func (s *Server) forgetCopies(ctx context.Context, partition int) error {
	nodes, err := s.askNodes(ctx, forgetState, strconv.Itoa(partition))
	for _, row := range nodes.Rows {
		if change, _ := step.Parse[schemas.Change](row); change != nil && change.Action == schemas.ActionSkip {
			return fmt.Errorf("node %s: %s", change.ID, change.Detail)
		}
	}
	return err
}
