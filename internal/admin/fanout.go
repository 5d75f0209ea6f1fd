package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/commit"
	"github.com/chatweir/chatweir/internal/names"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/internal/record"
	"github.com/chatweir/chatweir/internal/step"
	"github.com/chatweir/chatweir/schemas"
)

// target is one stage of one partition that has more to say. A cursor is a list of them.
type target struct {
	Partition int    `json:"p"`
	Stage     uint8  `json:"s"`
	After     []byte `json:"a,omitempty"`
}

// pageBytes is the size at which a page takes no more targets' rows, so that it fits a message.
const pageBytes = 256 << 10

// partitionsOf returns the partitions that may hold a call's rows.
func (s *Server) partitionsOf(call step.Call) (partitions []int) {
	if call.Channel != "" && call.Account != "" {
		return []int{names.Partition(call.Channel, call.Account, s.Partitions)}
	}
	for partition := range s.Partitions {
		partitions = append(partitions, partition)
	}
	return partitions
}

func (s *Server) targets(call step.Call) (targets []target, _ error) {
	if call.Cursor != "" {
		data, err := base64.RawURLEncoding.DecodeString(call.Cursor)
		if err != nil || codec.Unmarshal(data, &targets) != nil || len(targets) > s.Partitions*int(Whole+1) ||
			slices.ContainsFunc(targets, func(t target) bool { return t.Stage > uint8(Whole) || t.Partition < 0 || t.Partition >= s.Partitions }) {
			return nil, step.UsageError("the cursor is not one that chatweir gave")
		}
		return targets, nil
	}
	for _, partition := range s.partitionsOf(call) {
		if call.Op == ops.Status {
			targets = append(targets, target{Partition: partition, Stage: uint8(Whole)})
		}
		for _, unit := range s.Units {
			if commit.IsCommand(unit, call) || commit.IsQuery(unit, call) {
				targets = append(targets, target{Partition: partition, Stage: uint8(unit.Stage)})
			}
		}
	}
	if len(targets) == 0 {
		return nil, step.UsageError(call.Op + " has no dry run")
	}
	return targets, nil
}

// fanOut asks each target for its next page, and merges the rows by their keys.
func (s *Server) fanOut(ctx context.Context, call step.Call) (schemas.OpPage, error) {
	targets, err := s.targets(call)
	if err != nil {
		return schemas.OpPage{}, err
	}
	call.Cursor = ""
	call.Rate /= float64(len(s.partitionsOf(call))) // together they stay under it
	patience := ownerWait
	if call.Op == ops.Status {
		patience = 0
	}

	// Queries run side by side, and those that don't fit are asked again for the
	// next page. What a command did must be reported, so commands run one by one.
	op, _ := ops.Find(call.Op)
	answers := make([]func() (step.Page, error), len(targets))
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := time.Now().Add(patience)
	for i, t := range targets {
		answers[i] = sync.OnceValues(func() (step.Page, error) {
			call := call
			call.After = string(t.After)
			return s.ask(ctx, t.Partition, record.Stage(t.Stage), call, time.Until(deadline))
		})
		if !op.Changes || call.DryRun {
			asking.Go(func() { _, _ = answers[i]() })
		}
	}

	page, size := schemas.OpPage{Rows: []json.RawMessage{}}, 0
	var rows []step.Row
	var waiting, more []target
	for i, t := range targets {
		if slices.Contains(page.Unreachable, t.Partition) {
			continue
		}
		if size >= pageBytes {
			waiting = append(waiting, t)
			continue
		}
		answer, err := answers[i]()
		if errors.Is(err, ErrUnreachable) || errors.Is(err, ErrNoAnswer) {
			page.Unreachable = append(page.Unreachable, t.Partition)
			continue
		} else if err != nil {
			return schemas.OpPage{}, err
		}
		added := 0
		for _, row := range answer.Rows {
			added += len(row.Value)
		}
		if size > 0 && added > 2*pageBytes && !op.Changes { // a huge row goes on a page of its own
			waiting = append(waiting, t)
			continue
		}
		if rows, size = append(rows, answer.Rows...), size+added; len(answer.Next) > 0 {
			more = append(more, target{t.Partition, t.Stage, answer.Next})
		}
	}

	slices.SortStableFunc(rows, func(a, b step.Row) int {
		if call.NewestFirst {
			a, b = b, a
		}
		return bytes.Compare(a.Key, b.Key)
	})
	for _, row := range rows {
		page.Rows = append(page.Rows, row.Value)
	}
	if next := append(waiting, more...); len(next) > 0 {
		page.Next = base64.RawURLEncoding.EncodeToString(codec.Marshal(&next))
	}
	return page, nil
}

// mergeJobs adds up the shares that partitions have of one replay.
func mergeJobs(rows []json.RawMessage) []json.RawMessage {
	var jobs []schemas.ReplayJob
	for _, row := range rows {
		var share schemas.ReplayJob
		_ = codec.Unmarshal(row, &share) // the outbox wrote it from this type
		i := slices.IndexFunc(jobs, func(job schemas.ReplayJob) bool { return job.ID == share.ID })
		if i < 0 {
			jobs = append(jobs, share)
			continue
		}
		job := &jobs[i]
		job.Total, job.Waiting, job.Queued = job.Total+share.Total, job.Waiting+share.Waiting, job.Queued+share.Queued
		job.Sent, job.Failed, job.Cancelled = job.Sent+share.Sent, job.Failed+share.Failed, job.Cancelled+share.Cancelled
		job.Rate += share.Rate
		job.UpdatedAt = slices.MaxFunc([]time.Time{job.UpdatedAt, share.UpdatedAt}, time.Time.Compare)
		job.Status = slices.MaxFunc([]string{job.Status, share.Status}, func(a, b string) int {
			order := []string{"done", "cancelled", "running"}
			return cmp.Compare(slices.Index(order, a), slices.Index(order, b))
		})
	}
	return pageOf(jobs).Rows
}
