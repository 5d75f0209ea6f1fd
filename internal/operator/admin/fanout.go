package admin

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/commit"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// target is one stage of one partition that has more to say. A cursor is a list of them.
type target struct {
	Partition int    `json:"p"`
	Stage     uint8  `json:"s"`
	After     []byte `json:"a,omitempty"`
	// Action is the id of the request's entry in the record of operator actions, so that all its pages share one.
	Action string `json:"x,omitempty"`
}

// from returns the target for its next page.
func (t target) from(next []byte) target {
	t.After = next
	return t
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
		return s.parseCursor(call.Cursor)
	}
	var action string
	if op, _ := ops.Find(call.Op); op.Changes && !op.Unrecorded && !call.DryRun {
		action = newActionID()
	}
	for _, partition := range s.partitionsOf(call) {
		if call.Op == ops.Status {
			targets = append(targets, target{Partition: partition, Stage: uint8(Whole)})
		}
		for _, unit := range s.Units {
			if commit.IsCommand(unit, call) || commit.IsQuery(unit, call) {
				targets = append(targets, target{Partition: partition, Stage: uint8(unit.Stage), Action: action})
			}
		}
	}
	if len(targets) == 0 {
		return nil, step.UsageError(call.Op + " has no dry run")
	}
	return targets, nil
}

func newActionID() string { return uuid.Must(uuid.NewV7()).String() }

func (s *Server) parseCursor(cursor string) (targets []target, _ error) {
	impossible := func(t target) bool {
		return t.Stage > uint8(Whole) || t.Partition < 0 || t.Partition >= s.Partitions || (t.Action != "" && uuid.Validate(t.Action) != nil)
	}
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || codec.Unmarshal(data, &targets) != nil || len(targets) > s.Partitions*int(Whole+1) || slices.ContainsFunc(targets, impossible) {
		return nil, step.UsageError("the cursor is not one that chatweir gave")
	}
	return targets, nil
}

func cursorOf(targets []target) string {
	return base64.RawURLEncoding.EncodeToString(codec.Marshal(&targets))
}

// statusWait is how long status waits for an owner: past a handover, but not a takeover, which it should show.
const statusWait = 2 * time.Second

// asker puts a call to one target.
type asker func(context.Context, target) (step.Page, error)

// fanOut answers one page of an op from the pages of its targets.
func (s *Server) fanOut(ctx context.Context, call step.Call) (schemas.OpPage, error) {
	targets, err := s.targets(call)
	if err != nil {
		return schemas.OpPage{}, err
	}
	call.Cursor = ""
	if len(targets) > 0 && targets[0].Action != "" {
		call.Action = ops.NewAction(targets[0].Action, call.Op, call.OpRequest)
	}
	call.Rate /= float64(len(s.partitionsOf(call))) // together they stay under it
	deadline := time.Now().Add(ownerWait)
	if call.Op == ops.Status {
		deadline = time.Now().Add(statusWait)
	}
	ask := func(ctx context.Context, t target) (step.Page, error) {
		call := call
		call.After = string(t.After)
		return s.ask(ctx, t.Partition, record.Stage(t.Stage), call, time.Until(deadline))
	}
	order := func(a, b []byte) int {
		if call.NewestFirst {
			a, b = b, a
		}
		return bytes.Compare(a, b)
	}

	var g gathered
	if op, _ := ops.Find(call.Op); op.Changes {
		err = g.oneByOne(ctx, targets, ask)
	} else {
		err = g.merged(ctx, targets, ask, order)
	}
	if err != nil {
		return schemas.OpPage{}, err
	}
	slices.SortStableFunc(g.rows, func(a, b step.Row) int { return order(a.Key, b.Key) })
	page := schemas.OpPage{Rows: make([]json.RawMessage, len(g.rows)), Unreachable: g.unreachable}
	for i, row := range g.rows {
		page.Rows[i] = row.Value
	}
	if len(g.next) > 0 {
		page.Next = cursorOf(g.next)
	}
	return page, nil
}

// gathered is a page in the making.
type gathered struct {
	rows        []step.Row
	next        []target
	unreachable []int
}

// noteIfUnreachable notes a target's partition as unreachable if that is what err means.
func (g *gathered) noteIfUnreachable(t target, err error) bool {
	if !errors.Is(err, ErrUnreachable) && !errors.Is(err, ErrNoAnswer) {
		return false
	}
	if !slices.Contains(g.unreachable, t.Partition) {
		g.unreachable = append(g.unreachable, t.Partition)
	}
	return true
}

// oneByOne asks targets until the page is full. It is for commands, all of whose rows must be reported.
func (g *gathered) oneByOne(ctx context.Context, targets []target, ask asker) error {
	size, more := 0, []target{}
	for i, t := range targets {
		if size >= pageBytes {
			g.next = slices.Clone(targets[i:])
			break
		}
		if slices.Contains(g.unreachable, t.Partition) {
			continue
		}
		answer, err := ask(ctx, t)
		if g.noteIfUnreachable(t, err) {
			continue
		} else if err != nil {
			return err
		}
		for _, row := range answer.Rows {
			g.rows, size = append(g.rows, row), size+len(row.Value)
		}
		if len(answer.Next) > 0 {
			more = append(more, t.from(answer.Next))
		}
	}
	g.next = append(g.next, more...)
	return nil
}

// merged asks all targets side by side, and takes their rows up to the first key
// past which one of them has not looked yet. So a list is in order from its first page to its last.
func (g *gathered) merged(ctx context.Context, targets []target, ask asker, order func(a, b []byte) int) error {
	answers, failures := make([]step.Page, len(targets)), make([]error, len(targets))
	var asking sync.WaitGroup
	for i, t := range targets {
		asking.Go(func() { answers[i], failures[i] = ask(ctx, t) })
	}
	asking.Wait()

	type found struct {
		step.Row
		from int
	}
	var rows []found
	var horizon []byte
	for i, answer := range answers {
		if g.noteIfUnreachable(targets[i], failures[i]) {
			continue
		} else if failures[i] != nil {
			return failures[i]
		}
		if len(answer.Next) > 0 && (horizon == nil || order(answer.Next, horizon) < 0) {
			horizon = answer.Next
		}
		for _, row := range answer.Rows {
			rows = append(rows, found{row, i})
		}
	}
	slices.SortStableFunc(rows, func(a, b found) int { return order(a.Key, b.Key) })

	taken, size := make([]int, len(targets)), 0
	for i, row := range rows {
		size += len(row.Value)
		// Rows with one key stay together: they are the shares of one replay, or of one action.
		if (horizon != nil && order(row.Key, horizon) > 0) || (size > 2*pageBytes && i > 0 && !bytes.Equal(row.Key, rows[i-1].Key)) {
			break
		}
		g.rows, targets[row.from].After = append(g.rows, row.Row), row.Key
		taken[row.from]++
	}
	for i, t := range targets {
		if taken[i] < len(answers[i].Rows) {
			g.next = append(g.next, t)
		} else if len(answers[i].Next) > 0 {
			g.next = append(g.next, t.from(answers[i].Next))
		}
	}
	return nil
}
