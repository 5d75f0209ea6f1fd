package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/chatweir/chatweir/internal/engine/codec"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/schemas"
)

// reply answers in a session as a person. It is a send request to the session's
// last route, so it passes the outbox like any other, and joins the conversation.
func (s *Server) reply(ctx context.Context, request schemas.OpRequest) (schemas.OpPage, error) {
	sessions, err := All[schemas.Session](ctx, s, ops.SessionsList, schemas.OpRequest{IDs: request.IDs})
	if len(sessions) == 0 {
		return pageOf[schemas.Change](nil), err
	}
	session := sessions[0]
	change := schemas.Change{ID: session.SessionKey, Action: "reply", Channel: session.Channel, Account: session.Account, To: session.To}
	if session.To == "" {
		change.Action, change.Reason, change.Detail = schemas.ActionSkip, "no_route", "the session has no destination to answer in"
	}
	if session.To == "" || request.DryRun {
		return pageOf([]schemas.Change{change}), nil
	}

	send := schemas.SendRequest{
		SessionKey: session.SessionKey, Text: request.Text, Payload: schemas.Payload{Media: request.Media},
		Author:         schemas.Author{Kind: schemas.AuthorHuman, Name: cmp.Or(request.Author, nameOf(request.Actor))},
		IdempotencyKey: replyKey(session.SessionKey, request.IdempotencyKey),
	}
	call := sendCall(session.Channel, session.Account, codec.Marshal(&send))
	call.Action = ops.NewAction(newActionID(), ops.SessionsReply, request)
	answer, err := s.enqueue(ctx, call)
	if err != nil {
		return schemas.OpPage{}, err
	}
	if len(answer.PayloadOutcomes) > 0 {
		change.DeliveryID = answer.PayloadOutcomes[0].DeliveryID
	}
	// A repeated request reports its delivery's present status, which does not undo that the reply was made.
	change.Reason = string(answer.Status)
	if answer.Status == schemas.Failed && answer.Stage != "platform_send" {
		change.Action, change.Reason, change.Detail = schemas.ActionSkip, answer.Reason, answer.Error
	}
	return pageOf([]schemas.Change{change}), nil
}

// replyKey makes a reply's idempotency key count only within its session. A reply
// with none gets one, so that it can be repeated when its partition changes owner.
func replyKey(sessionKey, key string) string {
	return fmt.Sprintf("reply-%x", sha256.Sum256([]byte(sessionKey+"\x00"+cmp.Or(key, rand.Text()))))
}

// nameOf returns the person in an actor such as console:ada or ada@laptop. A chat may show it, so the host is left out.
func nameOf(actor string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(actor, "console:"), "@")
	return name
}
