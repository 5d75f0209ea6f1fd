package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/codec"
	"github.com/chatweir/chatweir/internal/names"
	"github.com/chatweir/chatweir/internal/ops"
	"github.com/chatweir/chatweir/internal/record"
	"github.com/chatweir/chatweir/internal/step"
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
)

// How long a call waits for a partition to get an owner, and then for the owner's answer.
const (
	ownerWait  = 8 * time.Second
	answerWait = 8 * time.Second
	// maintenanceWait is for the calls that take a snapshot.
	maintenanceWait = time.Hour
)

type partitionRequest struct {
	Stage uint8     `json:"stage"`
	Call  step.Call `json:"call"`
	After []byte    `json:"after,omitempty"`
}

type partitionAnswer struct {
	Page  step.Page `json:"page"`
	Error string    `json:"error,omitempty"`
	Usage bool      `json:"usage,omitempty"`
	Gone  bool      `json:"gone,omitempty"`
}

func partitionSubject(space names.Space, partition int) string {
	return space.Subject("ops", "partition", fmt.Sprint(partition))
}

// Own answers for a partition, on this node and for the others, until the returned function is called.
func (s *Server) Own(number int, partition Partition) (disown func(), err error) {
	subject := partitionSubject(s.Space, number)
	subscription, err := s.Conn.Subscribe(subject, func(message *nats.Msg) {
		var request partitionRequest
		if !s.asked(message.Subject, subject, message.Reply) || codec.Unmarshal(message.Data, &request) != nil || request.Stage > uint8(Whole) {
			return
		}
		s.handle(s.partitionSlots, func(func()) {
			request.Call.After = string(request.After)
			page, err := partition(s.ctx, record.Stage(request.Stage), request.Call)
			if err == nil {
				err = message.Respond(codec.Marshal(&partitionAnswer{Page: page}))
			}
			if err != nil {
				_, usage := errors.AsType[step.UsageError](err)
				gone := errors.Is(err, ErrNoAnswer) || s.ctx.Err() != nil
				_ = message.Respond(codec.Marshal(&partitionAnswer{Error: err.Error(), Usage: usage, Gone: gone})) // the caller times out instead
			}
		})
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owned[number] = partition
	return func() {
		_ = subscription.Unsubscribe() // it fails only when the connection is closed
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.owned, number)
	}, nil
}

// ask puts a call to a partition's owner, waiting up to patience for there to be one.
func (s *Server) ask(ctx context.Context, number int, stage record.Stage, call step.Call, patience time.Duration) (step.Page, error) {
	return untilOwned(ctx, patience, func() (step.Page, error) {
		s.mu.RLock()
		local := s.owned[number]
		s.mu.RUnlock()
		if local == nil {
			return askOnce(ctx, s.Conn, s.Space, number, stage, call)
		}
		ctx, cancel := context.WithTimeoutCause(ctx, waitFor(stage, call), ErrNoAnswer)
		defer cancel()
		return local(ctx, stage, call)
	})
}

// waitFor returns how long an owner may take over a call.
func waitFor(stage record.Stage, call step.Call) time.Duration {
	if stage == Whole && call.Op != ops.Status {
		return maintenanceWait
	}
	return answerWait
}

func untilOwned(ctx context.Context, patience time.Duration, ask func() (step.Page, error)) (step.Page, error) {
	for deadline := time.Now().Add(patience); ; {
		page, err := ask()
		if !errors.Is(err, ErrUnreachable) || time.Now().After(deadline) {
			return page, err
		}
		select {
		case <-ctx.Done():
			return page, err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func askOnce(ctx context.Context, nc *nats.Conn, space names.Space, number int, stage record.Stage, call step.Call) (step.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, waitFor(stage, call))
	defer cancel()
	message, err := nc.RequestWithContext(ctx, partitionSubject(space, number), codec.Marshal(&partitionRequest{uint8(stage), call, []byte(call.After)}))
	var answer partitionAnswer
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, nats.ErrReconnectBufExceeded):
		return step.Page{}, ErrUnreachable
	case errors.Is(err, nats.ErrMaxPayload):
		return step.Page{}, step.UsageError("the request is too large for a NATS message")
	case err != nil || codec.Unmarshal(message.Data, &answer) != nil || answer.Gone:
		return step.Page{}, ErrNoAnswer
	case answer.Usage:
		return step.Page{}, step.UsageError(answer.Error)
	case answer.Error != "":
		return step.Page{}, errors.New(answer.Error)
	}
	return answer.Page, nil
}
