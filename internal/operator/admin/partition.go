package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
)

// Partition answers the calls that are put to a partition on this node.
type Partition func(ctx context.Context, stage record.Stage, call step.Call) (step.Page, error)

// Whole, in place of a stage, puts a call to the partition as a whole.
const Whole = record.Stages

var (
	// ErrUnreachable means that no node owns a partition, so that a call had no effect.
	ErrUnreachable = errors.New("no node answers for the partition")
	// ErrNoAnswer means that a partition's owner went away during a call, which may have had its effect.
	ErrNoAnswer = errors.New("the partition's owner gave no answer")
	// ErrFull means that a partition refused new work, so that a call had no effect.
	ErrFull = errors.New("the store is at its disk budget and takes no new work; try again later")
)

// How long a call waits for a partition to get an owner, and then for the owner's answer.
const (
	ownerWait  = 8 * time.Second
	answerWait = 8 * time.Second
	// maintenanceWait is for the calls that take a snapshot.
	maintenanceWait = time.Hour
)

type partitionRequest struct {
	Partition int       `json:"partition"`
	Stage     uint8     `json:"stage"`
	Call      step.Call `json:"call"`
	After     []byte    `json:"after,omitempty"`
}

type partitionAnswer struct {
	Page  step.Page `json:"page"`
	Error string    `json:"error,omitempty"`
	Usage bool      `json:"usage,omitempty"`
	// Absent stands for ErrUnreachable, Gone for ErrNoAnswer, and Full for ErrFull.
	Absent bool `json:"absent,omitempty"`
	Gone   bool `json:"gone,omitempty"`
	Full   bool `json:"full,omitempty"`
}

type owned struct {
	call   Partition
	leased func() bool
	calls  sync.WaitGroup
}

// Own answers for a partition, on this node and for the others, until the returned
// function is called. While leased is false it doesn't, since another node may be the owner.
func (s *Server) Own(number int, partition Partition, leased func() bool) (disown func(), err error) {
	subscription, err := s.answerWho(strconv.Itoa(number), leased)
	if err != nil {
		return nil, err
	}
	o := &owned{call: partition, leased: leased}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owned[number] = o
	return func() {
		_ = subscription.Unsubscribe() // it fails only when the connection is closed
		s.mu.Lock()
		delete(s.owned, number)
		s.mu.Unlock()
		within(2*time.Second, o.calls.Wait) // a call that is cut leaves its caller in doubt
	}, nil
}

// within waits for fn, but no longer than limit. The caller sees to it that fn returns in the end.
func within(limit time.Duration, fn func()) {
	done := make(chan struct{})
	go func() { fn(); close(done) }()
	select {
	case <-done:
	case <-time.After(limit):
	}
}

// askHere puts a call to a partition of this node.
func (s *Server) askHere(ctx context.Context, number int, stage record.Stage, call step.Call) (step.Page, error) {
	s.mu.RLock()
	o := s.owned[number]
	if o == nil || !o.leased() {
		s.mu.RUnlock()
		return step.Page{}, ErrUnreachable
	}
	o.calls.Add(1)
	defer o.calls.Done()
	s.mu.RUnlock()
	ctx, cancel := context.WithTimeoutCause(ctx, waitFor(stage, call), ErrNoAnswer)
	defer cancel()
	page, err := o.call(ctx, stage, call)
	if err != nil && s.ctx.Err() != nil {
		err = ErrNoAnswer
	}
	return page, err
}

// servePartition answers another node's call.
func (s *Server) servePartition(message *nats.Msg) {
	var request partitionRequest
	if !s.asked(message.Subject, via(s.Space, s.Node, "partition"), message.Reply) ||
		codec.Unmarshal(message.Data, &request) != nil || request.Stage > uint8(Whole) {
		return
	}
	s.handle(s.partitionSlots, func(func()) {
		request.Call.After = string(request.After)
		page, err := s.askHere(s.ctx, request.Partition, record.Stage(request.Stage), request.Call)
		if err == nil {
			err = message.Respond(codec.Marshal(&partitionAnswer{Page: page}))
		}
		if err != nil {
			_, usage := errors.AsType[step.UsageError](err)
			answer := partitionAnswer{Error: err.Error(), Full: errors.Is(err, ErrFull), Usage: usage, Absent: errors.Is(err, ErrUnreachable), Gone: errors.Is(err, ErrNoAnswer)}
			_ = message.Respond(codec.Marshal(&answer)) // the caller times out instead
		}
	})
}

// ask puts a call to a partition's owner, waiting up to patience for there to be one.
func (s *Server) ask(ctx context.Context, number int, stage record.Stage, call step.Call, patience time.Duration) (step.Page, error) {
	return untilOwned(ctx, patience, call, func() (step.Page, error) {
		if page, err := s.askHere(ctx, number, stage, call); !errors.Is(err, ErrUnreachable) {
			return page, err
		}
		return Client{s.Conn, s.Space}.askOwner(ctx, &s.owners[number], number, stage, call)
	})
}

// repeatable reports whether a call may be put again when it is not known whether it had its effect.
func repeatable(call step.Call) bool {
	if call.Op == ops.Send {
		return idempotencyKey(call.Body) != ""
	}
	op, known := ops.Find(call.Op)
	return known && (!op.Changes || call.DryRun)
}

// waitFor returns how long an owner may take over a call.
func waitFor(stage record.Stage, call step.Call) time.Duration {
	if stage == Whole && call.Op != ops.Status {
		return maintenanceWait
	}
	return answerWait
}

func untilOwned(ctx context.Context, patience time.Duration, call step.Call, ask func() (step.Page, error)) (step.Page, error) {
	failure := ErrUnreachable
	for deadline := time.Now().Add(patience); ; {
		page, err := ask()
		if errors.Is(err, ErrNoAnswer) && repeatable(call) {
			failure = ErrNoAnswer // from here on it may have had its effect
		} else if !errors.Is(err, ErrUnreachable) {
			return page, err
		}
		if time.Now().After(deadline) {
			return page, failure
		}
		if web.Sleep(ctx, 50*time.Millisecond) != nil {
			return page, failure
		}
	}
}

// askOwner puts a call to the node that owns a partition now.
func (c Client) askOwner(ctx context.Context, last *lastHeard, number int, stage record.Stage, call step.Call) (step.Page, error) {
	node, err := last.orWho(ctx, c, strconv.Itoa(number))
	if err != nil {
		return step.Page{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	ctx, cancel := context.WithTimeout(ctx, waitFor(stage, call))
	defer cancel()
	request := partitionRequest{number, uint8(stage), call, []byte(call.After)}
	message, err := c.Conn.RequestWithContext(ctx, via(c.Space, node, "partition"), codec.Marshal(&request))
	var answer partitionAnswer
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, nats.ErrReconnectBufExceeded):
		answer.Absent = true
	case errors.Is(err, nats.ErrMaxPayload):
		return step.Page{}, step.UsageError("the request is too large for a NATS message")
	case err != nil || codec.Unmarshal(message.Data, &answer) != nil:
		answer.Gone = true
	}
	switch {
	case answer.Absent:
		last.Store(nil)
		return step.Page{}, ErrUnreachable
	case answer.Gone:
		return step.Page{}, ErrNoAnswer
	case answer.Full:
		return step.Page{}, ErrFull
	case answer.Usage:
		return step.Page{}, step.UsageError(answer.Error)
	case answer.Error != "":
		return step.Page{}, errors.New(answer.Error)
	}
	return answer.Page, nil
}
