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
	if !strings.HasPrefix(message.Subject, s.Space.Subject("send", "")) || (message.Reply != "" && !s.mayAnswer(message.Reply)) {
		return
	}
	s.handle(s.sendSlots, func(release func()) {
		channel, account := names.Address(message.Subject)
		call := sendCall(channel, account, message.Data)
		answer := s.send(s.ctx, call)
		release()
		if message.Reply != "" {
			answer = s.awaitIfAsked(s.ctx, call, answer)
			_ = message.Respond(codec.Marshal(answer)) // the caller times out, and repeats with its idempotency key
		}
	})
}

// Send carries out a [schemas.SendRequest] that is still JSON, as one on NATS would be.
// With an actor, it goes into the record of operator actions.
func (s *Server) Send(ctx context.Context, channel, account string, body []byte, actor string) *schemas.SendAnswer {
	call := sendCall(channel, account, body)
	if actor != "" {
		call.Actor = actor
		call.Action = ops.NewAction(newActionID(), ops.Send, call.OpRequest)
	}
	return s.awaitIfAsked(ctx, call, s.send(ctx, call))
}

func sendCall(channel, account string, body []byte) step.Call {
	call := step.Call{Op: ops.Send, Body: bytes.TrimPrefix(body, []byte("\ufeff"))}
	call.Channel, call.Account = channel, account
	return call
}

// reasonUnavailable is the reason of a send request that is worth repeating.
const reasonUnavailable = "unavailable"

func (s *Server) send(ctx context.Context, call step.Call) *schemas.SendAnswer {
	refusal := &schemas.SendAnswer{Status: schemas.Failed, Reason: schemas.ReasonInvalid, Stage: "queue", PayloadOutcomes: []schemas.PayloadOutcome{}}
	answer, err := s.enqueue(ctx, call)
	if err == nil {
		return answer
	}
	refusal.Error = err.Error()
	_, usage := errors.AsType[step.UsageError](err)
	switch {
	case errors.Is(err, ErrUnreachable), errors.Is(err, ErrFull), errors.Is(err, errFileNotStored):
		refusal.Reason = reasonUnavailable
	case !usage: // it may be on disk; a repeat with the same idempotency key tells
		refusal.Status, refusal.Reason = schemas.Unknown, reasonUnavailable
	}
	return refusal
}

// enqueue stores the files of a send request, and then puts it to the outbox.
func (s *Server) enqueue(ctx context.Context, call step.Call) (_ *schemas.SendAnswer, err error) {
	if !json.Valid(call.Body) {
		return nil, step.UsageError("the request is not JSON")
	}
	if !bytes.Contains(call.Body, []byte(`"media"`)) {
		return s.askOutbox(ctx, call)
	}
	if first := s.firstBatch(ctx, call); first != nil {
		return first, nil // so a repeat stores no second copy of its files
	}
	if call.Body, err = s.storeFiles(ctx, call.Channel, call.Account, call.Body); err != nil {
		return nil, err
	}
	return s.askOutbox(ctx, call)
}

// firstBatch returns the batch that an earlier request with the same idempotency key made, if one is found.
func (s *Server) firstBatch(ctx context.Context, call step.Call) *schemas.SendAnswer {
	query := step.Call{Op: ops.Batch}
	query.Channel, query.Account, query.IdempotencyKey = call.Channel, call.Account, idempotencyKey(call.Body)
	if query.IdempotencyKey == "" {
		return nil
	}
	first, _ := s.askOutbox(ctx, query) // the outbox checks the key again when it gets the request
	if first == nil || len(first.PayloadOutcomes) == 0 {
		return nil
	}
	return first
}

// idempotencyKey returns that of a send request, or "".
func idempotencyKey(body []byte) string {
	var request struct {
		Key schemas.ID `json:"idempotency_key"`
	}
	if codec.Unmarshal(body, &request) != nil {
		return ""
	}
	return string(request.Key)
}

func (s *Server) askOutbox(ctx context.Context, call step.Call) (*schemas.SendAnswer, error) {
	page, err := s.ask(ctx, names.Partition(call.Channel, call.Account, s.Partitions), record.Outbox, call, ownerWait)
	if err != nil {
		return nil, err
	}
	if len(page.Rows) != 1 {
		return nil, errors.New("the answer is not one row")
	}
	return step.Parse[schemas.SendAnswer](page.Rows[0].Value)
}

// awaitIfAsked polls a batch until it has ended, if its request says wait. Polling
// keeps nothing in the outbox, so it outlasts a takeover.
func (s *Server) awaitIfAsked(ctx context.Context, call step.Call, answer *schemas.SendAnswer) *schemas.SendAnswer {
	var request struct {
		Wait bool `json:"wait"`
	}
	if codec.Unmarshal(call.Body, &request) != nil || !request.Wait {
		return answer
	}
	select {
	case s.waitSlots <- struct{}{}:
		defer func() { <-s.waitSlots }()
	default:
		return answer
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	call.Op, call.Body, call.Action = ops.Batch, nil, nil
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
