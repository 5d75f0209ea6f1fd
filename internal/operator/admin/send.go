package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/streams/names"
)

// maxWait is how long a send request waits for its batch to end, before it answers queued.
const maxWait = 10 * time.Minute

func (s *Server) serveSend(message *nats.Msg) {
	if !strings.HasPrefix(message.Subject, s.Space.Subject("send", "")) || (message.Reply != "" && !s.asked("", "", message.Reply)) {
		return
	}
	s.handle(s.sendSlots, func(release func()) {
		channel, account := names.Address(message.Subject)
		call := step.Call{Op: ops.Send, Body: bytes.TrimPrefix(message.Data, []byte("\ufeff"))}
		call.Channel, call.Account = channel, account
		answer := s.send(call)
		release()

		var request struct{ Wait bool }
		if codec.Unmarshal(call.Body, &request) == nil && request.Wait && message.Reply != "" {
			answer = s.await(call, answer)
		}
		if message.Reply != "" {
			_ = message.Respond(codec.Marshal(answer)) // the caller times out, and repeats with its idempotency key
		}
	})
}

func (s *Server) send(call step.Call) *schemas.SendAnswer {
	refusal := &schemas.SendAnswer{Status: schemas.Failed, Reason: schemas.ReasonInvalid, Stage: "queue", PayloadOutcomes: []schemas.PayloadOutcome{}}
	if !json.Valid(call.Body) {
		refusal.Error = "the request is not JSON"
		return refusal
	}
	answer, err := s.askOutbox(s.ctx, call)
	if err == nil {
		return answer
	}
	refusal.Error = err.Error()
	if _, usage := errors.AsType[step.UsageError](err); errors.Is(err, ErrUnreachable) || errors.Is(err, ErrFull) {
		refusal.Reason = "unavailable"
	} else if !usage { // it may be on disk; a repeat with the same idempotency key tells
		refusal.Status, refusal.Reason = schemas.Unknown, "unavailable"
	}
	return refusal
}

func (s *Server) askOutbox(ctx context.Context, call step.Call) (*schemas.SendAnswer, error) {
	page, err := s.ask(ctx, names.Partition(call.Channel, call.Account, s.Partitions), record.Outbox, call, ownerWait)
	return OnlyRow[schemas.SendAnswer](page, err)
}

// OnlyRow returns the one row that answers an internal op.
func OnlyRow[T any](page step.Page, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	if len(page.Rows) != 1 {
		return nil, errors.New("the answer is not one row")
	}
	return step.Parse[T](page.Rows[0].Value)
}

// await polls a batch until it has ended. Polling keeps nothing in the outbox, so it outlasts a takeover.
func (s *Server) await(call step.Call, answer *schemas.SendAnswer) *schemas.SendAnswer {
	select {
	case s.waitSlots <- struct{}{}:
		defer func() { <-s.waitSlots }()
	default:
		return answer
	}
	ctx, cancel := context.WithTimeout(s.ctx, maxWait)
	defer cancel()
	call.Op, call.Body = ops.Batch, nil
	for _, outcome := range answer.PayloadOutcomes {
		call.IDs = append(call.IDs, outcome.DeliveryID)
	}
	for began := time.Now(); answer.Status == schemas.Queued; {
		select {
		case <-ctx.Done():
			return answer
		case <-s.closing:
			return answer
		case <-time.After(min(time.Millisecond+time.Since(began)/4, time.Second)):
		}
		if now, err := s.askOutbox(ctx, call); err == nil {
			answer = now
		}
	}
	return answer
}
