package remote

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Hooks returns the three hooks, which call chatweir.hook.<name>.
func (r *Remote) Hooks() channel.Hooks {
	subject := r.namespace + ".hook." + string(schemas.HookMessageSent)
	return channel.Hooks{
		ReplyPayloadSending: r.deciding(schemas.HookReplyPayloadSending),
		MessageSending:      r.deciding(schemas.HookMessageSending),
		MessageSent: func(_ context.Context, sent schemas.MessageSent) {
			// It is promised at most once, so a failure is not made up for.
			if err := publish(r, subject, "", "", &sent); errors.Is(err, nats.ErrMaxPayload) {
				sent.Text, sent.Payload, sent.ChannelContext = "", schemas.Payload{}, nil
				_ = publish(r, subject, "", "", &sent)
			}
		},
	}
}

func (r *Remote) deciding(hook schemas.Hook) func(context.Context, schemas.HookRequest) (schemas.HookAnswer, error) {
	subject := r.namespace + ".hook." + string(hook)
	return func(ctx context.Context, question schemas.HookRequest) (schemas.HookAnswer, error) {
		answer, err := r.ask(ctx, subject, &question)
		if errors.Is(err, nats.ErrMaxPayload) {
			return schemas.HookAnswer{}, channel.Rejected("too_large", errors.New("the request is larger than the NATS server's max_payload"))
		} else if err != nil {
			return schemas.HookAnswer{}, fmt.Errorf("hook %s: %w", hook, err)
		}
		return answer, nil
	}
}

func (r *Remote) ask(ctx context.Context, subject string, question *schemas.HookRequest) (answer schemas.HookAnswer, err error) {
	msg, err := request(ctx, r, subject, "", question, false)
	if err != nil {
		return answer, err
	}
	data, err := body(msg)
	if err != nil {
		return answer, err
	}
	if err := read(data, &answer); err != nil {
		return answer, err
	}
	answer.Action = word(answer.Action)
	switch answer.Action {
	case schemas.HookAllow, schemas.HookRewrite, schemas.HookCancel, schemas.HookHold:
		return answer, nil
	}
	return answer, errors.New("the answer's action is none of allow, rewrite, cancel and hold")
}
